"""The figure's cells. Each is an ordinary sweep of one method on one task, in its own folder."""

import sys
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import asdict
from pathlib import Path
from typing import Any, NamedTuple

import jax
import xarray as xr

from hindsight_experiments.asymmetric import forks, paper
from hindsight_experiments.asymmetric.forecast import forecast
from hindsight_experiments.folders import Folder
from hindsight_experiments.hosts import LeftToLeader, is_leader
from hindsight_experiments.options import Reproduce, Running
from hindsight_experiments.report import Report
from hindsight_experiments.selections import run_dims
from hindsight_experiments.training.settings import checked
from hindsight_experiments.training.sweeping import run_sweep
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
    """Tasks and methods are no part of its identity, so that later commands can add to it."""
    steps = cells[0].steps if options.quick else options.steps
    config = {"name": "asymmetric", "cells": True, "seeds": cells[0].seeds, "steps": steps}
    name = "asymmetric-quick" if options.quick else "asymmetric"
    return Folder(config | {"schedule": options.schedule}, options.out, name, options.trust_code)


def train(
    options: Reproduce, cells: list[Cell], path: Path
) -> tuple[dict[Cell, xr.Dataset], Report]:
    """Train whatever the folder lacks. The report has the facts and the warnings of all cells."""
    running = {name: getattr(options, name) for name in asdict(Running()) if name != "distributed"}
    if jax.default_backend() == "cpu":
        _say(forecast([cell.settings() for cell in cells]))
    trained, reports = {}, {}
    for number, cell in enumerate(cells, start=1):
        _say(f"{cell.task}, {cell.method} ({number} of {len(cells)})")
        where = {"out": path / cell.task / cell.method, "schedule": options.schedule}
        with suppress(LeftToLeader):
            runs, reports[cell] = run_sweep(checked(cell.settings() | running | where))
            # By seed and step. The weights of all cells would take gigabytes, so they are let go.
            trained[cell] = runs.dataset.squeeze(run_dims(runs.dataset)[:-1], drop=True)
    if not is_leader():
        raise LeftToLeader
    facts = [report.facts for report in reports.values()]
    totals = ("env_steps", "compile_seconds", "run_seconds")
    return trained, Report(
        {
            "runs": [
                {"method": cell.method, "steps": cell.steps} | report.facts["runs"][0]
                for cell, report in reports.items()
            ],
            **{key: sum(each[key] for each in facts) for key in totals},
            "device": ", ".join(dict.fromkeys(each["device"] for each in facts)),
        },
        notes=[
            f"{note} ({cell.task}, {cell.method})"
            for cell, report in reports.items()
            for note in report.notes
            if note.startswith("Warning: ")
        ],
    )


def _say(text: str) -> None:
    if is_leader():
        print(text, file=sys.stderr, flush=True)
