"""From start, transition, emission and reward tables to a table of outcomes."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from hindsight_jax.errors import InputError
from hindsight_jax.ragged import bounds_by, group, spread, total_length
from hindsight_jax.step_outcomes import Outcomes
from hindsight_jax.table import MAX_OUTCOMES, Table

_FEW_MOVES = 256

# Some distributions, one to a row, and which of them each case has.
Choice = tuple[sparse.csr_array, np.ndarray]


class Factors(NamedTuple):
    """Each function takes arrays of indices: action, state, next state, observation."""

    start: np.ndarray  # [S]
    transitions: Callable[..., Choice]  # (a, s)
    emissions: Callable[..., Choice]  # (a, s, s2)
    terminated: Callable[..., np.ndarray]  # (a, s, s2)
    rewards: Callable[..., np.ndarray]  # (a, s, s2, o)
    pay: np.ndarray  # [A, S] the reward, or NaN where it depends on s2 or o
    kinds: Sequence[Any]  # integers [A, S]. States that agree in them all have the same outcomes.

    def multiply(self, blank: int) -> Table:
        """The outcomes that can happen, after a first observation `blank` that shows nothing."""
        actions, states = np.indices(self.pay.shape).reshape(2, -1)
        row_of, leaders = group(actions, np.isnan(self.pay).ravel(), *map(np.ravel, self.kinds))
        moves, move_of = self.transitions(actions, states)
        apart, shared = (total_length(moves.indptr, rows) for rows in (move_of, move_of[leaders]))
        if apart <= shared + _FEW_MOVES:  # Sharing adds a stage to inference, so it must pay.
            row_of = leaders = np.arange(len(states))
        action, state = actions[leaders], states[leaders]
        row, reached, prob = _spread(moves, move_of[leaders])
        step = (action[row], state[row], reached)
        edge, obs, obs_prob = _spread(*self.emissions(*step))
        prob = prob[edge] * obs_prob
        kept = prob > 0  # The product can underflow.
        edge, obs, prob = edge[kept], obs[kept], prob[kept]
        reward = np.full(len(edge), np.nan)
        varies = np.isnan(self.pay[step[:2]])[edge]
        reward[varies] = self.rewards(*(index[edge[varies]] for index in step), obs[varies])
        (first,) = np.nonzero(self.start)
        nothing = np.zeros(len(first))
        first_probs = self.start[first] / self.start.sum()
        return Table(
            starts=Outcomes(first_probs, np.full_like(first, blank), first, nothing, nothing > 0),
            row_of=row_of.reshape(self.pay.shape).T[None],
            pay=self.pay.T[None],
            bounds=bounds_by(row[edge], len(leaders)),
            outcomes=Outcomes(prob, obs, reached[edge], reward, self.terminated(*step)[edge]),
        )


def _spread(matrix: sparse.csr_array, rows: np.ndarray) -> tuple[Any, Any, Any]:
    """The chosen rows' entries: whose each is, its column, and its probability."""
    if (count := total_length(matrix.indptr, rows)) > MAX_OUTCOMES:
        raise InputError(too_many_outcomes(count))
    chooser, place = spread(matrix.indptr, rows)
    return chooser, matrix.indices[place].astype(np.int32), _completed(matrix)[place]


def _completed(matrix: sparse.csr_array) -> np.ndarray:
    """The entries, with what a row lacks of 1 given to its largest. The rest stay as written."""
    row = np.repeat(np.arange(matrix.shape[0]), np.diff(matrix.indptr))
    is_largest = matrix.data == np.maximum.reduceat(matrix.data, matrix.indptr[:-1])[row]
    shares = (1 - np.bincount(row, matrix.data)) / np.bincount(row, is_largest)
    return matrix.data + is_largest * shares[row]


def too_many_outcomes(count: int) -> str:
    return (
        f"the model has at least {count:,} outcomes (an action, a state, a next state and an "
        f"observation that can happen together), and the limit is {MAX_OUTCOMES:,}"
    )
