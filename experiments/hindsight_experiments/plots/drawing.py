"""Panels as figures. A baseline has a marker as well as a colour, for those who see few colours."""

import itertools
import math
import textwrap
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.ticker import EngFormatter

from hindsight_experiments.figures import COLOURS, PAGE_WIDTH, figure_saved_as
from hindsight_experiments.plots.panels import Line, Panel

_MARKERS = "osD^vPX*<>ph"
_WITHOUT_DIVERGED: Any = {"linestyle": "dotted", "markerfacecolor": "white"}
_CLOCKS = ("episode", "step")
_ROWS_PER_PAGE = 4
_LETTERS_PER_INCH = 16
_MOST_DECADES = 8  # Anything smaller, beside the largest value, is rounding.

Marks = dict[str, dict[str, Any]]  # by baseline


class Drawing(NamedTuple):
    name: str
    panels: list[Panel]
    y_label: str
    caption: str
    is_positive: bool = False  # so that a logarithmic axis may suit it
    is_difference: bool = False


def choose_marks(baselines: Iterable[str]) -> Marks:
    """Ours keep their usual colours, unless two that share one meet."""
    names = dict.fromkeys(baselines)
    usual = {COLOURS[name]: name for name in reversed(names) if name in COLOURS}
    spare = itertools.cycle(sorted(dict.fromkeys(COLOURS.values()), key=usual.__contains__))
    return {
        name: {
            "color": COLOURS[name] if name in usual.values() else next(spare),
            "marker": marker,
            "markersize": 3.5,
        }
        for name, marker in zip(names, itertools.cycle(_MARKERS))
    }


def draw(drawing: Drawing, marks: Marks, stem: Path, formats: Sequence[str]) -> list[Path]:
    """One figure, or several numbered ones if the panels do not fit a page."""
    panels = drawing.panels
    varying = [
        dim
        for dim in dict.fromkeys(dim for panel in panels for dim in panel.labels)
        if dim in ("env", "policy") or len({p.labels[dim] for p in panels if dim in p.labels}) > 1
    ]
    # Folders vary fastest, so that like panels stand side by side.
    groups: dict[tuple[Any, ...], list[Panel]] = {}
    for panel in panels:
        groups.setdefault(tuple(map(panel.labels.get, varying)), []).append(panel)
    panels = [panel for group in groups.values() for panel in group]
    folders = len({panel.folder for panel in panels})
    sizes = [len({panel.labels.get(dim) for panel in panels}) for dim in varying]
    fastest = next((size for size in [folders, *reversed(sizes)] if size > 1), 1)
    columns = min(2 if fastest in (2, 4) else 3, len(panels))
    per_page, files = columns * _ROWS_PER_PAGE, []
    for number, first in enumerate(range(0, len(panels), per_page), 1):
        page = panels[first : first + per_page]
        name = Path(f"{stem}-{number}") if len(panels) > per_page else stem
        titles = [_title(panel, varying, folders > 1, PAGE_WIDTH / columns) for panel in page]
        title_inches = 0.13 * max(title.count("\n") + 1 for title in titles)
        height = math.ceil(len(page) / columns) * (min(2.6, 0.7 + 3 / columns) + title_inches) + 0.6
        with figure_saved_as(name, height, formats) as figure:
            _draw_page(figure, drawing._replace(panels=page), titles, columns, marks)
        files += [Path(f"{name}.{suffix}") for suffix in formats]
    return files


def _title(panel: Panel, varying: list[str], with_folder: bool, inches: float) -> str:
    labels = {dim: panel.labels[dim] for dim in varying if dim in panel.labels}
    parts = [*[panel.folder] * with_folder, f"{labels.pop('env')}, {labels.pop('policy')} policy"]
    parts += [f"{dim} {value}" for dim, value in labels.items()]
    for line in panel.lines:
        counts = [f"{n} at {x:g}" for n, x in zip(line.diverged, panel.points, strict=True) if n]
        if counts and panel.along in _CLOCKS:
            parts.append(f"{line.baseline}: {line.diverged[0]} of {panel.seeds} diverged")
        elif counts:
            parts.append(f"{line.baseline}, diverged of {panel.seeds}: {', '.join(counts)}")
    return "\n".join(textwrap.fill(part, int(inches * _LETTERS_PER_INCH) - 2) for part in parts)


