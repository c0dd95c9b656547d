"""Proximal policy optimisation: a rollout of fixed length, then epochs of clipped minibatch steps.

With ρ_t the ratio of the action's probability to that when it was played, and means over the steps:

    the actor ascends     mean min(ρ_t Â_t, clip(ρ_t, 1 − ε, 1 + ε) Â_t) + weight × entropy_t
    the critic descends   its own loss, towards λ-returns from before the first epoch
"""

import math
from typing import Any, ClassVar, Literal, NamedTuple

import jax
import jax.numpy as jnp
import optax
from flax import struct
from jax import lax
from jax.typing import ArrayLike

from hindsight_jax.agents.base import Optimizer, Params, checked_optimizer, checked_settings
from hindsight_jax.agents.neural import CriticParams, NeuralAgent
from hindsight_jax.agents.pairing import neural_parts
from hindsight_jax.draws import FOR_LEARNING, keys_at
from hindsight_jax.errors import InputError, check_count
from hindsight_jax.layers import GRU, MLP
from hindsight_jax.logs import Bins, Metrics
from hindsight_jax.neural.episode_sums import Sums, running_sums
from hindsight_jax.neural.episodes import Played
from hindsight_jax.neural.inference import ByEpisode
from hindsight_jax.neural.parts import Networks
from hindsight_jax.neural.posteriors import Posteriors, is_impossible
from hindsight_jax.neural.reader import Reader
from hindsight_jax.neural.spans import PACES, Pace
from hindsight_jax.neural.stretches import Playing, Stretch, begin, play_stretch
from hindsight_jax.rows import blank_rows, get_row, or_one

MAX_STEPS_IN_PLAY = 2**24  # environments × (horizon + rollout), which a float counts exactly
MAX_EPOCHS = 1000

_NETWORKS = Networks(cell=GRU(64), actor=MLP((64,)), critic=MLP((64,)))


class Carries(NamedTuple):
    """[environment] what episodes in progress bring into a rollout."""

    actor: Any
    critic: Any
    hindsight: Any


class State(NamedTuple):
    params: Params
    optimizer_states: Params
    stream: jax.Array  # [2] uint32
    number: jax.Array  # uint32: that of the next row's draws
    progress: jax.Array  # [2] the episodes that have ended, and their steps
    playing: Playing
    critic_carry: Any
    hindsight_carry: Any
    sums: Sums  # [environment]


class _Lesson(NamedTuple):
    """What the epochs learn from, by [time, environment]."""

    played: Played
    posteriors: Posteriors
    returns: jax.Array
    advantages: jax.Array  # scaled to a mean square of 1


