"""Bootstrapped returns."""

import jax
import jax.numpy as jnp
from jax.typing import ArrayLike

from hindsight_jax.neural.spans import Span


def lambda_returns(
    span: Span, rewards: jax.Array, values: jax.Array, discount: ArrayLike, td_lambda: ArrayLike
) -> jax.Array:
    """Ĝ_t = R_t + γ ((1 − λ) V_{t+1} + λ Ĝ_{t+1}), with Ĝ = V after an episode's last step.

    Arrays are by [time, episode]. That last V is zero if nothing follows.
    """
    errors = rewards + discount * jnp.roll(values, -1, axis=0) - values
    advantages = span.scan(
        lambda later, error: (error + discount * td_lambda * later,) * 2,
        jnp.zeros_like(errors[0]),
        jnp.where(span.is_real, errors, 0),
        reverse=True,
    )
    return values + advantages
