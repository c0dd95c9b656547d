"""Timing a series at more and more runs, until the devices are full."""

from collections.abc import Iterator
from typing import Any

import jax

from hindsight_experiments.bench.cases import Series
from hindsight_experiments.bench.timing import measured
from hindsight_experiments.process import drop_compiled_programs
from hindsight_jax.batches import GIB, default_gib
from hindsight_jax.sweeps import MAX_RUNS

_GROWTH = 8
_LEAST_GAIN = 1.1
_FEW_PER_DEVICE = 8  # With so few, the cost of a call can hide what more would gain.

Case = dict[str, Any]


def cases_of(series: Series, seconds: float, repeats: int) -> Iterator[Case]:
    def case(runs: int) -> Case:
        drop_compiled_programs()
        return (
            series.labels._asdict() | {"runs": runs} | measured(series.make(runs), seconds, repeats)
        )

    if series.runs is not None:
        yield from map(case, sorted(set(series.runs)))
        return
    devices, found = jax.local_devices(), [case(1)]
    yield found[0]
    room, runs = default_gib(devices[0].platform) * GIB * len(devices), _GROWTH * len(devices)
    while runs <= MAX_RUNS and has_more_to_gain(found, runs, room):
        found.append(case(runs))
        yield found[-1]
        runs *= _GROWTH


def has_more_to_gain(found: list[Case], runs: int, room: float) -> bool:
    """Whether the latest growth paid, and this many runs would fit in so many bytes."""
    *earlier, latest = found
    best = max((each["steps_per_second"] for each in earlier), default=0)
    fits = latest["peak_memory_bytes"] / latest["runs"] * runs <= room
    are_few = latest["runs"] <= _FEW_PER_DEVICE * latest["devices"]
    return fits and (are_few or latest["steps_per_second"] > _LEAST_GAIN * best)
