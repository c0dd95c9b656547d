"""Statements with wildcards, of which the last to touch a cell wins.

They are kept as written and resolved only for the cells that are asked for, because a dense table
can be thousands of times larger than its file.
"""

import itertools
from collections import defaultdict
from collections.abc import Callable, Iterable
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from hindsight_jax.errors import InputError
from hindsight_jax.models.factors import Choice, too_many_outcomes
from hindsight_jax.ragged import bounds_of
from hindsight_jax.table import MAX_OUTCOMES, sums_to_one

Key = tuple[int | None, ...]  # None is the wildcard

IDENTITY = "identity"  # a whole row that is 1 in the column of its own state


class _Write(NamedTuple):
    place: int  # in the file, which is also its order
    column: int | None  # None for the whole row
    value: Any  # a number; for a whole row, also IDENTITY or the bytes of a float64 array


class Distributions:
    """The T table, or the O and OO tables: rows of probabilities."""

    def __init__(self, width: int) -> None:
        self._width = width
        self._writes: dict[Key, list[_Write]] = {}

    def write(self, key: Key, column: int | None, value: Any, place: int) -> None:
        if column is None:
            self._writes[key] = []
        self._writes.setdefault(key, []).append(_Write(place, column, value))

    def resolve(self, keys: Iterable[Key], refuse: Callable[[Key, float, Any], None]) -> Choice:
        """The distinct rows, and which each key has.

        `refuse` is given a key whose row does not sum to 1, the sum, and where it was last written.
        """
        wildcards = {tuple(index is None for index in key) for key in self._writes}
        by_statements: dict[Any, int] = {}
        by_content: dict[Any, int] = {}
        rows: list[dict[int, float]] = []
        numbers, work = [], 0
        for key in keys:
            patterns = (
                tuple(None if wild else i for wild, i in zip(mask, key, strict=True))
                for mask in wildcards
            )
            lists = [found for pattern in patterns if (found := self._writes.get(pattern))]
            wholes = (writes[0] for writes in lists if writes[0].column is None)
            base = max(wholes, default=_Write(-1, None, 0.0))
            diagonal = key[-1] if base.value is IDENTITY else None
            statements = (diagonal, *map(id, lists))
            if statements not in by_statements:
                live = sorted(w for w in itertools.chain(*lists) if w.place > base.place)
                content = (diagonal, base.value, *(write[1:] for write in live))
                if content not in by_content:
                    row = self._row(base.value, diagonal, live)
                    if not sums_to_one(total := sum(row.values())):
                        refuse(key, total, (live or [base])[-1].place if lists else None)
                    by_content[content] = len(rows)
                    rows.append(row)
                    work += len(row)
                by_statements[statements] = by_content[content]
                if (work := work + sum(map(len, lists))) > 2 * MAX_OUTCOMES:
                    raise InputError(too_many_outcomes(work))
            numbers.append(by_statements[statements])
        columns = np.fromiter(itertools.chain(*rows), np.int32)
        values = np.fromiter(itertools.chain(*(row.values() for row in rows)), float)
        bounds = bounds_of([len(row) for row in rows])
        matrix = sparse.csr_array((values, columns, bounds), (len(rows), self._width))
        return matrix.sorted_indices(), np.array(numbers)

    def _row(self, base: Any, diagonal: int | None, cells: list[_Write]) -> dict[int, float]:
        row: dict[Any, float]
        if base is IDENTITY:
            row = {diagonal: 1.0}
        elif isinstance(base, bytes):
            (columns,) = np.nonzero(values := np.frombuffer(base))
            row = dict(zip(columns.tolist(), values[columns].tolist(), strict=True))
        else:
            row = dict.fromkeys(range(self._width), base) if base else {}
        row.update(write[1:] for write in cells)
        return {column: value for column, value in row.items() if value}


class Cells:
    """A table of numbers that are 0 until written, such as R."""

    def __init__(self, *shape: int) -> None:
        self._shape = shape
        self._order = itertools.count(1)
        # By which axes a statement names, and then by its indices on those.
        self._writes: dict[tuple[int, ...], dict[Key, tuple[int, float]]] = defaultdict(dict)

    def write(self, key: Key, value: float) -> None:
        named = tuple(axis for axis, index in enumerate(key) if index is not None)
        self._writes[named][tuple(index or 0 for index in key)] = (next(self._order), value)

    def at(self, *index: np.ndarray) -> np.ndarray:
        values, latest = np.zeros(index[0].shape), np.zeros(index[0].shape)
        for named, writes in self._writes.items():
            written = np.ravel_multi_index(tuple(np.array(list(writes)).T), self._shape)
            order, value = np.array(list(writes.values())).T
            asked = np.ravel_multi_index(
                tuple(each * (axis in named) for axis, each in enumerate(index)), self._shape
            )
            ranks = np.argsort(written)
            found = ranks[np.searchsorted(written, asked, sorter=ranks) % len(written)]
            wins = (written[found] == asked) & (order[found] > latest)
            values[wins], latest[wins] = value[found[wins]], order[found[wins]]
        return values
