"""Lists and groups of unequal lengths, laid end to end in NumPy arrays."""

import math
from typing import Any

import numpy as np


def bounds_of(lengths: Any) -> np.ndarray:
    """List i takes the places from `bounds[i]` up to `bounds[i + 1]`."""
    return np.concatenate([[0], np.cumsum(lengths, dtype=np.int64)])


def bounds_by(owners: np.ndarray, count: int) -> np.ndarray:
    """The bounds of `count` lists, once their items are sorted by owner."""
    return bounds_of(np.bincount(owners, minlength=count))


def total_length(bounds: np.ndarray, lists: np.ndarray) -> int:
    return int(np.sum(bounds[lists + 1] - bounds[lists], dtype=np.int64))


def spread(bounds: np.ndarray, lists: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """For every item of the chosen lists: its list's place in `lists`, and its own place."""
    lengths = bounds[lists + 1] - bounds[lists]
    chooser = np.repeat(np.arange(len(lists)), lengths)
    return chooser, np.arange(len(chooser)) + (bounds[lists] - bounds_of(lengths)[:-1])[chooser]


def places_by(keys: np.ndarray) -> list[np.ndarray]:
    """For each distinct key, the places that hold it."""
    order = np.argsort(keys, kind="stable")
    return np.split(order, np.flatnonzero(np.diff(keys[order])) + 1) if len(keys) else []


def group_close(owners: np.ndarray, vectors: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """`group` by owner and by a row of floats, which is rounded to about ten decimals."""
    rounded = np.ascontiguousarray(np.round(vectors * 2.0**32) + 0.0)  # -0.0 has other bytes.
    if not rounded.size:
        return group(owners)
    as_bytes = rounded.view(f"V{rounded[0].nbytes}").ravel()
    return group(owners, np.unique(as_bytes, return_inverse=True)[1])


def group_by_direction(owners: np.ndarray, weights: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """`group` by owner and by a row of weights, of which only the ratios count."""
    with np.errstate(divide="ignore"):
        return group_close(owners, np.log(weights / weights.sum(axis=1, keepdims=True)))


def sum_by(groups: np.ndarray, values: np.ndarray, *shape: int) -> np.ndarray:
    """Sums of `values` by a flat index into `shape`."""
    return np.bincount(groups, values, math.prod(shape)).reshape(shape).astype(float, copy=False)


def ratio(above: Any, below: Any) -> np.ndarray:
    """0 where there is nothing below."""
    return above / np.where(below > 0, below, np.inf)


def group(*columns: Any) -> tuple[np.ndarray, np.ndarray]:
    """Number the distinct rows of integer columns, in sorted order.

    Returns each row's number, and each number's first row.
    """
    keys, span = np.zeros(len(columns[0]), np.int64), 1
    for column in columns:
        size = int(np.max(column, initial=0)) + 1
        if span * size >= 2**63:
            keys, span = np.unique(keys, return_inverse=True)[1], len(keys)
        keys, span = keys * size + column, span * size
    _, first, numbers = np.unique(keys, return_index=True, return_inverse=True)
    return numbers, first
