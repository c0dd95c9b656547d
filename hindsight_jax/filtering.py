"""The exact filter: Pr(Z_t | H_t), one step at a time."""

from dataclasses import dataclass
from typing import Any

import jax
import jax.numpy as jnp

from hindsight_jax.finite import FiniteEnv, FiniteParams, Outcomes
from hindsight_jax.short_axes import largest, total
from hindsight_jax.trajectory import Step

# Up to this many (outcome, hidden value) pairs, a mask is faster than a scatter.
_FEW_PAIRS = 2048
# Rewards computed in two places may be rounded differently. This allows a few float32 roundings.
_REWARD_TOLERANCE = 2.0**-21


@dataclass(frozen=True)
class Filter:
    """Carries log weights, so that a hidden value stays possible however unlikely it gets."""

    model: FiniteEnv
    params: FiniteParams
    uses_rewards: bool

    def start(self, obs: jax.Array) -> jax.Array:
        """The carry for Z_0, given O_0."""
        listed = self.model.checked_start(self.params)
        log_probs = jnp.where(listed.obs == obs, jnp.log(listed.prob), -jnp.inf)
        return recentre(self._log_sum_by_hidden(log_probs, listed.hidden))

    def update(self, carry: jax.Array, step: Step) -> jax.Array:
        """The carry for Z_{t+1}, from that for Z_t."""
        log_probs, next_hidden = self.weigh(step)
        joint = carry[:, None] + log_probs
        if next_hidden is None:
            return recentre(log_sum(joint))
        return recentre(self._log_sum_by_hidden(joint, next_hidden))

    def belief(self, carry: jax.Array) -> jax.Array:
        """[Z] probabilities, or zeros once the history is impossible."""
        return _normalise(jnp.exp(carry))

    def weigh(self, step: Step) -> tuple[jax.Array, Any]:
        """From each Z_t, the log probability of each outcome that fits the step, and its Z_{t+1}.

        Both are [Z, K]. The second is None if the hidden part is fixed.
        """
        listed, fits = self._compare(step)
        return jnp.where(fits, jnp.log(listed.prob), -jnp.inf), listed.hidden

    def _compare(self, step: Step) -> tuple[Outcomes, jax.Array]:
        """The outcomes from each Z_t, and which show the step's observation, ending and reward."""
        every_hidden = jnp.arange(self.model.num_hidden, dtype=jnp.int32)
        listed = jax.vmap(lambda z: self.model.dynamics(step.obs, z, step.action, self.params))(
            every_hidden
        )
        fits = (listed.obs == step.next_obs) & (listed.terminated == step.terminated)
        if self.uses_rewards:
            fits &= abs(listed.reward - step.reward) <= _REWARD_TOLERANCE * abs(step.reward)
        return listed, fits

    def _log_sum_by_hidden(self, log_terms: jax.Array, hidden: Any) -> jax.Array:
        log_terms, hidden, size = log_terms.ravel(), hidden.ravel(), self.model.num_hidden
        if hidden.size * size <= _FEW_PAIRS:
            return log_sum(jnp.where(hidden == jnp.arange(size)[:, None], log_terms, -jnp.inf))
        peak = _finite(jax.ops.segment_max(log_terms, hidden, size))
        scaled = jnp.exp(log_terms - peak[hidden])
        return peak + jnp.log(jax.ops.segment_sum(scaled, hidden, size))


class EliminationFilter(Filter):
    """For a fixed hidden part that decides every step: evidence can only rule values out.

    No weight ever shrinks, so the carry can be the weights themselves, which is much faster.
    """

    def start(self, obs: jax.Array) -> jax.Array:
        return jnp.exp(super().start(obs))

    def update(self, carry: jax.Array, step: Step) -> jax.Array:
        _, fits = self._compare(step)
        return jnp.where(fits[:, 0], carry, 0)

    def belief(self, carry: jax.Array) -> jax.Array:
        return _normalise(carry)


def exact_filter(model: FiniteEnv, params: FiniteParams, uses_rewards: bool) -> Filter:
    """The fastest filter that is exact for the model."""
    eliminates = model.hidden_is_fixed(params) and model.outcome_shapes(params).prob.size == 1
    return (EliminationFilter if eliminates else Filter)(model, params, uses_rewards)


def log_sum(log_terms: jax.Array) -> jax.Array:
    """log Σ exp over the last axis."""
    return log_terms[..., 0] if log_terms.shape[-1] == 1 else jax.nn.logsumexp(log_terms, axis=-1)


def recentre(log_weights: jax.Array) -> jax.Array:
    """Shift the largest log weight to 0, where floats are most precise."""
    return log_weights - _finite(largest(log_weights))


def _normalise(weights: jax.Array) -> jax.Array:
    return weights / (total(weights) + (total(weights) == 0))


def _finite(peak: jax.Array) -> jax.Array:
    return jnp.maximum(peak, jnp.finfo(peak.dtype).min)
