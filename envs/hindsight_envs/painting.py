"""What the environments' pictures share. A place is a (row, column), at the centre of its cell.

Shapes and lettering are sized in cells, so a picture looks the same on axes of any size.
"""

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

if TYPE_CHECKING:
    from matplotlib.axes import Axes

FLOOR, WALL, LINE, INK = "white", "0.45", "0.7", "0.1"
GOOD, BAD, NOTABLE = "#9CD9C3", "#F2B79B", "#F5E6A3"
AGENT, SECOND_AGENT = "#0072B2", "#D55E00"

# Past this many cells a side, lines between them would be all that shows.
LARGEST_DETAILED_SIDE = 20

_SHAPES, _LETTERS, _AGENTS = 3, 4, 5  # layers, above the cells
_CORNERS = np.array([(-0.5, -0.5), (-0.5, 0.5), (0.5, 0.5), (0.5, -0.5)])


def frame(axes: Axes, rows: float, columns: float, background: str = FLOOR) -> None:
    axes.set(xlim=(-0.5, columns - 0.5), ylim=(rows - 0.5, -0.5), aspect="equal")
    axes.set(xticks=[], yticks=[], facecolor=background)
    axes.spines[:].set(visible=True, color=WALL)


def paint_grid(axes: Axes, symbols: np.ndarray, fills: Mapping[Any, str]) -> None:
    """Frame a whole grid, and give each cell the colour of its symbol."""
    from matplotlib.colors import to_rgb

    colours = np.zeros((*symbols.shape, 3))
    for symbol, fill in fills.items():
        colours[symbols == symbol] = to_rgb(fill)
    rows, columns = (np.arange(size + 1) - 0.5 for size in symbols.shape)
    axes.pcolormesh(columns, rows, colours, edgecolors=LINE, linewidth=_line_width(symbols.shape))
    frame(axes, *symbols.shape)


def paint_cells(axes: Axes, places: Any, fill: str, alpha: float = 1.0) -> None:
    """Colour some cells, on axes that are framed already."""
    from matplotlib.collections import PolyCollection

    squares = np.reshape(places, (-1, 1, 2))[..., ::-1] + _CORNERS
    width = _line_width((np.ptp(axes.get_xlim()), np.ptp(axes.get_ylim())))
    cells = PolyCollection(list(squares), facecolor=fill, edgecolor=LINE, lw=width, alpha=alpha)
    axes.add_collection(cells, autolim=False)


def paint_disc(
    axes: Axes, place: Any, fill: str, radius: float, edge: str = FLOOR, layer: int = _SHAPES
) -> None:
    from matplotlib.patches import Circle

    axes.add_artist(Circle((place[1], place[0]), radius, fc=fill, ec=edge, lw=0.8, zorder=layer))


def paint_agent(axes: Axes, place: Any, fill: str = AGENT) -> None:
    """A disc that covers its cell's label."""
    paint_disc(axes, place, fill, 0.42, layer=_AGENTS)


def paint_shape(axes: Axes, corners: Any, fill: str, edge: str = FLOOR) -> None:
    rows, columns = np.transpose(corners)
    axes.fill(columns, rows, facecolor=fill, edgecolor=edge, linewidth=0.8, zorder=_SHAPES)


def write(axes: Axes, place: Any, text: str, size: float = 0.27, colour: str = INK) -> None:
    from matplotlib.patches import PathPatch
    from matplotlib.textpath import TextPath
    from matplotlib.transforms import Affine2D

    letters = TextPath((0, 0), text, size=1)
    middle = np.asarray(letters.vertices)[:, 0].max() / 2
    placing = Affine2D().translate(-middle, -0.33).scale(size, -size).translate(place[1], place[0])
    axes.add_artist(PathPatch(placing.transform_path(letters), fc=colour, lw=0, zorder=_LETTERS))


def signed(number: float) -> str:
    return f"{number:+g}".replace("-", "−") if number else "0"


def caption(axes: Axes, text: str) -> None:
    axes.set_xlabel(text, color="0.35")


def paint_graph(
    axes: Axes,
    nodes: Sequence[tuple[str, float, float]],
    arrows: Sequence[tuple[int, int, bool]],
    here: int,
) -> None:
    """Nodes are (name, row, column) on a 3×5 grid. Arrows are (from, to, whether it is open)."""
    radius = 0.42
    frame(axes, 3, 5)
    places = np.array([place for _, *place in nodes], float)
    for index, (name, *place) in enumerate(nodes):
        paint_disc(axes, place, AGENT if index == here else FLOOR, radius, edge=WALL)
        write(axes, place, name, 0.22, FLOOR if index == here else INK)
    for source, target, is_open in arrows:
        way = places[target] - places[source]
        margin = (radius + 0.05) * way / np.linalg.norm(way)
        (row, column), (down, right) = places[source] + margin, way - 2 * margin
        head: Any = {"head_width": 0.13, "head_length": 0.16, "length_includes_head": True}
        axes.arrow(
            column, row, right, down, width=0.03, lw=0, fc=INK if is_open else "0.88", **head
        )


def _line_width(shape: tuple[Any, ...]) -> float:
    return 0.5 if max(shape) <= LARGEST_DETAILED_SIDE else 0
