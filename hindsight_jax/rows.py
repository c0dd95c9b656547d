"""Reading and writing parts of an array, or of every array in a tree.

`array.at[i]` lowers to a scatter, which can keep a CPU loop from compiling as one kernel.
"""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jax.typing import ArrayLike


def get_row[Tree](tree: Tree, *index: ArrayLike) -> Tree:
    """`array[index]`, for scalar indices that are not negative."""
    corner = _corner(index, tree)

    def get(array: jax.Array) -> jax.Array:
        rest = array.shape[len(index) :]
        sizes = (1,) * len(index) + rest
        return lax.reshape(lax.dynamic_slice(array, corner[: array.ndim], sizes), rest)

    return jax.tree.map(get, tree)


def set_row[Tree](tree: Tree, *index: ArrayLike, to: Tree) -> Tree:
    rows = jax.tree.map(lambda row: jnp.expand_dims(row, range(len(index))), to)
    return set_rows(tree, *index, to=rows)


def set_rows[Tree](tree: Tree, *start: ArrayLike, to: Tree) -> Tree:
    corner = _corner(start, tree)
    return jax.tree.map(
        lambda array, rows: lax.dynamic_update_slice(array, rows, corner[: array.ndim]),
        tree,
        to,
    )


def blank_rows[Tree](row: Tree, count: int) -> Tree:
    """Zeros for `count` rows, each shaped like `row`."""
    return jax.tree.map(lambda leaf: jnp.zeros((count, *leaf.shape), leaf.dtype), row)


def select[Tree](condition: jax.Array, chosen: Tree, otherwise: Tree) -> Tree:
    return jax.tree.map(lambda x, y: jnp.where(condition, x, y), chosen, otherwise)


def masked[Tree](condition: jax.Array, tree: Tree) -> Tree:
    """Zero wherever the condition, which is by the leading axes, fails."""

    def mask(leaf: jax.Array) -> jax.Array:
        widened = jnp.expand_dims(condition, range(condition.ndim, leaf.ndim))
        return jnp.where(widened, leaf, jnp.zeros_like(leaf))

    return jax.tree.map(mask, tree)


def shifted[Tree](tree: Tree, rows: int) -> Tree:
    """Later by this many rows. Those that fall off come round."""
    return jax.tree.map(lambda leaf: jnp.roll(leaf, rows, axis=0), tree)


def stacked[Tree](first: Tree, second: Tree) -> Tree:
    """The rows of one and then the other."""
    return jax.tree.map(lambda *parts: jnp.concatenate(parts), first, second)


def flattened[Tree](tree: Tree) -> Tree:
    """With the first two axes as one."""
    return jax.tree.map(lambda leaf: lax.collapse(leaf, 0, 2), tree)


def as_rows[Tree](row: Tree) -> Tree:
    return jax.tree.map(lambda leaf: leaf[None], row)


def or_one(unit: jax.Array) -> jax.Array:
    """A scale that is zero until something has been seen."""
    return jnp.where(unit > 0, unit, 1)


def _corner(index: tuple[ArrayLike, ...], tree: Any) -> list[Any]:
    # Unsigned indices spare XLA the handling of negative ones.
    given = [
        np.uint32(i) if isinstance(i, int) else lax.convert_element_type(i, np.uint32)
        for i in index
    ]
    return given + [np.uint32(0)] * max(map(np.ndim, jax.tree.leaves(tree)), default=0)
