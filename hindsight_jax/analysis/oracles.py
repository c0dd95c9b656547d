"""B_t along sampled episodes: looked up in a graph or in tables, or else sampled too.

An oracle gives two copies [2, episode, T] of each baseline. Where they are noisy, their noises are
independent, so that the product of the two advantages is still unbiased for the square.
"""

from collections import defaultdict
from collections.abc import Iterable
from contextlib import suppress

import jax
import numpy as np

from hindsight_jax.analysis.actors import take
from hindsight_jax.analysis.budget import Budget, OverBudgetError
from hindsight_jax.analysis.episodes import Episodes, play, replay
from hindsight_jax.analysis.exact import Exact
from hindsight_jax.analysis.futures import (
    Futures,
    fit,
    futures_by_actor,
    futures_by_layer,
    spend_on_fit,
)
from hindsight_jax.analysis.values import TWINS, prior_values, values_of_states
from hindsight_jax.draws import keys_at
from hindsight_jax.errors import InputError
from hindsight_jax.ragged import group, ratio
from hindsight_jax.rollout import Rollout
from hindsight_jax.table import MAX_OUTCOMES, RewardLevels

# Fewer sampled futures than this for each hidden value would fit mostly noise.
_FUTURES_PER_HIDDEN_VALUE = 64
_MOST_FUTURES = 4096
_EPISODES_TO_LEARN_FROM = 20  # for each one that is measured


class GraphOracle:
    def __init__(self, exact: Exact, samples: int) -> None:
        self._exact, self._levels, self._samples = exact, RewardLevels(exact.table), samples
        self._futures, layers = exact.futures, exact.problem.layers
        self.approximate: tuple[str, ...] = ()
        if self._futures is None or not self._can_fit(
            futures_by_actor(futures, layer) @ layer.mass.sum(axis=1)
            for futures, layer in zip(self._futures, layers, strict=True)
        ):
            self._futures, self.approximate = self._sampled_futures(), ("fitted", "optimal")

    @property
    def fits(self) -> bool:
        """Whether it gives `fitted` and `optimal`."""
        return self._futures is not None

    def __call__(self, episodes: Episodes, batch: int) -> dict[str, np.ndarray]:
        found: dict[str, np.ndarray] = defaultdict(lambda: np.zeros((2, *episodes.running.shape)))
        nodes = np.searchsorted(self._exact.problem.layers[0].actors.obs, episodes.steps.obs[:, 0])
        for time, layer in enumerate(self._exact.problem.layers):
            (rows,) = np.nonzero(episodes.running[:, time])
            if not len(rows):
                break
            now = take(episodes._replace(possible=None, scores=None), (rows, time))
            for name, values in self._at(time, nodes[rows], now).items():
                found[name][:, rows, time] = values
            step = now.steps
            level = self._levels(step.reward)
            seen = (nodes[rows], step.action, step.next_obs, level, step.terminated)
            move, first = group(*map(np.concatenate, zip(layer.moves[:-1], seen, strict=True)))
            if len(first) > len(layer.moves.node):
                raise InputError("the environment's steps differ from the outcomes that it lists")
            nodes[rows] = layer.moves.child[move[-len(rows) :]]
        return dict(found)

    def _at(self, time: int, node: np.ndarray, now: Episodes) -> dict[str, np.ndarray]:
        layer = self._exact.problem.layers[time]
        hidden, is_cell = layer.actors.hidden[node], layer.mass[node] > 0
        truth = is_cell & (hidden == now.steps.hidden[:, None])
        belief, posterior = (
            is_cell * np.take_along_axis(weights, hidden, axis=1)
            for weights in (now.beliefs, now.posteriors)
        )
        privileged = {name: tables[time][node] for name, tables in self._exact.values.items()}
        hindsight = {name: privileged[twin] for name, twin in TWINS.items()}
        mean = privileged["history-state"]
        if self._futures is not None:
            fits = fit(self._futures[time], node, belief, mean, is_exact=not self.approximate)
            hindsight |= {"fitted": fits.fitted, "optimal": fits.optimal}
        return (
            {"prior": prior_values(belief, mean)}
            | {name: np.sum(truth * table, axis=1) for name, table in privileged.items()}
            | {name: np.sum(posterior * table, axis=1) for name, table in hindsight.items()}
        )

    def _sampled_futures(self) -> list[Futures] | None:
        """As many as the budget allows, or none if those are too few."""
        layers, discount = self._exact.problem.layers, self._exact.problem.discount
        terms = sum(len(layer.links.move) / 4 + len(layer.moves.node) for layer in layers)
        most = min(_MOST_FUTURES, int(self._budget().left / terms / 2))
        while most >= _FUTURES_PER_HIDDEN_VALUE * max(layer.mass.shape[1] for layer in layers):
            with suppress(OverBudgetError):
                if self._can_fit([most] * len(layers)):
                    return futures_by_layer(layers, discount, self._budget(), most)
            most //= 2
        return None

    def _can_fit(self, futures_each: Iterable[float]) -> bool:
        budget = self._budget()
        with suppress(OverBudgetError):
            for count, layer in zip(futures_each, self._exact.problem.layers, strict=True):
                spend_on_fit(budget, self._samples * layer.running, count, layer.mass.shape[1])
            return True
        return False

    def _budget(self) -> Budget:
        # Little of this work is held in memory at once, so there can be more of it.
        return Budget(4 * self._exact.budget)


