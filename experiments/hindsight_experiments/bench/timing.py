"""Timing a compiled program: warm it up, size its turns, and take the median of several."""

import time
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import jax
import numpy as np
from jax.sharding import Mesh, NamedSharding, PartitionSpec

from hindsight_jax.batches import check_fits

_MOST_GROWTH = 16  # of a turn during the warm-up. A short one says little of a long one's time.


class Turn(NamedTuple):
    steps: int  # real ones, over all runs
    seconds: float


class Workload(NamedTuple):
    take_turn: Callable[[int], Turn]  # A turn's work grows with this number, unless it is fixed.
    compile_seconds: float
    peak_bytes: int
    devices: int
    is_fixed: bool = False


def measured(workload: Workload, seconds: float, repeats: int) -> dict[str, Any]:
    """From turns of about this many seconds each, or of the least work if that takes longer."""
    size, turn = 1, workload.take_turn(1)  # The first also pays for fresh memory.
    while not workload.is_fixed and (turn := workload.take_turn(size)).seconds < seconds / 2:
        size = int(size * min(seconds / turn.seconds, _MOST_GROWTH))
    turns = [workload.take_turn(size) for _ in range(repeats)]
    rates = [turn.steps / turn.seconds for turn in turns]
    return {
        "steps_per_second": float(np.median(rates)),
        "slowest": min(rates),
        "fastest": max(rates),
        "env_steps": sum(turn.steps for turn in turns),
        "run_seconds": sum(turn.seconds for turn in turns),
        "compile_seconds": workload.compile_seconds,
        "peak_memory_bytes": workload.peak_bytes,
        "devices": workload.devices,
    }


def timed(work: Callable[..., Any], *arguments: Any) -> tuple[Any, float]:
    """Its result, once the devices have finished, and the seconds until then."""
    began = time.perf_counter()
    return jax.block_until_ready(work(*arguments)), time.perf_counter() - began


def check_runs_fit(runs: int, shapes: Any) -> None:
    check_fits(f"{runs:,} runs", shapes, "Give fewer --runs")


def peak_bytes(programs: Sequence[jax.stages.Compiled], devices: int) -> int:
    """The most that XLA sets aside for one of these, over all devices."""
    plans: Any = (program.memory_analysis() for program in programs)
    return devices * max(
        each.argument_size_in_bytes
        + each.output_size_in_bytes
        + each.temp_size_in_bytes
        - each.alias_size_in_bytes
        for each in plans
    )


class Spread:
    """`work(by_run, *shared)`, compiled for as many devices as divide the runs evenly."""

    def __init__(self, work: Callable[..., Any], by_run: Any, *shared: Any) -> None:
        runs, devices = len(jax.tree.leaves(by_run)[0]), jax.local_devices()
        self._count = max(count for count in range(1, len(devices) + 1) if runs % count == 0)
        mesh, own = Mesh(np.array(devices[: self._count]), ("runs",)), PartitionSpec("runs")
        specs = (own, *[PartitionSpec()] * len(shared))
        mapped = jax.shard_map(work, mesh=mesh, in_specs=specs, out_specs=own, check_vma=False)
        self.by_run = jax.device_put(by_run, NamedSharding(mesh, own))
        self.program, self._seconds = timed(
            lambda: jax.jit(mapped).lower(self.by_run, *shared).compile()
        )

    def workload(self, take_turn: Callable[[int], Turn]) -> Workload:
        held = peak_bytes([self.program], self._count)
        return Workload(take_turn, self._seconds, held, self._count)
