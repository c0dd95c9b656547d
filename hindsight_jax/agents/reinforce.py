"""REINFORCE with a baseline: one episode, then one step along Σ_t γ^t (G_t − B_t) ψ_t."""

from collections.abc import Mapping
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import optax
from jax.typing import ArrayLike

from hindsight_jax.agents.base import (
    Agent,
    Credit,
    Episode,
    Metric,
    Optimizer,
    Params,
    checked_metrics,
    checked_optimizer,
    checked_settings,
)
from hindsight_jax.baselines import Baseline, Task, Update
from hindsight_jax.baselines.choosing import find_baseline
from hindsight_jax.environment import FiniteParams
from hindsight_jax.errors import InputError
from hindsight_jax.filtering import Filter, exact_filter
from hindsight_jax.hindsight import ExactHindsight, Hindsight, Posterior, checked_hindsight, smooth
from hindsight_jax.learned.base import LearnedHindsight
from hindsight_jax.logs import Metrics
from hindsight_jax.neural.experience import Experience
from hindsight_jax.neural.spans import PACES, Pace
from hindsight_jax.policies import Policy, find_policy
from hindsight_jax.pomdp import POMDP, FiniteState
from hindsight_jax.rollout import Rollout
from hindsight_jax.rows import as_rows, blank_rows, get_row, stacked
from hindsight_jax.trajectory import Row, Step, Trajectory


class State(NamedTuple):
    params: Params
    optimizer_state: optax.OptState
    streams: jax.Array  # [2, 2] uint32: the random streams for playing and for learning
    episode: jax.Array  # how many episodes have been learned from


class Reinforce(Agent):
    """Build it with `reinforce`."""

    hindsight: Any  # None for exact hindsight in the simulator's own model

    def init(self, key: jax.Array) -> State:
        params = Params(self.policy.init(self.env), self.baseline.init(self.task))
        optimizer_state = self.optimizer(self.step_size).init(params.policy)
        streams = jax.random.bits(key, (2, 2), jnp.uint32)
        state = State(params, optimizer_state, streams, jnp.int32(0))
        if not self.learns_hindsight:
            return state
        rollout = self.rollout(state)
        example = Experience.of(self.env, Trajectory.of(rollout.unrolled(rollout.start(), 1)[1]))
        learning = self.hindsight.init(jax.random.fold_in(key, 1), example)
        return state._replace(params=params._replace(hindsight=learning))

    def step(self, state: State, pace: Pace = PACES["cpu"]) -> tuple[State, Metrics]:
        """Play one episode and learn from it."""
        return self.learn(state, self.rollout(state).play())

    def episode(self, policy_params: Any, key: jax.Array) -> Episode:
        rollout = self.rollout(self.init(key)._replace(params=Params(policy_params, None)))
        start = rollout.start()
        positions, steps = rollout.unrolled(start, self.horizon)
        states = stacked(as_rows(start.state), positions.state)
        length = jnp.argmax(jax.vmap(rollout.is_over)(positions)) + 1
        return Episode(states, steps.action, steps.reward, length)

    def rollout(self, state: State) -> Rollout:
        reads_belief = self.policy.uses_belief or self.baseline.uses_belief
        return Rollout(
            env=self.env,
            env_params=self.env_params,
            policy=self.policy,
            policy_params=state.params.policy,
            filter=self._filter if reads_belief or self._shares_filter else None,
            records_belief=reads_belief,
            records_carry=self._shares_filter and not self.env.hidden_is_fixed(self.env_params),
            stream=state.streams[0],
            episode=state.episode,
        )

    def learn(self, state: State, trajectory: Trajectory) -> tuple[State, Metrics]:
        key = jax.random.wrap_key_data(state.streams[1], impl="threefry2x32")
        hindsight_key, baseline_key = jax.random.split(jax.random.fold_in(key, state.episode))
        played = trajectory
        trajectory, possible, hindsight = self._look_back(state.params, hindsight_key, played)
        gradient, squared_error, total_reward = trajectory.sum(
            lambda step: self._terms(state.params, step)
        )
        # optax minimises.
        change, optimizer_state = self.optimizer(self.step_size).update(
            jax.tree.map(jnp.negative, gradient), state.optimizer_state, state.params.policy
        )
        update = Update(self.baseline_step_size, state.episode, baseline_key)
        params = Params(
            policy=optax.apply_updates(state.params.policy, change),
            baseline=self.baseline.update(self.task, state.params.baseline, trajectory, update),
            hindsight=hindsight,
        )
        metrics = Metrics(
            returns=total_reward,
            discounted_returns=trajectory.at(jnp.int32(0)).return_,
            advantage_mse=squared_error / trajectory.length,
            squared_gradient_norm=jax.tree.reduce(jnp.add, jax.tree.map(_squared_norm, gradient)),
            length=trajectory.length,
            impossible=~possible,
            own=self.measure(
                trajectory.with_field("hidden", lambda time: played.at(time).hidden), state.params
            ),
        )
        return State(params, optimizer_state, state.streams, state.episode + 1), metrics

    def credit(self, params: Params, key: jax.Array) -> Credit:
        play_key, hindsight_key = jax.random.split(key)
        played = self.rollout(self.init(play_key)._replace(params=params)).play()
        trajectory, *_ = self._look_back(params, hindsight_key, replace(played, vectorized=True))
        times = jnp.arange(self.horizon, dtype=jnp.int32)
        steps, running = jax.vmap(trajectory.at)(times), times < played.length
        advantages = jax.vmap(partial(self._advantage, params))(steps)

        def weigh_scores(weights: jax.Array) -> Any:
            return trajectory.sum(lambda step: self._scores(params, step, weights[step.time]))

        states = FiniteState(times, steps.obs, jax.vmap(played.at)(times).hidden, ~running)
        return Credit(weigh_scores, running, states, advantages, steps.return_, steps.posterior)

    def held(self, state: State) -> Any:
        rollout = self.rollout(state)
        row = get_row(state.params.policy, 0), jnp.zeros(self.task.model.num_hidden)
        return rollout.unrolled(rollout.start(), self.horizon), blank_rows(row, self.horizon)

    @property
    def plays_in_lanes(self) -> bool:
        return not self.learns_hindsight

    @property
    def task(self) -> Task:
        return Task(self.hindsight_model or self.env, self.horizon, self.env)

    @property
    def hindsight_model(self) -> Any:
        return self._hindsight.model if self.baseline.uses_hindsight else None

    @property
    def _hindsight(self) -> Hindsight:
        if self.hindsight is None:
            return ExactHindsight(self.env, self.env_params)
        return self.hindsight

    @property
    def _filter(self) -> Filter:
        return exact_filter(self.env, self.env_params, self.env.rewards_are_seen)

    @property
    def _shares_filter(self) -> bool:
        """Whether the agent's own filter, run during the rollout, is hindsight's forward pass."""
        return self.baseline.uses_hindsight and self.hindsight is None and self.env.rewards_are_seen

    def _look_back(
        self, params: Params, key: jax.Array, played: Trajectory
    ) -> tuple[Trajectory, jax.Array, Any]:
        """Add what only the finished episode shows.

        Also whether the model allows the episode, and what learned hindsight is after it.
        """
        observed, learned = played.with_field("hidden", lambda _: None), None
        trajectory = (played if self.baseline.uses_true_state else observed).with_returns(
            self.discount
        )
        if not self.baseline.uses_hindsight:
            return trajectory, jnp.bool_(True), None
        if self.learns_hindsight:
            experience = Experience.of(self.env, played)
            inferred, _ = self.hindsight.infer(params.hindsight, experience, None)
            posterior = Posterior(inferred.weights[:, 0], jnp.bool_(True))
            learned = self.hindsight.learn(params.hindsight, experience, inferred, None)
        elif self._shares_filter:
            posterior = smooth(self._filter, observed)
        else:
            posterior = self._hindsight.infer(key, observed)
        return trajectory.with_field("posterior", posterior.at), posterior.possible, learned

    def _terms(self, params: Params, step: Step) -> tuple[Any, jax.Array, jax.Array]:
        """One step's part of the gradient, of the squared advantages and of the return."""
        advantage = self._advantage(params, step)
        return self._scores(params, step, advantage), advantage**2, step.reward

    def _advantage(self, params: Params, step: Step) -> jax.Array:
        return step.return_ - self.baseline.predict(self.task, params.baseline, step)

    def _scores(self, params: Params, step: Step, weight: jax.Array) -> Any:
        """γ^t × weight × ψ_t, as rows of the policy's tables."""
        # ψ in the logits is known from the rollout, so only the logits need differentiating.
        _, pull_back = jax.vjp(
            lambda row: self.policy.logits_given(row, step.belief, step.memory),
            get_row(params.policy, step.obs),
        )
        (gradient,) = pull_back(step.discounting * weight * step.score)
        return jax.tree.map(lambda row: Row(step.obs, row, self.env.num_observations), gradient)


