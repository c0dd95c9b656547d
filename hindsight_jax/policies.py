"""Tabular softmax policies. Each keeps one row of parameters per observation."""

from dataclasses import dataclass
from typing import Any

import jax
import jax.numpy as jnp

from hindsight_jax.finite import FiniteEnv
from hindsight_jax.short_axes import total


class Policy:
    """A policy is hashable and holds no arrays."""

    uses_belief: bool = False

    def init(self, env: FiniteEnv) -> Any:
        """The first θ: an array or a tree of them, with observations on the leading axis."""
        raise NotImplementedError

    def logits(self, row: Any, belief: jax.Array) -> jax.Array:
        """[A] logits from θ[O_t]. The belief is None unless `uses_belief`."""
        raise NotImplementedError


@dataclass(frozen=True)
class ReactivePolicy(Policy):
    """A softmax over θ[o]."""

    def init(self, env: FiniteEnv) -> jax.Array:
        return jnp.zeros((env.num_observations, env.num_actions))

    def logits(self, row: jax.Array, belief: jax.Array) -> jax.Array:
        return row


@dataclass(frozen=True)
class BeliefPolicy(Policy):
    """A softmax over Σ_z b_t(z) θ[o, z]."""

    uses_belief = True

    def init(self, env: FiniteEnv) -> jax.Array:
        return jnp.zeros((env.num_observations, env.num_hidden, env.num_actions))

    def logits(self, row: jax.Array, belief: jax.Array) -> jax.Array:
        return total(belief[:, None] * row)


POLICIES: dict[str, Policy] = {"reactive": ReactivePolicy(), "belief": BeliefPolicy()}
