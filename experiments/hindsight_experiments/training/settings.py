"""A sweep's settings, checked. Flags, a TOML file and Python's keywords all come through here."""

import numbers
from collections.abc import Callable, Iterable, Mapping
from dataclasses import fields
from pathlib import Path
from types import SimpleNamespace
from typing import Any

import numpy as np

from hindsight_experiments.names import LayoutText, defaults_of, name_of
from hindsight_experiments.options import Sweep
from hindsight_jax import A2C, POLICIES, PPO, Agent, InputError, Reinforce
from hindsight_jax.errors import check_name, check_range
from hindsight_jax.settings import PREFIXES

ALWAYS_SWEPT = ("step_size", "baseline_step_size")
_IN_ANY_GRID = tuple(dict.fromkeys([*A2C.SWEEPABLE, *PPO.SWEEPABLE, "discount"]))
COUNTS = ("episodes_per_update", "num_envs", "rollout_steps", "epochs", "minibatches")

_TABULAR, _NEURAL = {"seeds": 32, "episodes": 20_000}, {"seeds": 4, "steps": 500_000}

Settings = SimpleNamespace  # with the fields of `Sweep`, as the readers below give them


def checked(*layers: Mapping[str, Any]) -> Settings:
    """The defaults, with each layer over the one before. `sized_for` fills in the rest."""
    given = {field.name: field.default for field in fields(Sweep) if field.name in _READERS}
    given["model"] = ()
    grid: dict[str, Any] = {}
    for layer in map(_flattened, layers):
        if layer.keys() & {"episodes", "steps"}:
            given |= {"episodes": None, "steps": None}
        for name, value in layer.items():
            if (name.startswith(PREFIXES) or name in _IN_ANY_GRID) and name not in _READERS:
                grid[name] = _numbers(name, value)
            else:
                check_name("setting", name, dict.fromkeys([*_READERS, *_IN_ANY_GRID]))
                given[name] = value
    parts = _usual_parts(_part("agent", given["agent"]))
    given |= {name: default for name, default in parts.items() if given[name] is None}
    settings = Settings(**{name: read(name, given[name]) for name, read in _READERS.items()})
    # Runs are numbered along the grid, so its order must not depend on how it was typed.
    settings.grid = dict(sorted(grid.items()))
    settings.metric = dict(sorted(settings.metric.items()))
    if not settings.model:
        raise InputError("a sweep needs a model")
    return settings


def sized_for(agent: Agent, settings: Settings) -> Settings:
    """With the seeds, budget and step sizes that suit this kind of agent, where none is given."""
    kind = (
        "reinforce" if isinstance(agent, Reinforce) else "ppo" if isinstance(agent, PPO) else "a2c"
    )
    defaults: Any = {name: [defaults_of(kind)[name]] for name in ALWAYS_SWEPT}
    defaults |= _TABULAR if isinstance(agent, Reinforce) else _NEURAL
    unset = {name for name in defaults if getattr(settings, name) is None}
    if (settings.episodes, settings.steps) != (None, None):
        unset -= {"episodes", "steps"}
    return Settings(**vars(settings) | {name: defaults[name] for name in unset})


def _usual_parts(agent: Any) -> dict[str, Any]:
    defaults = defaults_of(agent)
    is_tabular = defaults["policy"] in POLICIES
    return {name: defaults[name] for name in ("policy", "baseline", *["optimizer"] * is_tabular)}


def _flattened(layer: Mapping[str, Any]) -> dict[str, Any]:
    """A swept setting may stand in `grid`, or beside the others."""
    flat = dict(layer)
    grid = flat.pop("grid", {})
    if not isinstance(grid, Mapping):
        raise InputError(f"grid must give lists of values by name, not {grid!r}")
    for name in grid:
        if name in flat:
            raise InputError(f"{name} is given both in the grid and beside it")
        if name in _READERS and name not in _IN_ANY_GRID:
            raise InputError(f"{name} belongs above [grid], which takes only numbers to sweep")
        if not name.startswith(PREFIXES):
            check_name("setting", name, [*_IN_ANY_GRID, *(f"{each}NAME" for each in PREFIXES)])
    return flat | dict(grid)


