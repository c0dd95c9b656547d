"""A finite model on the host: the outcomes that can happen, in float64, without padding."""

from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from hindsight_jax.evidence import REWARD_TOLERANCE
from hindsight_jax.ragged import spread, total_length
from hindsight_jax.step_outcomes import Outcomes

MAX_OUTCOMES = 2**24
SUM_TOLERANCE = 1e-5


class Table(NamedTuple):
    """Each state and action has a row of outcomes. States may share a row, as after a `reset`.

    A reward is stated once, so that sharing need not mind it: in `pay` if the state and action
    decide it, and otherwise in each outcome. The other place holds NaN.
    """

    starts: Outcomes
    row_of: np.ndarray  # [O, Z, A], or [1, Z, A] if the observation has no effect
    pay: np.ndarray  # shaped like `row_of`
    bounds: np.ndarray  # [rows + 1] where each row begins in `outcomes`
    outcomes: Outcomes

    def state(self, obs: Any, hidden: Any) -> tuple[Any, Any]:
        """The index into `row_of` and `pay`."""
        return obs % len(self.row_of), hidden

    def count_outcomes(self, obs: np.ndarray, hidden: np.ndarray) -> int:
        """How many outcomes `follow` would list."""
        return total_length(self.bounds, self.row_of[self.state(obs, hidden)].ravel())

    def follow(
        self, obs: np.ndarray, hidden: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray, Outcomes]:
        """Every outcome of every action in these states, with its state's place and its action."""
        state = self.state(obs, hidden)
        case, place = spread(self.bounds, self.row_of[state].ravel())
        listed = self.outcomes.take(place)
        reward = np.fmax(listed.reward, self.pay[state].ravel()[case])
        owner, action = np.divmod(case, self.row_of.shape[-1])
        return owner, action, listed._replace(reward=reward)

    def cumulative(self) -> np.ndarray:
        """The probability of each outcome and those before it in its row."""
        lengths = np.diff(self.bounds)
        # Taking 1 off after each row keeps the running sum small, and so precise.
        terms = self.outcomes.prob.copy()
        terms[self.bounds[1:-1][(lengths[:-1] > 0) & (self.bounds[1:-1] < len(terms))]] -= 1
        sums = np.cumsum(terms)
        first = np.repeat(self.bounds[:-1], lengths)
        return sums - sums[first] + self.outcomes.prob[first]

    def as_matrices(self, *states: int) -> tuple[np.ndarray, sparse.csr_array]:
        """The mean rewards, shaped like `row_of`, and each row's chance of going on to each state.

        `states` is (O, Z), or (1, Z) to leave out the observation.
        """
        listed = self.outcomes
        reached = np.ravel_multi_index((listed.obs, listed.hidden), states, mode="clip")
        shape = (len(self.bounds) - 1, np.prod(states))

        def by_row(weights: np.ndarray) -> sparse.csr_array:
            return sparse.csr_array((listed.prob * weights, reached, self.bounds), shape)

        rewards = by_row(np.nan_to_num(listed.reward)) @ np.ones(shape[1])
        return np.nan_to_num(self.pay) + rewards[self.row_of], by_row(~listed.terminated)

    def uniform_return(self, horizon: int, discount: float) -> float:
        """The expected discounted return of the uniform policy."""
        values = np.zeros(self.row_of.shape[:2])
        rewards, going_on = self.as_matrices(*values.shape)
        for _ in range(horizon):
            values = np.mean(rewards + discount * (going_on @ values.ravel())[self.row_of], axis=-1)
        return float(self.starts.prob @ values[self.state(self.starts.obs, self.starts.hidden)])


class RewardLevels:
    """Numbers the rewards of some tables. Those that inference takes as equal get one number."""

    def __init__(self, *tables: Table) -> None:
        stated = [part for table in tables for part in (table.pay.ravel(), table.outcomes.reward)]
        rewards = np.unique(np.concatenate([part[~np.isnan(part)] for part in stated]))
        apart = np.diff(rewards) > REWARD_TOLERANCE * abs(rewards[1:])
        self._borders = (rewards[:-1] / 2 + rewards[1:] / 2)[apart]

    def __call__(self, rewards: np.ndarray) -> np.ndarray:
        return np.searchsorted(self._borders, rewards)


def sums_to_one(sums: Any) -> Any:
    # The margin keeps a sum that is written as exactly 1e-5 off from failing by rounding.
    return abs(sums - 1) <= SUM_TOLERANCE + 1e-12
