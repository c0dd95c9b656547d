"""`hindsight sweep`, `resume` and `repeat` from Python, and opening their folders."""

import warnings
from collections.abc import Callable
from pathlib import Path
from typing import Any

from hindsight_experiments.hosts import LeftToLeader
from hindsight_experiments.report import Report
from hindsight_experiments.runs import Runs
from hindsight_experiments.training.config_files import models_or_file
from hindsight_experiments.training.settings import checked
from hindsight_experiments.training.stored import stored_agents, train_again
from hindsight_experiments.training.sweeping import run_sweep


def train(model: Any, **settings: Any) -> Runs | None:
    """Train every combination of model, policy, baseline, setting and seed, in a folder.

    The keywords are the flags of `hindsight sweep`, and `model` may be a TOML file of them.
    Wherever a flag takes a name, an object will do. The same call resumes an interrupted sweep, and
    only reads a finished one. Under `jax.distributed`, all but process 0 get None.
    """
    return _runs_of(lambda: run_sweep(checked(models_or_file(model), settings)))


def repeat(folder: str | Path, **changes: Any) -> Runs | None:
    """Train again as `folder` says, into `out` or else into a folder beside it."""
    return _runs_of(lambda: train_again(Path(folder), changes))


def resume(folder: str | Path, **changes: Any) -> Runs | None:
    """Go on with the sweep in `folder`, from its last checkpoint or with more `seeds`."""
    return _runs_of(lambda: train_again(Path(folder), changes | {"out": Path(folder)}))


def load(folder: str | Path, **objects: Any) -> Runs:
    """Open a finished sweep. To use its policies, give again any parts that were Python objects."""
    return Runs.read(Path(folder), lambda: stored_agents(Path(folder), objects))


def _runs_of(work: Callable[[], tuple[Runs, Report]]) -> Runs | None:
    try:
        runs, report = work()
    except LeftToLeader:
        return None
    for note in report.notes:
        if note.startswith("Warning: "):
            warnings.warn(note.removeprefix("Warning: "), stacklevel=3)
    return runs
