"""Two ways to take many runs to the end of their budget. They make the same draws and updates."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import lax

from hindsight_jax import kernel
from hindsight_jax.emittable import LIBRARY_REDUCTION_SIZE
from hindsight_jax.lanes import AgentAt, Lane, Progress, Ring, Run, Track
from hindsight_jax.logs import Bins
from hindsight_jax.rows import get_row, select, set_row

_CPU_LANES = 32  # as many as the bits of an int32
# Lanes hold copies of their runs, and large runs fill the vector units by themselves.
_CPU_LANE_BYTES = 2**23

# An accelerator stalls while the host reads a loop's condition, so it is read seldom.
_TICKS_PER_CHECK = 32


class _Playing(NamedTuple):
    lanes: Lane
    ring: Ring
    binned: jax.Array


class _Queue(NamedTuple):
    playing: _Playing
    seated: jax.Array  # [lanes] the index of the run in each; past the last run if it is empty
    runs: Run  # as they will start, or as they finished


def cpu(bins: Bins, agent_at: AgentAt, progress: Progress) -> Progress:
    """A few lanes, which runs queue for. Lanes learn one by one, in loops of the episode's length.

    Playing together fills the vector units and hides each step's wait for the one before.
    """
    runs, count = progress.runs, len(progress.binned)
    track = Track(agent_at, bins, runs, vectorized=False)
    run_bytes = sum(leaf.nbytes for leaf in jax.tree.leaves(runs)) // count
    width = max(1, min(count, _CPU_LANES, _CPU_LANE_BYTES // run_bytes))
    largest = max(leaf.size for leaf in jax.tree.leaves(runs.state.params.policy)) // count
    has_large_tables = largest >= LIBRARY_REDUCTION_SIZE

    def nobody_is_due(moving: tuple[Lane, Ring]) -> jax.Array:
        return ~jnp.any(jax.vmap(track.is_ready)(moving[0]))

    def tick(playing: _Playing, seated: jax.Array) -> _Playing:
        lanes, ring = playing.lanes, playing.ring
        if has_large_tables:  # Their updates keep the whole loop from being one kernel.
            lanes, ring = kernel.while_loop(nobody_is_due, lambda m: track.tick(*m), (lanes, ring))
        else:
            lanes, ring = track.tick(lanes, ring)

        def learn_next(carry: tuple[jax.Array, Lane, jax.Array]) -> tuple:
            ready, lanes, binned = carry
            column = _highest_bit(ready)
            lane = track.learn(_take(lanes, column), column, ring)
            tally = lane.run.tally
            binned = set_row(binned, get_row(seated, column), tally.bin, to=tally.in_bin)
            return ready ^ (1 << column), set_row(lanes, column, to=lane), binned

        start = (_as_bits(jax.vmap(track.is_ready)(lanes)), lanes, playing.binned)
        _, lanes, binned = lax.while_loop(lambda carry: carry[0] != 0, learn_next, start)
        return _Playing(lanes, ring, binned)

    def finish_a_run(already_finished: jax.Array, queue: _Queue) -> _Queue:
        """Play until a run is finished, then give its lane to the next in the queue."""
        playing, seated, runs = queue

        def leaving(playing: _Playing) -> jax.Array:
            return _as_bits(playing.lanes.run.is_finished & (seated < count))

        playing = lax.while_loop(lambda p: leaving(p) == 0, lambda p: tick(p, seated), playing)
        column, index = _highest_bit(leaving(playing)), already_finished + width
        runs = set_row(runs, get_row(seated, column), to=_take(playing.lanes.run, column))
        run = _take(runs, index)
        run = run._replace(until=jnp.where(index < count, run.until, 0))
        lanes = set_row(playing.lanes, column, to=track.begin(run, playing.ring.next_row))
        return _Queue(playing._replace(lanes=lanes), set_row(seated, column, to=index), runs)

    first_runs = jax.tree.map(lambda leaf: leaf[:width], runs)
    playing = _Playing(*track.open(first_runs), progress.binned)
    queue = _Queue(playing, jnp.arange(width, dtype=jnp.int32), runs)
    queue = kernel.fori_loop(count, finish_a_run, queue)
    return Progress(queue.runs, queue.playing.binned)


def _take[Tree](tree: Tree, index: jax.Array) -> Tree:
    # XLA would fuse a plain read into the later write, and copy all lanes to keep the two apart.
    return jax.tree.map(lax.optimization_barrier, get_row(tree, index))


def _as_bits(flags: jax.Array) -> jax.Array:
    return jnp.sum(flags << jnp.arange(len(flags), dtype=jnp.int32), dtype=jnp.int32)


def _highest_bit(bits: jax.Array) -> jax.Array:
    return 31 - lax.clz(bits)


def accelerator(bins: Bins, agent_at: AgentAt, progress: Progress) -> Progress:
    """A lane for every run. After a tick all compute an update, which the ready ones keep."""
    runs = progress.runs
    track = Track(agent_at, bins, runs, vectorized=True)
    columns = jnp.arange(len(progress.binned), dtype=jnp.int32)

    def tick(_: jax.Array, playing: _Playing) -> _Playing:
        lanes, ring = track.tick(playing.lanes, playing.ring)

        def learn_if_ready(lane: Lane, column: jax.Array) -> Lane:
            return select(track.is_ready(lane), track.learn(lane, column, ring), lane)

        lanes = jax.vmap(learn_if_ready)(lanes, columns)
        tally = lanes.run.tally
        binned = playing.binned.at[columns, tally.bin].set(tally.in_bin, unique_indices=True)
        return _Playing(lanes, ring, binned)

    playing = lax.while_loop(
        lambda playing: ~jnp.all(playing.lanes.run.is_finished),
        lambda playing: lax.fori_loop(0, _TICKS_PER_CHECK, tick, playing),
        _Playing(*track.open(runs), progress.binned),
    )
    return Progress(playing.lanes.run, playing.binned)


SCHEDULES = {"cpu": cpu, "accelerator": accelerator}
