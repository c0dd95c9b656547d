"""`plot`: its arguments, and which figures they ask for."""

import os
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import xarray as xr

from hindsight_experiments.options import Plot
from hindsight_experiments.plots.drawing import Drawing, choose_marks, draw
from hindsight_experiments.plots.panels import Measure, Panel, count_panels
from hindsight_experiments.runs import Runs
from hindsight_experiments.selections import (
    AGENT_DIMS,
    clock_dim,
    find_places,
    metric_names,
    run_dims,
)
from hindsight_jax import InputError
from hindsight_jax.errors import check_name

KINDS = ("curves", "sensitivity", "differences")
MAX_PANELS = 200

_NAMES = {
    "returns": "Return",
    "discounted_returns": "Discounted return",
    "advantage_mse": "Advantage error",
    "squared_gradient_norm": "Squared gradient norm",
    "length": "Episode length",
}
_NEVER_NEGATIVE = ("advantage_mse", "squared_gradient_norm")
_STATISTICS = {"mean": "Mean", "iqm": "Interquartile mean"}
_BANDS = {"se": "standard error", "t": "95% t interval", "bootstrap": "95% bootstrap interval"}


def plot(sweeps: Any, **options: Any) -> list[Path]:
    """Draw a sweep, or a list of them, each as a folder or as `Runs`. It gives the files written.

    The keywords are the flags of `hindsight plot`, with `where` as a dict.
    """
    return Plots(sweeps, **options).draw()


