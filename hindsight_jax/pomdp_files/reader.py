"""Reading a file: its T, O, OO and R statements, and the environment that they define."""

import json
import os
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from hindsight_jax.environment import FiniteParams
from hindsight_jax.errors import InputError
from hindsight_jax.models.factors import Choice, Factors
from hindsight_jax.models.table_env import BLANK, MAX_REWARD, TableEnv
from hindsight_jax.pomdp import Labels
from hindsight_jax.pomdp_files.assignments import IDENTITY, Cells, Distributions, Key
from hindsight_jax.pomdp_files.header import (
    Elements,
    Header,
    read_header,
    read_probabilities,
    read_probability,
    read_start,
    refuse_statement,
    take_colon,
)
from hindsight_jax.pomdp_files.tokens import Tokens
from hindsight_jax.ragged import group

MAX_BYTES = 2**28


def read_pomdp(
    path: str | os.PathLike[str],
    *,
    episodic: bool = False,
    discount: float | None = None,
    horizon: int = 100,
) -> TableEnv:
    """The environment in a `.POMDP` file.

    The file's state is the hidden part. The first observation is an extra blank one, numbered last.
    The agent does not see rewards, but hindsight does.

    Args:
        path: The file.
        episodic: Whether `reset` ends the episode. Otherwise it goes on from a new start.
        discount: In place of the file's own, which it may lack.
        horizon: The most steps in an episode.
    """
    try:
        with open(path, "rb") as file:
            data = file.read(MAX_BYTES + 1)
        if len(data) > MAX_BYTES:
            raise InputError(f"the file is over the limit of {MAX_BYTES >> 20} MiB")
        # Only comments may hold more than ASCII, so what cannot be decoded does no harm.
        tokens = Tokens(data.decode(json.detect_encoding(data), errors="replace"))
        header = read_header(tokens)
        statements = _Statements(tokens, header)
        table = statements.factors(episodic).multiply(blank=len(header.observations))
        if (discount := header.discount if discount is None else discount) is None:
            raise InputError("the header has no `discount:`. Add one, or give it as --discount")
    except InputError as error:
        raise InputError(f"{path}: {error}") from None
    shown = (*header.observations.labels, BLANK)
    labels = Labels(header.states.labels, header.actions.labels, shown)
    params = FiniteParams(horizon, discount)
    return TableEnv(Path(path).stem, table, labels, params, rewards_are_seen=False)


