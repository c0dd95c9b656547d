"""`hindsight repeat`."""

from dataclasses import asdict

from hindsight_experiments.options import Repeat
from hindsight_experiments.report import Report
from hindsight_experiments.training.stored import train_again


def run(options: Repeat) -> Report:
    ignored = {"folder", "json", "distributed"}
    given = {name: value for name, value in asdict(options).items() if value is not None}
    return train_again(options.folder, {name: given[name] for name in given.keys() - ignored})[1]
