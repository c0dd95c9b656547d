"""Many runs playing side by side, out of step with each other.

In a tick every lane takes a few steps. A lane whose episode has ended then learns from it and
starts the next, so that no run waits for another's long episode.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax.flatten_util import ravel_pytree

from hindsight_jax.agents.reinforce import State
from hindsight_jax.logs import Bins, Tally
from hindsight_jax.rollout import Position, Rollout
from hindsight_jax.rows import blank_rows, get_row, set_rows
from hindsight_jax.trajectory import Step, Trajectory

# For vectorised lanes. Longer ticks learn less often, but waste more steps after an episode's end.
_STEPS_PER_TICK = 20
UNROLL = _STEPS_PER_TICK  # It changes only the speed.
# Every tick learns over a whole horizon. Bounding their number keeps that linear in the horizon.
_MOST_TICKS_PER_EPISODE = 8

AgentAt = Callable[..., Any]  # from a run's settings, as keywords, to its agent


class Run(NamedTuple):
    """One seed at one point of the grid."""

    settings: dict[str, jax.Array]
    until: jax.Array  # when to stop, by the clock of the tally
    state: State
    tally: Tally

    @property
    def is_finished(self) -> jax.Array:
        return self.tally.clock >= self.until


class Progress(NamedTuple):
    """Many runs, stacked on the leading axis."""

    runs: Run
    binned: jax.Array  # [runs, bins, ...] the tally's sums


class Lane(NamedTuple):
    run: Run
    position: Position
    first_row: jax.Array  # where the episode begins in the ring


class Ring(NamedTuple):
    """The latest steps of all lanes. All write the same rows, so that writing needs no scatter."""

    steps: Any  # [rows, lanes, ...]
    next_row: jax.Array


class Track:
    """What the lanes share. Methods that take one lane are for the schedule to map or loop over.

    `vectorized` lanes suit an accelerator: long ticks, and learning over the whole horizon at once.
    """

    def __init__(self, agent_at: AgentAt, bins: Bins, runs: Run, vectorized: bool) -> None:
        self._agent_at, self._bins, self._vectorized = agent_at, bins, vectorized
        self._horizon = agent_at(**get_row(runs.settings, 0)).task.horizon
        ticks = min(-(-self._horizon // _STEPS_PER_TICK), _MOST_TICKS_PER_EPISODE)
        self._steps_per_tick = -(-self._horizon // ticks) if vectorized else 1
        self._rows = -(-self._horizon // self._steps_per_tick) * self._steps_per_tick
        _, shapes = jax.eval_shape(lambda: self._play(self.begin(get_row(runs, 0), jnp.int32(0))))
        self._blank = jax.tree.map(lambda leaf: jnp.zeros(leaf.shape[1:], leaf.dtype), shapes)

    def open(self, runs: Run) -> tuple[Lane, Ring]:
        lanes = jax.vmap(lambda run: self.begin(run, jnp.int32(0)))(runs)
        row = blank_rows(self._pack(self._blank), len(runs.until))
        return lanes, Ring(blank_rows(row, self._rows), jnp.int32(0))

    def begin(self, run: Run, row: jax.Array) -> Lane:
        return Lane(run, self._rollout(run).start(), row)

    def tick(self, lanes: Lane, ring: Ring) -> tuple[Lane, Ring]:
        positions, steps = jax.vmap(self._play, out_axes=(0, 1))(lanes)
        packed = jax.vmap(jax.vmap(self._pack))(steps)
        next_row = self._wrap(ring.next_row + self._steps_per_tick)
        ring = Ring(set_rows(ring.steps, ring.next_row, to=packed), next_row)
        return lanes._replace(position=positions), ring

    def is_ready(self, lane: Lane) -> jax.Array:
        """Whether the lane holds a whole episode that it has yet to learn from."""
        return self._rollout(lane.run).is_over(lane.position) & ~lane.run.is_finished

    def learn(self, lane: Lane, column: jax.Array, ring: Ring) -> Lane:
        """Learn from the lane's episode, and begin the next."""
        run = lane.run

        def step_at(time: jax.Array) -> Step:
            row = self._wrap(lane.first_row + time)
            return self._unpack(get_row(ring.steps, row, column))._replace(time=time)

        trajectory = Trajectory(
            at=step_at,
            length=jnp.where(self.is_ready(lane), lane.position.state.time, 0),
            capacity=self._horizon,
            vectorized=self._vectorized,
            final_belief=self._rollout(run).belief(lane.position.filtered),
        )
        state, metrics = self._agent_at(**run.settings).learn(run.state, trajectory)
        tally = self._bins.record(run.tally, metrics)
        return self.begin(run._replace(state=state, tally=tally), ring.next_row)

    def _rollout(self, run: Run) -> Rollout:
        return self._agent_at(**run.settings).rollout(run.state)

    def _play(self, lane: Lane) -> tuple[Position, Step]:
        rollout = self._rollout(lane.run)
        return rollout.play_steps(lane.position, self._steps_per_tick, unroll=UNROLL)

    def _pack(self, step: Step) -> Any:
        # An accelerator pays for each array that it writes, and a CPU for interleaving them.
        return ravel_pytree(step)[0] if self._vectorized else step

    def _unpack(self, packed: Any) -> Step:
        return ravel_pytree(self._blank)[1](packed) if self._vectorized else packed

    def _wrap(self, row: jax.Array) -> jax.Array:
        return jnp.where(row < self._rows, row, row - self._rows)