class PPO(NeuralAgent):
    """Build it with `ppo`."""

    num_envs: int = struct.field(pytree_node=False)
    rollout_steps: int = struct.field(pytree_node=False)
    epochs: int = struct.field(pytree_node=False)
    minibatches: int = struct.field(pytree_node=False)
    shared_trunk: bool = struct.field(pytree_node=False)
    clip_range: jax.Array
    value_weight: jax.Array
    entropy_weight: jax.Array
    max_gradient_norm: jax.Array
    step_size_floor: jax.Array
    budget: tuple[ArrayLike, ArrayLike] = (math.inf, math.inf)  # as `progress`, if a sweep has said

    OUTPUT_GAIN: ClassVar = 0.01
    SWEEPABLE: ClassVar = (
        *NeuralAgent.SWEEPABLE,
        *("entropy_weight", "td_lambda", "clip_range", "max_gradient_norm", "step_size_floor"),
        "value_weight",
    )

    @property
    def shares_history(self) -> bool:
        return self.shared_trunk and self.baseline.reads_history

    def for_run_of(self, bins: Bins) -> PPO:
        budget = float(bins.budget)
        return self.replace(
            budget=(math.inf, budget) if bins.unit == "steps" else (budget, math.inf)
        )

    def init(self, key: jax.Array) -> State:
        actor_key, critic_key, stream_key = jax.random.split(key, 3)
        stream, count = jax.random.bits(stream_key, (2,), jnp.uint32), self.num_envs
        first = self.player.start(stream, 0)
        params = self.first_params(actor_key, critic_key, first)

        def carries() -> Any:
            carry = None
            if not self.shares_history:
                carry = self.critic.first_carry(params.baseline.weights["history"], first.seen)
            _, inferred = self.look_back(params, self.example(first))
            return carry, jax.tree.map(lambda leaf: leaf[0], inferred)

        # No episode has begun, so only their shapes matter.
        blank = blank_rows(jax.eval_shape(carries), count)
        return State(
            params=params,
            optimizer_states=self.first_optimizer_states(params),
            stream=stream,
            number=jnp.uint32(count),
            progress=jnp.zeros(2, jnp.int32),
            playing=begin(self.player, params.policy, stream, jnp.arange(count)),
            critic_carry=blank[0],
            hindsight_carry=blank[1],
            sums=Sums.blank(count),
        )

    def step(self, state: State, pace: Pace = PACES["cpu"]) -> tuple[State, Metrics]:
        """Play a rollout and learn from it.

        Metrics are by row and environment, flattened. Only where an episode ended is its `length`
        above zero.
        """
        return self.learn(state, *self.play(state, pace))

    def play(self, state: State, pace: Pace = PACES["cpu"]) -> tuple[Playing, Stretch]:
        shape = (self.rollout_steps + 1, self.num_envs)
        numbers = state.number + jnp.arange(math.prod(shape), dtype=jnp.uint32).reshape(shape)
        weights, ends_task = state.params.policy, self.horizon_ends_task
        return play_stretch(
            self.player, weights, state.stream, numbers, state.playing, ends_task, pace
        )

    def learn(self, state: State, playing: Playing, rollout: Stretch) -> tuple[State, Metrics]:
        """The last two must come from `play`, with this state."""
        played, experience = rollout.played, rollout.played.experience
        rewards, is_step = played.moves.reward, experience.steps.is_real
        discounted = self.discount**experience.now.time * rewards
        earned = running_sums(rollout, state.sums, rewards=rewards, discounted_rewards=discounted)
        critic, unit = state.params.baseline
        unit = jnp.maximum(unit, jnp.abs(jnp.stack([rewards, earned["discounted_rewards"]])).max())
        params = state.params._replace(baseline=CriticParams(critic, unit))

        carries = Carries(state.playing.carry, state.critic_carry, state.hindsight_carry)
        posteriors, hindsight_carry = self.look_back(params, experience, carries.hindsight)
        valuation = self.valuation(params, played, posteriors, carries.critic)
        assessed = valuation.assess(critic, played.moves.trace if self.shares_history else None)
        advantages = assessed.advantages
        # Taking off their mean as well would add a bias, and undo what `optimal` does.
        scale = or_one(jnp.sqrt(jnp.sum(advantages**2) / jnp.maximum(is_step.sum(), 1)))
        played = played._replace(moves=played.moves._replace(trace=None))
        lesson = _Lesson(played, posteriors, assessed.returns, advantages / scale)
        (params, optimizer_states), squared_norms = self._epochs(state, params, lesson, carries)

        judged = running_sums(
            rollout,
            state.sums,
            steps=is_step,
            squared_advantages=(advantages * or_one(unit)) ** 2,
            impossible_steps=is_impossible(posteriors.weights),
        )
        sums = Sums(**earned, **judged)
        metrics = sums.metrics(rollout.ends, squared_norms.mean())
        finished = jnp.stack([rollout.ends.sum(), metrics.length.sum()]).astype(jnp.int32)
        return State(
            params=params,
            optimizer_states=optimizer_states,
            stream=state.stream,
            number=state.number + jnp.uint32(self.rollout_steps * self.num_envs),
            progress=jnp.minimum(state.progress, 2**31 - 1 - finished) + finished,
            playing=playing,
            critic_carry=assessed.traces.carry,
            hindsight_carry=hindsight_carry,
            sums=get_row(sums, self.rollout_steps),
        ), metrics

    def held(self, state: State) -> Any:
        (experience, seen, _), _ = rollout = self.play(state)[1]
        posteriors, _ = self.look_back(state.params, experience)
        traces = Reader(self.actor, seen).trace(state.params.policy, experience.rows)
        # The critic's traces are like the actor's, and its head may run for each hidden value.
        by_hidden = jnp.einsum("tez,te...->tez...", posteriors.weights, traces.past.features)
        return rollout, posteriors, traces, traces, by_hidden

    def unfinished_steps(self, state: State) -> jax.Array:
        return state.sums.steps.sum()

    def _epochs(
        self, state: State, params: Params, lesson: _Lesson, carries: Carries
    ) -> tuple[tuple[Params, Params], jax.Array]:
        """Minibatches are of whole columns, so that each is a stretch of history."""
        elapsed = jnp.minimum((state.progress / jnp.asarray(self.budget)).max(), 1)
        share = 1 - elapsed * (1 - self.step_size_floor)

        def learn_from(learner: tuple[Params, Params], columns: jax.Array) -> tuple[Any, jax.Array]:
            part = jax.tree.map(lambda leaf: leaf[:, columns], lesson)
            carried = jax.tree.map(lambda leaf: leaf[columns], carries)
            return self._minibatch(*learner, part, carried, share)

        keys = keys_at(state.stream, state.number, FOR_LEARNING + 1 + jnp.arange(self.epochs))
        orders = jax.vmap(lambda key: jax.random.permutation(key, self.num_envs))(keys)
        columns = orders.reshape(self.epochs * self.minibatches, -1)
        return lax.scan(learn_from, (params, state.optimizer_states), columns)

    def _minibatch(
        self,
        params: Params,
        optimizers: Params,
        lesson: _Lesson,
        carried: Carries,
        share: jax.Array,
    ) -> tuple[tuple[Params, Params], jax.Array]:
        played, posteriors, returns, advantages = lesson
        (experience, seen, moves), (critic, unit) = played, params.baseline
        count = jnp.maximum(experience.steps.is_real.sum(), 1)

        def actor_loss(output: jax.Array, row: tuple[jax.Array, ...]) -> jax.Array:
            played_output, action, advantage = row
            now, then = (self.actions.log_prob(each, action) for each in (output, played_output))
            ratio = jnp.exp(now - then)
            clipped = jnp.clip(ratio, 1 - self.clip_range, 1 + self.clip_range)
            gain = jnp.minimum(ratio * advantage, clipped * advantage)
            return -(gain + self.entropy_weight * self.actions.entropy(output)) / count

        def descend(step_size: jax.Array, weights: Any, gradient: Any, state: Any) -> Any:
            clipped, _ = optax.clip_by_global_norm(self.max_gradient_norm).update(gradient, None)
            return self.descend(share * step_size, weights, clipped, state)

        reader, steps = Reader(self.actor, seen, carried=carried.actor), experience.steps
        traces, rows = reader.trace(params.policy, steps), (moves.logits, moves.action, advantages)
        of_actor, of_features = reader.gradient_to_features(
            params.policy, steps, actor_loss, rows, traces
        )
        valuation = self.valuation(params, played, posteriors, carried.critic)
        if self.shares_history:
            of_critic, lent = valuation.gradient_to_features(critic, returns, count, traces.past)
            of_critic["history"] = {}
            of_features = optax.tree.add_scale(of_features, self.value_weight, lent)
        else:
            of_critic = valuation.gradient(critic, returns, count)
        of_actor["history"] = reader.history_gradient(params.policy, steps, traces, of_features)
        actor, actor_state = descend(self.step_size, params.policy, of_actor, optimizers.policy)
        critic, critic_state = descend(
            self.baseline_step_size, critic, of_critic, optimizers.baseline
        )
        hindsight = self.learn_hindsight(params, experience, posteriors, carried.hindsight)
        learned = Params(actor, CriticParams(critic, unit), hindsight)
        return (learned, Params(actor_state, critic_state)), optax.tree.norm(of_actor, squared=True)


