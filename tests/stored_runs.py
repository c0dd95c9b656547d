"""Comparing the folders of sweeps."""

from pathlib import Path

import numpy as np
import xarray as xr


def arrays_in(folder):
    dataset = xr.load_dataset(Path(folder, "runs.nc"))
    with np.load(Path(folder, "params.npz")) as tables:
        return {name: each.values for name, each in dataset.variables.items()} | dict(tables)


def assert_same_bits(folder, other):
    ours, theirs = arrays_in(folder), arrays_in(other)
    assert ours.keys() == theirs.keys()
    for name, array in ours.items():
        np.testing.assert_array_equal(array, theirs[name], err_msg=name, strict=True)


def files_in(folder):
    return {path: path.read_bytes() for path in Path(folder).rglob("*") if path.is_file()}
