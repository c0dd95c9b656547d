"""Training agents that have names, in a folder, into labelled `Runs`."""

import itertools
import json
import shutil
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import jax
import numpy as np
import pandas as pd
import xarray as xr

from hindsight_experiments.configs import FORMAT_VERSION, package_versions
from hindsight_experiments.folders import Folder
from hindsight_experiments.hosts import LeftToLeader, from_leader, is_leader
from hindsight_experiments.options import Running
from hindsight_experiments.report import describe_devices
from hindsight_experiments.runs import RUNS, Runs, table_name
from hindsight_experiments.selections import AGENT_DIMS
from hindsight_experiments.terminal import progress_bar
from hindsight_experiments.training.loop import Loop, Trained
from hindsight_jax import Agent, InputError, plan_sweep
from hindsight_jax.logs import BUILT_IN, Metrics, means
from hindsight_jax.plan import Plan
from hindsight_jax.runner import Batch

_CHECKPOINTS = "checkpoints"
# An impossible episode stops the command, so that count is always zero.
_STORED_METRICS = [name for name in BUILT_IN if name != "impossible"]
_OTHER_NAMES = ("seed", "episode", "step", "env_steps", "diverged", "exact_discounted_returns")


class Chunk(NamedTuple):
    """What a callback is told after each chunk."""

    done: int  # the episodes or steps that each of these runs has had
    budget: int
    unit: str  # "episodes" or "steps"
    runs: pd.DataFrame  # a row for each run of the batch: its labels, and its means over the chunk