class _Statements:
    """All that follows the header."""

    def __init__(self, tokens: Tokens, header: Header) -> None:
        self._tokens, self._header = tokens, header
        states, actions, observations = header[:3]
        self._start = read_start(tokens, states)
        self._start_row = self._start.tobytes()
        step = (actions, states, states, observations)
        self._axes = {"T": step[:3], "O": (actions, states, observations), "OO": step, "R": step}
        self._moves, self._sights = Distributions(len(states)), Distributions(len(observations))
        self._rewards = Cells(*map(len, step))
        self._pay, self._resets = (Cells(len(actions), len(states)) for _ in range(2))
        # The states left that a statement singles out, and which so cannot share their outcomes.
        self._singled_out = {kind: np.zeros(len(states), bool) for kind in ("OO", "R")}
        while tokens.next.kind != "end":
            self._read_statement()

    def factors(self, episodic: bool) -> Factors:
        action, state = np.indices((len(self._header.actions), len(self._header.states)))
        moves, move_of = self._resolve("T", action, state)
        move_of, pay = move_of.reshape(action.shape), self._pay.at(action, state)
        ends = (self._resets.at(action, state) > 0) & episodic
        is_apart = self._singled_out["OO"] | (self._singled_out["R"] & np.isnan(pay))

        def emissions(a: np.ndarray, s: np.ndarray, s2: np.ndarray) -> Choice:
            if not self._singled_out["OO"].any():
                sights, sight_of = self._resolve("O", action, state)
                return sights, sight_of.reshape(action.shape)[a, s2]
            case, first = group(a, (s + 1) * self._singled_out["OO"][s], s2)
            sights, sight_of = self._resolve("OO", a[first], s[first], s2[first])
            return sights, sight_of[case]

        return Factors(
            start=self._start,
            transitions=lambda a, s: (moves, move_of[a, s]),
            emissions=emissions,
            terminated=lambda a, s, _: ends[a, s],
            rewards=self._rewards.at,
            pay=pay,
            kinds=[move_of, ends, (state + 1) * is_apart],
        )

    def _read_statement(self) -> None:
        tokens, kind = self._tokens, self._tokens.next.text
        if kind not in self._axes:
            refuse_statement(tokens)
        tokens.take()
        take_colon(tokens, kind)
        axes = self._axes[kind]
        key: Key = (self._field(axes[0]),)
        # Some writers put a colon before a cell's value too, which this skips.
        while tokens.skip(":") and len(key) < len(axes):
            key += (self._field(axes[len(key)]),)
        if len(key) < len(axes) - 2:
            tokens.expected(f"a colon and a state after the action of {kind}")
        if kind in self._singled_out and key[1] is not None:
            self._singled_out[kind][key[1]] = True
        if kind == "R":
            self._read_rewards(key)
        else:
            self._read_probabilities(kind, key)

    def _field(self, elements: Elements) -> int | None:
        return None if self._tokens.skip("*") else elements.take()

    def _read_probabilities(self, kind: str, key: Key) -> None:
        tokens, axes = self._tokens, self._axes[kind]
        width, left_open = len(axes[-1]), len(axes) - len(key)

        def write(row: Key, column: int | None, value: Any, place: int) -> None:
            table = self._moves if kind == "T" else self._sights
            table.write(_row_key(kind, row), column, value, place)

        place, rows = tokens.next.place, key + (None,) * (left_open - 1)
        if left_open == 0:
            write(key[:-1], key[-1], read_probability(tokens, kind), place)
        elif tokens.skip("uniform"):
            write(rows, None, 1 / width, place)
        elif (kind, left_open) == ("T", 2) and tokens.skip("identity"):
            write(rows, None, IDENTITY, place)
        elif (kind, left_open) == ("T", 1) and tokens.skip("reset"):
            write(rows, None, self._start_row, place)
            self._resets.write(key, 1)
        elif tokens.next.text in ("identity", "reset"):
            tokens.fail("`identity` is only for `T: action`, and `reset` for `T: action : state`")
        else:
            for row in [key] if left_open == 1 else ((*key, s) for s in range(len(axes[-2]))):
                place = tokens.next.place
                write(row, None, read_probabilities(tokens, width, kind).tobytes(), place)

    def _read_rewards(self, key: Key) -> None:
        shape = tuple(map(len, self._axes["R"][len(key) :]))
        wanted = f"a reward ({np.prod(shape):,} in all)" if shape else "a reward"
        first = self._read_reward(wanted)
        self._rewards.write(block := key + (None,) * len(shape), first)
        is_flat = block[2:] == (None, None)
        for place in range(1, int(np.prod(shape))) if shape else ():
            if (reward := self._read_reward(wanted)) != first:
                self._rewards.write(key + divmod(place, shape[-1])[-len(shape) :], reward)
                is_flat = False
        self._pay.write(key[:2], first if is_flat else np.nan)

    def _read_reward(self, wanted: str) -> float:
        place, value = self._tokens.next.place, self._tokens.number(wanted)
        if abs(value) > MAX_REWARD:
            self._tokens.fail(f"a reward must be within ±{MAX_REWARD:g}, not {value:g}", place)
        return self._header.values * value + 0.0  # A cost of 0 is not a reward of -0.0.

    def _resolve(self, kind: str, *index: np.ndarray) -> Choice:
        table = self._moves if kind == "T" else self._sights
        rows = zip(*(axis.ravel().tolist() for axis in index), strict=True)
        return table.resolve(map(partial(_row_key, kind), rows), partial(self._refuse_row, kind))

    def _refuse_row(self, kind: str, key: Key, total: float, place: int | None) -> None:
        indices = [index for index in key if index is not None]
        labels = (str(axis.labels[i]) for axis, i in zip(self._axes[kind], indices, strict=False))
        row = f"the row `{kind}: {' : '.join(labels)}`"
        if place is None:
            self._tokens.fail(f"the file ends without {row}. Every action and state needs one")
        self._tokens.fail(f"{row}, last written here, sums to {total:.7g}, not 1", place)


def _row_key(kind: str, row: Key) -> Key:
    """O and OO write to one table, in which O means every state left."""
    return (row[0], None, row[1]) if kind == "O" else row