def ppo(
    env: Any,
    policy: str = "recurrent",
    baseline: Any = "prior",
    *,
    networks: Networks | None = None,
    optimizer: Optimizer = optax.adam,
    step_size: ArrayLike = 1e-3,
    baseline_step_size: ArrayLike = 1e-3,
    step_size_floor: ArrayLike = 0.0,
    entropy_weight: ArrayLike = 0.01,
    td_lambda: ArrayLike = 0.95,
    clip_range: ArrayLike = 0.2,
    max_gradient_norm: ArrayLike = 0.5,
    num_envs: int = 8,
    rollout_steps: int = 128,
    epochs: int = 4,
    minibatches: int = 4,
    shared_trunk: bool = False,
    value_weight: ArrayLike = 0.25,
    time_limit: Literal["auto", "bootstrap", "terminal"] = "auto",
    env_params: Any = None,
    hindsight: Any = None,
) -> PPO:
    """A recurrent PPO agent. `a2c` has the arguments that the two share.

    Args:
        step_size_floor: The share of both step sizes to which they fall over a sweep, linearly.
        entropy_weight: Beside advantages that are scaled to a mean square of 1.
        td_lambda: The λ of generalised advantage estimation.
        clip_range: The ε beyond which a change in an action's probability gains nothing.
        max_gradient_norm: The actor's gradient and the critic's are each clipped to it.
        num_envs: How many environments one run plays side by side.
        rollout_steps: How long each plays between updates.
        epochs: How often an update goes through the rollout.
        minibatches: Into how many parts each epoch splits the environments.
        shared_trunk: Whether the critic's head reads the actor's encoders and memory, in place of
            its own. That nearly halves the work.
        value_weight: That of the critic's loss beside the actor's, in a shared trunk.
    """
    parts = neural_parts(
        env, env_params, policy, baseline, hindsight, networks, time_limit, _NETWORKS
    )
    if isinstance(parts["inference"], ByEpisode):
        raise InputError(
            "this hindsight needs whole episodes, and ppo cuts them between rollouts. Use exact or "
            "learned hindsight, or the agent a2c"
        )
    rollout_steps = check_count("rollout_steps", rollout_steps, MAX_STEPS_IN_PLAY // 2)
    in_play = parts["env_params"].max_steps_in_episode + rollout_steps
    num_envs = check_count("num_envs", num_envs, MAX_STEPS_IN_PLAY // in_play)
    if num_envs % check_count("minibatches", minibatches, MAX_STEPS_IN_PLAY):
        raise InputError(
            f"a minibatch is made of whole environments, so minibatches ({minibatches}) must "
            f"divide num_envs ({num_envs})"
        )
    return PPO(
        **parts,
        optimizer=checked_optimizer(optimizer),
        metrics=(),
        num_envs=num_envs,
        rollout_steps=rollout_steps,
        epochs=check_count("epochs", epochs, MAX_EPOCHS),
        minibatches=minibatches,
        shared_trunk=shared_trunk,
        **checked_settings(
            step_size=step_size,
            baseline_step_size=baseline_step_size,
            step_size_floor=step_size_floor,
            entropy_weight=entropy_weight,
            td_lambda=td_lambda,
            clip_range=clip_range,
            value_weight=value_weight,
            max_gradient_norm=max_gradient_norm,
        ),
    )