def _listed(value: Any) -> list[Any]:
    if hasattr(value, "__array__"):
        value = np.asarray(value).tolist()
    return list(value) if isinstance(value, Iterable) and not isinstance(value, str) else [value]


def _number(name: str, value: Any) -> Any:
    if isinstance(value, bool) or not isinstance(value, numbers.Real):
        raise InputError(f"{name} must be a number, not {value!r}")
    return int(value) if isinstance(value, numbers.Integral) else float(value)


def _numbers(name: str, values: Any) -> list[Any]:
    return [_number(name, value) for value in _listed(values)]


def _floats(name: str, values: Any) -> list[float]:
    return list(map(float, _numbers(name, values)))


def _amount(name: str, value: Any) -> float:
    check_range(name, _number(name, value))
    return float(value)


def _integer(name: str, value: Any) -> int:
    if _number(name, value) % 1:
        raise InputError(f"{name} must be an integer, not {value!r}")
    return int(value)


def _seeds(name: str, value: Any) -> Any:
    """A count, or the seeds themselves. `plan_sweep` checks those."""
    return _integer(name, value) if isinstance(value, numbers.Real | str) else value


def _switch(name: str, value: Any) -> bool:
    if not isinstance(value, bool):
        raise InputError(f"{name} must be true or false, not {value!r}")
    return value


def _path(name: str, value: Any) -> Path | LayoutText:
    if not isinstance(value, str | Path):
        raise InputError(f"{name} must be a path, not {value!r}")
    return value if isinstance(value, LayoutText) else Path(value)


def _part(name: str, value: Any) -> Any:
    """A name, or a Python object. One that is built in gives way to its name."""
    if value is None or isinstance(value, numbers.Number | list | Mapping):
        raise InputError(f"{name} must be a name, not {value!r}")
    return name_of(value) or value


def _parts(name: str, values: Any) -> dict[str, Any]:
    """By their labels in the results."""
    if isinstance(values, Mapping):
        return {str(label): _part(name, value) for label, value in values.items()}
    parts = [_part(name, value) for value in _listed(values)]
    labels = [
        _label(part).rpartition(":")[2] if name == "metric" else _label(part) for part in parts
    ]
    if len(set(labels)) < len(labels):
        raise InputError(
            f"{name} needs different values, not {labels}. To label them yourself, give a dict"
        )
    return dict(zip(labels, parts, strict=True))


def _label(part: Any) -> str:
    if isinstance(part, str | Path):
        return str(part)
    return getattr(part, "name", None) or getattr(part, "__name__", type(part).__name__)


def _optional(read: Callable[[str, Any], Any]) -> Callable[[str, Any], Any]:
    return lambda name, value: None if value is None else read(name, value)


_READERS: dict[str, Callable[[str, Any], Any]] = {
    **dict.fromkeys(("model", "policy", "baseline", "metric"), _parts),
    "agent": _part,
    **dict.fromkeys(("optimizer", "hindsight_model", "networks"), _optional(_part)),
    **dict.fromkeys(("time_limit", "schedule", "callback"), _optional(_part)),
    "seeds": _seeds,
    "bins": _integer,
    **dict.fromkeys(("episodes", "steps", "horizon", "preordain"), _optional(_integer)),
    **dict.fromkeys(COUNTS, _optional(_integer)),
    **dict.fromkeys(ALWAYS_SWEPT, _optional(_floats)),
    "discount": lambda name, values: [] if values is None else _floats(name, values),
    **dict.fromkeys(("episodic", "evaluate", "trust_code", "shared_trunk"), _switch),
    **dict.fromkeys(("memory", "checkpoint_seconds"), _optional(_amount)),
    **dict.fromkeys(("layouts", "out"), _optional(_path)),
}
