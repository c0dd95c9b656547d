"""From names on the command line to environments, agents, policies, baselines and optimisers."""

import inspect
import os
import pkgutil
import re
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import gymnax
import optax

from hindsight_envs import FIXED_SIZE, FourGridworld, HeavenHell
from hindsight_jax import POMDP, Baseline, FiniteEnv, InputError, Policy, read_pomdp, reinforce
from hindsight_jax.errors import check_name

_HEAVEN_HELL = r"HeavenHell-(\d{1,9})"


def find_env(
    name: str, layouts: Path | None = None, episodic: bool = False, discount: float | None = None
) -> POMDP:
    """`episodic` and `discount` are for a file."""
    if layouts is not None and name != "FourGridworld":
        raise InputError(f"--layouts is for FourGridworld, not for {name}")
    if is_file(name):
        return read_pomdp(name, episodic=episodic, discount=discount)
    if episodic:
        raise InputError(f"--episodic is for a .POMDP file, not for {name}")
    if layouts is not None:
        return _read_gridworld(layouts)
    if ":" in name:
        env = _call_factory(name)
    elif size := re.fullmatch(_HEAVEN_HELL, name):
        env = HeavenHell(int(size[1]))
    else:
        if name not in gymnax.registered_envs:
            check_name("environment", name, [*(env.__name__ for env in FIXED_SIZE), "HeavenHell-N"])
            raise InputError("write a size for the N of HeavenHell-N, as in HeavenHell-3")
        env, _ = gymnax.make(name)
    if not isinstance(env, POMDP):
        raise InputError(
            f"{name} is not a FiniteEnv or a SimulatedEnv. Tabular agents and hindsight need a "
            "finite hidden part; `hindsight envs` lists the environments that have one"
        )
    return env


def find_envs(
    names: Sequence[str], layouts: Path | None, episodic: bool, discount: float | None
) -> list[POMDP]:
    """`layouts` is for the first, and `episodic` for every file."""
    has_file = any(map(is_file, names))
    return [
        find_env(name, None if place else layouts, episodic and is_file(name) == has_file, discount)
        for place, name in enumerate(names)
    ]


def listable(env: POMDP, purpose: str) -> FiniteEnv:
    if not isinstance(env, FiniteEnv):
        raise InputError(f"{purpose} needs a model that lists its outcomes, unlike {env.name}")
    return env


def is_file(name: str) -> bool:
    if name in gymnax.registered_envs or re.fullmatch(_HEAVEN_HELL, name):
        return False
    return name.lower().endswith(".pomdp") or os.sep in name or os.path.isfile(name)


def find_agent(name: str) -> Any:
    """A function with the arguments of `reinforce`."""
    if ":" in name:
        return _import(name)
    check_name("agent", name, ["reinforce"])
    return reinforce


def find_part(name: str) -> Any:
    """A policy or a baseline. The agent looks built-in names up itself."""
    return _call_factory(name) if ":" in name else name


def find_optimizer(name: str) -> Any:
    if ":" in name:
        return _import(name)
    known = [option for option, found in vars(optax).items() if _takes_only_a_step_size(found)]
    check_name("optimizer", name, known)
    return getattr(optax, name)


def _takes_only_a_step_size(candidate: Any) -> bool:
    if not inspect.isfunction(candidate) or candidate.__name__.startswith(("scale_", "lbfgs")):
        return False
    parameters = list(inspect.signature(candidate).parameters.values())
    return [parameter.name for parameter in parameters[:1]] == ["learning_rate"] and all(
        parameter.default is not parameter.empty for parameter in parameters[1:]
    )


def _read_gridworld(path: Path) -> FourGridworld:
    try:
        return FourGridworld(path.read_text(encoding="utf-8-sig"))
    except UnicodeDecodeError:
        raise InputError(f"{path} is not UTF-8 text. Save it again as UTF-8") from None
    except InputError as error:
        raise InputError(f"{path}: {error}") from None


def _resolve(name: str) -> Any:
    # Unlike `python -m`, an installed command does not look in the current folder.
    if "" not in sys.path:
        sys.path.append("")
    try:
        return pkgutil.resolve_name(name)
    except (ImportError, AttributeError, ValueError) as error:
        raise InputError(f"cannot import {name!r}: {error}") from None


def _import(name: str) -> Any:
    if not callable(found := _resolve(name)):
        raise InputError(f"{name!r} must be a function or a class, not a {type(found).__name__}")
    return found


def _call_factory(name: str) -> Any:
    if isinstance(made := _resolve(name), POMDP | Policy | Baseline):
        return made
    factory = _import(name)
    try:
        inspect.signature(factory).bind()
    except TypeError as error:
        raise InputError(f"{name!r} must be callable without arguments: {error}") from None
    return factory()
