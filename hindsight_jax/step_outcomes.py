"""The things that can happen in one step, with their probabilities."""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp

from hindsight_jax.draws import pick
from hindsight_jax.rows import get_row


class Outcomes(NamedTuple):
    """The K things that can happen next. Build it with `outcomes`."""

    prob: Any  # [K]
    obs: Any  # [K]
    hidden: Any  # [K], or None where the hidden part never changes
    reward: Any  # [K]
    terminated: Any  # [K]

    def draw(self, uniform: jax.Array) -> Outcomes:
        return get_row(self, pick(self.prob, uniform))

    def take(self, index: Any) -> Outcomes:
        return Outcomes(*(field[index] for field in self))


def outcomes(
    *,
    obs: Any,
    hidden: Any = None,
    prob: Any = 1.0,
    reward: Any = 0.0,
    terminated: Any = False,
) -> Outcomes:
    """List outcomes. Each argument has one value per outcome, or one value for them all.

    Leave `hidden` out of a step whose hidden part never changes: inference is then cheaper.
    """
    listed = Outcomes(
        prob=jnp.asarray(prob, float),
        obs=jnp.asarray(obs, jnp.int32),
        hidden=None if hidden is None else jnp.asarray(hidden, jnp.int32),
        reward=jnp.asarray(reward, float),
        terminated=jnp.asarray(terminated, bool),
    )
    shape = jnp.broadcast_shapes((1,), *(field.shape for field in jax.tree.leaves(listed)))
    if len(shape) != 1:
        raise ValueError(f"outcomes take scalars and vectors, not the shape {shape}")
    return jax.tree.map(lambda field: jnp.broadcast_to(field, shape), listed)
