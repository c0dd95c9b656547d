"""Playing a fixed number of rows in each of several environments, one episode after another."""

from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp

from hindsight_jax.draws import streams_at
from hindsight_jax.neural.blocks import Block
from hindsight_jax.neural.episodes import Move, Played, Player, Position
from hindsight_jax.neural.network import Trace, Weights
from hindsight_jax.neural.spans import Pace
from hindsight_jax.rows import as_rows, blank_rows, get_row, select, stacked


class Playing(NamedTuple):
    """Where each environment is."""

    position: Position
    carry: Any  # the policy's


class Stretch(NamedTuple):
    """A rollout of `ppo`, by [time, environment], with one more row for where the next begins."""

    played: Played  # Its traces hold only the features.
    ends: jax.Array  # whether the step was its episode's last


def begin(player: Player, weights: Weights, stream: jax.Array, numbers: jax.Array) -> Playing:
    position = jax.vmap(lambda number: player.start(stream, number))(numbers)
    return Playing(position, player.first_carries(weights, position))


def play_stretch(
    player: Player,
    weights: Weights,
    stream: jax.Array,
    numbers: jax.Array,
    playing: Playing,
    horizon_ends_task: jax.Array,
    pace: Pace,
) -> tuple[Playing, Stretch]:
    """`numbers` are by [time, environment], and with the stream decide each row's draws.

    An episode that is to be bootstrapped from the time limit spends a row on its final observation.
    """

    def step(playing: Playing, fresh: Any, drawn: Any, start: Position) -> tuple[Playing, Any]:
        position, carry = playing
        reached, carry, move = player.step(weights, position, carry, drawn)
        is_step = ~player.is_over(position)
        ends = is_step & player.is_over(reached)
        has_no_sequel = ends & (reached.state.terminated.astype(bool) | horizon_ends_task)
        goes_on = is_step & ~has_no_sequel
        playing = select(goes_on, Playing(reached, carry), Playing(start, fresh))
        return playing, (position, reached, (_with_features(move), is_step, goes_on, ends))

    fresh = player.first_carries(weights, playing.position)
    starts = jax.vmap(jax.vmap(lambda number: player.start(stream, number)))(numbers[:-1])
    playing, rows = pace.scan(
        lambda playing, row: jax.vmap(step)(playing, fresh, *row),
        playing,
        (player.game.chances(stream, numbers[:-1], 0), starts),
    )
    last = as_rows(playing.position)
    blank = blank_rows(get_row(rows[2], 0), 1)
    *_, trace = jax.vmap(partial(player.actor.step, weights))(
        playing.carry, playing.position.seen, None
    )
    no_move = _with_features(blank[0]._replace(trace=as_rows(trace)))
    before, after, flags = stacked(rows, (last, last, (no_move, blank[1], blank[2], blank[3])))
    moves, is_step, goes_on, ends = flags
    steps = Block(is_step, jax.vmap(jax.vmap(player.latest))(before.seen).time == 0, pace)
    every_row = steps.replace(is_real=jnp.ones_like(is_step))
    streams = streams_at(stream, numbers, 0)
    experience = player.experience(steps, every_row, goes_on, before, after, streams)
    return playing, Stretch(Played(experience, before.seen, moves), ends)


def _with_features(move: Move) -> Move:
    return move._replace(trace=Trace(None, None, move.trace.features, {}, {}))
