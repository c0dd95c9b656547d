"""The host's side of a sweep: the same pure functions, run in chunks."""

import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import Any

import jax
import numpy as np

from hindsight_jax.agents.base import Params
from hindsight_jax.batches import check_fits
from hindsight_jax.lanes import Progress
from hindsight_jax.plan import Plan
from hindsight_jax.results import Result
from hindsight_jax.sweeps import check_possible

SECONDS_PER_CHUNK = 2.0
# A chunk has a fixed cost for each run, which this many episodes or steps make small.
_SMALLEST_CHUNK = {"episodes": 100, "steps": 5_000}


@partial(jax.jit, donate_argnums=1)
def _advance(
    plan: Plan, progress: tuple[Progress, ...], count: jax.Array, until: jax.Array
) -> tuple[tuple[Progress, ...], jax.Array]:
    progress = plan.advance(progress, count, until)
    return progress, plan.on_every_host(plan.impossible_episodes(progress))


@jax.jit
def _finish(plan: Plan, progress: tuple[Progress, ...]) -> list[Result]:
    return plan.on_every_host(plan.finish(progress))


def _compiled(plan: Plan) -> list[jax.stages.Compiled]:
    """Start, advance and finish. XLA compiles each while the next is being traced."""
    zero = np.int32(0)
    with ThreadPoolExecutor() as pool:
        start = jax.jit(Plan.start).lower(plan, zero)
        programs = [pool.submit(start.compile)]
        progress = plan.as_laid_out(start.out_info)
        programs.append(pool.submit(_advance.lower(plan, progress, zero, zero).compile))
        programs.append(pool.submit(_finish.lower(plan, progress).compile))
        return [program.result() for program in programs]


class Batch:
    """Trains a plan's runs, a batch at a time. Where chunks end does not change the results.

    It compiles when it is made. With several hosts, all must make the same calls.
    """

    def __init__(self, plan: Plan, seconds_per_chunk: float = SECONDS_PER_CHUNK) -> None:
        began = time.perf_counter()
        self._seconds_per_chunk = seconds_per_chunk
        # NumPy arrays belong to no device, so they serve any host's.
        self.plan: Plan = jax.device_get(plan)
        self._start, self._advance, self._finish = self.programs = _compiled(self.plan)
        self.begin(range(0))
        self.chunk = _SMALLEST_CHUNK[plan.bins.unit]  # the length that suits the next one
        self.compile_seconds = time.perf_counter() - began
        self.run_seconds = 0.0

    def begin(self, runs: range) -> None:
        """Take up these runs, untrained. There may be at most `plan.batch` of them."""
        self.runs, self.done = runs, 0
        self._progress: tuple[Progress, ...] = ()  # Two batches may not fit.
        self._progress = jax.block_until_ready(self._start(self.plan, np.int32(runs.start)))

    def advance(self, until: int) -> None:
        """Train for one chunk: until each run has had this many episodes or steps."""
        began = time.perf_counter()
        self._progress, impossible = jax.block_until_ready(
            self._advance(self.plan, self._progress, np.int32(len(self.runs)), np.int32(until))
        )
        seconds = time.perf_counter() - began
        self.run_seconds += seconds
        suitable = int((until - self.done) * self._seconds_per_chunk / seconds)
        self.done, self.chunk = until, max(_SMALLEST_CHUNK[self.plan.bins.unit], suitable)
        check_possible(self.plan, impossible)

    def results(self) -> list[Result]:
        """Each agent's result so far, with the runs on the leading axis."""
        return self._to_host(self._finish(self.plan, self._progress))

    def sums(self) -> list[np.ndarray]:
        """For each agent and run, the sums of `logs` over all episodes so far."""
        by_bin = self._gather([binned for _, binned in self._progress])
        return [each.sum(axis=1, dtype=float) for each in by_bin]

    def state(self) -> list[dict[str, Any]]:
        """All that `resume` needs, as NumPy arrays. They do not depend on the devices."""
        return self._gather(self._changing_parts())

    def resume(self, state: list[dict[str, Any]], done: int) -> None:
        """Go on from the `state` that the runs just begun had reached."""

        def place(blank: jax.Array, saved: np.ndarray) -> jax.Array:
            padded = np.pad(saved, [(0, len(blank) - len(saved))] + [(0, 0)] * (saved.ndim - 1))
            return jax.make_array_from_callback(blank.shape, blank.sharding, padded.__getitem__)

        placed = jax.tree.map(place, self._changing_parts(), state)
        self._progress = tuple(
            Progress(runs._replace(state=parts["agent"], tally=parts["tally"]), parts["binned"])
            for (runs, _), parts in zip(self._progress, placed, strict=True)
        )
        self.done = done

    def _changing_parts(self) -> list[dict[str, Any]]:
        return [
            {"agent": runs.state, "tally": runs.tally, "binned": binned}
            for runs, binned in self._progress
        ]

    def _gather(self, by_run: Any) -> Any:
        if self.plan.spans_hosts:
            by_run = jax.jit(Plan.on_every_host)(self.plan, by_run)
        return self._to_host(by_run)

    def _to_host(self, by_run: Any) -> Any:
        return jax.tree.map(lambda leaf: np.asarray(leaf)[: len(self.runs)], by_run)


class Runner:
    """A sweep that you can stop and look at. It holds all runs at once, as one batch."""

    def __init__(self, plan: Plan, on_progress: Callable[[int], None] = lambda done: None) -> None:
        self._plan = plan.with_batch(plan.num_runs)
        shapes = self._plan.shapes()
        check_fits("these runs' states and logs", shapes, "`sweep` would train them in batches")
        self._batch, self._on_progress = Batch(self._plan), on_progress
        self._batch.begin(range(plan.num_runs))

    @property
    def compile_seconds(self) -> float:
        return self._batch.compile_seconds

    @property
    def run_seconds(self) -> float:
        return self._batch.run_seconds

    def run_to(self, until: int) -> None:
        """Train until each run has had this many episodes or steps."""
        batch, until = self._batch, min(until, self._plan.bins.budget)
        while batch.done < until:
            batch.advance(min(batch.done + batch.chunk, until))
            self._on_progress(batch.done)

    def params(self) -> list[Params]:
        """Each agent's parameters as they are now."""
        return [result.params for result in self._results()]

    def finish(self) -> list[Result]:
        """Train to the end, and return each agent's result."""
        self.run_to(self._plan.bins.budget)
        return self._results()

    def _results(self) -> list[Result]:
        return jax.device_put(self._plan.labelled(self._batch.results()))
