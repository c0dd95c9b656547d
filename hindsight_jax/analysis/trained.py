"""The variance and bias of an agent's own estimator, with its baseline as it has learned it."""

import math
from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax.flatten_util import ravel_pytree
from jax.scipy.special import entr

from hindsight_jax.agents.base import Agent, Params
from hindsight_jax.analysis import intervals
from hindsight_jax.analysis.api import MAX_SAMPLES, key_of
from hindsight_jax.analysis.intervals import GROUPS
from hindsight_jax.analysis.results import Estimate
from hindsight_jax.errors import ImpossibleHistoryError, InputError, check_count
from hindsight_jax.neural.posteriors import is_impossible
from hindsight_jax.pomdp import POMDP
from hindsight_jax.rows import masked

DEFAULT_SAMPLES = 2000
_PILOT_GROUPS = 5  # Their episodes only teach the reference its baseline.
_MOST_CELLS = 2**22
_MOST_IN_A_SUM = 1000  # episodes. Longer sums go on in float64.


class Measurement(NamedTuple):
    """Of Σ_t γ^t δ_t ψ_t on one episode, for the agent's advantages δ_t."""

    advantage_variance: Estimate  # [T] over the episodes still running then
    advantage_mse: Estimate  # the mean of δ_t² over all steps
    gradient_variance: Estimate  # the trace of its covariance
    gradient_bias: Estimate  # the distance from its mean to the policy gradient
    gradient_norm: Estimate  # the length of the policy gradient
    posterior_entropy: Estimate  # that of q_t in bits, over all steps
    samples: int


class _Sums(NamedTuple):
    running: Any  # [T], as are the next three
    advantages: Any
    squared_advantages: Any
    entropies: Any
    gradient: Any  # [P]
    squared_gradient: Any
    error: Any  # [P] the gradient, less an unbiased one from the same episode
    scores: Any  # [P] Σ_t γ^t ψ_t, whose true mean is 0
    impossible: Any
    visits: Any  # by cell
    returns: Any


def measure(
    agent: Agent, params: Params, *, samples: int | None = None, seed: int = 0
) -> Measurement:
    """Sample whole episodes with these parameters, from one run of a sweep or a checkpoint.

    The bias is measured against Monte Carlo returns on the same episodes, less their mean at that
    time and true state. That reference shares nothing with the agent's baseline.
    """
    samples = DEFAULT_SAMPLES if samples is None else samples
    count = check_count("samples", samples, MAX_SAMPLES, least=2 * GROUPS)
    key = key_of(seed)
    _check_shapes(agent, params)
    calls = math.ceil(count / GROUPS / _MOST_IN_A_SUM)
    size, reference = math.ceil(count / GROUPS / calls), np.zeros(_cells(agent), np.float32)

    def group(number: int) -> _Sums:
        keys = jax.random.split(jax.random.fold_in(key, number), (calls, size))
        parts = [jax.device_get(_sums(agent, params, reference, each)) for each in keys]
        return jax.tree.map(lambda *each: np.sum(each, axis=0, dtype=float), *parts)

    pilots = [group(GROUPS + number)[-2:] for number in range(_PILOT_GROUPS)]
    visits, returns = np.sum(pilots, axis=0)
    by_time = returns.sum(axis=1, keepdims=True) / np.maximum(visits.sum(axis=1, keepdims=True), 1)
    reference = np.where(visits > 0, returns / np.maximum(visits, 1), by_time).astype(np.float32)
    groups = (group(number)._replace(visits=0, returns=0) for number in range(GROUPS))
    sums = _Sums(*map(np.array, zip(*groups, strict=True)))
    if sums.impossible.any():
        raise ImpossibleHistoryError(
            f"{agent.env.name} produced an episode that the hindsight model holds impossible"
        )
    return _summarised(sums, calls * size, agent.hindsight_model is not None)


def _summarised(sums: _Sums, group_size: int, has_posterior: bool) -> Measurement:
    def estimate(statistic: Any, *parts: np.ndarray) -> Estimate:
        return intervals.variance(intervals.jackknife(statistic, *parts), "sampled")

    def per_step(totals: np.ndarray) -> Estimate:
        return estimate(np.divide, totals.sum(axis=1), sums.running.sum(axis=1))

    episodes = np.full(GROUPS, float(group_size))
    of_gradient = (
        estimate(intervals.gradient_variance, episodes, sums.gradient, sums.squared_gradient),
        intervals.norm(sums.error / group_size, "sampled"),
        intervals.norm((sums.gradient - sums.error) / group_size, "sampled"),
    )
    _, least, most, _ = intervals.norm(sums.scores / group_size, "sampled")
    # Scores far from a mean of 0 show that actions which matter were too rare to be sampled.
    if least > most / 4:
        of_gradient = (Estimate.unavailable(),) * 3
    return Measurement(
        estimate(intervals.advantage_variance, *sums[:3]),
        per_step(sums.squared_advantages),
        *of_gradient,
        per_step(sums.entropies) if has_posterior else Estimate.unavailable(),
        GROUPS * group_size,
    )


@jax.jit
def _sums(agent: Agent, params: Params, reference: jax.Array, keys: jax.Array) -> _Sums:
    def of_episode(key: jax.Array) -> tuple[_Sums, Any]:
        weigh_scores, running, states, advantages, returns, q = agent.credit(params, key)
        advantages, returns = masked(running, (advantages, returns))
        cells = jnp.arange(len(running)), 0
        if reference.shape[1] > 1:
            cells = cells[0], states.obs * agent.env.num_hidden + states.hidden
        unbiased = masked(running, returns - reference.at[cells].get(mode="clip"))
        gradient, error, scores = jax.lax.map(
            lambda weights: ravel_pytree(weigh_scores(weights))[0],
            jnp.stack([advantages, advantages - unbiased, running * 1.0]),
        )
        q = jnp.ones((len(running), 1)) if q is None else q
        by_time = running * 1.0, advantages, advantages**2, entr(q).sum(axis=1) / math.log(2)
        impossible = jnp.sum(running & is_impossible(q))
        whole = gradient, jnp.sum(gradient**2), error, scores, impossible, None, None
        sums = _Sums._make([*(masked(running, each)[: agent.horizon] for each in by_time), *whole])
        return sums, (cells, running, returns)

    def add(total: _Sums, key: jax.Array) -> tuple[_Sums, None]:
        sums, (cells, *terms) = of_episode(key)
        tables = (t.at[cells].add(x, mode="drop") for t, x in zip(total[-2:], terms, strict=True))
        return _Sums._make([*map(jnp.add, total[:-2], sums[:-2], strict=True), *tables]), None

    blank = jax.tree.map(jnp.zeros_like, jax.eval_shape(of_episode, keys[0])[0])
    table = jnp.zeros(reference.shape)
    return jax.lax.scan(add, blank._replace(visits=table, returns=table), keys)[0]


def _cells(agent: Agent) -> tuple[int, int]:
    env = agent.env
    states = env.num_observations * env.num_hidden if isinstance(env, POMDP) else 1
    return agent.horizon, states if agent.horizon * states <= _MOST_CELLS else 1


def _check_shapes(agent: Agent, params: Any) -> None:
    shapes = partial(jax.tree.map, np.shape)
    if shapes(params) != shapes(jax.eval_shape(agent.init, jax.random.key(0)).params):
        raise InputError(
            "params must be the agent's whole parameters. Of a sweep's, pass those of one run"
        )
