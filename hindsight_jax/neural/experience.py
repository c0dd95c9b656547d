"""What was played, as hindsight and critics take it: whole episodes, or part of a stream."""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp

from hindsight_jax.environment import Environment
from hindsight_jax.neural.blocks import Layout
from hindsight_jax.neural.network import Seen
from hindsight_jax.neural.spans import PACES, Span
from hindsight_jax.pomdp import FiniteState, step_between
from hindsight_jax.rows import masked, shifted
from hindsight_jax.trajectory import Step, Trajectory


class Ahead(NamedTuple):
    steps: Layout
    seen: Seen  # what each of them led to


class Experience(NamedTuple):
    """Arrays by [time, column]. Where an episode is cut short, a row follows that is no step."""

    steps: Layout
    rows: Layout  # the steps, and those rows
    goes_on: jax.Array  # whether the next row is this episode's, and has a value
    state: Any  # the environment's
    next_state: Any
    now: Seen  # never a window
    next: Seen  # It holds the step's action and reward.
    streams: Any  # [2] uint32, for the draws of a critic or a sampler

    @classmethod
    def of(cls, env: Environment, trajectory: Trajectory) -> Experience:
        """A tabular agent's episode, as one column."""
        times = jnp.arange(trajectory.capacity, dtype=jnp.int32)
        step = masked(times < trajectory.length, jax.vmap(trajectory.at)(times))
        state = FiniteState(times, step.obs, step.hidden, times < 0, step.reading)
        after = FiniteState(times + 1, step.next_obs, None, step.terminated, step.next_reading)
        before = shifted((step.action, step.reward), 1)
        arrays = (
            times + 1 < trajectory.length,
            state,
            after,
            Seen(times, *before, env.get_obs(state)),
            Seen(times + 1, step.action, step.reward, env.get_obs(after)),
            None,
        )
        span = Span(trajectory.length[None], len(times), PACES["cpu"])
        return cls(span, span, *jax.tree.map(lambda leaf: leaf[:, None], arrays))

    def observed(self) -> Step:
        """What a model of a `POMDP` weighs. The hidden part is left out."""
        return step_between(self.state, self.next.action, self.next.reward, self.next_state)

    def ahead(self, unit: jax.Array) -> Ahead:
        """Beside each reward, in this unit, is whether the episode ended."""
        ended = self.next_state.terminated.astype(float)
        reward = jnp.stack([self.next.reward / unit, ended], axis=-1)
        return Ahead(self.steps, self.next._replace(reward=reward))
