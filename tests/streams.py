"""Listed paths, laid out as a neural agent would have played them. It shares no product code."""

import jax
import numpy as np

from hindsight_jax.neural.blocks import Block
from hindsight_jax.neural.episodes import Move
from hindsight_jax.neural.experience import Experience
from hindsight_jax.neural.network import Seen
from hindsight_jax.neural.spans import Pace, Span
from hindsight_jax.pomdp import FiniteState


def rows_of(path):
    """One for each step, and one more if the time limit cut the path short."""
    first = (0, path.moves[0].obs, path.hiddens[0], False, 0, 0.0)
    later = [
        (t + 1, move.next_obs, hidden, move.terminated, move.action, move.reward)
        for t, (move, hidden) in enumerate(zip(path.moves, path.hiddens[1:], strict=True))
    ]
    steps = [
        (now, after, True, not after[3]) for now, after in zip([first, *later], later, strict=False)
    ]
    return steps + [(later[-1], later[-1], False, False)] * (not path.moves[-1].terminated)


def experience_of(columns, layout):
    before, after, is_step, goes_on = (
        np.array([[row[i] for row in column] for column in columns], float).swapaxes(0, 1)
        for i in range(4)
    )

    def position(fields):
        time, obs, hidden, ended, action = np.moveaxis(fields[..., :5].astype(np.int32), -1, 0)
        reward = fields[..., 5].astype(np.float32)
        return FiniteState(time, obs, hidden, ended > 0), Seen(time, action, reward, obs)

    (state, now), (next_state, later) = jax.device_put((position(before), position(after)))
    streams = np.random.default_rng(0).integers(2**32, size=(*is_step.shape, 2), dtype=np.uint32)
    layouts = layout(is_step > 0, now.time == 0)
    return Experience(*layouts, goes_on > 0, state, next_state, now, later, streams)


def as_episodes(paths, horizon):
    """A column for each path, padded."""
    padding = ((1, 0, 0, False, 0, 0.0),) * 2 + (False, False)
    columns = [rows_of(path) for path in paths]

    def spans(is_step, firsts):
        lengths = is_step.sum(axis=0), np.array(list(map(len, columns)))
        return [Span(jax.numpy.asarray(each), horizon + 1, Pace(512, 1)) for each in lengths]

    return experience_of([(rows + [padding] * horizon)[: horizon + 1] for rows in columns], spans)


def blocks(is_step, firsts):
    return [
        Block(jax.numpy.asarray(is_real), firsts, Pace(1, 1, 64))
        for is_real in (is_step, is_step | True)
    ]


def as_blocks(paths, horizon, cuts):
    """Two blocks, with a column for each path. It has `cuts[i]` steps in the first block."""
    filler = ((0, 0, 0, False, 0, 0.0), (1, 0, 0, True, 0, 0.0), True, False)
    streams = [
        [filler] * (horizon - cut) + rows_of(path) + [filler] * 2 * horizon
        for path, cut in zip(paths, cuts, strict=True)
    ]

    def block(start):
        ends = [(rows[start + horizon][0],) * 2 + (False, False) for rows in streams]
        columns = [[*rows[start:][:horizon], end] for rows, end in zip(streams, ends, strict=True)]
        return experience_of(columns, blocks)

    return block(0), block(horizon)


def played(experience, num_actions):
    logits = np.zeros((*experience.goes_on.shape, num_actions), np.float32)
    return experience, experience.now, Move(experience.next.action, None, logits, None)
