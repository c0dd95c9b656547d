"""The comparison's learning curves: a row for each agent, and a column for each task."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import xarray as xr
from matplotlib.lines import Line2D

from hindsight_experiments.critics.cells import Cell
from hindsight_experiments.critics.design import TASKS
from hindsight_experiments.figures import (
    COLOURS,
    PRIVILEGED,
    count_steps,
    figure_saved_as,
    plot_mean,
)

_LEARNED = {"latent": "#882255", "amortised": "#44AA99"}
_OTHERS = {"two-timescale": "#E69F00", "counterfactual": "#999999"}


def draw_curves(stem: Path, curves: Mapping[Cell, xr.DataArray]) -> None:
    agents, tasks = (list(dict.fromkeys(cell[i] for cell in curves)) for i in (1, 0))
    with figure_saved_as(stem, height=1.9 * len(agents) + 0.9) as figure:
        panels = figure.subplots(len(agents), len(tasks), squeeze=False)
        for axes in panels.ravel():
            axes.set_visible(False)
        for cell, values in curves.items():
            axes, task = panels[agents.index(cell.agent), tasks.index(cell.task)], TASKS[cell.task]
            if not axes.get_visible():
                axes.axhline(task.threshold, color="0.7", linewidth=0.5)
                axes.set(visible=True, title=f"{cell.task}\n{cell.agent}, n = {cell.seeds}")
                axes.set_ylabel(task.metric.capitalize())
                count_steps(axes, cell.steps)
            plot_mean(axes, values, **_style(cell.critic))
        keys = {_label(cell.critic): Line2D([], [], **_style(cell.critic)) for cell in curves}
        figure.legend(keys.values(), keys, loc="outside upper center", ncols=5)
        figure.supxlabel("Environment steps. Mean and standard error over n seeds.")


def _label(critic: str) -> str:
    return f"+{critic.partition('+')[2]}" if "+" in critic else critic


def _style(critic: str) -> dict[str, Any]:
    colour = (COLOURS | _OTHERS | _LEARNED)[critic.rpartition("+")[2]]
    dashes = "dashed" if critic in PRIVILEGED else "solid"
    return {"color": colour, "linestyle": dashes, "linewidth": 0.7}
