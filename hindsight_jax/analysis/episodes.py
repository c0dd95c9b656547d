"""Sampled episodes, played and smoothed by the same code as in training."""

from dataclasses import replace
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import lax

from hindsight_jax.analysis.actors import choices
from hindsight_jax.draws import pick
from hindsight_jax.filtering import exact_filter
from hindsight_jax.hindsight import run_filter, smooth
from hindsight_jax.pomdp import FiniteState
from hindsight_jax.rollout import Position, Rollout
from hindsight_jax.trajectory import Step, Trajectory


class Episodes(NamedTuple):
    """Arrays [episode, T, ...]. They are zero after an episode's end."""

    running: Any
    steps: Any  # a Step, with returns
    beliefs: Any = None  # [Z] given H_t, rewards included
    posteriors: Any = None  # [Z]
    scores: Any = None  # [P] ψ_t
    possible: Any = None  # [episode]


@jax.jit
def play(rollout: Rollout, numbers: jax.Array) -> Episodes:
    """Only what happened."""

    def play_one(number: jax.Array) -> Episodes:
        trajectory = _play(
            rollout.replace(episode=number, records_belief=False, records_carry=False)
        )
        return _stack(trajectory, lambda step: Episodes(jnp.bool_(True), step))

    return jax.vmap(play_one)(numbers)


@jax.jit
def play_and_infer(rollout: Rollout, numbers: jax.Array) -> Episodes:
    filter_ = exact_filter(rollout.env, rollout.env_params, uses_rewards=True)

    def play_one(number: jax.Array) -> Episodes:
        trajectory = _play(rollout.replace(episode=number))
        filtered = run_filter(filter_, trajectory)
        posterior = smooth(filter_, filtered)

        def describe(step: Step) -> Episodes:
            _, scores = choices(rollout, step.obs, step.filtered, step.memory)
            belief = filter_.belief(filtered.at(step.time).filtered)
            weights = posterior.at(step.time)
            return Episodes(jnp.bool_(True), step, belief, weights, scores[step.action])

        return _stack(trajectory, describe)._replace(possible=posterior.possible)

    return jax.vmap(play_one)(numbers)


@jax.jit
def replay(rollout: Rollout, episodes: Episodes, key: jax.Array) -> jax.Array:
    """[3, episode, T] the return of a fresh rest of the episode, from each step.

    The hidden value is drawn from the belief, kept, or drawn from the posterior. So the means are
    the prior, history-state and posterior-history values.
    """

    def from_step(number: jax.Array, now: Episodes, stream: jax.Array, chance: jax.Array) -> Any:
        step, own = now.steps, rollout.replace(stream=stream, episode=number)

        def go_on(carry: tuple[Position, jax.Array]) -> tuple[Position, jax.Array]:
            position, steps = own.play_steps(carry[0], 1)
            return position, carry[1] + steps.discounting[0] * steps.reward[0]

        def from_hidden(hidden: jax.Array) -> jax.Array:
            state = FiniteState(step.time, step.obs, hidden, ~now.running, step.reading)
            start = Position(state, step.filtered, step.memory, jnp.ones(()))
            return lax.while_loop(lambda c: ~own.is_over(c[0]), go_on, (start, jnp.zeros(())))[1]

        drawn = [pick(now.beliefs, chance), step.hidden, pick(now.posteriors, chance)]
        return jax.vmap(from_hidden)(jnp.stack(drawn))

    def at_time(arguments: tuple[Episodes, jax.Array]) -> jax.Array:
        stream_key, chance_key = jax.random.split(arguments[1])
        stream = jax.random.bits(stream_key, (2,), jnp.uint32)
        chances = jax.random.uniform(chance_key, (count,))
        return jax.vmap(from_step, (0, 0, None, 0))(
            jnp.arange(count), arguments[0], stream, chances
        )

    count, horizon = episodes.running.shape
    by_time = jax.tree.map(lambda field: field.swapaxes(0, 1), episodes._replace(possible=None))
    return lax.map(at_time, (by_time, jax.random.split(key, horizon))).T


def _play(rollout: Rollout) -> Trajectory:
    trajectory = replace(rollout.play(), vectorized=True)
    return trajectory.with_returns(jnp.asarray(rollout.env_params.discount))


def _stack(trajectory: Trajectory, describe: Any) -> Episodes:
    def at(time: jax.Array) -> Episodes:
        real = time < trajectory.length
        described = describe(trajectory.at(time))
        return jax.tree.map(lambda field: jnp.where(real, field, jnp.zeros_like(field)), described)

    return jax.vmap(at)(jnp.arange(trajectory.capacity, dtype=jnp.int32))
