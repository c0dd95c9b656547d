"""Random draws that are addressed by a counter, so that no schedule can change them."""

import itertools

import jax
import jax.numpy as jnp
from jax.extend.random import threefry2x32_p
from jax.typing import ArrayLike

from hindsight_jax.short_axes import SHORT

_PAST_ANY_HORIZON = 2**30
# Added to a time, these give further keys that no other draw has.
FOR_ACTING, FOR_LEARNING = 2**28, 2**29


def uniform_pairs(
    stream: jax.Array, episode: ArrayLike, time: ArrayLike
) -> tuple[jax.Array, jax.Array]:
    """Two independent uniforms in (0, 1) for each time, from a stream of two uint32 words."""
    first, second = _hash(stream, episode, time)
    return _to_unit_interval(first), _to_unit_interval(second)


def keys_at(stream: jax.Array, episode: ArrayLike, time: ArrayLike) -> jax.Array:
    """A JAX key for each time, independent of that time's uniforms."""
    words = _hash(stream, episode, jnp.asarray(time) + _PAST_ANY_HORIZON)
    return jax.random.wrap_key_data(jnp.stack(words, axis=-1), impl="threefry2x32")


def streams_at(stream: jax.Array, episode: ArrayLike, time: ArrayLike) -> jax.Array:
    """A further stream for each time, for learning. Unlike a key, it may be read many times."""
    return jnp.stack(_hash(stream, episode, jnp.asarray(time) + FOR_LEARNING), axis=-1)


def _hash(stream: jax.Array, episode: ArrayLike, time: ArrayLike) -> list[jax.Array]:
    counters = (jnp.asarray(counter).astype(jnp.uint32) for counter in (episode, time))
    # Stacking maps all four words alike under vmap. The hash's CPU lowering fails otherwise.
    return threefry2x32_p.bind(*jnp.stack(jnp.broadcast_arrays(stream[0], stream[1], *counters)))


def _to_unit_interval(bits: jax.Array) -> jax.Array:
    # Midpoints exclude 0, which would give a vanishing first choice the chance 2**-23.
    return ((bits >> 9).astype(jnp.int32).astype(jnp.float32) + 0.5) * 2.0**-23


def pick(weights: jax.Array, uniform: jax.Array) -> jax.Array:
    """An index drawn in proportion to `weights`. A zero weight is never drawn."""
    if len(weights) == 1:
        return jnp.int32(0)
    if len(weights) <= SHORT:
        *bounds, total = itertools.accumulate(weights)
        index = sum((uniform * total >= bound).astype(jnp.int32) for bound in bounds)
    else:
        # A cumsum is summed as a tree, so rounding can make it rise across a zero weight.
        cumulative = jnp.where(weights > 0, jnp.cumsum(weights), 0)
        index = jnp.argmax(cumulative > uniform * cumulative.max()).astype(jnp.int32)
    # XLA would otherwise repeat the draw for each reader, and copies may round differently.
    return jax.lax.optimization_barrier(index)
