"""Exact means and variances of gradient estimators, in one pass down a graph.

An advantage is δ_t = c + κ G_{t+1}, where the link decides c. For Monte Carlo, c = R_t − b and
κ = γ; for TD, c = R_t + γ b' − b and κ = 0. A privileged baseline uses c as it is, and a hindsight
baseline uses E[c | H]. So a product of two hindsight terms has the mean of its privileged twin,
less the mean of their covariance given H.

The whole gradient's square pairs each step with the sum of those before it. That pairing is linear
in the sum, so merged histories need to carry only the sum's mean.
"""

import math
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from hindsight_jax.analysis.budget import Budget
from hindsight_jax.analysis.graph import END, Layer
from hindsight_jax.analysis.results import Estimate, Estimator
from hindsight_jax.analysis.values import AFTER_THE_END, Returns
from hindsight_jax.ragged import sum_by


class Advantage(NamedTuple):
    values: list[np.ndarray]  # b, by layer
    targets: list[np.ndarray] | None  # b' for TD, by layer; None for Monte Carlo
    uses_hindsight: bool


class Problem(NamedTuple):
    layers: list[Layer]
    returns: list[Returns]
    discount: float
    horizon: int
    shape: tuple[int, int]  # [O, P] of a gradient
    posterior_products: list[np.ndarray] | None = None  # needed for hindsight

    def steps(self) -> Iterator[_Step]:
        return (_Step(self, time) for time in range(len(self.layers)))

    def by_time(self, values: Any, after_the_end: float = np.nan) -> np.ndarray:
        return np.append(values, [after_the_end] * (self.horizon - len(values)))


def policy_gradient(problem: Problem) -> np.ndarray:
    """[O, P]"""
    total = np.zeros(problem.shape)
    for step, returns in zip(problem.steps(), problem.returns, strict=True):
        links = step.layer.links
        payoff = links.reward + problem.discount * step.later_mean
        total += step.weight * step.gradient(payoff - returns.mean.ravel()[links.source])
    return total


def spend_on_whole_gradients(budget: Budget, problem: Problem) -> None:
    size, cells = math.prod(problem.shape), [layer.mass.size for layer in problem.layers]
    links = sum(len(layer.links.move) for layer in problem.layers)
    budget.spend(stored=16 * size * max(cells), flops=20 * size * (links + 4 * sum(cells)))


def measure(
    problem: Problem, advantages: dict[Any, Advantage], gradient: np.ndarray, whole: bool
) -> dict[Any, Estimator]:
    """The whole gradient's variance, the costly part, is left out unless `whole`."""
    first_sum = np.zeros((problem.layers[0].mass.size, *problem.shape)) if whole else None
    tallies = {key: _Tally(each, problem, first_sum) for key, each in advantages.items()}
    scores = first_sum  # by cell, the mean of γ^t Σ_{s<t} ψ_s, which multiplies G_t
    for step in problem.steps():
        along_scores = None if scores is None else step.along_score(scores)
        paid = None if scores is None else step.carry(scores, step.layer.links.reward)
        for tally in tallies.values():
            tally.add(step, along_scores, paid)
        if scores is not None:
            scores = problem.discount * step.add_scores(step.carry(scores), step.discounting)
    return {key: tally.estimator(gradient) for key, tally in tallies.items()}


class _Tally:
    """One estimator's sums over the steps so far."""

    def __init__(self, advantage: Advantage, problem: Problem, past: np.ndarray | None) -> None:
        self._advantage, self._problem = advantage, problem
        self._past = past  # by cell, the mean of the gradient so far, as if G_t were 0
        self._mean, self._square = np.zeros(problem.shape), 0.0
        self._advantage_variances: list[float] = []
        self._step_variances: list[float] = []

    def add(self, step: _Step, along_scores: Any, paid: Any) -> None:
        values, targets, uses_hindsight = self._advantage
        links, discount = step.layer.links, self._problem.discount
        own = links.reward - values[step.time].ravel()[links.source]
        if targets is not None and step.time + 1 < len(targets):
            own = own + discount * step.layer.at_targets(targets[step.time + 1])
        kappa = discount if targets is None else 0.0

        def product(other: Any, other_kappa: Any, own: np.ndarray = own) -> float:
            """E[(other + other_kappa G_{t+1}) (own + κ G_{t+1})]"""
            means = (other + other_kappa * step.later_mean) * (own + kappa * step.later_mean)
            twin = step.flow @ (means + other_kappa * kappa * step.later_variance)
            return twin - step.covariance_given_episode(other, own) if uses_hindsight else twin

        expected = own + kappa * step.later_mean
        centred = own - step.flow @ expected
        self._advantage_variances.append(product(centred, kappa, centred))
        gradient = step.gradient(expected)
        square = product(step.squared_score * own, step.squared_score * kappa)
        self._step_variances.append(square - np.sum(gradient**2))
        self._mean += step.weight * gradient
        if self._past is None:
            return
        earlier, earlier_kappa = step.along_score(self._past), 0.0
        self._past = step.add_scores(step.carry(self._past), step.discounting * own)
        if targets is None:
            earlier, earlier_kappa = earlier + along_scores * links.reward, along_scores * discount
            self._past += paid
        self._square += step.weight * (
            step.discounting * square + 2 * product(earlier, earlier_kappa)
        )

    def estimator(self, gradient: np.ndarray) -> Estimator:
        # Rounding can take a variance of 0 just below it.
        by_step = (self._advantage_variances, self._step_variances)
        whole = Estimate.exact(max(float(self._square - np.sum(self._mean**2)), 0.0))
        first, second = (self._problem.by_time(np.maximum(each, 0)) for each in by_step)
        return Estimator(
            advantage_variance=Estimate.exact(first),
            step_gradient_variance=Estimate.exact(second),
            gradient_variance=Estimate.unavailable() if self._past is None else whole,
            gradient_bias=Estimate.exact(float(np.linalg.norm(self._mean - gradient))),
        )


