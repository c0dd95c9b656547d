"""A picture of gridworld layouts."""

from collections.abc import Sequence
from pathlib import Path

from hindsight_envs.four_gridworld import paint_world
from hindsight_envs.layouts import World
from hindsight_experiments.figures import PAGE_WIDTH, figure_saved_as

_PER_ROW = 4
_MOST_DRAWN = 64


def draw_worlds(stem: Path, worlds: Sequence[World], caption: str) -> None:
    if len(worlds) > _MOST_DRAWN:
        worlds, caption = worlds[:_MOST_DRAWN], f"The first {_MOST_DRAWN} worlds. {caption}"
    rows = -(-len(worlds) // _PER_ROW)
    with figure_saved_as(stem, height=rows * (PAGE_WIDTH / _PER_ROW + 0.15) + 0.3) as figure:
        for number, world in enumerate(worlds, start=1):
            axes = figure.add_subplot(rows, min(len(worlds), _PER_ROW), number)
            axes.set_title(f"World {number}: prize {world.prize:g}")
            paint_world(axes, world)
        figure.supxlabel(f"Grey cells are walls. {caption}", color="0.35")
