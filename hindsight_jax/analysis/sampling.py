"""The measures of an analysis from sampled episodes, with intervals by the jackknife."""

import itertools
from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import jax
import numpy as np
from scipy import sparse, special

from hindsight_jax.analysis.actors import as_parameters, check_policy, parameter_shape
from hindsight_jax.analysis.episodes import Episodes, play_and_infer
from hindsight_jax.analysis.exact import Key
from hindsight_jax.analysis.oracles import Oracle
from hindsight_jax.analysis.results import (
    CONFIDENCE,
    Estimate,
    Estimator,
    Evaluation,
    Method,
    bootstraps_from,
)
from hindsight_jax.analysis.values import TWINS
from hindsight_jax.errors import ImpossibleHistoryError
from hindsight_jax.ragged import group, ratio
from hindsight_jax.rollout import Rollout

GROUPS = 20  # of episodes. The jackknife leaves out one at a time.
_UNBIASED: Key = ("history-state", False)  # stands for the policy gradient where that is not known
_PRIVILEGED = TWINS | dict.fromkeys(("prior", "fitted", "optimal"), "history-state")


class _Sums(NamedTuple):
    """Of one estimator, over the episodes of each group."""

    advantages: np.ndarray  # [GROUPS, T]
    squared_advantages: np.ndarray  # [GROUPS, T]
    gradients: np.ndarray  # [GROUPS, O, P]
    squared_gradients: np.ndarray  # [GROUPS]


class Sample:
    def __init__(self, rollout: Rollout, oracle: Oracle, batches: int, batch_size: int) -> None:
        """Each group has `batches` batches."""
        self._rollout, self._approximate = rollout, oracle.approximate
        self._horizon = rollout.env_params.max_steps_in_episode
        self._shape = parameter_shape(rollout)
        self._group_size = batches * batch_size
        self._running, self._returns = np.zeros((GROUPS, self._horizon)), np.zeros(GROUPS)
        self._sums: dict[Key, _Sums] = {}
        for batch in range(GROUPS * batches):
            numbers = batch * batch_size + np.arange(batch_size)
            episodes = jax.device_get(play_and_infer(rollout, numbers))
            self._check(episodes)
            self._add(batch % GROUPS, episodes, oracle(episodes, batch))

    def evaluation(self) -> Evaluation:
        gradient = self._mean(self._sums[_UNBIASED].gradients)
        gradient = gradient.map(partial(as_parameters, self._rollout))
        return Evaluation(self._mean(self._returns), gradient, self._mean(self._running))

    def estimators(self, gradient: Any, exact: dict[Key, Estimator]) -> dict[Key, Estimator]:
        """`gradient` [O, P] and `exact` are whatever is known exactly, and narrow the intervals."""
        if gradient is None:
            gradient = self._sums[_UNBIASED].gradients / self._group_size
        counts = np.full(GROUPS, float(self._group_size))
        by_step, whole = {}, {}
        for key, sums in self._sums.items():
            by_step[key] = _jackknife(_advantage_variance, self._running, *sums[:2])
            whole[key] = _jackknife(_gradient_variance, counts, *sums[2:])
        found = {}
        for key, sums in self._sums.items():
            method: Method = "approximate" if key[0] in self._approximate else "sampled"
            twin = (_PRIVILEGED.get(key[0], key[0]), key[1])
            known = exact.get(twin, Estimator.unavailable(self._horizon))
            bias = known.gradient_bias  # It has its twin's mean, by the law of total expectation.
            if bias.method != "exact":
                bias = _norm(sums.gradients / self._group_size - gradient, method)
            found[key] = Estimator(
                _variance(by_step[key], by_step.get(twin), known.advantage_variance, method),
                Estimate.unavailable(self._horizon),
                _variance(whole[key], whole.get(twin), known.gradient_variance, method),
                bias,
            )
        return found

    def _check(self, episodes: Episodes) -> None:
        steps, real = episodes.steps, episodes.running
        check_policy(steps.action_probs[real], episodes.scores[real], steps.obs[real])
        if not episodes.possible.all():
            raise ImpossibleHistoryError(
                f"{self._rollout.env.name} produced an episode that it gives no probability"
            )

    def _add(self, number: int, episodes: Episodes, values: dict[str, Any]) -> None:
        steps, discount = episodes.steps, float(np.asarray(self._rollout.env_params.discount))
        self._running[number] += episodes.running.sum(axis=0)
        self._returns[number] += steps.return_[:, 0].sum()
        # An episode's gradient has a row for each observation in it.
        episode, time = np.nonzero(episodes.running)
        row, first = group(episode, steps.obs[episode, time])
        scores = episodes.scores[episode, time]
        by_row = _summing(row, len(first))
        by_obs = _summing(steps.obs[episode, time][first], self._shape[0])
        for name, td in itertools.product(values, (False, True)):
            advantages = steps.return_ - values[name]
            if td:
                later = np.pad(values[bootstraps_from(name)][..., 1:], [(0, 0), (0, 0), (0, 1)])
                advantages = steps.reward + discount * later - values[name]
            weights = (steps.discounting * advantages)[:, episode, time]
            one, other = (by_row.multiply(copy) @ scores for copy in weights)
            added = _Sums(
                advantages.mean(axis=0).sum(axis=0),
                advantages.prod(axis=0).sum(axis=0),
                by_obs @ (one + other) / 2,
                np.vdot(one, other),
            )
            if (name, td) not in self._sums:
                self._sums[name, td] = _Sums(*(np.zeros((GROUPS, *np.shape(x))) for x in added))
            for total, part in zip(self._sums[name, td], added, strict=True):
                total[number] += part

    def _mean(self, sums: np.ndarray) -> Estimate:
        means = sums / self._group_size
        margin = _t_quantile() * means.std(axis=0, ddof=1) / GROUPS**0.5
        mean = means.mean(axis=0)
        return Estimate(mean, mean - margin, mean + margin, "sampled")


