"""From names on the command line to environments, agents, policies, baselines and optimisers."""

import inspect
import os
import pkgutil
import re
import sys
from collections.abc import Sequence
from functools import cache
from pathlib import Path
from typing import Any

import gymnax
import optax

from hindsight_envs import FIXED_SIZE, SIZED, FourGridworld
from hindsight_experiments.files import read_text
from hindsight_jax import (
    BASELINES,
    POLICIES,
    POMDP,
    Baseline,
    Environment,
    FiniteEnv,
    InputError,
    Networks,
    Policy,
    a2c,
    from_gymnax,
    ppo,
    read_pomdp,
    reinforce,
)
from hindsight_jax.baselines import Critic
from hindsight_jax.errors import check_name
from hindsight_jax.gymnax_envs import is_gymnax
from hindsight_jax.signatures import signature

AGENTS: dict[str, Any] = {"reinforce": reinforce, "a2c": a2c, "ppo": ppo}

_SIZED = rf"({'|'.join(SIZED)})-(\d{{1,9}})"
_USUAL_SIZES = {"HeavenHell": [3, 4], "Shopping": [5, 6], "MemoryFourRooms": [7, 9]}
_USUAL_SIZES |= {"KeyToDoor": [10], "NoisyKeyToDoor": [10]}


class LayoutText(str):
    """Layouts that were read before, in place of their file."""


def built_in_envs() -> list[Environment]:
    """Each family at its usual sizes."""
    made: list[Environment] = [make() for make in FIXED_SIZE]
    return made + [SIZED[family](n) for family, sizes in _USUAL_SIZES.items() for n in sizes]


def find_env(
    name: Any, layouts: Any = None, episodic: bool = False, discount: float | None = None
) -> Environment:
    """`episodic` and `discount` are for a file. An environment stands for itself."""
    if layouts is not None and name != "FourGridworld":
        raise InputError(f"--layouts is for FourGridworld, not for {name}")
    if is_file(name):
        return read_pomdp(name, episodic=episodic, discount=discount)
    if episodic:
        raise InputError(f"--episodic is for a .POMDP file, not for {name}")
    if layouts is not None:
        return _read_gridworld(layouts)
    if not isinstance(name, str):
        env = name
    elif ":" in name:
        env = _call_factory(name)
    elif size := re.fullmatch(_SIZED, name):
        env = SIZED[size[1]](int(size[2]))
    else:
        if name not in gymnax.registered_envs:
            known = [*(env.__name__ for env in FIXED_SIZE), *(f"{family}-N" for family in SIZED)]
            known += [each for each in gymnax.registered_envs if not re.fullmatch(_SIZED, each)]
            check_name("environment", name, dict.fromkeys(known))
            raise InputError(f"write a size for the N of {name}, as in {name[:-1]}5")
        env, _ = gymnax.make(name)
    if not is_gymnax(env):
        raise InputError(
            f"{name} is not a FiniteEnv, a SimulatedEnv or another gymnax environment. "
            "`hindsight envs` lists the built-in ones"
        )
    return from_gymnax(env)


def find_envs(
    names: Sequence[Any], layouts: Any, episodic: bool, discounts: Sequence[float | None]
) -> list[Environment]:
    """`layouts` is for the first FourGridworld, and `episodic` for every file."""
    has_file = any(map(is_file, names))
    laid_out = names.index("FourGridworld") if "FourGridworld" in names else 0
    return [
        find_env(
            name,
            layouts if place == laid_out else None,
            episodic and is_file(name) == has_file,
            discount,
        )
        for place, (name, discount) in enumerate(zip(names, discounts, strict=True))
    ]


def listable(env: Environment, purpose: str) -> FiniteEnv:
    if not isinstance(env, FiniteEnv):
        raise InputError(f"{purpose} needs a model that lists its outcomes, unlike {env.name}")
    return env


def with_hidden_part(env: Environment, purpose: str) -> POMDP:
    if not isinstance(env, POMDP):
        raise InputError(f"{purpose} needs a model with a finite hidden part, unlike {env.name}")
    return env


def is_file(name: Any, folder: Path = Path()) -> bool:
    if not isinstance(name, str):
        return isinstance(name, Path)
    if name in gymnax.registered_envs or re.fullmatch(_SIZED, name):
        return False
    return name.lower().endswith(".pomdp") or os.sep in name or os.path.isfile(folder / name)


def find_agent(name: Any) -> Any:
    """A function with the arguments of `reinforce`, `a2c` or `ppo`."""
    if not is_plain(name):
        return find_function(name)
    check_name("agent", name, AGENTS)
    return AGENTS[name]


def defaults_of(agent: Any) -> dict[str, Any]:
    """Those of its arguments. A function of the user's is taken to be like `reinforce`."""
    function = AGENTS.get(agent, reinforce) if isinstance(agent, str) else reinforce
    return {name: each.default for name, each in signature(function).parameters.items()}


def find_part(name: Any) -> Any:
    """A policy, a baseline or networks. The agent looks built-in names up itself."""
    return _call_factory(name) if isinstance(name, str) and ":" in name else name


def find_optimizer(name: Any) -> Any:
    if isinstance(name, optax.GradientTransformation):
        return name  # for the agent to refuse, with advice
    if not is_plain(name):
        return find_function(name)
    check_name("optimizer", name, list(_optimizers()))
    return _optimizers()[name]


def find_function(name: Any) -> Any:
    if is_plain(name):
        raise InputError(f"name a function as module:function, not as {name!r}")
    if not callable(found := _resolve(name) if isinstance(name, str) else name):
        raise InputError(f"{name!r} must be a function or a class, not a {type(found).__name__}")
    return found


def name_of(part: Any) -> str | None:
    """The name of an object that is built in, if it has one."""
    built_in = {**AGENTS, **POLICIES, **BASELINES, **_optimizers()}
    built_in |= {env.__name__: env() for env in FIXED_SIZE if type(part) is env}
    if type(part) in SIZED.values() and part == type(part)(part.n):
        return part.name
    matches = (
        name for name, known in built_in.items() if type(known) is type(part) and known == part
    )
    return next(matches, None)


def is_plain(name: Any) -> bool:
    """Whether it is a bare name, and neither `module:name` nor an object."""
    return isinstance(name, str) and ":" not in name


@cache
def _optimizers() -> dict[str, Any]:
    return {name: found for name, found in vars(optax).items() if _takes_only_a_step_size(found)}


def _takes_only_a_step_size(candidate: Any) -> bool:
    if not inspect.isfunction(candidate) or candidate.__name__.startswith(("scale_", "lbfgs")):
        return False
    parameters = list(signature(candidate).parameters.values())
    return [parameter.name for parameter in parameters[:1]] == ["learning_rate"] and all(
        parameter.default is not parameter.empty for parameter in parameters[1:]
    )


def _read_gridworld(path: Path | LayoutText) -> FourGridworld:
    if isinstance(path, LayoutText):
        return FourGridworld(str(path))
    text = read_text(path)
    try:
        return FourGridworld(text)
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


def _call_factory(name: str) -> Any:
    made = _resolve(name)
    if is_gymnax(made) or isinstance(made, Policy | Baseline | Critic | Networks):
        return made
    factory = find_function(name)
    try:
        signature(factory).bind()
    except TypeError as error:
        raise InputError(f"{name!r} must be callable without arguments: {error}") from None
    return factory()
