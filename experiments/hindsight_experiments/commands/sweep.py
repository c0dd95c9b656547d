"""`hindsight sweep`."""

from typing import Any

from hindsight_experiments.options import Sweep
from hindsight_experiments.report import Report
from hindsight_experiments.selections import parse_pairs
from hindsight_experiments.training.config_files import models_or_file
from hindsight_experiments.training.settings import checked
from hindsight_experiments.training.sweeping import run_sweep
from hindsight_jax import InputError


def run(options: Sweep) -> Report:
    typed = options.typed - {"json", "distributed"}
    flags = {name: value for name, value in vars(options).items() if name in typed}
    flags["grid"] = {
        name: [_number(name, word) for word in words]
        for name, words in parse_pairs("--grid", options.grid).items()
    }
    return run_sweep(checked(models_or_file(options.model), flags))[1]


def _number(name: str, word: str) -> Any:
    try:
        return float(word)
    except ValueError:
        raise InputError(f"{name} must be a number, not {word!r}") from None
