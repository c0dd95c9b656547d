"""Advantage actor-critic, as in Baisero and Amato: whole episodes, then two optimiser steps.

With Ĝ_t(V) the λ-return from the values V, and means taken over the episodes:

    the critic descends   mean Σ_t (V_t − Ĝ_t(target critic))², or another loss of its own
    the actor ascends     mean Σ_t γ^t (Ĝ_t(V) − B_t) log π(A_t | H_t) + weight × entropy_t
"""

import math
from collections.abc import Mapping
from typing import Any, ClassVar, Literal, NamedTuple

import jax
import jax.numpy as jnp
import optax
from flax import struct
from jax.typing import ArrayLike

from hindsight_jax.agents.base import (
    Metric,
    Optimizer,
    Params,
    checked_metrics,
    checked_optimizer,
    checked_settings,
)
from hindsight_jax.agents.neural import CriticParams, NeuralAgent
from hindsight_jax.agents.pairing import neural_parts
from hindsight_jax.errors import check_count
from hindsight_jax.logs import Bins, Metrics
from hindsight_jax.neural.episodes import Episodes
from hindsight_jax.neural.network import Weights
from hindsight_jax.neural.parts import Networks
from hindsight_jax.neural.posteriors import is_impossible
from hindsight_jax.neural.spans import PACES, Pace
from hindsight_jax.rows import select

MAX_STEPS_PER_UPDATE = 2**22  # episodes × horizon
DEFAULT_ENTROPY_WEIGHT = 0.1  # per unit of the largest reward
DEFAULT_ENTROPY_STEPS = 2_000_000

_MOST_STEPS = 2**31 - 1 - MAX_STEPS_PER_UPDATE  # Counters stop here, and so never overflow.


class State(NamedTuple):
    params: Params
    optimizer_states: Params
    target: Weights
    stream: jax.Array  # [2] uint32
    episode: jax.Array  # how many have been played
    steps: jax.Array
    steps_since_copy: jax.Array  # of the critic into the target


class A2C(NeuralAgent):
    """Build it with `a2c`."""

    episodes_per_update: int = struct.field(pytree_node=False)
    entropy_weight: jax.Array | None
    entropy_floor: jax.Array
    entropy_steps: jax.Array | None
    target_steps: jax.Array
    run_steps: ArrayLike = math.inf  # the most that the run will take, if a sweep has said

    SWEEPABLE: ClassVar = (
        *NeuralAgent.SWEEPABLE,
        *("entropy_weight", "entropy_floor", "entropy_steps", "target_steps", "td_lambda"),
    )

    def for_run_of(self, bins: Bins) -> A2C:
        steps_each = self.horizon if bins.unit == "episodes" else 1
        return self.replace(run_steps=float(bins.budget * steps_each))

    def init(self, key: jax.Array) -> State:
        actor_key, critic_key, stream_key = jax.random.split(key, 3)
        stream = jax.random.bits(stream_key, (2,), jnp.uint32)
        params = self.first_params(actor_key, critic_key, self.player.start(stream, 0))
        return State(
            params=params,
            optimizer_states=self.first_optimizer_states(params),
            target=params.baseline.weights,
            stream=stream,
            episode=jnp.int32(0),
            steps=jnp.int32(0),
            steps_since_copy=jnp.int32(_MOST_STEPS),
        )

    def step(self, state: State, pace: Pace = PACES["cpu"]) -> tuple[State, Metrics]:
        """Play `episodes_per_update` episodes and learn from them. Metrics are by episode."""
        return self.learn(state, self.play(state, pace), pace)

    def play(self, state: State, pace: Pace = PACES["cpu"]) -> Episodes:
        numbers = state.episode + jnp.arange(self.episodes_per_update, dtype=jnp.int32)
        return self.player.play(state.params.policy, state.stream, numbers, pace)

    def learn(
        self, state: State, episodes: Episodes, pace: Pace = PACES["cpu"]
    ) -> tuple[State, Metrics]:
        """The episodes must come from `play`, with this state and pace."""
        before, state = state.params, self._prepared(state, episodes)
        params, played = state.params, self.whole_episodes(episodes, pace)
        (critic, unit), experience = params.baseline, played.experience
        posteriors, _ = self.look_back(params, experience)
        valuation = self.valuation(params, played, posteriors)

        # Hindsight is unbiased only with a critic that was fixed before the episode.
        looks_back = self.baseline.uses_hindsight or self.baseline.reads_future
        fixed = valuation.assess(critic) if looks_back else None
        returns, count = valuation.assess(state.target).returns, self.episodes_per_update
        gradient = valuation.gradient(critic, returns, count, fixed and fixed.traces)
        critic, critic_optimizer = self.descend(
            self.baseline_step_size, critic, gradient, state.optimizer_states.baseline
        )
        advantages = (fixed or valuation.assess(critic)).advantages
        discounting = self.discount**experience.now.time
        entropy_weight = self._entropy_weight_at(state.steps)
        # optax minimises.
        gradient = self.policy_gradient(
            params.policy, played, -advantages / count, -entropy_weight / count
        )
        actor, actor_optimizer = self.descend(
            self.step_size, params.policy, gradient, state.optimizer_states.policy
        )

        rewards, lengths, squared_unit = episodes.moves.reward, episodes.lengths, valuation.unit**2
        squared_norm = optax.tree.norm(gradient, squared=True)
        metrics = Metrics(
            returns=rewards.sum(axis=0),
            discounted_returns=jnp.sum(discounting * rewards, axis=0),
            advantage_mse=jnp.sum(advantages**2, axis=0) / lengths * squared_unit,
            squared_gradient_norm=jnp.full(len(lengths), squared_norm * squared_unit),
            length=lengths,
            impossible=jnp.any(
                experience.steps.is_real & is_impossible(posteriors.weights), axis=0
            ),
            own=self._measure_each(episodes, before),
        )
        hindsight = self.learn_hindsight(params, experience, posteriors)
        params = Params(actor, CriticParams(critic, unit), hindsight)
        optimizers = Params(actor_optimizer, critic_optimizer)
        return state._replace(params=params, optimizer_states=optimizers), metrics

    def held(self, state: State) -> Any:
        episodes = self.play(state)
        experience = self.whole_episodes(episodes, PACES["cpu"]).experience
        return episodes, self.look_back(state.params, experience)

    def _prepared(self, state: State, episodes: Episodes) -> State:
        """Count the episodes, refresh the target if that is due, and find the unit of rewards."""
        critic, unit = state.params.baseline
        steps, since_copy = (
            jnp.minimum(counter + episodes.lengths.sum(dtype=jnp.int32), _MOST_STEPS)
            for counter in (state.steps, state.steps_since_copy)
        )
        is_due = since_copy >= jnp.minimum(self.target_steps, _MOST_STEPS)
        if self.entropy_weight is None:
            unit = jnp.maximum(unit, jnp.abs(episodes.moves.reward).max())
        return state._replace(
            params=state.params._replace(baseline=CriticParams(critic, unit)),
            target=select(is_due, critic, state.target),
            episode=state.episode + self.episodes_per_update,
            steps=steps,
            steps_since_copy=jnp.where(is_due, 0, since_copy),
        )

    def _entropy_weight_at(self, steps: jax.Array) -> jax.Array:
        first, fall = self.entropy_weight, self.entropy_steps
        if fall is None:
            # The default weight starts high. A short run must not end with a policy that random.
            fall = jnp.minimum(DEFAULT_ENTROPY_STEPS, self.run_steps if first is None else math.inf)
        elapsed = jnp.minimum(steps / fall, 1)
        share = 1 - elapsed * (1 - self.entropy_floor)
        return share * (DEFAULT_ENTROPY_WEIGHT if first is None else first)

    def _measure_each(self, episodes: Episodes, params: Params) -> Any:
        def measure(*episode: Any) -> Any:
            return self.measure(self.player.trajectory(*episode), params)

        return jax.vmap(measure, (1, 1, 0))(*episodes[:3]) if self.metrics else None


