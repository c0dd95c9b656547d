"""Loops over a rollout of fixed length, in whose columns one episode follows another.

A `Block` has the methods of a `Span`, so networks, smoothing and returns are written once for both.
"""

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
from flax import struct
from jax import lax

from hindsight_jax.neural.spans import Pace, Span, Tiled
from hindsight_jax.rows import get_row, masked, select


class Block(Tiled, struct.PyTreeNode):
    is_real: jax.Array  # [time, column]
    firsts: jax.Array  # [time, column] whether an episode begins there
    pace: Pace = struct.field(pytree_node=False)

    def fold[Carry](
        self, add: Callable[[Carry, Any, jax.Array], tuple[Carry, Any]], total: Carry, steps: Any
    ) -> tuple[Carry, Any]:
        """Nearly all rows are real, so none are packed. A CPU's tiles stay in its cache."""
        rows = self.is_real.size
        most = max(int(rows / self.pace.block_tile), 1)
        count = max(each for each in range(1, most + 1) if rows % each == 0)

        def add_tile(total: Carry, tile: tuple[Any, jax.Array]) -> tuple[Carry, Any]:
            total, outputs = add(total, *tile)
            return total, masked(tile[1], outputs)

        tiles = _regrouped((steps, self.is_real), count, rows // count)
        total, outputs = lax.scan(add_tile, total, tiles)
        return total, _regrouped(outputs, *self.is_real.shape)

    def scan[Carry](
        self,
        move: Callable[[Carry, Any], tuple[Carry, Any]],
        start: Carry,
        steps: Any,
        reverse: bool = False,
        carried: Any = None,
    ) -> Any:
        """Each episode begins from `start`. One that began before the block has `carried`."""

        def move_on(carry: Carry, start: Carry, restarts: jax.Array, step: Any) -> Any:
            return move(select(restarts, start, carry), step)

        def move_all(carry: Carry, row: Any) -> tuple[Carry, Any]:
            return jax.vmap(move_on)(carry, start, *row)

        def move_and_read(state: tuple[Carry, Any], time: jax.Array) -> tuple[Any, Any]:
            carry, outputs = move_all(*state)
            return (carry, get_row(rows, time + 1)), outputs

        first = start if carried is None else carried
        if reverse:
            rows = self._lasts, steps
            return self.pace.scan(move_all, first, rows, reverse=True)[1]
        # A row is read one turn ahead, as in a `Span`. Going back, that costs more than it gains.
        rows, times = (self.firsts, steps), jnp.arange(len(self.firsts))
        return self.pace.scan(move_and_read, (first, get_row(rows, 0)), times)[1]

    def reversed(self) -> Block:
        return self.replace(is_real=self.is_real[::-1], firsts=self._lasts[::-1])

    def flip(self, steps: Any) -> Any:
        return jax.tree.map(lambda leaf: leaf[::-1], masked(self.is_real, steps))

    @property
    def _lasts(self) -> jax.Array:
        goes_on = jnp.pad((self.is_real & ~self.firsts)[1:], [(0, 1), (0, 0)])
        return ~(self.is_real & goes_on)


Layout = Span | Block


def _regrouped(steps: Any, *leading: int) -> Any:
    return jax.tree.map(lambda leaf: leaf.reshape(*leading, *leaf.shape[2:]), steps)