def _draw_page(
    figure: Figure, drawing: Drawing, titles: list[str], columns: int, marks: Marks
) -> None:
    panels, axes_of_env = drawing.panels, dict[str, Axes]()
    for place, (panel, title) in enumerate(zip(panels, titles, strict=True)):
        shared = axes_of_env.get(panel.labels["env"])
        axes = figure.add_subplot(
            math.ceil(len(panels) / columns), columns, place + 1, sharey=shared
        )
        axes_of_env[panel.labels["env"]] = axes
        _draw_lines(axes, panel, marks)
        _label_x(axes, panel)
        if drawing.is_difference:
            axes.axhline(0, color="0.5", linewidth=0.6, zorder=0)
        axes.set_title(title, parse_math=False)
        axes.set_ylabel(drawing.y_label if place % columns == 0 else "", parse_math=False)
    for env, axes in axes_of_env.items():
        _fit_y(axes, [line for p in panels if p.labels["env"] == env for line in p.lines], drawing)
    lines = [line for panel in panels for line in panel.lines]
    _add_legend(figure, lines, marks)
    seeds = " or ".join(dict.fromkeys(f"{panel.seeds:,}" for panel in panels))
    caption = f"{drawing.caption} Seeds: {seeds}."
    if any(line.diverged.any() for line in lines):
        caption += " Solid lines include the diverged runs, and so may end or leave the axes."
    figure.supxlabel(textwrap.fill(caption, 125), color="0.35", parse_math=False)


def _draw_lines(axes: Axes, panel: Panel, marks: Marks) -> None:
    is_curve, x = panel.along in _CLOCKS, panel.points
    spacing = max(1, len(x) // 5) if is_curve else 1
    for place, line in enumerate(panel.lines):
        mark = marks[line.baseline]
        # Staggered, so that a line which hides behind another still shows its markers.
        marked = (place * spacing // len(panel.lines), spacing)
        for band, style in ((line.of_all, {}), (line.of_others, _WITHOUT_DIVERGED)):
            centre, low, high = np.ma.masked_invalid(band)
            axes.plot(x, centre, markevery=marked, **mark, **style)
            if is_curve:
                axes.fill_between(x, low, high, color=mark["color"], alpha=0.2, linewidth=0)
            else:
                axes.vlines(x, low, high, color=mark["color"], linewidth=0.8)


def _label_x(axes: Axes, panel: Panel) -> None:
    x, name = panel.points, str(panel.along)
    if name in _CLOCKS:
        axes.set(xlabel=name.capitalize(), xlim=(0, x[-1]))
        axes.locator_params(axis="x", nbins=4, integer=True)
        axes.xaxis.set_major_formatter(EngFormatter(sep=""))
        return
    axes.set_xlabel(name)
    if x[0] > 0 and _spans_decades(x):
        axes.set_xscale("log")
    elif x[0] == 0 and _spans_decades(x):
        axes.set_xscale("symlog", linthresh=x[1])
    # A setting at which every run diverged may have no mark, but keeps its place.
    axes.update_datalim(np.c_[x, x], updatey=False)
    axes.autoscale_view()


def _fit_y(axes: Axes, lines: list[Line], drawing: Drawing) -> None:
    """To the runs that did not diverge, so that the others do not squash them flat."""
    bands = [np.where(line.diverged > 0, line.of_others, line.of_all) for line in lines]
    values = np.ma.masked_invalid(np.concatenate(bands, axis=1))
    centres = values[0]
    if drawing.is_positive and _spans_decades(centres.compressed()):
        top = values.max()
        bottom = max(centres[centres > 0].min(), top / 10**_MOST_DECADES)
        axes.set(yscale="log", ylim=(bottom / 2, top * 1.3))
    elif (
        any(line.diverged.any() for line in lines)
        and values.count()
        and np.ptp(values.compressed())
    ):
        margin = 0.05 * (values.max() - values.min())
        axes.set_ylim(values.min() - margin, values.max() + margin)


def _add_legend(figure: Figure, lines: list[Line], marks: Marks) -> None:
    keys = {line.baseline: Line2D([], [], **marks[line.baseline]) for line in lines}
    if any(np.isfinite(line.of_others.centre).any() for line in lines):
        key = Line2D([], [], color="0.2", marker="o", markersize=3.5, **_WITHOUT_DIVERGED)
        keys["without the diverged runs"] = key
    letters, widths = PAGE_WIDTH * _LETTERS_PER_INCH, [len(label) + 10 for label in keys]
    across = len(keys) if sum(widths) <= letters else max(1, int(letters / max(widths)))
    add_plain_legend(figure, keys, loc="outside upper center", ncols=across)


def add_plain_legend(owner: Axes | Figure, keys: dict[str, Any], **layout: Any) -> None:
    legend = owner.legend(list(keys.values()), ["-"] * len(keys), **layout)
    # Set afterwards, because a legend would drop a label that begins with an underscore.
    for text, label in zip(legend.get_texts(), keys, strict=True):
        text.set(text=label, parse_math=False)


def _spans_decades(values: np.ndarray) -> bool:
    positive = values[values > 0]
    return positive.size > 0 and positive.max() >= 9.99 * positive.min()
