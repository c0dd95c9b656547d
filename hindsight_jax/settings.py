"""The numbers of an agent that a grid can vary without compiling again."""

import dataclasses
import itertools
import math
from collections.abc import Mapping
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from hindsight_jax.agents.base import Agent, check_setting
from hindsight_jax.errors import InputError, check_count, check_name, is_traced
from hindsight_jax.signatures import signature

PREFIXES = ("env_", "policy_", "baseline_", "optimizer_")
MAX_ENVIRONMENTS = 10_000  # Each is checked by itself.

# What optax calls the decay of a running average, which never forgets or starts at 1 and above.
_DECAYS = {f"optimizer_{name}" for name in ("b1", "b2", "b3", "decay", "momentum")}
_NUMBER = int | float | np.number | np.ndarray | jax.Array
_LARGEST = {float: float(np.finfo(np.float32).max), int: 2**31 - 1}
_NEEDS_A_PLAIN_NUMBER = (
    jax.errors.ConcretizationTypeError,
    jax.errors.TracerArrayConversionError,
    jax.errors.TracerIntegerConversionError,
)


@dataclasses.dataclass(frozen=True)
class Setting:
    part: str | None  # the agent's field that holds it, or None if it is the agent's own
    field: str
    kind: type


def sweepable(agent: Agent) -> dict[str, Setting]:
    """Every setting that a grid can vary, by the name that it has there."""
    found = {}
    for part in ("env", "env_params", "policy", "baseline"):
        prefix = part.removesuffix("_params")
        for field, kind in _numeric_fields(getattr(agent, part), traced=part != prefix).items():
            is_discount = (part, field) == ("env_params", "discount")
            found[field if is_discount else f"{prefix}_{field}"] = Setting(part, field, kind)
    for name, argument in list(signature(agent.optimizer).parameters.items())[1:]:
        if isinstance(argument.default, float) or name == "momentum":
            found[f"optimizer_{name}"] = Setting("optimizer", name, float)
    own = {name: Setting(None, name, float) for name in agent.SWEEPABLE}
    return own | {name: setting for name, setting in found.items() if name not in own}


def with_settings(agent: Agent, **values: Any) -> Agent:
    """The agent at one point of a grid. Settings that only other agents have are left out."""
    changes: dict[str | None, dict[str, Any]] = {}
    for name, setting in sweepable(agent).items():
        if name in values:
            value = values[name] if is_traced(values[name]) else setting.kind(values[name])
            changes.setdefault(setting.part, {})[setting.field] = value
    own = changes.pop(None, {})
    for part, fields in changes.items():
        change: Any = partial if part == "optimizer" else dataclasses.replace
        own[str(part)] = change(getattr(agent, str(part)), **fields)
    return agent.replace(**own)


def checked_grid(agents: tuple[Agent, ...], grid: Mapping[str, Any]) -> tuple[jax.Array, ...]:
    """The values along each axis. Traced ones cannot be checked."""
    known = {name: each for agent in agents for name, each in sweepable(agent).items()}
    for name in grid:
        if name.removeprefix("env_") in ("horizon", "max_steps_in_episode"):
            raise InputError("the horizon sizes arrays, so it cannot be swept")
        check_name("setting", name, known)
    axes = {name: _axis(name, values, known[name]) for name, values in grid.items()}
    if not is_traced((agents, axes)):
        one_per_world = {(id(agent.env), id(agent.env_params)): agent for agent in agents}
        for agent in one_per_world.values():
            for point in environment_points(agent, axes):
                _check_environment(agent, point)
    for agent in agents:
        _check_traceable(agent, axes)
    return tuple(jnp.asarray(axis, known[name].kind) for name, axis in axes.items())


def environment_points(agent: Agent, grid: Mapping[str, Any]) -> list[dict[str, Any]]:
    """Each combination of the grid's values that changes the environment's dynamics."""
    names = [name for name in grid if name.startswith("env_") and name in sweepable(agent)]
    values = [np.ravel(grid[name]).tolist() for name in names]
    check_count("the number of environment settings", math.prod(map(len, values)), MAX_ENVIRONMENTS)
    return [dict(zip(names, point, strict=True)) for point in itertools.product(*values)]


def _numeric_fields(part: Any, traced: bool) -> dict[str, type]:
    """An integer counts only where it is traced already. Elsewhere it may be a size."""
    found: dict[str, type] = {}
    for field in dataclasses.fields(part) if dataclasses.is_dataclass(part) else ():
        value = getattr(part, field.name)
        is_scalar = isinstance(value, _NUMBER) and np.ndim(value) == 0
        if is_scalar and field.init and field.metadata.get("pytree_node", True):
            dtype = jnp.result_type(value)
            if jnp.issubdtype(dtype, jnp.floating) or "float" in str(field.type):
                found[field.name] = float
            elif traced and jnp.issubdtype(dtype, jnp.integer):
                found[field.name] = int
    return found


def _axis(name: str, values: Any, setting: Setting) -> Any:
    axis = jnp.atleast_1d(jnp.asarray(values)) if is_traced(values) else _numbers(values)
    if axis.ndim != 1 or not axis.size:
        raise InputError(f"{name} must be a flat list of at least one number")
    if is_traced(axis):
        return axis
    if setting.part in (None, "optimizer") or name == "discount":
        check_setting(name, axis)
    kind = setting.kind
    for value in axis:
        if not isinstance(value, int | float) or not abs(value) <= _LARGEST[kind]:
            raise InputError(f"{name} must be a number within ±{_LARGEST[kind]:.2g}, not {value!r}")
        if kind(value) != value:
            raise InputError(f"{name} must be an integer, not {value!r}")
        if name in _DECAYS and np.float32(value) >= 1:
            raise InputError(f"{name} must be below 1, not {value!r}")
    return axis.astype(kind)


def _numbers(values: Any) -> np.ndarray:
    """As Python's own, so that a stray string does not turn the rest into strings."""
    plain = jax.tree.map(lambda leaf: np.asarray(leaf).tolist(), values)
    return np.atleast_1d(np.array(plain, dtype=object))


def _check_environment(agent: Agent, point: dict[str, Any]) -> None:
    if point:
        try:
            tuned = with_settings(agent, **point)
            tuned.env.check(tuned.env_params)
        except ValueError as error:
            where = ", ".join(f"{name} = {value}" for name, value in point.items())
            raise InputError(f"with {where}: {error}") from None


def _check_traceable(agent: Agent, axes: dict[str, Any]) -> None:
    def step(agent: Agent, point: dict[str, jax.Array]) -> Any:
        tuned = with_settings(agent, **point)
        return tuned.step(tuned.init(jax.random.key(0)))

    settings = sweepable(agent)
    was_traced = (None, "env_params")
    names = [name for name in axes if name in settings and settings[name].part not in was_traced]
    if names:
        try:
            jax.eval_shape(step, agent, {name: jnp.zeros(()) for name in names})
        except _NEEDS_A_PLAIN_NUMBER as error:
            raise InputError(
                f"{' or '.join(names)} cannot be swept, because Python or NumPy code reads it. "
                "Compute with jax.numpy, or give a list of parts that differ in it"
            ) from error
