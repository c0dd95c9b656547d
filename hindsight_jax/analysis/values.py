"""Value functions, as a table over the cells of each step."""

from typing import NamedTuple

import numpy as np

from hindsight_jax.analysis.actors import state_indices
from hindsight_jax.analysis.graph import Layer
from hindsight_jax.ragged import group, ratio, sum_by
from hindsight_jax.rollout import Rollout

# Each hindsight baseline is the posterior mean of a privileged one.
TWINS = {"posterior": "observation-state", "posterior-history": "history-state"}


class Returns(NamedTuple):
    """Of G_t, given the cell."""

    mean: np.ndarray  # the history-state value
    variance: np.ndarray


AFTER_THE_END = Returns(np.zeros(0), np.zeros(0))


def returns_by_layer(layers: list[Layer], discount: float) -> list[Returns]:
    backwards = [AFTER_THE_END]
    for layer in reversed(layers):
        links, later = layer.links, backwards[-1]
        payoff = links.reward + discount * layer.at_targets(later.mean)
        mean = sum_by(links.source, links.prob * payoff, *layer.mass.shape)
        spread = (payoff - mean.ravel()[links.source]) ** 2
        spread += discount**2 * layer.at_targets(later.variance)
        backwards.append(Returns(mean, sum_by(links.source, links.prob * spread, *mean.shape)))
    return backwards[:0:-1]


def values_of_states(
    rollout: Rollout, obs: np.ndarray, hidden: np.ndarray, mass: np.ndarray, mean: np.ndarray
) -> dict[str, np.ndarray]:
    """The baselines that need no belief. The mass and the mean return are [T, *hidden.shape]."""
    obs, hidden = np.broadcast_to(obs, hidden.shape).ravel(), hidden.ravel()

    def mean_given(*given: np.ndarray) -> np.ndarray:
        number, _ = group(*given)
        means = [
            ratio(np.bincount(number, (m * g).ravel()), np.bincount(number, m.ravel()))[number]
            for m, g in zip(mass, mean, strict=True)
        ]
        return np.reshape(means, mean.shape)

    return {
        "none": np.broadcast_to(0.0, mean.shape),
        "observation": mean_given(obs),
        "state": mean_given(state_indices(rollout, obs, hidden)),
        "observation-state": mean_given(obs, hidden),
        "history-state": mean,
    }


def prior_values(beliefs: np.ndarray, mean: np.ndarray) -> np.ndarray:
    """E[G_t | H_t], over the last axis. The beliefs need not sum to 1."""
    return ratio(np.sum(beliefs * mean, axis=-1), beliefs.sum(axis=-1))
