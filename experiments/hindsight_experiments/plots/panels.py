"""From datasets to panels of lines: the numbers of a plot, before any is drawn."""

import itertools
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import xarray as xr

from hindsight_experiments.selections import run_dims
from hindsight_experiments.statistics import Band, band


class Line(NamedTuple):
    baseline: str
    of_all: Band
    of_others: Band  # without the runs that diverged; NaN where none did
    diverged: np.ndarray  # how many did, at each point


class Panel(NamedTuple):
    folder: str
    labels: dict[str, Any]  # of the environment, the policy and the settings
    along: str | None
    points: np.ndarray
    seeds: int
    lines: list[Line]


@dataclass(frozen=True)
class Measure:
    variable: str
    statistic: str
    band: str  # a kind that `statistics.band` takes
    reference: Mapping[str, str] | None = None  # for differences: each folder's baseline

    def panels(self, folder: str, dataset: xr.Dataset, along: str | None) -> Iterator[Panel]:
        """A line for each baseline. With nothing `along`, a line is a single point."""
        dims = _panel_dims(dataset, along)
        reference = self.reference and self.reference[folder]
        baselines = [each for each in dataset.baseline.values.tolist() if each != reference]
        points = dataset[along].values if along else np.zeros(1)
        order = np.argsort(points)
        for place in itertools.product(*(range(dataset.sizes[dim]) for dim in dims)):
            chosen = dataset[[self.variable, "diverged"]].isel(dict(zip(dims, place, strict=True)))
            lines = [self._line(chosen, baseline, reference, order) for baseline in baselines]
            labels = {dim: chosen[dim].item() for dim in dims}
            yield Panel(folder, labels, along, points[order], dataset.sizes["seed"], lines)

    def _line(self, dataset: xr.Dataset, baseline: str, reference: Any, order: np.ndarray) -> Line:
        def by_point_and_seed(name: str, baseline: str) -> np.ndarray:
            values = dataset[name].broadcast_like(dataset[self.variable]).sel(baseline=baseline)
            return values.transpose(..., "seed").values.reshape(len(order), -1)[order]

        sides = [baseline, *filter(None, [reference])]
        values = np.array([by_point_and_seed(self.variable, side) for side in sides])
        diverged = np.any([by_point_and_seed("diverged", side) for side in sides], axis=0)
        of_others = np.full((len(Band._fields), len(order)), np.nan)
        for left_out in np.unique(diverged[diverged.any(axis=1) & ~diverged.all(axis=1)], axis=0):
            points = (diverged == left_out).all(axis=1)
            of_others[:, points] = self._band(values[:, points][..., ~left_out])
        return Line(baseline, self._band(values), Band(*of_others), diverged.sum(axis=1))

    def _band(self, sides: np.ndarray) -> Band:
        return band(sides[0], self.statistic, self.band, *sides[1:])


def count_panels(dataset: xr.Dataset, along: str | None) -> int:
    return int(np.prod([dataset.sizes[dim] for dim in _panel_dims(dataset, along)]))


def _panel_dims(dataset: xr.Dataset, along: str | None) -> list[str]:
    return [dim for dim in run_dims(dataset) if dim not in ("baseline", "seed", along)]
