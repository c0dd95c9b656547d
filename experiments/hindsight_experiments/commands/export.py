"""`hindsight export`."""

from hindsight_experiments.options import Export
from hindsight_experiments.report import Report
from hindsight_experiments.runs import Runs


def run(options: Export) -> Report:
    files = list(map(str, Runs.read(options.folder).to_csv(options.out)))
    return Report({"files": files}, notes=[f"Wrote {file}" for file in files])