class TableOracle:
    """From the mass and mean return [T, O, Z] of each state. It is exact for a reactive policy."""

    approximate: tuple[str, ...] = ()

    def __init__(self, rollout: Rollout, mass: np.ndarray, mean: np.ndarray) -> None:
        obs, hidden = np.meshgrid(*map(np.arange, mean.shape[1:]), indexing="ij")
        self._tables = values_of_states(rollout, obs, hidden, mass, mean)

    def __call__(self, episodes: Episodes, batch: int) -> dict[str, np.ndarray]:
        row = (episodes.steps.time, episodes.steps.obs)
        found = {name: table[*row, episodes.steps.hidden] for name, table in self._tables.items()}
        found["prior"] = prior_values(episodes.beliefs, self._tables["history-state"][row])
        for name, twin in TWINS.items():
            found[name] = np.sum(episodes.posteriors * self._tables[twin][row], axis=-1)
        return {name: np.stack([values * episodes.running] * 2) for name, values in found.items()}


class ReplayOracle:
    """Values of histories come from replaying them, and tables are learned from other episodes."""

    approximate = ("observation", "state", "observation-state", "posterior")

    def __init__(self, rollout: Rollout, samples: int, batch_size: int) -> None:
        self._key, learning_key = jax.random.split(keys_at(rollout.stream, -1, 0))  # No episode's.
        self._rollout, self._tables = rollout, None
        env, horizon = rollout.env, rollout.env_params.max_steps_in_episode
        if np.prod(shape := (horizon, env.num_observations, env.num_hidden)) <= MAX_OUTCOMES:
            learner = rollout.replace(stream=jax.random.key_data(learning_key))
            self._tables = _learn(learner, shape, _EPISODES_TO_LEARN_FROM * samples, batch_size)

    def __call__(self, episodes: Episodes, batch: int) -> dict[str, np.ndarray]:
        found = {"none": np.zeros((2, *episodes.running.shape))}
        if self._tables is not None:
            found = self._tables(episodes, batch)
        keys = jax.random.split(jax.random.fold_in(self._key, batch))
        copies = np.stack([replay(self._rollout, episodes, key) for key in keys], axis=1)
        return found | dict(
            zip(("prior", "history-state", "posterior-history"), copies, strict=True)
        )


Oracle = GraphOracle | TableOracle | ReplayOracle


def _learn(rollout: Rollout, shape: tuple[int, ...], count: int, batch_size: int) -> TableOracle:
    totals, visits = np.zeros((2, *shape))
    for first in range(0, count, batch_size):
        running, steps, *_ = jax.device_get(play(rollout, first + np.arange(batch_size)))
        cells = (steps.time[running], steps.obs[running], steps.hidden[running])
        np.add.at(totals, cells, steps.return_[running])
        np.add.at(visits, cells, 1)
    # A state that was never visited gets the mean of its step, and next to no weight.
    overall = ratio(*(each.sum(axis=(1, 2), keepdims=True) for each in (totals, visits)))
    return TableOracle(rollout, visits + 1e-9, np.where(visits > 0, ratio(totals, visits), overall))
