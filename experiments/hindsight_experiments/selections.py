"""The dimensions of a sweep's dataset, and choosing runs by their labels."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import xarray as xr

from hindsight_jax import InputError
from hindsight_jax.errors import check_name

AGENT_DIMS = ("env", "policy", "baseline")


def run_dims(dataset: xr.Dataset) -> list[str]:
    """Those of the agents, those of the grid, and the seed."""
    return list(map(str, dataset.diverged.dims))


def clock_dim(dataset: xr.Dataset) -> str:
    return str(dataset.returns.dims[-1])


def metric_names(dataset: xr.Dataset) -> list[str]:
    return [str(name) for name in dataset.data_vars if clock_dim(dataset) in dataset[name].dims]


def find_places(dataset: xr.Dataset, labels: Mapping[str, Any]) -> dict[str, list[int]]:
    """Where the labels are, given one or a list of them for some dimensions."""
    places = {}
    for dim, wanted in labels.items():
        check_name("dimension", dim, run_dims(dataset))
        values = dataset[dim].values
        places[dim] = list(
            dict.fromkeys(_place(dim, values, one) for one in np.ravel(wanted).tolist())
        )
    return places


def find_run(dataset: xr.Dataset, labels: Mapping[str, Any]) -> dict[str, int]:
    places = find_places(dataset, labels)
    for dim in run_dims(dataset):
        if len(places.setdefault(dim, list(range(dataset.sizes[dim])))) != 1:
            raise InputError(f"choose one {dim}, from: {_listed(dataset[dim].values)}")
    return {dim: places[dim][0] for dim in run_dims(dataset)}


def parse_pairs(flag: str, words: Sequence[str]) -> dict[str, list[str]]:
    """From `a=1,2 b=3`, or `a=1 2 b=3`."""
    pairs: dict[str, list[str]] = {}
    for word in words:
        name, is_named, values = word.rpartition("=")
        name = name.replace("-", "_")
        if name in pairs or not (is_named or pairs):
            raise InputError(f"{flag} takes NAME=VALUE,VALUE with each name once, not {word!r}")
        found = pairs.setdefault(name if is_named else next(reversed(pairs)), [])
        found += [value.strip() for value in values.split(",") if value.strip()]
    return pairs


def _place(dim: str, values: np.ndarray, label: Any) -> int:
    try:
        return values.tolist().index(label if values.dtype.kind in "OUT" else float(label))
    except TypeError, ValueError:
        raise InputError(f"there is no {dim} {label!r}. Choose from: {_listed(values)}") from None


def _listed(values: np.ndarray) -> str:
    return ", ".join(map(str, values[:12].tolist())) + ", ..." * (len(values) > 12)