def adam(
    learning_rate: ArrayLike, b1: float = 0.9, b2: float = 0.999, eps: float = 1e-4
) -> optax.GradientTransformation:
    """With the authors' ε."""
    return optax.adam(learning_rate, b1, b2, eps)


def a2c(
    env: Any,
    policy: str = "recurrent",
    baseline: Any = "history-state",
    *,
    networks: Networks | None = None,
    optimizer: Optimizer = adam,
    step_size: ArrayLike = 1e-3,
    baseline_step_size: ArrayLike = 1e-3,
    entropy_weight: ArrayLike | None = None,
    entropy_floor: ArrayLike = 0.1,
    entropy_steps: ArrayLike | None = None,
    target_steps: ArrayLike = 10_000,
    td_lambda: ArrayLike = 0.0,
    episodes_per_update: int = 2,
    time_limit: Literal["auto", "bootstrap", "terminal"] = "auto",
    env_params: Any = None,
    hindsight: Any = None,
    metrics: Mapping[str, Metric] | None = None,
) -> A2C:
    """A neural actor-critic agent.

    Args:
        env: The simulator: an `Environment`, or any of gymnax.
        policy: "recurrent" sees the whole history, and "window-K" its last K inputs.
        baseline: A name in `CRITICS`. One that uses hindsight may end in "+latent" or "+amortised".
        networks: Your own encoders, memory cell or heads.
        optimizer: A function from a step size to an optax optimiser. Actor and critic get one each.
        step_size: The actor's.
        baseline_step_size: The critic's.
        entropy_weight: At the start, in the units of the rewards. If it is left out, the agent
            divides rewards by the largest that it has seen, and uses 0.1.
        entropy_floor: The share of that weight to which it falls, linearly.
        entropy_steps: The environment steps that the fall takes. By default 2,000,000, or with
            the default weight, a sweep's whole budget if that is less.
        target_steps: The environment steps between copies of the critic into the target critic.
        td_lambda: From 0 for one-step TD to 1 for Monte Carlo returns.
        episodes_per_update: How many episodes each update averages over.
        time_limit: Whether to "bootstrap" from the final observation and state, or to treat the
            limit as "terminal". "auto" bootstraps, unless `env.horizon_ends_task` or the discount
            is 1.
        env_params: The time limit, discount and other parameters, if not the defaults of `env`.
        hindsight: As for `reinforce`.
        metrics: Your own, by name: functions from an episode and the parameters that played it to
            one number.
    """
    parts = neural_parts(env, env_params, policy, baseline, hindsight, networks, time_limit)
    most_episodes = MAX_STEPS_PER_UPDATE // parts["env_params"].max_steps_in_episode
    optional: dict[str, Any] = {"entropy_weight": entropy_weight, "entropy_steps": entropy_steps}
    optional |= checked_settings(**{k: value for k, value in optional.items() if value is not None})
    return A2C(
        **parts,
        optimizer=checked_optimizer(optimizer),
        metrics=checked_metrics(metrics),
        episodes_per_update=check_count("episodes_per_update", episodes_per_update, most_episodes),
        **optional,
        **checked_settings(
            step_size=step_size,
            baseline_step_size=baseline_step_size,
            entropy_floor=entropy_floor,
            target_steps=target_steps,
            td_lambda=td_lambda,
        ),
    )
