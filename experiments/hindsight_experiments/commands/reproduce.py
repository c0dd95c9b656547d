"""`hindsight reproduce`."""

import importlib
from typing import Any

from hindsight_experiments.options import Reproduce
from hindsight_experiments.report import Report
from hindsight_jax import InputError


def run(options: Reproduce) -> Report:
    experiment = find_experiment(options)
    if options.layouts and options.name != "gridworld":
        raise InputError(f"--layouts is for gridworld, not for {options.name}")
    if options.distributed and not hasattr(experiment, "training_for"):
        raise InputError(f"--distributed is for training, and {options.name} has none")
    return experiment.run(options)


def find_experiment(options: Reproduce) -> Any:
    """A module with a `run`, and a `training_for` if it trains."""
    return importlib.import_module(f"hindsight_experiments.{options.name}")
