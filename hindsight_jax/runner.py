"""The host's side of a sweep: the same pure functions, run in chunks to report progress."""

import time
from collections.abc import Callable
from functools import partial

import jax
import numpy as np

from hindsight_jax.agents.reinforce import Params
from hindsight_jax.lanes import Progress
from hindsight_jax.plan import Plan
from hindsight_jax.results import Result
from hindsight_jax.sweeps import check_possible

_SECONDS_PER_CHUNK = 2.0
# A chunk has a fixed cost for each run, which this many episodes or steps make small.
_SMALLEST_CHUNK = {"episodes": 100, "steps": 5_000}


@partial(jax.jit, donate_argnums=1)
def _advance(
    plan: Plan, progress: tuple[Progress, ...], until: jax.Array
) -> tuple[tuple[Progress, ...], jax.Array]:
    progress = plan.advance(progress, until)
    return progress, plan.impossible_episodes(progress)


class Runner:
    """Compiles a plan when it is made. Where chunks end does not change the results."""

    def __init__(self, plan: Plan, on_progress: Callable[[int], None] = lambda done: None) -> None:
        began = time.perf_counter()
        self._plan, self._on_progress = plan, on_progress
        self._progress = jax.jit(Plan.start)(plan)
        self._advance = _advance.lower(plan, self._progress, np.int32(0)).compile()
        self._finish = jax.jit(Plan.finish).lower(plan, self._progress).compile()
        self._done, self._chunk = 0, _SMALLEST_CHUNK[plan.bins.unit]
        self.compile_seconds = time.perf_counter() - began
        self.run_seconds = 0.0

    def run_to(self, until: int) -> None:
        """Train until each run has had this many episodes or steps."""
        until = min(until, self._plan.bins.budget)
        while self._done < until:
            chunk = min(self._chunk, until - self._done)
            began = time.perf_counter()
            self._done += chunk
            self._progress, impossible = jax.block_until_ready(
                self._advance(self._plan, self._progress, np.int32(self._done))
            )
            seconds = time.perf_counter() - began
            self.run_seconds += seconds
            check_possible(self._plan, impossible)
            self._on_progress(self._done)
            smallest = _SMALLEST_CHUNK[self._plan.bins.unit]
            self._chunk = max(smallest, int(chunk * _SECONDS_PER_CHUNK / seconds))

    def params(self) -> list[Params]:
        """Each agent's parameters as they are now."""
        return jax.jit(Plan.params)(self._plan, self._progress)

    def finish(self) -> list[Result]:
        """Train to the end, and return each agent's result."""
        self.run_to(self._plan.bins.budget)
        return self._finish(self._plan, self._progress)
