"""Sums and maxima over the leading axis, which is usually as short as the actions or the worlds.

Written out term by term they fuse with their neighbours. As reductions, each would be a kernel of
its own on an accelerator, at every step.
"""

from functools import reduce

import jax
import jax.numpy as jnp

SHORT = 8


def total(terms: jax.Array) -> jax.Array:
    return reduce(jnp.add, terms) if len(terms) <= SHORT else terms.sum(axis=0)


def largest(terms: jax.Array) -> jax.Array:
    return reduce(jnp.maximum, terms) if len(terms) <= SHORT else terms.max(axis=0)
