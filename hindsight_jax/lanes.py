"""Many runs playing side by side, out of step with each other.

In a tick every lane takes a few steps. A lane whose episode has ended then learns from it and
starts the next, so that no run waits for another's long episode.
"""

from dataclasses import dataclass
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import lax

from hindsight_jax.logs import Bins, Tally
from hindsight_jax.agents.reinforce import Reinforce, State
from hindsight_jax.rollout import Position, Rollout
from hindsight_jax.rows import blank_rows, get_row, set_rows
from hindsight_jax.trajectory import Step, Trajectory


class Run(NamedTuple):
    """One seed at one point of the grid."""

    settings: dict[str, jax.Array]  # the swept fields of the agent
    until: jax.Array  # when to stop, by the clock of the tally
    state: State
    tally: Tally

    @property
    def is_finished(self) -> jax.Array:
        return self.tally.clock >= self.until


class Lane(NamedTuple):
    run: Run
    position: Position
    first_row: jax.Array  # where the episode begins in the ring


class Ring(NamedTuple):
    """The latest steps of all lanes. All write the same rows, so that writing needs no scatter."""

    steps: Step  # [rows, lanes, ...]
    next_row: jax.Array


@dataclass(frozen=True)
class Track:
    """What the lanes share. The methods that take one lane are for the caller to map."""

    agent: Reinforce
    bins: Bins
    steps_per_tick: int

    @property
    def rows(self) -> int:
        horizon = self.agent.env_params.max_steps_in_episode
        return -(-horizon // self.steps_per_tick) * self.steps_per_tick

    def open(self, runs: Run) -> tuple[Lane, Ring]:
        lanes = jax.vmap(lambda run: self.begin(run, jnp.int32(0)))(runs)
        _, shapes = jax.eval_shape(self._play_all, lanes)
        row = jax.eval_shape(lambda steps: get_row(steps, 0), shapes)
        return lanes, Ring(blank_rows(row, self.rows), jnp.int32(0))

    def begin(self, run: Run, row: jax.Array) -> Lane:
        return Lane(run, self._rollout(run).start(), row)

    def tick(self, lanes: Lane, ring: Ring) -> tuple[Lane, Ring]:
        positions, steps = self._play_all(lanes)
        next_row = self._wrap(ring.next_row + self.steps_per_tick)
        ring = Ring(set_rows(ring.steps, ring.next_row, to=steps), next_row)
        return lanes._replace(position=positions), ring

    def is_ready(self, lane: Lane) -> jax.Array:
        """Whether the lane holds a whole episode that it has yet to learn from."""
        return self._rollout(lane.run).is_over(lane.position) & ~lane.run.is_finished

    def learn(self, lane: Lane, column: jax.Array, ring: Ring, vectorized: bool) -> Lane:
        """Learn from the lane's episode, and begin the next."""
        run = lane.run

        def step_at(time: jax.Array) -> Step:
            row = self._wrap(lane.first_row + time)
            return get_row(ring.steps, row, column)._replace(time=time)

        trajectory = Trajectory(
            at=step_at,
            length=jnp.where(self.is_ready(lane), lane.position.state.time, 0),
            capacity=self.agent.env_params.max_steps_in_episode,
            vectorized=vectorized,
            final_belief=self._rollout(run).belief(lane.position),
        )
        state, metrics = self.agent.replace(**run.settings).learn(run.state, trajectory)
        tally = self.bins.record(run.tally, metrics)
        return self.begin(run._replace(state=state, tally=tally), ring.next_row)

    def _rollout(self, run: Run) -> Rollout:
        return self.agent.replace(**run.settings).rollout(run.state)

    def _play_all(self, lanes: Lane) -> tuple[Position, Step]:
        def play(lane: Lane) -> tuple[Position, Step]:
            return self._rollout(lane.run).play_steps(lane.position, self.steps_per_tick)

        return jax.vmap(play, out_axes=(0, 1))(lanes)

    def _wrap(self, row: jax.Array) -> jax.Array:
        return jnp.where(row < self.rows, row, row - self.rows)
