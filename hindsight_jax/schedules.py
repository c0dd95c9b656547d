"""Two ways to take many runs to a given episode. They make the same draws and updates.

Each maps (agent, bins, runs, binned sums [runs, bins, 2, metrics]) to new runs and sums.
"""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import lax

from hindsight_jax import kernel
from hindsight_jax.lanes import Lane, Ring, Run, Track
from hindsight_jax.logs import Bins
from hindsight_jax.agents.reinforce import Reinforce
from hindsight_jax.rows import Tree, get_row, select, set_row

_CPU_LANES = 32  # as many as the bits of an int32

_ACCELERATOR_STEPS_PER_TICK = 16
# Every tick learns over a whole horizon. Bounding their number keeps that linear in the horizon.
_MOST_TICKS_PER_EPISODE = 8
# An accelerator stalls while the host reads a loop's condition, so it is read seldom.
_TICKS_PER_CHECK = 32


class _Playing(NamedTuple):
    lanes: Lane
    ring: Ring
    binned: jax.Array


def cpu(agent: Reinforce, bins: Bins, runs: Run, binned: jax.Array) -> tuple[Run, jax.Array]:
    """A few lanes, which runs queue for. Lanes learn one by one, in loops of the episode's length.

    Playing together fills the vector units and hides each step's wait for the one before.
    """
    track = Track(agent, bins, steps_per_tick=1)
    count = len(binned)
    width = min(count, _CPU_LANES)

    def tick(playing: _Playing, seated: jax.Array) -> _Playing:
        lanes, ring = track.tick(playing.lanes, playing.ring)

        def learn_next(
            carry: tuple[jax.Array, Lane, jax.Array],
        ) -> tuple[jax.Array, Lane, jax.Array]:
            waiting, lanes, binned = carry
            column = _highest_bit(waiting)
            lane = track.learn(_take(lanes, column), column, ring, vectorized=False)
            tally = lane.run.tally
            binned = set_row(binned, get_row(seated, column), tally.bin, to=tally.in_bin)
            return waiting ^ (1 << column), set_row(lanes, column, to=lane), binned

        waiting = _as_bits(jax.vmap(track.is_ready)(lanes))
        _, lanes, binned = lax.while_loop(
            lambda carry: carry[0] != 0, learn_next, (waiting, lanes, playing.binned)
        )
        return _Playing(lanes, ring, binned)

    def finish_one(
        finished: jax.Array, carry: tuple[_Playing, jax.Array, Run]
    ) -> tuple[_Playing, jax.Array, Run]:
        """Play until a run is finished, then give its lane to the next in the queue."""
        playing, seated, done = carry

        def leaving(playing: _Playing) -> jax.Array:
            return _as_bits(playing.lanes.run.is_finished & (seated < count))

        playing = lax.while_loop(lambda p: leaving(p) == 0, lambda p: tick(p, seated), playing)
        column, queued = _highest_bit(leaving(playing)), finished + width
        done = set_row(done, get_row(seated, column), to=_take(playing.lanes.run, column))
        run = _take(runs, queued)
        run = run._replace(until=jnp.where(queued < count, run.until, 0))
        lanes = set_row(playing.lanes, column, to=track.begin(run, playing.ring.next_row))
        return playing._replace(lanes=lanes), set_row(seated, column, to=queued), done

    playing = _Playing(*track.open(jax.tree.map(lambda leaf: leaf[:width], runs)), binned)
    seated = jnp.arange(width, dtype=jnp.int32)
    playing, _, runs = kernel.fori_loop(count, finish_one, (playing, seated, runs))
    return runs, playing.binned


def _take(tree: Tree, index: jax.Array) -> Tree:
    # XLA would fuse a plain read into the later write, and copy all lanes to keep the two apart.
    return jax.tree.map(lax.optimization_barrier, get_row(tree, index))


def _as_bits(flags: jax.Array) -> jax.Array:
    return jnp.sum(flags << jnp.arange(len(flags), dtype=jnp.int32), dtype=jnp.int32)


def _highest_bit(bits: jax.Array) -> jax.Array:
    return 31 - lax.clz(bits)


def accelerator(
    agent: Reinforce, bins: Bins, runs: Run, binned: jax.Array
) -> tuple[Run, jax.Array]:
    """A lane for every run. After a tick all compute an update, and those that are ready keep it."""
    horizon = agent.env_params.max_steps_in_episode
    ticks = min(-(-horizon // _ACCELERATOR_STEPS_PER_TICK), _MOST_TICKS_PER_EPISODE)
    track = Track(agent, bins, steps_per_tick=-(-horizon // ticks))
    columns = jnp.arange(len(binned), dtype=jnp.int32)

    def tick(_: jax.Array, playing: _Playing) -> _Playing:
        lanes, ring = track.tick(playing.lanes, playing.ring)

        def learn_if_ready(lane: Lane, column: jax.Array) -> Lane:
            learned = track.learn(lane, column, ring, vectorized=True)
            return select(track.is_ready(lane), learned, lane)

        lanes = jax.vmap(learn_if_ready)(lanes, columns)
        tally = lanes.run.tally
        binned = playing.binned.at[columns, tally.bin].set(tally.in_bin, unique_indices=True)
        return _Playing(lanes, ring, binned)

    playing = lax.while_loop(
        lambda playing: ~jnp.all(playing.lanes.run.is_finished),
        lambda playing: lax.fori_loop(0, _TICKS_PER_CHECK, tick, playing),
        _Playing(*track.open(runs), binned),
    )
    return playing.lanes.run, playing.binned


SCHEDULES = {"cpu": cpu, "accelerator": accelerator}
