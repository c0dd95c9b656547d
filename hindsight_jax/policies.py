"""Tabular softmax policies. Each keeps one row of parameters per observation."""

from dataclasses import dataclass
from typing import Any

import jax
import jax.numpy as jnp

from hindsight_jax.emittable import LIBRARY_REDUCTION_SIZE
from hindsight_jax.errors import InputError, find_part
from hindsight_jax.pomdp import POMDP
from hindsight_jax.short_axes import total


class Policy:
    """A policy is hashable and holds no arrays."""

    uses_belief: bool = False

    def init(self, env: POMDP) -> Any:
        """The first θ: an array or a tree of them, with observations on the leading axis."""
        raise NotImplementedError

    def logits(self, row: Any, belief: jax.Array) -> jax.Array:
        """[A] logits from θ[O_t]. The belief is None unless `uses_belief`."""
        raise NotImplementedError

    def start_memory(self, obs: jax.Array) -> Any:
        """The memory after O_0: an array or a tree of them.

        A policy that has one is given it in `logits`, in place of the belief.
        """
        return None

    def remember(self, memory: Any, action: jax.Array, reward: Any, next_obs: jax.Array) -> Any:
        """The next memory. The reward is None where the environment does not show it."""
        return memory

    @property
    def has_memory(self) -> bool:
        return type(self).start_memory is not Policy.start_memory

    def logits_given(self, row: Any, belief: Any, memory: Any) -> jax.Array:
        return self.logits(row, memory if self.has_memory else belief)


@dataclass(frozen=True)
class ReactivePolicy(Policy):
    """A softmax over θ[o]."""

    def init(self, env: POMDP) -> jax.Array:
        return jnp.zeros((env.num_observations, env.num_actions))

    def logits(self, row: jax.Array, belief: jax.Array) -> jax.Array:
        return row


@dataclass(frozen=True)
class BeliefPolicy(Policy):
    """A softmax over Σ_z b_t(z) θ[o, z], where hidden values of one group share their θ."""

    uses_belief = True

    def init(self, env: POMDP) -> jax.Array:
        return jnp.zeros((env.num_observations, env.num_belief_groups, env.num_actions))

    def logits(self, row: jax.Array, belief: jax.Array) -> jax.Array:
        by_group = total(belief.reshape(len(row), -1).T)
        if row.size >= LIBRARY_REDUCTION_SIZE:  # That library's sums are many times slower.
            return jnp.matmul(by_group, row, precision="highest")
        return total(by_group[:, None] * row)


POLICIES: dict[str, Policy] = {"reactive": ReactivePolicy(), "belief": BeliefPolicy()}


def find_policy(choice: str | Policy) -> Policy:
    policy: Policy = find_part("policy", choice, POLICIES, Policy)
    if policy.uses_belief and policy.has_memory:
        raise InputError(f"{type(policy).__name__} may use the belief or a memory, but not both")
    return policy