def _t_quantile(freedom: int = GROUPS - 1) -> float:
    return special.stdtrit(freedom, (1 + CONFIDENCE) / 2)


def _summing(groups: np.ndarray, count: int) -> sparse.csr_array:
    items = np.arange(len(groups))
    return sparse.csr_array((np.ones(len(groups)), (groups, items)), (count, len(groups)))


def _advantage_variance(count: Any, total: Any, squares: Any) -> Any:
    count = np.where(count > 1, count, np.nan)
    return (squares - total**2 / count) / (count - 1)


def _gradient_variance(count: Any, total: Any, squares: Any) -> Any:
    return (squares - np.sum(total**2) / count) / (count - 1)


def _jackknife(statistic: Callable[..., Any], *sums: np.ndarray) -> np.ndarray:
    """[1 + GROUPS, ...] the statistic of all groups, and then of all but each one."""
    totals = [each.sum(axis=0) for each in sums]
    without = (
        statistic(*(total - each[left_out] for total, each in zip(totals, sums, strict=True)))
        for left_out in range(GROUPS)
    )
    return np.array([statistic(*totals), *without])


def _variance(own: np.ndarray, twin: Any, known: Estimate, method: Method) -> Estimate:
    leverage, freedom = np.zeros(()), GROUPS - 1
    if known.method == "exact":
        # The same episodes missed the twin's variance by a known amount, and this one alike.
        ours, theirs = (each[1:] - each[1:].mean(axis=0) for each in (own, twin))
        slope = ratio(np.sum(ours * theirs, axis=0), np.sum(theirs**2, axis=0))
        own = own - slope * (twin - known.value)
        # The slope is an estimate too, and its error grows with that miss.
        leverage = ratio((twin[0] - known.value) ** 2, np.mean(theirs**2, axis=0))
        freedom -= 1
    spread = own[1:].var(axis=0) * ((GROUPS - 1) ** 2 + leverage) / freedom
    margin = _t_quantile(freedom) * spread**0.5
    value, low, high = np.maximum([own[0], own[0] - margin, own[0] + margin], 0)
    return Estimate(value, low, high, method)


def _norm(means: np.ndarray, method: Method) -> Estimate:
    """The length of a vector, from each group's estimate of it."""
    length = np.linalg.norm(means.mean(axis=0))
    noise = means.var(axis=0, ddof=1).sum() / GROUPS
    margin = _t_quantile() * noise**0.5
    # Noise adds to a squared length, so it is taken off again.
    return Estimate(
        max(length**2 - noise, 0) ** 0.5, max(length - margin, 0), length + margin, method
    )
