"""Loops over the real steps of a few episodes, which lie padded in [time, episode] arrays."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import lax

from hindsight_jax import kernel
from hindsight_jax.rows import blank_rows, flattened, get_row, masked, set_row

UNROLLS = True  # It changes only the speed.


class Pace(NamedTuple):
    """How much work a loop does between asking whether any is left. It changes only rounding."""

    tile: int  # steps that go through a network at once
    stride: int  # steps in time
    block_tile: float = math.inf  # the least rows of a `Block` that go through at once

    def capacity(self, horizon: int) -> int:
        """Room for an episode's steps and its final observation."""
        return -(-horizon // self.stride) * self.stride + self.stride

    def in_strides(self, steps: Any) -> Any:
        """An accelerator pays for each read and write, so a loop takes a stride's rows at once."""
        return jax.tree.map(
            lambda leaf: leaf.reshape(len(leaf) // self.stride, self.stride, *leaf.shape[1:]), steps
        )

    def scan[Carry](
        self, move: Any, start: Carry, steps: Any, reverse: bool = False
    ) -> tuple[Carry, Any]:
        """`lax.scan`, unrolled by a stride."""
        return lax.scan(move, start, steps, reverse=reverse, unroll=self.stride if UNROLLS else 1)


PACES = {"cpu": Pace(tile=16, stride=1, block_tile=128), "accelerator": Pace(tile=64, stride=10)}


@jax.custom_batching.custom_vmap
def over_all_runs(count: jax.Array) -> jax.Array:
    """The count itself, but under vmap the largest of them.

    A mapped loop whose length differed by run would select between whole buffers at every step.
    """
    return count


@over_all_runs.def_vmap
def _largest(size: int, mapped: list[bool], counts: jax.Array) -> tuple[jax.Array, bool]:
    return over_all_runs(counts.max(axis=0) if mapped[0] else counts), False


class Tiled:
    """A layout that passes its real steps to a function in tiles."""

    def fold(self, add: Any, total: Any, steps: Any) -> tuple[Any, Any]:
        raise NotImplementedError

    def map(self, function: Callable[..., Any], *steps: Any) -> Any:
        """The function of each real step. Its outputs at padding are zero."""
        return self.fold(lambda _, tile, __: (None, jax.vmap(function)(*tile)), None, steps)[1]


@dataclass(frozen=True)
class Span(Tiled):
    """The first `lengths[e]` steps of each episode e."""

    lengths: jax.Array
    capacity: int
    pace: Pace

    @property
    def times(self) -> jax.Array:
        return jnp.arange(self.capacity, dtype=jnp.int32)[:, None]

    @property
    def is_real(self) -> jax.Array:
        return self.times < self.lengths

    def fold[Carry](
        self, add: Callable[[Carry, Any, jax.Array], tuple[Carry, Any]], total: Carry, steps: Any
    ) -> tuple[Carry, Any]:
        """Pass the real steps to `add`, packed into tiles, with which of a tile's rows count.

        It returns the new total, and an output for each row.
        """
        size, tiles = self.capacity * len(self.lengths), self._tiles()
        flat = flattened(steps)

        def take(index: Any, total: Carry) -> tuple[jax.Array, Carry, Any]:
            places = get_row(tiles, index)
            counts = places < size
            # The last tile is filled up with a real step, so that it holds nothing undefined.
            sources = jnp.where(counts, places, 0)
            rows = jax.tree.map(lambda leaf: leaf.at[sources].get(mode="promise_in_bounds"), flat)
            return places, *add(total, rows, counts)

        def add_tile(index: jax.Array, carry: tuple[Carry, Any]) -> tuple[Carry, Any]:
            places, total, rows = take(index, carry[0])
            return total, jax.tree.map(
                lambda leaf, new: leaf.at[places].set(new, mode="drop"), carry[1], rows
            )

        shapes = jax.eval_shape(lambda: get_row(take(0, total)[2], 0))
        count = over_all_runs(-(-self.lengths.sum() // self.pace.tile))
        total, outputs = lax.fori_loop(0, count, add_tile, (total, blank_rows(shapes, size)))
        return total, jax.tree.map(
            lambda leaf: leaf.reshape(self.capacity, -1, *leaf.shape[1:]), outputs
        )

    def scan[Carry](
        self,
        move: Callable[[Carry, Any], tuple[Carry, Any]],
        start: Carry,
        steps: Any,
        reverse: bool = False,
        carried: Any = None,  # Only a block has episodes that began before it.
    ) -> Any:
        """The outputs of `lax.scan` on each episode, to the longest's end or a bit further."""
        pace, steps = self.pace, self.pace.in_strides(steps)
        strides = over_all_runs(-(-self.lengths.max() // pace.stride))
        first, direction = (strides - 1, -1) if reverse else (0, 1)
        take_stride = partial(pace.scan, jax.vmap(move), reverse=reverse)

        def move_on(count: jax.Array, state: tuple[Carry, Any, Any]) -> tuple[Carry, Any, Any]:
            carry, rows, outputs = state
            index = first + direction * count
            carry, output = take_stride(carry, rows)
            # Read ahead. Fused with its reader, the read stops a CPU from vectorising.
            return carry, get_row(steps, index + direction), set_row(outputs, index, to=output)

        _, shapes = jax.eval_shape(take_stride, start, get_row(steps, 0))
        state = start, get_row(steps, first), blank_rows(shapes, self.capacity // pace.stride)
        return flattened(kernel.fori_loop(strides, move_on, state)[2])

    def reversed(self) -> Span:
        """Where the steps lie after `flip`."""
        return self

    def flip(self, steps: Any) -> Any:
        """Each episode's steps, from its last to its first."""
        sources = jnp.maximum(self.lengths - 1 - self.times, 0), jnp.arange(len(self.lengths))
        return masked(self.is_real, jax.tree.map(lambda leaf: leaf[sources], steps))

    def _tiles(self) -> jax.Array:
        """[tiles, tile] the flat places of the real steps, and then a place past all of them."""
        real, tile = self.is_real.ravel(), self.pace.tile
        size = -(-real.size // tile) * tile
        return jnp.flatnonzero(real, size=size, fill_value=real.size).reshape(-1, tile)
