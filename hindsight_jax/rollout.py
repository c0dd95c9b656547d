"""Playing with a tabular policy, which knows the belief or keeps a memory."""

from dataclasses import replace
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from flax import struct
from jax import lax

from hindsight_jax.actions import Categorical
from hindsight_jax.environment import FiniteParams
from hindsight_jax.filtering import Filter
from hindsight_jax.playing import Chances, Game
from hindsight_jax.policies import Policy
from hindsight_jax.pomdp import POMDP, FiniteState, step_between
from hindsight_jax.rows import get_row
from hindsight_jax.trajectory import Step, Trajectory


class Position(NamedTuple):
    """How far an episode has got."""

    state: FiniteState
    filtered: Any  # the carry of the filter, if there is one
    memory: Any  # the policy's, if it has one
    discounting: jax.Array  # γ^t


class Rollout(struct.PyTreeNode):
    """Everything that decides one episode."""

    env: POMDP = struct.field(pytree_node=False)
    env_params: FiniteParams
    policy: Policy = struct.field(pytree_node=False)
    policy_params: Any
    filter: Filter | None  # None if nobody reads the belief
    records_belief: bool = struct.field(pytree_node=False)  # at every step, not only the last
    records_carry: bool = struct.field(pytree_node=False)  # of the filter, likewise
    stream: jax.Array
    episode: jax.Array

    @property
    def game(self) -> Game:
        return Game(self.env, self.env_params, self._actions)

    @property
    def _actions(self) -> Categorical:
        return Categorical(self.env.num_actions)

    def start(self) -> Position:
        state = self.game.start(self.stream, self.episode)
        return Position(state, *self.first_knowledge(state.obs, state.reading), jnp.ones((), float))

    def first_knowledge(self, obs: jax.Array, reading: Any = None) -> tuple[Any, Any]:
        """The filter's carry and the policy's memory, after O_0."""
        filtered = None if self.filter is None else self.filter.start(obs, reading)
        return filtered, self.policy.start_memory(obs if reading is None else reading)

    def next_knowledge(self, filtered: Any, memory: Any, step: Step) -> tuple[Any, Any]:
        reward = step.reward if self.env.rewards_are_seen else None
        seen = step.next_obs if step.next_reading is None else step.next_reading
        return (
            None if self.filter is None else self.filter.update(filtered, step),
            self.policy.remember(memory, step.action, reward, seen),
        )

    def is_over(self, position: Position) -> jax.Array:
        return self.game.is_over(position.state.terminated, position.state.time)

    def belief(self, filtered: Any) -> Any:
        return None if self.filter is None else self.filter.belief(filtered)

    def play(self) -> Trajectory:
        """The whole episode, padded to the horizon."""
        end, steps = self.play_steps(self.start(), self.env_params.max_steps_in_episode)
        return replace(Trajectory.of(steps, end.state.time), final_belief=self.belief(end.filtered))

    def play_steps(self, start: Position, count: int, unroll: int = 1) -> tuple[Position, Step]:
        """The next `count` steps, and where they lead. Those after the end are padding."""
        positions, steps = self.unrolled(start, count, unroll)
        # Finding the end once is cheaper than asking for it at every step.
        ends = jnp.where(jax.vmap(self.is_over)(positions), jnp.arange(count), count - 1)
        return get_row(positions, ends.min()), steps

    def unrolled(self, start: Position, count: int, unroll: int = 1) -> tuple[Position, Step]:
        """The next `count` steps and the position after each, heedless of the end."""
        times = start.state.time + jnp.arange(count, dtype=jnp.int32)
        drawn = self.game.chances(self.stream, self.episode, times)
        return lax.scan(self._step, start, drawn, unroll=unroll)[1]

    def _step(self, position: Position, drawn: Chances) -> tuple[Position, Any]:
        state, filtered, memory, discounting = position
        belief = self.belief(filtered)
        logits = self.policy.logits_given(get_row(self.policy_params, state.obs), belief, memory)
        action, reached, reward = self.game.step(state, logits, drawn)
        step = step_between(
            state,
            action,
            reward,
            reached,
            hidden=state.hidden,
            belief=belief if self.records_belief else None,
            filtered=filtered if self.records_carry else None,
            action_probs=self._actions.probs(logits),
            discounting=discounting,
            memory=memory,
        )
        known = self.next_knowledge(filtered, memory, step)
        moved = Position(reached, *known, discounting * self.env_params.discount)
        return moved, (moved, step)
