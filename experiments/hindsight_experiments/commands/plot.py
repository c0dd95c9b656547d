"""`hindsight plot`."""

import itertools
from dataclasses import asdict
from pathlib import Path
from typing import Any

from hindsight_experiments.options import Plot
from hindsight_experiments.plots.api import Plots
from hindsight_experiments.report import MOST_ROWS, Report, Table
from hindsight_experiments.selections import parse_pairs

_NUMBERS = ("difference", "low", "high")


def run(options: Plot) -> Report:
    flags: Any = {
        name: value for name, value in asdict(options).items() if name not in ("folders", "json")
    }
    plots = Plots(options.folders, **flags | {"where": parse_pairs("--where", options.where)})
    files, differences = list(map(str, plots.draw())), plots.final_differences()
    report = Report({"files": files, "differences": differences})
    if differences:
        title = f"Differences over the last 5% of training. {plots.difference_caption}"
        report.tables.append(_table(title, differences))
    if len(differences) > MOST_ROWS:
        report.notes.append(
            f"The table has {MOST_ROWS} of {len(differences):,} rows. --json has all."
        )
    by_figure = itertools.groupby(map(Path, files), lambda file: file.with_suffix(""))
    report.notes += [f"Wrote {stem}{', '.join(f.suffix for f in each)}" for stem, each in by_figure]
    return report


def _table(title: str, rows: list[dict[str, Any]]) -> Table:
    always = ["baseline", "reference", "metric", *_NUMBERS]
    always += ["diverged"] * any(row["diverged"] for row in rows)
    keys = dict.fromkeys(key for row in rows for key in row if key not in always)
    header = [key for key in keys if len({row.get(key) for row in rows}) > 1] + always
    cells = [
        [f"{row[key]:.4g}" if key in _NUMBERS else str(row.get(key, "")) for key in header]
        for row in rows[:MOST_ROWS]
    ]
    return Table(title, [key.replace("_", " ") for key in header], cells)
