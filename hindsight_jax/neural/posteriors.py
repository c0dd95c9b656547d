"""Hindsight at one row of experience: q_t, and the way back from values of Z_{t+1} to Z_t.

`expect(f)[z]` is E[f(Z_{t+1}) | Z_t = z, all that was played], which a TD target for z needs.
"""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp

from hindsight_jax.filtering import recentre
from hindsight_jax.hindsight import combine
from hindsight_jax.neural.experience import Experience
from hindsight_jax.rows import shifted


class Fixed(NamedTuple):
    """Of a hidden part that never changes."""

    weights: jax.Array

    def expect(self, values: jax.Array) -> jax.Array:
        return values


class Marginals(NamedTuple):
    """Where nothing says how Z_t and Z_{t+1} go together. Targets keep their mean under q_t."""

    weights: jax.Array
    later_weights: jax.Array

    @classmethod
    def of(cls, weights: jax.Array) -> Marginals:
        return cls(weights, shifted(weights, -1))

    def expect(self, values: jax.Array) -> jax.Array:
        return jnp.full_like(values, jnp.sum(self.later_weights * values))


class Smoothed(NamedTuple):
    weights: jax.Array
    evidence: Any
    later_log_beta: jax.Array

    def expect(self, values: jax.Array) -> jax.Array:
        # The derivative of log Σ p β e^{εf} in ε is the mean of f under p β.
        _, means = jax.jvp(self.evidence.backward, (self.later_log_beta,), (values,))
        return jnp.where(self.weights > 0, means, 0)


Posteriors = Fixed | Marginals | Smoothed


def is_impossible(weights: jax.Array) -> jax.Array:
    """Where the model cannot produce what was played."""
    return weights.sum(axis=-1) == 0


def certain(experience: Experience) -> Fixed:
    """For a critic that has one value, and not one for each z."""
    return Fixed(jnp.ones((*experience.goes_on.shape, 1)))


def smooth_rows(
    experience: Experience, starts: jax.Array, evidence: Any, carried: Any
) -> tuple[Smoothed, jax.Array]:
    """Forward and backward, as far as the experience goes, and the filter's carry at its end.

    `starts` are the log weights of Z_0, wherever an episode begins.
    """

    def filter_(log_alpha: jax.Array, row: Any) -> tuple[jax.Array, jax.Array]:
        time, start, evidence = row
        log_alpha = jnp.where(time == 0, recentre(start), log_alpha)
        return recentre(evidence.forward(log_alpha)), log_alpha

    def look_back(later: jax.Array, row: Any) -> tuple[jax.Array, Any]:
        is_step, log_alpha, evidence = row
        log_beta, weights = combine(log_alpha, jnp.where(is_step, evidence.backward(later), 0))
        return log_beta, (weights, later)

    rows, zeros = experience.rows, jnp.zeros_like(starts[0])
    log_alphas = rows.scan(filter_, zeros, (experience.now.time, starts, evidence), carried=carried)
    known = experience.steps.is_real, log_alphas, evidence
    weights, later = rows.scan(look_back, zeros, known, reverse=True)
    return Smoothed(weights, evidence, later), log_alphas[-1]
