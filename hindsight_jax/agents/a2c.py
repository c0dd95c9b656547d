"""Advantage actor-critic, as in Baisero and Amato: whole episodes, then two optimiser steps."""

import math
from collections.abc import Mapping
from typing import Any, ClassVar, Literal, NamedTuple

import jax
import jax.numpy as jnp
import optax
from flax import struct
from jax.typing import ArrayLike

from hindsight_jax.agents.a2c_losses import Losses
from hindsight_jax.agents.base import (
    Agent,
    Episode,
    Metric,
    Optimizer,
    Params,
    checked_metrics,
    checked_optimizer,
    checked_settings,
)
from hindsight_jax.environment import Environment, FiniteParams
from hindsight_jax.errors import InputError, check_count, check_name
from hindsight_jax.logs import Metrics
from hindsight_jax.neural.episodes import Episodes, Player
from hindsight_jax.neural.network import Network, Seen, Weights
from hindsight_jax.neural.parts import Critic, Memory, Networks
from hindsight_jax.neural.spans import PACES, Pace, Span
from hindsight_jax.rows import get_row, select

MAX_STEPS_PER_UPDATE = 2**22  # episodes × horizon
DEFAULT_ENTROPY_WEIGHT = 0.1  # per unit of the largest reward
DEFAULT_ENTROPY_STEPS = 2_000_000

_MOST_STEPS = 2**31 - 1 - MAX_STEPS_PER_UPDATE  # Counters stop here, and so never overflow.


class CriticParams(NamedTuple):
    weights: Weights
    unit: jax.Array  # of the network's output, in rewards. Zero stands for one.


class State(NamedTuple):
    params: Params
    optimizer_states: Params
    target: Weights
    stream: jax.Array  # [2] uint32
    episode: jax.Array  # how many have been played
    steps: jax.Array
    steps_since_copy: jax.Array  # of the critic into the target


