"""What all figures share: the style, the colours, curves with error bands, and the files."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import matplotlib
import xarray as xr
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import EngFormatter

from hindsight_experiments.statistics import mean, standard_error
from hindsight_jax import BASELINES

PAGE_WIDTH = 6.75  # inches, across two columns

# From the palette of Okabe and Ito, which the colour-blind can tell apart.
COLOURS = {
    "observation": "#E69F00",
    "prior": "#009E73",
    "state": "#CC79A7",
    "posterior": "#0072B2",
    "two-timescale": "#D55E00",
    "none": "#999999",
    # A privileged baseline has the colour of its hindsight twin.
    "observation-state": "#0072B2",
    "history-state": "#D55E00",
    "posterior-history": "#D55E00",
    "fitted": "#000000",
    "optimal": "#56B4E9",
}

PRIVILEGED = [name for name, baseline in BASELINES.items() if baseline.uses_true_state]
_STYLE: Any = {
    "font.size": 8,
    "axes.titlesize": 8,
    "figure.labelsize": 7,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "legend.frameon": False,
    "lines.linewidth": 1.1,
    "pdf.fonttype": 42,  # Publishers refuse the default, Type 3.
}


@contextmanager
def figure_saved_as(
    stem: Path, height: float, formats: Sequence[str] = ("png", "pdf")
) -> Iterator[Figure]:
    """A page-wide figure to draw on, which is then written in each format."""
    with matplotlib.rc_context(_STYLE):
        figure = Figure(figsize=(PAGE_WIDTH, height), layout="compressed")
        yield figure
        # Laying it out takes longer than saving it, so that is done once.
        figure.draw_without_rendering()
        figure.set_layout_engine(None)
        for suffix in formats:
            figure.savefig(f"{stem}.{suffix}", dpi=250)


def count_steps(axes: Axes, steps: int) -> None:
    axes.set_xlim(0, steps)
    axes.locator_params(axis="x", nbins=3)
    axes.xaxis.set_major_formatter(EngFormatter(sep=""))


def plot_mean(axes: Axes, values: xr.DataArray, **line: Any) -> None:
    """The mean over seeds against the episode or step, in a band of one standard error."""
    centre, error = mean(values), standard_error(values)
    (clock,) = centre.dims
    axes.plot(centre[clock], centre, **line)
    axes.fill_between(
        centre[clock], centre - error, centre + error, color=line["color"], alpha=0.25, linewidth=0
    )
