"""Training a plan's batches in chunks, with checkpoints between them."""

import time
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import jax
import numpy as np

from hindsight_experiments.hosts import from_leader, is_leader, largest
from hindsight_experiments.training.checkpoints import Checkpoints, Piece, from_arrays, to_arrays
from hindsight_experiments.training.interrupts import Interrupts
from hindsight_jax import Result
from hindsight_jax.agents.base import Params
from hindsight_jax.batches import evenly
from hindsight_jax.plan import Plan
from hindsight_jax.runner import SECONDS_PER_CHUNK, Batch

_SECONDS_BETWEEN_CHECKPOINTS = 15.0
_WORK_PER_CHECKPOINT = 40  # times what the last one cost, so that large ones come less often


class Trained(NamedTuple):
    """A list for each agent, of NumPy arrays with the runs on the leading axis."""

    results: list[Result]
    snapshots: list[list[Params]]  # at each stop


class Loop:
    """Takes up the checkpoints under `path`, if there are any. It compiles when it is made."""

    def __init__(
        self, plan: Plan, path: Path, stops: Sequence[int], checkpoint_seconds: float | None
    ) -> None:
        self._checkpoints, self._stops = Checkpoints(path), stops
        self._fixed_pause, self._pause = checkpoint_seconds, _SECONDS_BETWEEN_CHECKPOINTS
        pieces = [Piece(*each) for each in from_leader(self._list_pieces)]
        plan = evenly(plan)
        if pieces and pieces[-1].done:
            # It may come from a machine with more memory, or with another number of devices.
            plan = plan.with_batch(max(plan.batch, pieces[-1].end - pieces[-1].first))
        self.batch = Batch(plan, min(SECONDS_PER_CHUNK, self._seconds_between_checkpoints))
        self.trained = self._blank(plan.num_runs if is_leader() else 0)
        self._finished = self._saved = 0  # numbers of runs
        for piece in pieces:
            self._restore(piece)

    @property
    def done(self) -> int:
        """The episodes or steps that a run has had, on average."""
        plan, batch = self.batch.plan, self.batch
        return (self._finished * plan.bins.budget + len(batch.runs) * batch.done) // plan.num_runs

    def run(self, before_chunk: Callable[[], None], after_chunk: Callable[[], None]) -> Trained:
        plan, batch, last_saved = self.batch.plan, self.batch, time.monotonic()
        chunk = batch.chunk
        with Interrupts() as interrupts:
            while self._finished < plan.num_runs:
                if not batch.runs:
                    batch.begin(range(plan.num_runs)[self._finished :][: plan.batch])
                stop = min(each for each in (*self._stops, plan.bins.budget) if each > batch.done)
                before_chunk()
                batch.advance(min(batch.done + chunk, stop))
                after_chunk()
                self._collect()
                chunk, is_due, stop_signal = largest(
                    min(batch.chunk, plan.bins.budget),
                    time.monotonic() - last_saved >= self._seconds_between_checkpoints,
                    interrupts.received,
                )
                if stop_signal or (is_due and self._finished < plan.num_runs):
                    self._save()
                    last_saved = time.monotonic()
                if stop_signal:
                    interrupts.received = stop_signal
                    break
        return self.trained

    @property
    def _seconds_between_checkpoints(self) -> float:
        return self._pause if self._fixed_pause is None else self._fixed_pause

    def _list_pieces(self) -> list[list[Any]]:
        return list(map(list, self._checkpoints.pieces()))

    def _blank(self, runs: int) -> Trained:
        def zeros(tree: Any) -> Any:
            return jax.tree.map(lambda leaf: np.zeros((runs, *leaf.shape[1:]), leaf.dtype), tree)

        results = self.batch.results()
        snapshots = [[zeros(result.params) for _ in self._stops] for result in results]
        return Trained(zeros(results), snapshots)

    def _collect(self) -> None:
        """Keep what the batch has to give at this point."""
        batch, budget = self.batch, self.batch.plan.bins.budget
        if batch.done not in (*self._stops, budget):
            return
        results = batch.results()
        if batch.done in self._stops:
            snapshots = [each[self._stops.index(batch.done)] for each in self.trained.snapshots]
            _fill(snapshots, batch.runs, [result.params for result in results])
        if batch.done == budget:
            _fill(self.trained.results, batch.runs, results)
            self._finished, batch.runs = batch.runs.stop, range(0)

    def _save(self) -> None:
        began, batch = time.monotonic(), self.batch
        if self._saved < self._finished:
            runs = range(self._saved, self._finished)
            self._write(runs, None, _rows(self.trained._asdict(), runs))
            self._saved = self._finished
        if batch.runs:
            snapshots = _rows(self.trained.snapshots, batch.runs)
            self._write(batch.runs, batch.done, {"state": batch.state(), "snapshots": snapshots})
        cost = time.monotonic() - began
        self._pause = max(_SECONDS_BETWEEN_CHECKPOINTS, _WORK_PER_CHECKPOINT * cost)

    def _write(self, runs: range, done: int | None, parts: dict[str, Any]) -> None:
        arrays = to_arrays(parts | {"run_seconds": np.array([self.batch.run_seconds])})
        from_leader(lambda: self._checkpoints.save(Piece(runs.start, runs.stop, done), arrays))

    def _restore(self, piece: Piece) -> None:
        runs, batch = range(piece.first, piece.end), self.batch

        def read() -> dict[str, np.ndarray]:
            """Results stay with the leader, so this gives only what the others need."""
            arrays = self._checkpoints.load(piece)
            kept = {"snapshots": self.trained.snapshots} if piece.done else self.trained._asdict()
            _fill(kept, runs, from_arrays(kept, arrays))
            return {key: arrays[key] for key in arrays if key.startswith(("state", "run_seconds"))}

        arrays = from_leader(read)
        batch.run_seconds = arrays["run_seconds"].item()
        if piece.done:
            batch.begin(runs)
            batch.resume(from_arrays({"state": batch.state()}, arrays)["state"], piece.done)
        else:
            self._finished = self._saved = runs.stop


def _rows(tree: Any, runs: range) -> Any:
    return jax.tree.map(lambda leaf: leaf[runs.start : runs.stop], tree)


def _fill(tree: Any, runs: range, values: Any) -> None:
    for rows, new in zip(*map(jax.tree.leaves, (_rows(tree, runs), values)), strict=True):
        if rows.size:  # Only the leader keeps any.
            rows[:] = new
