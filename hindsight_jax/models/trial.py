"""Checking a model that cannot be listed, by playing short episodes with uniform actions."""

from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from hindsight_jax.environment import FiniteParams
from hindsight_jax.errors import InputError
from hindsight_jax.filtering import exact_filter
from hindsight_jax.policies import POLICIES
from hindsight_jax.pomdp import POMDP
from hindsight_jax.rollout import Rollout

_STEPS = 8
_FEWEST_EPISODES, _MOST_EPISODES = 16, 2**14
_NUMBERS = 2**22  # Models with many hidden values get fewer episodes, to stay near this.
# A sound model fails the test of its beliefs with a probability below 4 exp(−20) per hidden value.
_LOG_ODDS = 20


def check_by_trial(env: POMDP, params: FiniteParams) -> None:
    pairs = env.num_hidden ** (1 if env.hidden_is_fixed(params) else 2)
    count = int(np.clip(_NUMBERS // (_STEPS * pairs), _FEWEST_EPISODES, _MOST_EPISODES))
    params = env.params_with(min(params.max_steps_in_episode, _STEPS), None, params)
    with jax.core.eval_context():
        steps, reached, real, beliefs = jax.device_get(_play(env, params, count))

    def is_index(values: np.ndarray, size: int) -> np.ndarray:
        return (values >= 0) & (values < size)

    first = is_index(steps.hidden, env.num_hidden) & is_index(steps.obs, env.num_observations)
    if not first[:, 0].all():
        raise InputError(f"{env.name}.begin gives a hidden value or an obs_index out of range")
    rows, readings = env.num_observations, steps.next_reading.reshape(*real.shape, -1)
    sound = {
        f"a hidden value outside 0 to {env.num_hidden - 1}": is_index(reached, env.num_hidden),
        f"an obs_index outside 0 to {rows - 1}": is_index(steps.next_obs, rows),
        "a reward that is not finite": np.isfinite(steps.reward),
        "an observation that is not finite": np.isfinite(readings).all(axis=-1),
    }
    if env.has_likelihood:
        truth = reached[..., None] == np.arange(env.num_hidden)
        sound["a step to which its log probabilities give −∞ or NaN"] = np.any(
            truth & (beliefs > 0), axis=-1
        )
    for time in range(real.shape[1]):
        for fault, is_sound in sound.items():
            for episode in np.flatnonzero(real[:, time] & ~is_sound[:, time])[:1]:
                obs, hidden, action = (
                    f[episode, time] for f in (steps.reading, steps.hidden, steps.action)
                )
                raise InputError(
                    f"{env.name}.simulate, at observation {obs}, hidden value {hidden} and action "
                    f"{action}, gives {fault}"
                )
    if env.has_likelihood:
        _check_calibration(env, truth, np.where(real[..., None], beliefs, truth))


@partial(jax.jit, static_argnums=(0, 2))
def _play(env: POMDP, params: FiniteParams, count: int) -> Any:
    """By episode and time: the step, the next hidden value, if it is real, the next belief."""
    policy, horizon = POLICIES["reactive"], params.max_steps_in_episode
    filter_ = exact_filter(env, params, uses_rewards=True) if env.has_likelihood else None
    stream = jnp.zeros(2, jnp.uint32)

    def play(episode: jax.Array) -> Any:
        rollout = Rollout(
            env, params, policy, policy.init(env), filter_, False, False, stream, episode
        )

        def move(position: Any, _: None) -> Any:
            moved, steps = rollout.play_steps(position, 1)
            step = jax.tree.map(lambda field: field[0], steps)
            return moved, (step, moved.state.hidden, rollout.belief(moved.filtered))

        _, (steps, reached, beliefs) = jax.lax.scan(move, rollout.start(), length=horizon)
        return steps, reached, jnp.cumsum(steps.terminated) == steps.terminated, beliefs

    return jax.vmap(play)(jnp.arange(count))


def _check_calibration(env: POMDP, truth: np.ndarray, beliefs: np.ndarray) -> None:
    """Right beliefs are neither too sure nor too unsure, and favour no hidden value."""
    errors = truth - beliefs
    by_episode = np.column_stack(
        [np.sum(errors * beliefs, axis=-1).mean(axis=1), errors.mean(axis=1)]
    )
    # The empirical Bernstein bound, for means of numbers from −1 to 1.
    count = len(by_episode)
    bound = np.sqrt(2 * by_episode.var(axis=0, ddof=1) * _LOG_ODDS / count)
    bound += 14 * _LOG_ODDS / (3 * (count - 1))
    if np.any(abs(by_episode.mean(axis=0)) > bound):
        raise InputError(
            f"the log probabilities of {env.name} disagree with its simulator: the beliefs that "
            "they give do not match how often each hidden value occurs"
        )