class A2C(Agent):
    """Build it with `a2c`."""

    networks: Networks = struct.field(pytree_node=False)
    episodes_per_update: int = struct.field(pytree_node=False)
    time_limit: str = struct.field(pytree_node=False)
    entropy_weight: jax.Array | None
    entropy_floor: jax.Array
    entropy_steps: jax.Array | None
    target_steps: jax.Array
    td_lambda: jax.Array
    run_steps: ArrayLike = math.inf  # the most that the run will take, if a sweep has said

    SWEEPABLE: ClassVar = (
        *Agent.SWEEPABLE,
        *("entropy_weight", "entropy_floor", "entropy_steps", "target_steps", "td_lambda"),
    )

    @property
    def actor(self) -> Network:
        parts = self.networks
        return Network.of(parts, parts.actor, self.env.num_actions, self.policy.window)

    @property
    def critic(self) -> Network:
        parts = self.networks
        return Network.of(parts, parts.critic, 1, self.policy.window, **vars(self.baseline))

    @property
    def player(self) -> Player:
        return Player(self.env, self.env_params, self.actor)

    def for_run_of(self, most_steps: int) -> "A2C":
        return self.replace(run_steps=float(most_steps))

    def init(self, key: jax.Array) -> State:
        actor_key, critic_key, stream_key = jax.random.split(key, 3)
        stream = jax.random.bits(stream_key, (2,), jnp.uint32)
        first = self.player.start(stream, 0)
        seen = self.player.latest(first.seen)
        actor = self.actor.init(actor_key, seen, None)
        critic = self.critic.init(critic_key, seen, self.privileged(first.state))
        return State(
            params=Params(actor, CriticParams(critic, jnp.zeros(()))),
            optimizer_states=Params(
                self.optimizer(self.step_size).init(actor),
                self.optimizer(self.baseline_step_size).init(critic),
            ),
            target=critic,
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
        played, state = state.params, self._prepared(state, episodes)
        actor, (critic, unit) = state.params
        losses = self._losses(episodes, _or_one(unit), pace)

        gradient = losses.critic_gradient(critic, state.target)
        critic, critic_optimizer = self._descend(
            self.baseline_step_size, critic, gradient, state.optimizer_states.baseline
        )
        advantages = losses.advantages(critic)  # from the critic as just updated
        gradient = losses.actor_gradient(actor, advantages, self._entropy_weight_at(state.steps))
        actor, actor_optimizer = self._descend(
            self.step_size, actor, gradient, state.optimizer_states.policy
        )

        rewards, lengths, squared_unit = episodes.moves.reward, episodes.lengths, _or_one(unit) ** 2
        squared_norm = sum(jnp.sum(leaf**2) for leaf in jax.tree.leaves(gradient))
        metrics = Metrics(
            returns=rewards.sum(axis=0),
            discounted_returns=jnp.sum(losses.discounting * rewards, axis=0),
            advantage_mse=jnp.sum(advantages**2, axis=0) / lengths * squared_unit,
            squared_gradient_norm=jnp.full(len(lengths), squared_norm * squared_unit),
            length=lengths,
            impossible=jnp.zeros(len(lengths), bool),
            own=self._measure_each(episodes, played),
        )
        params = Params(actor, CriticParams(critic, unit))
        optimizers = Params(actor_optimizer, critic_optimizer)
        return state._replace(params=params, optimizer_states=optimizers), metrics

    def episode(self, policy_params: Any, key: jax.Array) -> Episode:
        stream, number = jax.random.bits(key, (2,), jnp.uint32), jnp.zeros(1, jnp.int32)
        positions, moves, lengths, _ = self.player.play(policy_params, stream, number, PACES["cpu"])
        states = jax.tree.map(lambda leaf: leaf[:, 0], positions.state)
        return Episode(states, moves.action[:, 0], moves.reward[:, 0], lengths[0])

    def action_probs(
        self, params: Params, states: Any, actions: Any, rewards: Any = None
    ) -> jax.Array:
        """The policy after a history: stacked states of the environment, and what lay between."""
        seen, _ = self._history(states, actions, rewards)
        return jax.nn.softmax(self.actor.last_output(params.policy, seen, None))

    def value(self, params: Params, states: Any, actions: Any, rewards: Any = None) -> jax.Array:
        """The critic's value after a history, given as for `action_probs`."""
        (weights, unit), (seen, last) = params.baseline, self._history(states, actions, rewards)
        return self.critic.last_output(weights, seen, self.privileged(last))[0] * _or_one(unit)

    def privileged(self, env_state: Any) -> Any:
        if not self.baseline.reads_state:
            return None
        return self.env.privileged(env_state, self.env_params)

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
            params=Params(state.params.policy, CriticParams(critic, unit)),
            target=select(is_due, critic, state.target),
            episode=state.episode + self.episodes_per_update,
            steps=steps,
            steps_since_copy=jnp.where(is_due, 0, since_copy),
        )

    def _losses(self, episodes: Episodes, unit: jax.Array, pace: Pace) -> Losses:
        positions, moves, lengths, terminated = episodes
        return Losses(
            actor=self.actor,
            critic=self.critic,
            span=Span(lengths, len(moves.reward), pace),
            seen=positions.seen,
            states=jax.vmap(jax.vmap(self.privileged))(positions.state),
            moves=moves,
            rewards=moves.reward / unit,
            bootstraps=~terminated & ~self._horizon_ends_task,
            discount=jnp.asarray(self.env_params.discount, float),
            td_lambda=self.td_lambda,
        )

    @property
    def _horizon_ends_task(self) -> jax.Array:
        if self.time_limit != "auto":
            return jnp.bool_(self.time_limit == "terminal")
        # Without a discount, the return need not be finite past the limit.
        return self.env.horizon_ends_task | (jnp.asarray(self.env_params.discount) == 1)

    def _entropy_weight_at(self, steps: jax.Array) -> jax.Array:
        first, fall = self.entropy_weight, self.entropy_steps
        if fall is None:
            # The default weight starts high. A short run must not end with a policy that random.
            fall = jnp.minimum(DEFAULT_ENTROPY_STEPS, self.run_steps if first is None else math.inf)
        elapsed = jnp.minimum(steps / fall, 1)
        share = 1 - elapsed * (1 - self.entropy_floor)
        return share * (DEFAULT_ENTROPY_WEIGHT if first is None else first)

    def _descend(
        self, step_size: jax.Array, weights: Weights, gradient: Weights, state: optax.OptState
    ) -> tuple[Weights, optax.OptState]:
        change, state = self.optimizer(step_size).update(gradient, state, weights)
        return optax.apply_updates(weights, change), state

    def _measure_each(self, episodes: Episodes, params: Params) -> Any:
        def measure(*episode: Any) -> Any:
            return self.measure(self.player.trajectory(*episode), params)

        return jax.vmap(measure, (1, 1, 0))(*episodes[:3]) if self.metrics else None

    def _history(self, states: Any, actions: Any, rewards: Any) -> tuple[Seen, Any]:
        """The inputs along a history, and its last state."""
        actions = jnp.asarray(actions, jnp.int32)
        if rewards is None and self.networks.reward is not None:
            raise InputError("these networks read rewards, so the history must have them")
        rewards = jnp.zeros(len(actions)) if rewards is None else jnp.asarray(rewards, float)
        if len(rewards) != len(actions) or len(states.terminated) != len(actions) + 1:
            raise InputError("a history has as many rewards as actions, and one state more")
        return self.player.seen_along(states, actions, rewards), get_row(states, len(actions))


