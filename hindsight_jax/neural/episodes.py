"""Playing a few episodes side by side with a neural policy, until the last of them ends."""

from dataclasses import dataclass, replace
from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import lax

from hindsight_jax.actions import Categorical
from hindsight_jax.draws import streams_at
from hindsight_jax.neural.blocks import Layout
from hindsight_jax.neural.experience import Experience
from hindsight_jax.neural.network import Network, Seen, Weights
from hindsight_jax.neural.spans import Pace, Span, over_all_runs
from hindsight_jax.playing import Chances, Game
from hindsight_jax.pomdp import FiniteState, step_between
from hindsight_jax.rows import (
    as_rows,
    blank_rows,
    flattened,
    get_row,
    select,
    set_row,
    shifted,
    stacked,
)
from hindsight_jax.trajectory import Step, Trajectory


class Position(NamedTuple):
    state: Any  # the environment's
    seen: Seen


class Move(NamedTuple):
    action: jax.Array  # as drawn, before any clipping
    reward: jax.Array  # zero at padding
    logits: jax.Array  # or whatever else the policy's network gives
    trace: Any  # of the policy


class Episodes(NamedTuple):
    """Arrays by [time, episode]. `positions` go one further than `moves`, to where each ended."""

    positions: Position
    moves: Move
    lengths: jax.Array  # [episode]
    terminated: jax.Array  # [episode] whether it ended by itself, and not by the time limit
    streams: jax.Array  # for the draws of learning


class Played(NamedTuple):
    """Arrays by [time, column], of whole episodes or of a rollout."""

    experience: Experience
    seen: Seen  # the policy's inputs
    moves: Move