class Plots:
    def __init__(
        self,
        sweeps: Any,
        *,
        kind: str | Sequence[str] = Plot.kind,
        metric: str | Sequence[str] = Plot.metric,
        statistic: str = Plot.statistic,
        band: str | None = Plot.band,
        reference: str | None = Plot.reference,
        where: Mapping[str, Any] | None = None,
        format: str | Sequence[str] = Plot.format,
        out: str | Path | None = None,
    ) -> None:
        sweeps = sweeps if isinstance(sweeps, list | tuple) else [sweeps]
        runs = [each if isinstance(each, Runs) else Runs.read(Path(each)) for each in sweeps]
        self._datasets = dict(zip(_short_names(runs), _narrowed(runs, where or {}), strict=True))
        self._out = runs[0].folder / "plots" if out is None else Path(out)
        self._formats = _chosen("format", format, ("png", "pdf", "svg"))
        (self._statistic,) = _chosen("statistic", statistic, _STATISTICS)
        self._usual_band = "se" if statistic == "mean" else "bootstrap"
        (self._band,) = _chosen("band", band or self._usual_band, ("se", "bootstrap"))
        if (statistic, band) == ("iqm", "se"):
            raise InputError("the interquartile mean takes a bootstrap band, not a standard error")
        self._references = {}
        for folder, dataset in self._datasets.items():
            self._metrics = _chosen("metric", metric, metric_names(dataset))
            baselines = dataset.baseline.values.tolist()
            if len(baselines) > 1:
                (self._references[folder],) = _chosen(
                    "baseline", reference or baselines[0], baselines
                )
        self._settings = {
            dim: None
            for dataset in self._datasets.values()
            for dim in run_dims(dataset)[len(AGENT_DIMS) : -1]
            if dataset.sizes[dim] > 1
        }
        self._kinds = self._possible_kinds(kind)

    def draw(self) -> list[Path]:
        # Every figure is worked out first, so that a refusal leaves no files.
        drawings = [drawing for metric in self._metrics for drawing in self._drawings(metric)]
        marks = choose_marks(b for each in self._datasets.values() for b in each.baseline.values)
        suffix = f"-{self._statistic}" * (self._statistic != "mean")
        suffix += f"-{self._band}" * (self._band != self._usual_band)
        suffix += "-compared" * (len(self._datasets) > 1)
        self._out.mkdir(parents=True, exist_ok=True)
        return [
            file
            for drawing in drawings
            for file in draw(drawing, marks, self._out / (drawing.name + suffix), self._formats)
        ]

    def final_differences(self) -> list[dict[str, Any]]:
        """Over the last 5% of training, for each line of the plots of differences."""
        return [
            {
                "folder": panel.folder,
                **panel.labels,
                "baseline": line.baseline,
                "reference": self._references[panel.folder],
                "metric": metric,
                **dict(
                    zip(("difference", "low", "high"), np.ravel(line.of_all).tolist(), strict=True)
                ),
                "seeds": panel.seeds,
                "diverged": line.diverged.item(),
            }
            for metric in self._metrics * ("differences" in self._kinds)
            for panel in self._panels(self._difference(f"final_{metric}"), lambda _: None)
            for line in panel.lines
        ]

    @property
    def difference_caption(self) -> str:
        return f"{_describe(self._difference(''))}, paired by seed"

    def _possible_kinds(self, kind: str | Sequence[str]) -> list[str]:
        lacks = {
            "sensitivity": not self._settings and "a setting with several values",
            "differences": not self._references and "two baselines in one sweep",
        }
        asked = _chosen("kind", kind, KINDS) if kind else []
        for name in asked:
            if lacks.get(name):
                raise InputError(f"a plot of {name} needs {lacks[name]}")
        return asked or [name for name in KINDS if not lacks.get(name)]

    def _drawings(self, metric: str) -> Iterator[Drawing]:
        label, is_positive = _NAMES.get(metric, metric), metric in _NEVER_NEGATIVE
        if "curves" in self._kinds:
            measure = Measure(metric, self._statistic, self._band)
            panels = self._panels(measure, clock_dim)
            yield Drawing(f"curves-{metric}", panels, label, f"{_describe(measure)}.", is_positive)
        for dim in self._settings if "sensitivity" in self._kinds else ():
            measure = Measure(f"final_{metric}", self._statistic, self._band)
            caption = f"{_describe(measure)}, over the last 5% of training."
            panels = self._panels(measure, lambda _, dim=dim: dim)
            yield Drawing(f"sensitivity-{dim}-{metric}", panels, label, caption, is_positive)
        if "differences" in self._kinds:
            references = " or ".join(dict.fromkeys(self._references.values()))
            yield Drawing(
                f"differences-{metric}",
                self._panels(self._difference(metric), clock_dim),
                f"{label}: difference",
                f"Each baseline minus {references}. {self.difference_caption}.",
                is_difference=True,
            )

    def _difference(self, variable: str) -> Measure:
        band = "t" if self._band == "se" else self._band
        return Measure(variable, self._statistic, band, self._references)

    def _panels(self, measure: Measure, along: Any) -> list[Panel]:
        usable = {
            folder: dataset
            for folder, dataset in self._datasets.items()
            if along(dataset) in (None, *dataset.dims) and folder in (measure.reference or [folder])
        }
        if (count := sum(count_panels(each, along(each)) for each in usable.values())) > MAX_PANELS:
            raise InputError(
                f"that takes {count:,} panels, and the limit is {MAX_PANELS}. "
                "Choose some settings with --where, or another --kind"
            )
        return [
            panel
            for folder, dataset in usable.items()
            for panel in measure.panels(folder, dataset, along(dataset))
        ]


def _describe(measure: Measure) -> str:
    return f"{_STATISTICS[measure.statistic]} and {_BANDS[measure.band]}"


def _chosen(kind: str, names: str | Sequence[str], known: Any) -> list[str]:
    names = [names] if isinstance(names, str) else list(dict.fromkeys(names))
    for name in names or [""]:
        check_name(kind, name, known)
    return names


def _short_names(runs: list[Runs]) -> list[str]:
    paths = [each.folder.resolve() for each in runs]
    if not paths or len(set(paths)) < len(paths):
        raise InputError("a plot needs one or more different folders")
    shared = os.path.commonpath([path.parent for path in paths])
    return [str(path.relative_to(shared)) for path in paths]


def _narrowed(runs: list[Runs], where: Mapping[str, Any]) -> Iterator[xr.Dataset]:
    """A setting that only some sweeps have leaves the others whole."""
    for dim in where:
        check_name("dimension", dim, {d: None for each in runs for d in run_dims(each.dataset)})
    for dataset in (each.dataset for each in runs):
        labels = {dim: wanted for dim, wanted in where.items() if dim in dataset.dims}
        yield dataset.isel(find_places(dataset, labels))
