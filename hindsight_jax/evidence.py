"""What one observed step says about Z_t and Z_{t+1}, as a pair of maps on log weights."""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp

from hindsight_jax.short_axes import largest, total

# Rewards computed in two places may be rounded differently. This allows a few float32 roundings.
REWARD_TOLERANCE = 2.0**-21
# Up to this many (term, group) pairs, a mask is faster than a scatter.
_FEW_PAIRS, _FEW_PAIRS_ON_A_CPU = 2048, 512


class Branches(NamedTuple):
    """K ways on from each hidden value. One that does not fit the step has a log prob of −∞."""

    log_probs: jax.Array  # [Z, K]
    next_hidden: Any  # [Z, K], or None if the hidden part is fixed

    def forward(self, log_alpha: jax.Array) -> jax.Array:
        joint = log_alpha[:, None] + self.log_probs
        if self.next_hidden is None:
            return log_sum(joint)
        return log_sum_by(self.next_hidden, joint, len(log_alpha))

    def backward(self, log_beta: jax.Array) -> jax.Array:
        later = log_beta[:, None] if self.next_hidden is None else log_beta[self.next_hidden]
        return log_sum(self.log_probs + later)


class Pools(NamedTuple):
    """Hidden values that have the same ways on make a pool, which is a source of its own."""

    members: jax.Array  # [P] the hidden values that are in one. Padding has a pool to itself.
    pool_of: jax.Array  # [P] counted from 0
    source_of: jax.Array  # [Z] each hidden value itself, or Z plus its pool


class SharedBranches(NamedTuple):
    """M ways on in all, each from a hidden value or from a pool of them."""

    fits: jax.Array  # [Z] whether the step could have come from this hidden value at all
    pools: Pools | None
    source: jax.Array  # [M]
    log_probs: jax.Array  # [M]
    next_hidden: jax.Array  # [M]

    def forward(self, log_alpha: jax.Array) -> jax.Array:
        sources = jnp.where(self.fits, log_alpha, -jnp.inf)
        if self.pools is not None:
            members, pool_of, _ = self.pools
            sources = jnp.append(sources, log_sum_by(pool_of, sources[members], self._num_pools))
        return log_sum_by(self.next_hidden, sources[self.source] + self.log_probs, len(log_alpha))

    def backward(self, log_beta: jax.Array) -> jax.Array:
        terms = self.log_probs + log_beta[self.next_hidden]
        sums = log_sum_by(self.source, terms, len(log_beta) + self._num_pools)
        return jnp.where(self.fits, sums[self.pools.source_of] if self.pools else sums, -jnp.inf)

    @property
    def _num_pools(self) -> int:
        """At most, since each has two members or more."""
        return len(self.pools.members) // 2 + 1 if self.pools else 0


Evidence = Branches | SharedBranches


def same_reward(listed: jax.Array, received: jax.Array) -> jax.Array:
    return abs(listed - received) <= REWARD_TOLERANCE * abs(received)


def log_sum(log_terms: jax.Array) -> jax.Array:
    """log Σ exp over the last axis."""
    return log_terms[..., 0] if log_terms.shape[-1] == 1 else jax.nn.logsumexp(log_terms, axis=-1)


def log_sum_by(groups: Any, log_terms: jax.Array, size: int) -> jax.Array:
    """[size] log Σ exp over the terms of each group."""
    log_terms, groups = log_terms.ravel(), groups.ravel()
    if groups.size * size <= (
        _FEW_PAIRS_ON_A_CPU if jax.default_backend() == "cpu" else _FEW_PAIRS
    ):
        member = groups[:, None] == jnp.arange(size)
        peak = finite(largest(jnp.where(member, log_terms[:, None], -jnp.inf)))
        scaled = jnp.exp(log_terms - peak[groups])
        return peak + jnp.log(total(jnp.where(member, scaled[:, None], 0)))
    peak = finite(jax.ops.segment_max(log_terms, groups, size))
    return peak + jnp.log(jax.ops.segment_sum(jnp.exp(log_terms - peak[groups]), groups, size))


def finite(peak: jax.Array) -> jax.Array:
    return jnp.maximum(peak, jnp.finfo(peak.dtype).min)