@dataclass(frozen=True)
class Player:
    game: Game
    actor: Network

    def play(self, weights: Weights, stream: jax.Array, numbers: jax.Array, pace: Pace) -> Episodes:
        """The episodes with these numbers, which with the stream decide every draw."""
        capacity = pace.capacity(self.game.params.max_steps_in_episode)
        times = jnp.arange(capacity)[:, None]
        drawn = pace.in_strides(self.game.chances(stream, numbers, times))
        start = jax.vmap(lambda number: self.start(stream, number))(numbers)
        first = start, self.first_carries(weights, start)

        def play_step(now: tuple[Position, Any], drawn: Chances) -> tuple[Any, Any]:
            reached, carry, move = jax.vmap(partial(self.step, weights))(*now, drawn)
            return (reached, carry), (now[0], move)

        def play_stride(loop: tuple[Any, ...]) -> tuple[Any, ...]:
            index, now, log = loop
            now, rows = pace.scan(play_step, now, get_row(drawn, index))
            return index + 1, now, set_row(log, index, to=rows)

        def goes_on(loop: tuple[Any, ...]) -> jax.Array:
            position, _ = loop[1]
            return over_all_runs(jnp.any(~jax.vmap(self.is_over)(position)))

        _, rows = jax.eval_shape(partial(pace.scan, play_step), first, get_row(drawn, 0))
        log = blank_rows(rows, capacity // pace.stride)
        strides, (end, _), log = lax.while_loop(goes_on, play_stride, (0, first, log))
        positions, moves = flattened(log)
        positions = set_row(positions, strides * pace.stride, to=end)
        return Episodes(
            positions,
            moves,
            jax.vmap(self.latest)(end.seen).time,
            end.state.terminated.astype(bool),
            streams_at(stream, numbers, times),
        )

    def experience_of(self, episodes: Episodes, bootstraps: jax.Array, pace: Pace) -> Experience:
        """`bootstraps` says of each episode whether something follows its last step."""
        positions, moves, lengths, _, streams = episodes
        steps = Span(lengths, len(moves.reward), pace)
        rows = replace(steps, lengths=lengths + bootstraps)
        goes_on = steps.times + 1 < rows.lengths
        return self.experience(steps, rows, goes_on, positions, shifted(positions, -1), streams)

    def experience(
        self,
        steps: Layout,
        rows: Layout,
        goes_on: jax.Array,
        before: Position,
        after: Position,
        streams: jax.Array,
    ) -> Experience:
        now, later = (jax.vmap(jax.vmap(self.latest))(each.seen) for each in (before, after))
        return Experience(steps, rows, goes_on, before.state, after.state, now, later, streams)

    def first_carries(self, weights: Weights, positions: Position) -> Any:
        return jax.vmap(partial(self.actor.first_carry, weights["history"]))(positions.seen)

    def start(self, stream: jax.Array, number: Any) -> Position:
        state = self.game.start(stream, number)
        return Position(state, self.first_seen(self.game.env.get_obs(state)))

    def seen_along(self, states: Any, actions: Any, rewards: Any) -> Seen:
        """The inputs at each of a history's stacked states, which has one action fewer."""
        observations = jax.vmap(self.game.env.get_obs)(states)
        first, later = get_row(observations, 0), jax.tree.map(lambda leaf: leaf[1:], observations)
        seen = self.first_seen(first)
        _, rest = lax.scan(
            lambda seen, step: (self.next_seen(seen, *step),) * 2, seen, (actions, rewards, later)
        )
        return stacked(as_rows(seen), rest)

    def trajectory(self, positions: Position, moves: Move, length: jax.Array) -> Trajectory:
        """One of the `Episodes`, in the form that metrics take."""
        game, now, after = self.game, positions.state, shifted(positions.state, -1)
        actions = jax.vmap(game.actions.applied)(moves.action)
        if isinstance(now, FiniteState):
            steps = step_between(now, actions, moves.reward, after, hidden=now.hidden)
        else:
            obs, next_obs = map(jax.vmap(game.env.get_obs), (now, after))
            steps = Step(obs, actions, moves.reward, next_obs, after.terminated, hidden=now)
        discount = jnp.asarray(game.params.discount, float)
        steps = steps._replace(discounting=discount ** jnp.arange(len(actions), dtype=float))
        if isinstance(game.actions, Categorical):
            steps = steps._replace(action_probs=jax.nn.softmax(moves.logits))
        return replace(Trajectory.of(steps, length), vectorized=True).with_returns(discount)

    def first_seen(self, obs: Any) -> Seen:
        seen = Seen(jnp.int32(0), self.game.actions.blank(), jnp.zeros(()), obs)
        if (window := self.actor.window) is None:
            return seen
        repeated = jax.tree.map(lambda leaf: jnp.repeat(jnp.asarray(leaf)[None], window, 0), seen)
        return repeated._replace(time=jnp.arange(1 - window, 1, dtype=jnp.int32))

    def next_seen(self, seen: Seen, action: jax.Array, reward: jax.Array, obs: Any) -> Seen:
        new = Seen(self.latest(seen).time + 1, action, reward, obs)
        if self.actor.window is None:
            return new
        return jax.tree.map(lambda old, last: jnp.concatenate([old[1:], last[None]]), seen, new)

    def latest(self, seen: Seen) -> Seen:
        return seen if self.actor.window is None else get_row(seen, self.actor.window - 1)

    def is_over(self, position: Position) -> jax.Array:
        # By our own count, so that no environment can keep a run from getting anywhere.
        time = self.latest(position.seen).time
        return self.game.is_over(jnp.logical_and(position.state.terminated, time > 0), time)

    def step(
        self, weights: Weights, position: Position, carry: Any, drawn: Chances
    ) -> tuple[Position, Any, Move]:
        carry, logits, trace = self.actor.step(weights, carry, position.seen, None)
        action, state, reward = self.game.step(position.state, logits, drawn)
        is_over = self.is_over(position)
        reward = jnp.where(is_over, 0, reward)
        applied = self.game.actions.applied(action)
        seen = self.next_seen(position.seen, applied, reward, self.game.env.get_obs(state))
        reached = select(is_over, position, Position(state, seen))
        return reached, carry, Move(action, reward, logits, trace)
