"""A sweep's dataset as tidy CSV files."""

import math
from pathlib import Path

import xarray as xr

from hindsight_experiments.files import replacing
from hindsight_experiments.selections import AGENT_DIMS, clock_dim, metric_names, run_dims

_ROWS_AT_A_TIME = 200_000
_FORMULA_SIGNS = ("=", "+", "-", "@", "\t", "\r")


def write_tidy(dataset: xr.Dataset, folder: Path) -> list[Path]:
    labels = {dim: [_as_text(label) for label in dataset[dim].values] for dim in AGENT_DIMS}
    dataset = dataset.assign_coords(labels)
    tables = {
        folder / "finals.csv": dataset.drop_dims(clock_dim(dataset)),
        folder / "curves.csv": dataset[[*metric_names(dataset), "diverged"]],
    }
    folder.mkdir(parents=True, exist_ok=True)
    for path, table in tables.items():
        dims = [dim for dim in (*run_dims(dataset), clock_dim(dataset)) if dim in table.dims]
        seeds = table.sizes["seed"]
        stride = max(1, _ROWS_AT_A_TIME * seeds // math.prod(table.sizes.values()))
        with replacing(path) as file:
            for first in range(0, seeds, stride):
                rows = table.isel(seed=slice(first, first + stride)).to_dataframe(dims)
                # A blank cell would be skipped in a mean, as if its run had never been.
                rows.to_csv(file, header=not first, na_rep="NaN", lineterminator="\n")
    return list(tables)


def _as_text(label: str) -> str:
    """So that a spreadsheet does not take it for a formula."""
    return f"'{label}" if label.startswith(_FORMULA_SIGNS) else label
