"""The figure's cells. Each is an ordinary sweep of one method on one task, in its own folder."""

from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

import jax
import xarray as xr

from hindsight_experiments.asymmetric import forks, paper
from hindsight_experiments.asymmetric.forecast import forecast
from hindsight_experiments.cell_sweeps import folder_of_cells, joined, sweep_in
from hindsight_experiments.folders import Folder
from hindsight_experiments.hosts import LeftToLeader, is_leader
from hindsight_experiments.options import Reproduce
from hindsight_experiments.report import Report
from hindsight_experiments.selections import run_dims
from hindsight_experiments.terminal import say
from hindsight_jax.errors import check_count, check_name
from hindsight_jax.sweeps import MAX_BUDGET, MAX_RUNS

_FEWEST_BINS, _MOST_BINS = 10, 200
_STEPS_PER_BIN = 10_000  # At least 100 episodes, which is what the paper averages over.
_QUICK_SEEDS, _QUICK_STEPS = 2, 20_000


class Cell(NamedTuple):
    task: str
    method: str
    steps: int
    seeds: int

    def settings(self) -> dict[str, Any]:
        policy, baseline = paper.METHODS[self.method]
        return paper.tuned(self.task, self.method) | {
            "model": self.task,
            "agent": "a2c",
            "policy": policy,
            "baseline": baseline,
            "time_limit": "terminal",
            "steps": self.steps,
            "seeds": self.seeds,
            "bins": min(max(_FEWEST_BINS, self.steps // _STEPS_PER_BIN), _MOST_BINS),
            "metric": forks.METRICS if forks.are_followed(self.task, policy) else (),
        }


def chosen(options: Reproduce, tasks: Sequence[str], methods: Sequence[str]) -> list[Cell]:
    """Those that the flags select, out of these. By default, all of them."""
    for kind, names, known in (("task", options.env, tasks), ("method", options.method, methods)):
        for name in names:
            check_name(kind, name, known)
    steps, seeds = options.steps, options.seeds
    if seeds is None:
        seeds = _QUICK_SEEDS if options.quick else paper.SEEDS
    if steps is None and options.quick:
        steps = _QUICK_STEPS
    return [
        Cell(
            task,
            method,
            paper.TASKS[task].steps if steps is None else check_count("steps", steps, MAX_BUDGET),
            check_count("seeds", seeds, MAX_RUNS),
        )
        for task in tasks
        for method in methods
        if task in (options.env or tasks) and method in (options.method or methods)
    ]


def folder_of(options: Reproduce, cells: list[Cell]) -> Folder:
    steps = cells[0].steps if options.quick else options.steps
    return folder_of_cells(options, "asymmetric", {"seeds": cells[0].seeds, "steps": steps})


def train(
    options: Reproduce, cells: list[Cell], path: Path
) -> tuple[dict[Cell, xr.Dataset], Report]:
    """Train whatever the folder lacks. The report has the facts and the warnings of all cells."""
    if jax.default_backend() == "cpu":
        say(forecast([cell.settings() for cell in cells]))
    trained, reports = {}, {}
    for number, cell in enumerate(cells, start=1):
        say(f"{cell.task}, {cell.method} ({number} of {len(cells)})")
        with suppress(LeftToLeader):
            runs, reports[cell] = sweep_in(path / cell.task / cell.method, cell.settings(), options)
            # By seed and step. The weights of all cells would take gigabytes, so they are let go.
            trained[cell] = runs.dataset.squeeze(run_dims(runs.dataset)[:-1], drop=True)
    if not is_leader():
        raise LeftToLeader
    report = joined({f"{cell.task}, {cell.method}": [each] for cell, each in reports.items()})
    report.facts["runs"] = [
        {"method": cell.method, "steps": cell.steps} | each.facts["runs"][0]
        for cell, each in reports.items()
    ]
    return trained, report
