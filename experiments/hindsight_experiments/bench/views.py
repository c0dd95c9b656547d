"""The cases as tables, and as a plot of speed against the number of runs."""

import itertools
from pathlib import Path

from matplotlib.axes import Axes
from matplotlib.ticker import EngFormatter

from hindsight_experiments.bench.scaling import Case
from hindsight_experiments.figures import figure_saved_as
from hindsight_experiments.plots.drawing import add_plain_legend, choose_marks
from hindsight_experiments.report import Table

_TITLES = {
    "environment": "Environments alone",
    "smoothing": "Exact hindsight alone",
    "training": "Training",
    "main-job": "The main job",
}
_PANELS_PER_ROW = 3
_short = EngFormatter(sep="")


def name_of(case: Case) -> str:
    return ", ".join(case[key] for key in ("model", "agent", "baseline") if case[key])


def rate(value: float) -> str:
    return _short(float(f"{value:.3g}"))


def tables(cases: list[Case]) -> list[Table]:
    header = ["case", "runs", "steps a second", "range", "compiling", "memory"]
    header += ["against earlier"] * ("earlier" in cases[0])
    return [
        Table(_TITLES[kind], header, list(map(_row, group)))
        for kind, group in itertools.groupby(cases, lambda case: case["kind"])
    ]


def _row(case: Case) -> list[str]:
    row = [
        name_of(case),
        f"{case['runs']:,}",
        rate(case["steps_per_second"]),
        f"{rate(case['slowest'])} to {rate(case['fastest'])}",
        f"{case['compile_seconds']:.1f} s",
        f"{rate(case['peak_memory_bytes'])}B",
    ]
    if "earlier" in case:
        earlier = case["earlier"]
        row.append(f"{earlier['ratio']:.2f}× {earlier['change'] or ''}" if earlier else "")
    return row


def draw_scaling(stem: Path, cases: list[Case], caption: str) -> None:
    panels: dict[str, dict[str, list[Case]]] = {}
    for case in cases:
        title, line = _TITLES[case["kind"]], case["agent"] or case["model"]
        if case["kind"] == "training":
            title, line = f"{case['agent']} on {case['model']}", case["baseline"]
        panels.setdefault(title, {}).setdefault(line, []).append(case)
    rows, columns = -(-len(panels) // _PANELS_PER_ROW), min(len(panels), _PANELS_PER_ROW)
    legend_inches = 0.11 * max(map(len, panels.values()))
    with figure_saved_as(stem, height=rows * (2.1 + legend_inches) + 0.3) as figure:
        for place, (title, lines) in enumerate(panels.items(), start=1):
            axes = figure.add_subplot(rows, columns, place)
            axes.set_title(title, parse_math=False, wrap=True)
            _draw_panel(axes, lines)
        figure.supylabel("Steps a second")
        figure.supxlabel(f"Medians and ranges. {caption}", color="0.35", parse_math=False)


def _draw_panel(axes: Axes, lines: dict[str, list[Case]]) -> None:
    keys, marks = {}, choose_marks(lines)
    for name, cases in lines.items():
        runs, medians, slowest, fastest = (
            [case[key] for case in cases]
            for key in ("runs", "steps_per_second", "slowest", "fastest")
        )
        (keys[name],) = axes.plot(runs, medians, **marks[name])
        axes.vlines(runs, slowest, fastest, color=marks[name]["color"], linewidth=0.8)
    axes.set(xscale="log", yscale="log", xlabel="Runs")
    axes.set_xlim(0.7, 1.5 * max(10, *(cases[-1]["runs"] for cases in lines.values())))
    low, high = axes.get_ylim()
    axes.set_ylim(min(low, high / 10), high * 1.2)  # Within less, noise would look like change.
    for axis in (axes.xaxis, axes.yaxis):
        axis.set_major_formatter(EngFormatter(sep=""))
        axis.set_minor_formatter("")
    add_plain_legend(axes, keys, loc="upper center", bbox_to_anchor=(0.5, -0.28), fontsize=6)
