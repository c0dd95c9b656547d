"""From names on the command line to environments, agents, policies, baselines and optimisers."""

import inspect
import pkgutil
import re
import sys
from pathlib import Path
from typing import Any

import gymnax
import optax

from hindsight_envs import FIXED_SIZE, FourGridworld, HeavenHell
from hindsight_jax import FiniteEnv, InputError, reinforce
from hindsight_jax.errors import check_name


def find_env(name: str, layouts: Path | None = None) -> FiniteEnv:
    if layouts is not None:
        if name != "FourGridworld":
            raise InputError(f"--layouts is for FourGridworld, not for {name}")
        return _read_gridworld(layouts)
    if ":" in name:
        env = _call_factory(name)
    elif size := re.fullmatch(r"HeavenHell-(\d{1,9})", name):
        env = HeavenHell(int(size[1]))
    else:
        if name not in gymnax.registered_envs:
            check_name("environment", name, [*(env.__name__ for env in FIXED_SIZE), "HeavenHell-N"])
            raise InputError("write a size for the N of HeavenHell-N, as in HeavenHell-3")
        env, _ = gymnax.make(name)
    if not isinstance(env, FiniteEnv):
        raise InputError(
            f"{name} is not a FiniteEnv. Tabular agents and exact hindsight need the outcomes of "
            "each step; `hindsight envs` lists the environments that have them"
        )
    return env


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


def _import(name: str) -> Any:
    # Unlike `python -m`, an installed command does not look in the current folder.
    if "" not in sys.path:
        sys.path.append("")
    try:
        found = pkgutil.resolve_name(name)
    except (ImportError, AttributeError, ValueError) as error:
        raise InputError(f"cannot import {name!r}: {error}") from None
    if not callable(found):
        raise InputError(f"{name!r} must be a function or a class, not a {type(found).__name__}")
    return found


def _call_factory(name: str) -> Any:
    factory = _import(name)
    try:
        inspect.signature(factory).bind()
    except TypeError as error:
        raise InputError(f"{name!r} must be callable without arguments: {error}") from None
    return factory()