class _Step:
    """What all estimators need of one layer. Vectors are by link, unless said not to be."""

    def __init__(self, problem: Problem, time: int) -> None:
        self.time, self.layer, self._shape = time, problem.layers[time], problem.shape
        layer, links = self.layer, self.layer.links
        is_last = time + 1 == len(problem.layers)
        later = AFTER_THE_END if is_last else problem.returns[time + 1]
        self.later_mean, self.later_variance = map(layer.at_targets, later)
        self.flow, self.discounting = layer.flow, problem.discount**time
        self.weight = layer.running * self.discounting

        self._action = layer.moves.action[links.move]
        self._actor = layer.actor_of[layer.moves.node[links.move]]
        self._choice = self._actor * layer.actors.scores.shape[1] + self._action
        self.squared_score = np.sum(layer.actors.scores**2, axis=-1).ravel()[self._choice]

        self._on = on = np.flatnonzero(links.target != END)
        self._target, self._later_cells = links.target[on], later.mean.size
        self._share = self.flow[on] / np.bincount(self._target, self.flow[on])[self._target]
        self._backwards = self._looking_back(1.0)

        self._move_share = self.flow / np.bincount(links.move, self.flow)[links.move]
        self._products = None
        if problem.posterior_products is not None and not is_last:
            width, going_on = later.mean.shape[1], layer.moves.child != END
            move = (np.cumsum(going_on) - 1)[links.move[on]]
            self._arrival = move * width + self._target % width
            arriving = np.bincount(self._arrival, self.flow[on])
            self._arrival_share = self.flow[on] / arriving[self._arrival]
            self._products = problem.posterior_products[time + 1][layer.moves.child[going_on]]
            self._products *= np.bincount(move, self.flow[on])[:, None, None]

    def gradient(self, advantages: np.ndarray) -> np.ndarray:
        """[O, P] E[advantage ψ_t]."""
        actors = self.layer.actors
        by_choice = sum_by(self._choice, self.flow * advantages, *actors.action_probs.shape)
        total = np.zeros(self._shape)
        np.add.at(total, actors.obs, np.einsum("ma,map->mp", by_choice, actors.scores))
        return total

    def covariance_given_episode(self, first: np.ndarray, second: np.ndarray) -> float:
        """E[Cov(first, second | H)]. Given the move, the future bears only on the next cell."""
        move = self.layer.links.move
        first, second = (x - np.bincount(move, self._move_share * x)[move] for x in (first, second))
        given_move = self.flow @ (first * second)
        if self._products is None:
            return given_move
        first, second = (
            sum_by(self._arrival, self._arrival_share * x[self._on], *self._products.shape[:2])
            for x in (first, second)
        )
        return given_move - np.vdot(np.einsum("mi,mij->mj", first, self._products), second)

    def along_score(self, sums: np.ndarray) -> np.ndarray:
        """ψ_t · the source's sum, for sums [cell, O, P]."""
        layer, (count, width) = self.layer, self.layer.mass.shape
        rows = sums.reshape(count, width, *self._shape)
        own = rows[np.arange(count), :, layer.actors.obs[layer.actor_of]]
        products = own @ layer.actors.scores[layer.actor_of].swapaxes(1, 2)
        return products.reshape(count * width, -1)[layer.links.source, self._action]

    def carry(self, sums: np.ndarray, factors: np.ndarray | None = None) -> np.ndarray:
        """[next cell, O, P] the mean of the source's sum, times the link's factor."""
        backwards = self._backwards if factors is None else self._looking_back(factors[self._on])
        return (backwards @ sums.reshape(len(sums), -1)).reshape(-1, *self._shape)

    def add_scores(self, later_sums: np.ndarray, factors: Any) -> np.ndarray:
        """Add the mean of factor × ψ_t to each next cell's sum."""
        observations, size = self._shape
        scores = self.layer.actors.scores.reshape(-1, size)
        row = self._target * observations + self.layer.actors.obs[self._actor[self._on]]
        weights = self._share * np.broadcast_to(factors, self.flow.shape)[self._on]
        shape = (self._later_cells * observations, len(scores))
        added = sparse.coo_array((weights, (row, self._choice[self._on])), shape).tocsr() @ scores
        return later_sums + added.reshape(-1, observations, size)

    def _looking_back(self, factors: Any) -> sparse.csr_array:
        cells = (self._target, self.layer.links.source[self._on])
        return sparse.csr_array(
            (self._share * factors, cells), (self._later_cells, self.layer.mass.size)
        )