def adam(
    learning_rate: ArrayLike, b1: float = 0.9, b2: float = 0.999, eps: float = 1e-4
) -> optax.GradientTransformation:
    """With the authors' ε."""
    return optax.adam(learning_rate, b1, b2, eps)


def a2c(
    env: Environment,
    policy: str = "recurrent",
    baseline: str = "history-state",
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
    env_params: FiniteParams | None = None,
    metrics: Mapping[str, Metric] | None = None,
) -> A2C:
    """A neural actor-critic agent.

    Args:
        env: The simulator.
        policy: "recurrent" sees the whole history, and "window-K" its last K inputs.
        baseline: What the critic reads: "prior" the policy's inputs, "state" the simulator's
            state, and "history-state" both.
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
        metrics: Your own, by name: functions from an episode and the parameters that played it to
            one number.
    """
    if not isinstance(env, Environment):
        raise InputError(f"a2c needs a hindsight_jax.Environment, not a {type(env).__name__}")
    env_params = env.default_params if env_params is None else env_params
    env.check(env_params)
    check_name("time_limit", str(time_limit), ("auto", "bootstrap", "terminal"))
    if not isinstance(networks := networks or Networks(), Networks):
        raise InputError(f"networks must be a hindsight_jax.Networks, not {networks!r}")
    most_episodes = MAX_STEPS_PER_UPDATE // env_params.max_steps_in_episode
    memory, critic = Memory.named(policy), Critic.named(baseline)
    optional: dict[str, Any] = {"entropy_weight": entropy_weight, "entropy_steps": entropy_steps}
    optional |= checked_settings(**{k: value for k, value in optional.items() if value is not None})
    return A2C(
        env=env,
        policy=memory,
        baseline=critic,
        optimizer=checked_optimizer(optimizer),
        metrics=checked_metrics(metrics),
        env_params=env_params,
        networks=networks.completed(env, env_params, critic.reads_state),
        episodes_per_update=check_count("episodes_per_update", episodes_per_update, most_episodes),
        time_limit=time_limit,
        **optional,
        **checked_settings(
            step_size=step_size,
            baseline_step_size=baseline_step_size,
            entropy_floor=entropy_floor,
            target_steps=target_steps,
            td_lambda=td_lambda,
        ),
    )


def _or_one(unit: jax.Array) -> jax.Array:
    return jnp.where(unit > 0, unit, 1)
