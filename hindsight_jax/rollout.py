"""Playing an episode: the policy, the simulator and the belief, a step at a time."""

from dataclasses import replace
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from flax import struct
from jax import lax

from hindsight_jax.draws import pick, uniform_pairs
from hindsight_jax.filtering import Filter
from hindsight_jax.finite import FiniteEnv, FiniteParams, FiniteState
from hindsight_jax.policies import Policy
from hindsight_jax.rows import get_row, select
from hindsight_jax.trajectory import Step, Trajectory

_UNROLLED_STEPS = 16


class Position(NamedTuple):
    """How far an episode has got."""

    state: FiniteState
    filtered: Any  # the carry of the filter, if there is one
    discounting: jax.Array  # γ^t


@struct.dataclass
class Rollout:
    """Everything that decides one episode."""

    env: FiniteEnv = struct.field(pytree_node=False)
    env_params: FiniteParams
    policy: Policy = struct.field(pytree_node=False)
    policy_params: jax.Array
    filter: Filter | None  # None if nobody reads the belief
    records_belief: bool = struct.field(pytree_node=False)
    stream: jax.Array
    episode: jax.Array

    @property
    def horizon(self) -> int:
        return self.env_params.max_steps_in_episode

    def start(self) -> Position:
        uniform, _ = uniform_pairs(self.stream, self.episode, -1)
        state = self.env.draw_start(uniform, self.env_params)
        filtered = None if self.filter is None else self.filter.start(state.obs)
        return Position(state, filtered, jnp.ones((), float))

    def is_over(self, position: Position) -> jax.Array:
        return position.state.terminated | (position.state.time >= self.horizon)

    def step(
        self, position: Position, uniforms: tuple[jax.Array, jax.Array]
    ) -> tuple[Position, Step]:
        state, filtered, discounting = position
        belief = self.belief(position)
        logits = self.policy.logits(get_row(self.policy_params, state.obs), belief)
        weights = jnp.exp(logits - logits.max())
        # Without the barrier, XLA repeats the draw in every operation that reads the action.
        action = lax.optimization_barrier(pick(weights, uniforms[0]))
        reached, reward = self.env.draw_step(uniforms[1], state, action, self.env_params)
        step = Step(
            obs=state.obs,
            action=action,
            reward=reward,
            next_obs=reached.obs,
            terminated=reached.terminated,
            hidden=state.hidden,
            belief=belief if self.records_belief else None,
            action_probs=weights / weights.sum(),
            discounting=discounting,
        )
        if self.filter is not None:
            filtered = self.filter.update(filtered, step)
        return Position(reached, filtered, discounting * self.env_params.discount), step

    def play_steps(self, position: Position, count: int) -> tuple[Position, Step]:
        """The next `count` steps, without branching. Those after the end are padding."""

        def play_step(position: Position, uniforms: Any) -> tuple[Position, Step]:
            moved, step = self.step(position, uniforms)
            return select(self.is_over(position), position, moved), step

        times = position.state.time + jnp.arange(count, dtype=jnp.int32)
        uniforms = uniform_pairs(self.stream, self.episode, times)
        return lax.scan(play_step, position, uniforms, unroll=_UNROLLED_STEPS)

    def play(self) -> Trajectory:
        """The whole episode, padded to the horizon."""
        end, steps = self.play_steps(self.start(), self.horizon)
        return replace(Trajectory.of(steps, end.state.time), final_belief=self.belief(end))

    def belief(self, position: Position) -> Any:
        return None if self.filter is None else self.filter.belief(position.filtered)
