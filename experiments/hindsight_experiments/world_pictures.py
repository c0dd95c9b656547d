"""A picture of gridworld layouts."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import to_rgb

from hindsight_envs.four_gridworld import PIT_REWARD
from hindsight_envs.layouts import World
from hindsight_experiments.figures import PAGE_WIDTH, figure_saved_as

_FILLS = {".": "white", "S": "white", "#": "0.45", "x": "#F2B79B", "G": "#9CD9C3"}
_PER_ROW = 4
_MOST_DRAWN = 64
_LARGEST_LABELLED_SIDE = 20


def draw_worlds(stem: Path, worlds: Sequence[World], caption: str) -> None:
    if len(worlds) > _MOST_DRAWN:
        worlds, caption = worlds[:_MOST_DRAWN], f"The first {_MOST_DRAWN} worlds. {caption}"
    rows = -(-len(worlds) // _PER_ROW)
    with figure_saved_as(stem, height=rows * (PAGE_WIDTH / _PER_ROW + 0.15) + 0.3) as figure:
        for number, world in enumerate(worlds, start=1):
            axes = figure.add_subplot(rows, min(len(worlds), _PER_ROW), number)
            axes.set(title=f"World {number}: prize {world.prize:g}", xticks=[], yticks=[])
            _draw_world(axes, world)
        figure.supxlabel(f"Grey cells are walls. {caption}", color="0.35")


def _draw_world(axes: Axes, world: World) -> None:
    side = max(world.cells.shape)
    labelled = side <= _LARGEST_LABELLED_SIDE
    fills = np.array([[to_rgb(_FILLS[symbol]) for symbol in row] for row in world.cells])
    axes.pcolormesh(fills, edgecolors="0.7", linewidth=0.5 if labelled else 0)
    axes.set_aspect("equal")
    axes.invert_yaxis()
    axes.spines[:].set(visible=True, color="0.45")
    labels = {"S": "start", "x": f"{PIT_REWARD:+g}", "G": f"{world.prize:+g}"}
    for (row, column), symbol in np.ndenumerate(world.cells):
        if labelled and symbol in labels:
            text = labels[symbol].replace("-", "−")
            axes.text(
                column + 0.5, row + 0.5, text, ha="center", va="center", size=min(8, 36 / side)
            )