def reinforce(
    env: POMDP,
    policy: str | Policy = "belief",
    baseline: str | Baseline = "posterior",
    *,
    optimizer: Optimizer = optax.adam,
    step_size: ArrayLike = 0.03,
    baseline_step_size: ArrayLike = 0.02,
    env_params: FiniteParams | None = None,
    hindsight: Any = None,
    metrics: Mapping[str, Metric] | None = None,
) -> Reinforce:
    """A tabular REINFORCE agent.

    Args:
        env: The simulator.
        policy: A name in `POLICIES`, or a `Policy`.
        baseline: A name in `BASELINES`, or a `Baseline`. A name that uses hindsight may end in
            "+latent" or "+amortised", to learn it.
        optimizer: A function from the step size to an optax optimiser, such as `optax.sgd`.
        step_size: The policy's step size.
        baseline_step_size: The baseline's step size.
        env_params: The time limit, discount and other parameters, if not the defaults of `env`.
        hindsight: The model that hindsight uses, if not `env`. The gradient is unbiased if the
            two give every history the same probability (Theorem 4 of Nota et al.). Or a
            `Hindsight`, or one from `latent_hindsight` or `amortised_hindsight`.
        metrics: Your own, by name: functions from an episode and the parameters that played it to
            one number.
    """
    if not isinstance(env, POMDP):
        raise InputError(
            f"reinforce needs a FiniteEnv or a SimulatedEnv, not {getattr(env, 'name', env)!r}"
            + ". Use the agent a2c or ppo" * hasattr(env, "step")
        )
    env_params = env.default_params if env_params is None else env_params
    env.check(env_params)
    found, hindsight = find_baseline(baseline, hindsight, is_neural=False)
    if isinstance(hindsight, LearnedHindsight):
        hindsight = hindsight.for_task(env, env_params) if found.uses_hindsight else None
    else:
        hindsight = checked_hindsight(env, hindsight)
    return Reinforce(
        env=env,
        policy=find_policy(policy),
        baseline=found,
        optimizer=checked_optimizer(optimizer),
        env_params=env_params,
        hindsight=hindsight,
        metrics=checked_metrics(metrics),
        **checked_settings(step_size=step_size, baseline_step_size=baseline_step_size),
    )


def _squared_norm(table: jax.Array) -> jax.Array:
    # Column sums vectorise. The barrier stops XLA from merging the two sums into one scalar chain.
    return jnp.sum(jax.lax.optimization_barrier(jnp.sum(table**2, axis=0)))