class Training:
    """Every combination of the values in `axes`: those of AGENT_DIMS, and then the grid."""

    def __init__(
        self,
        make_agent: Callable[[str, str, str], Agent],
        axes: Mapping[str, Sequence[Any]],
        running: Running,
        **arguments: Any,
    ) -> None:
        for name, values in axes.items():
            if not values or len(set(values)) < len(values):
                raise InputError(f"{name} needs one or more different values, not {list(values)}")
        self.axes, self._running = {dim: list(values) for dim, values in axes.items()}, running
        names = itertools.product(*(axes[dim] for dim in AGENT_DIMS))
        self.agents = {name: make_agent(*name) for name in names}
        grid: Any = {dim: values for dim, values in axes.items() if dim not in AGENT_DIMS}
        self.plan = plan_sweep(
            list(self.agents.values()),
            devices=jax.devices() if jax.process_count() > 1 else None,
            memory=running.memory,
            **arguments,
            **grid,
        )
        self._check_names()
        self.compile_seconds = 0.0
        self.notes: list[str] = []

    @property
    def size(self) -> dict[str, int]:
        return {"seeds": len(self.plan.seeds), self.plan.bins.unit: self.plan.bins.budget}

    @property
    def learned(self) -> list[str]:
        """The baselines whose hindsight is learned."""
        names = (name[-1] for name, agent in self.agents.items() if agent.learns_hindsight)
        return list(dict.fromkeys(names))

    def run(
        self,
        folder: Folder,
        snapshots_at: Sequence[int] = (),
        callback: Callable[[Chunk], None] | None = None,
    ) -> Runs:
        """Train whatever the folder lacks, and save it there."""
        parts: list[Runs] = []  # Only the leader has any.

        def keep_finished_seeds() -> int:
            parts.extend(_finished(folder, has_snapshots=bool(snapshots_at)))
            return sum(part.dataset.sizes["seed"] for part in parts)

        kept = from_leader(keep_finished_seeds)
        if kept:
            self.notes.append(f"Seeds that had finished in {folder.path} were kept: {kept:,}.")
        if kept < len(self.plan.seeds):
            plan = self.plan.replace(seeds=self.plan.seeds[kept:])
            parts.append(self._train(plan, folder, kept, snapshots_at, callback))
        if not is_leader():
            raise LeftToLeader
        runs = Runs.joined(parts, folder.path, lambda: self.agents)
        if kept < len(self.plan.seeds):
            runs.save()
        shutil.rmtree(folder.path / _CHECKPOINTS, ignore_errors=True)
        return runs

    def _train(
        self,
        plan: Plan,
        folder: Folder,
        kept: int,
        stops: Sequence[int],
        callback: Callable[[Chunk], None] | None,
    ) -> Runs:
        machine = {"versions": package_versions(), "device": describe_devices(plan.devices)}
        from_leader(lambda: _record_machine(folder, machine))
        path = checkpoints_after(folder.path, kept)
        with progress_bar(plan.bins.budget, plan.bins.unit, shown=is_leader()) as show_progress:
            loop = Loop(plan, path, list(stops), self._running.checkpoint_seconds)
            self.compile_seconds = loop.batch.compile_seconds
            if loop.done:
                self.notes.append(
                    f"Resumed from a checkpoint at {loop.done / plan.bins.budget:.0%}."
                )
            show_progress(loop.done)
            # Every process must gather the sums, if the leader has a use for them.
            is_logged = from_leader(lambda: callback is not None)
            before: list[np.ndarray] = []

            def before_chunk() -> None:
                before[:] = loop.batch.sums() if is_logged else []

            def after_chunk() -> None:
                show_progress(loop.done)
                if is_logged:
                    sums = list(map(np.subtract, loop.batch.sums(), before, strict=True))
                    from_leader(lambda: self._report_chunk(callback, loop.batch, sums))

            trained = loop.run(before_chunk, after_chunk)
        if not is_leader():
            raise LeftToLeader
        attributes = {
            "format_version": FORMAT_VERSION,
            "config": json.dumps(folder.config, indent=2),
            "versions": json.dumps(machine["versions"]),
            "device": machine["device"],
            "run_seconds": loop.batch.run_seconds,
        }
        if self.learned:
            attributes["learned_hindsight"] = json.dumps(self.learned)
        return self._labelled(plan, trained, attributes, folder)

    def _report_chunk(self, callback: Any, batch: Batch, sums: list[np.ndarray]) -> None:
        plan = batch.plan
        axes: Any = {"seed": plan.seeds, **{dim: self.axes[dim] for dim in plan.swept}}
        places = np.unravel_index(np.array(batch.runs), plan.shape)
        labels = {dim: np.take(axes[dim], place) for dim, place in zip(axes, places, strict=True)}
        frames = []
        for (name, agent), each in zip(self.agents.items(), sums, strict=True):
            with np.errstate(invalid="ignore"):  # A long episode can span a whole chunk of steps.
                metrics = _by_name(means(each, agent.own_metrics))
            frames.append(pd.DataFrame(dict(zip(AGENT_DIMS, name, strict=True)) | labels | metrics))
        callback(
            Chunk(
                batch.done, plan.bins.budget, plan.bins.unit, pd.concat(frames, ignore_index=True)
            )
        )

    def _labelled(
        self, plan: Plan, trained: Trained, attrs: dict[str, Any], folder: Folder
    ) -> Runs:
        results, snapshots = plan.on_grid(trained)
        clock = plan.bins.unit.removesuffix("s")
        dims = (*self.axes, "seed", clock)

        def variable(*by_agent: Any) -> xr.Variable:
            shape = (*(len(self.axes[dim]) for dim in AGENT_DIMS), *by_agent[0].shape)
            return xr.Variable(dims[: len(shape)], np.reshape(by_agent, shape))

        by_agent = [
            _by_name(result.curves)
            | {f"final_{name}": values for name, values in _by_name(result.final).items()}
            | {"env_steps": result.env_steps, "diverged": result.diverged}
            for result in results
        ]
        variables = {key: variable(*(each[key] for each in by_agent)) for key in by_agent[0]}
        coords = {**self.axes, "seed": np.asarray(plan.seeds), clock: plan.bins.ends}
        tables = {}
        for name, result, at_stops in zip(self.agents, results, snapshots, strict=True):
            for stop, params in [(None, result.params), *enumerate(at_stops)]:
                for path, leaf in jax.tree.leaves_with_path(params):
                    tables[table_name(name, path, stop)] = leaf
        return Runs(folder.path, xr.Dataset(variables, coords, attrs), lambda: tables)

    def _check_names(self) -> None:
        own, *others = (set(agent.own_metrics) for agent in self.agents.values())
        if any(other != own for other in others):
            raise InputError("all agents of a sweep must have the same metrics")
        metrics = [*_STORED_METRICS, *own]
        names = [*self.axes, *_OTHER_NAMES, *metrics, *(f"final_{name}" for name in metrics)]
        for name in names:
            if names.count(name) > 1:
                raise InputError(f"the results already use the name {name!r}. Choose another")


def checkpoints_after(folder: Path, finished_seeds: int) -> Path:
    return folder / _CHECKPOINTS / f"after-{finished_seeds}-seeds"


def _by_name(metrics: Metrics) -> dict[str, Any]:
    return {name: getattr(metrics, name) for name in _STORED_METRICS} | (metrics.own or {})


def _finished(folder: Folder, has_snapshots: bool) -> list[Runs]:
    """The folder's results, if it has any with all that is asked for."""
    if not (folder.path / RUNS).exists():
        return []
    runs = Runs.read(folder.path)
    lacks_snapshots = has_snapshots and not any("/snapshot-" in name for name in runs.tables)
    return [] if lacks_snapshots else [runs]


def _record_machine(folder: Folder, machine: dict[str, Any]) -> None:
    earlier = folder.config.get("trained_with", [])
    if not earlier and (folder.path / RUNS).exists():
        kept = Runs.read(folder.path).dataset
        earlier = [{"versions": json.loads(kept.versions), "device": kept.device}]
    folder.record(trained_with=[*(each for each in earlier if each != machine), machine])
