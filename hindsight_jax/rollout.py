"""Playing an episode: the policy, the simulator and the belief, a step at a time."""

from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import lax

from hindsight_jax.draws import pick, uniform_pairs
from hindsight_jax.filtering import Filter
from hindsight_jax.finite import FiniteEnv, FiniteParams, FiniteState
from hindsight_jax.policies import Policy
from hindsight_jax.rows import get_row
from hindsight_jax.short_axes import largest, total
from hindsight_jax.trajectory import Step, Trajectory


class Position(NamedTuple):
    """How far an episode has got."""

    state: FiniteState
    filtered: Any  # the carry of the filter, if there is one
    discounting: jax.Array  # γ^t


@dataclass(frozen=True)
class Rollout:
    """Everything that decides one episode."""

    env: FiniteEnv
    env_params: FiniteParams
    policy: Policy
    policy_params: Any
    filter: Filter | None  # None if nobody reads the belief
    records_belief: bool  # at every step, not only after the last
    records_carry: bool  # of the filter, likewise
    stream: jax.Array
    episode: jax.Array

    def start(self) -> Position:
        uniform, _ = uniform_pairs(self.stream, self.episode, -1)
        state = self.env.draw_start(uniform, self.env_params)
        filtered = None if self.filter is None else self.filter.start(state.obs)
        return Position(state, filtered, jnp.ones((), float))

    def is_over(self, position: Position) -> jax.Array:
        state = position.state
        return state.terminated | (state.time >= self.env_params.max_steps_in_episode)

    def belief(self, position: Position) -> Any:
        return None if self.filter is None else self.filter.belief(position.filtered)

    def play(self) -> Trajectory:
        """The whole episode, padded to the horizon."""
        end, steps = self.play_steps(self.start(), self.env_params.max_steps_in_episode)
        return replace(Trajectory.of(steps, end.state.time), final_belief=self.belief(end))

    def play_steps(self, start: Position, count: int, unroll: int = 1) -> tuple[Position, Step]:
        """The next `count` steps, and where they lead. Those after the end are padding."""
        times = start.state.time + jnp.arange(count, dtype=jnp.int32)
        uniforms = uniform_pairs(self.stream, self.episode, times)
        _, (positions, steps) = lax.scan(self._step, start, uniforms, unroll=unroll)
        # Finding the end once is cheaper than asking for it at every step.
        ends = jnp.where(jax.vmap(self.is_over)(positions), jnp.arange(count), count - 1)
        return get_row(positions, ends.min()), steps

    def _step(self, position: Position, uniforms: Any) -> tuple[Position, Any]:
        state, filtered, discounting = position
        belief = self.belief(position)
        logits = self.policy.logits(get_row(self.policy_params, state.obs), belief)
        weights = jnp.exp(logits - largest(logits))
        action = pick(weights, uniforms[0])
        reached, reward = self.env.draw_step(uniforms[1], state, action, self.env_params)
        step = Step(
            obs=state.obs,
            action=action,
            reward=reward,
            next_obs=reached.obs,
            terminated=reached.terminated,
            hidden=state.hidden,
            belief=belief if self.records_belief else None,
            filtered=filtered if self.records_carry else None,
            action_probs=weights / total(weights),
            discounting=discounting,
        )
        if self.filter is not None:
            filtered = self.filter.update(filtered, step)
        moved = Position(reached, filtered, discounting * self.env_params.discount)
        return moved, (moved, step)
