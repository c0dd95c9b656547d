"""Gridworld layouts as text.

A line of headings, `prize N` for each world, is followed by those worlds' rows, side by side and
separated by white space. More headings start more worlds.
"""

import math
import re
from typing import NamedTuple

import numpy as np

from hindsight_jax import InputError

MAX_CELLS = 1_000_000  # over all worlds, each counted at the size of the grid that holds them all

_SYMBOLS = {"S": "start", "G": "goal", ".": "floor", "#": "wall", "x": "pit"}
_HEADING = re.compile(r"prize", re.IGNORECASE)
_LARGEST_PRIZE = float(np.finfo(np.float32).max)


class World(NamedTuple):
    cells: np.ndarray  # [rows, columns] of symbols
    prize: float


class _Draft(NamedTuple):
    line: int
    prize: float
    rows: list[str]


def parse_layouts(text: str) -> tuple[World, ...]:
    drafts: list[_Draft] = []
    side_by_side: list[_Draft] = []
    for number, line in enumerate(text.splitlines(), start=1):
        if _HEADING.search(line):
            side_by_side = [_Draft(number, prize, []) for prize in _prizes(number, line)]
            drafts += side_by_side
        elif line.strip():
            _add_rows(number, line.split(), side_by_side)
    if not drafts:
        raise InputError("the layouts hold no world: each starts with a heading such as 'prize 10'")
    height = max(len(draft.rows) for draft in drafts)
    width = max((len(row) for draft in drafts for row in draft.rows), default=0)
    if len(drafts) * height * width > MAX_CELLS:
        raise InputError(
            f"{len(drafts)} worlds of {height}×{width} exceed the limit of {MAX_CELLS:,} cells"
        )
    return tuple(_finish(index, draft) for index, draft in enumerate(drafts, start=1))


def _prizes(number: int, line: str) -> list[float]:
    before, *values = _HEADING.split(line)
    if before.strip():
        raise InputError(f"line {number}: expected 'prize', not {before.strip()!r}")
    return [_prize(number, value.strip().lstrip(":=").strip()) for value in values]


def _prize(number: int, value: str) -> float:
    try:
        prize = float(value.replace("−", "-"))
    except ValueError:
        prize = math.nan
    if not abs(prize) <= _LARGEST_PRIZE:
        raise InputError(f"line {number}: a prize is a number such as 10 or 2.5, not {value!r}")
    return prize


def _add_rows(number: int, rows: list[str], drafts: list[_Draft]) -> None:
    if not drafts:
        raise InputError(f"line {number}: expected a heading such as 'prize 10' before any row")
    if len(rows) != len(drafts):
        raise InputError(
            f"line {number}: found {len(rows)} rows side by side, but line {drafts[0].line} has "
            f"headings for {len(drafts)}. Rows hold no spaces, and worlds of different heights "
            "go one below the other"
        )
    for typed, draft in zip(rows, drafts, strict=True):
        row = typed.translate(str.maketrans("sgX", "SGx"))
        if unknown := sorted(set(row) - _SYMBOLS.keys()):
            legend = ", ".join(f"{symbol} {meaning}" for symbol, meaning in _SYMBOLS.items())
            raise InputError(f"line {number}: unknown symbol {unknown[0]!r}. Use {legend}")
        if draft.rows and len(row) != len(draft.rows[0]):
            raise InputError(
                f"line {number}: a row of {len(row)} cells, in a world {len(draft.rows[0])} wide"
            )
        draft.rows.append(row)


def _finish(index: int, draft: _Draft) -> World:
    symbols = "".join(draft.rows)
    if symbols.count("S") != 1 or "G" not in symbols:
        raise InputError(
            f"line {draft.line}: world {index} needs one S and at least one G, "
            f"but has {symbols.count('S')} and {symbols.count('G')}"
        )
    return World(np.array([list(row) for row in draft.rows]), draft.prize)
