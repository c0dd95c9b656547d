"""`hindsight resume`."""

from hindsight_experiments.commands import repeat
from hindsight_experiments.options import Repeat, Resume
from hindsight_experiments.report import Report


def run(options: Resume) -> Report:
    return repeat.run(Repeat(**vars(options), out=options.folder))
