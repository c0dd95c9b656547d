"""A policy's distribution over actions, given the outputs of its table or network."""

import math
from dataclasses import dataclass
from typing import Any

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
from gymnax.environments import spaces

from hindsight_jax.draws import pick
from hindsight_jax.errors import InputError
from hindsight_jax.layers import Linear, normal_with
from hindsight_jax.short_axes import largest, total


@dataclass(frozen=True)
class Categorical:
    """The outputs are logits."""

    count: int

    draws_from_keys = False

    def output_layer(self, gain: float) -> nn.Module:
        return Linear(self.count, normal_with(gain**2))

    def blank(self) -> jax.Array:
        return jnp.int32(0)

    def draw(self, logits: jax.Array, uniform: jax.Array) -> jax.Array:
        return pick(_odds(logits), uniform)

    def probs(self, logits: jax.Array) -> jax.Array:
        return _odds(logits) / total(_odds(logits))

    def applied(self, action: jax.Array) -> jax.Array:
        return action

    def log_prob(self, logits: jax.Array, action: jax.Array) -> jax.Array:
        return jnp.sum(jax.nn.log_softmax(logits), where=jnp.arange(self.count) == action)

    def entropy(self, logits: jax.Array) -> jax.Array:
        log_probs = jax.nn.log_softmax(logits)
        return -jnp.sum(jnp.exp(log_probs) * log_probs)


class _MeansAndSpreads(nn.Module):
    means: nn.Module

    @nn.compact
    def __call__(self, features: jax.Array) -> jax.Array:
        means = self.means(features)
        return jnp.stack([means, self.param("log_spreads", nn.initializers.zeros, means.shape)])


@dataclass(frozen=True)
class Gaussian:
    """The outputs are the means, and the logs of standard deviations that no input changes.

    Both are in units in which the bounds are ±1. A draw is clipped only as it is applied.
    """

    shape: tuple[int, ...]
    low: tuple[float, ...]
    high: tuple[float, ...]

    draws_from_keys = True

    def output_layer(self, gain: float) -> nn.Module:
        return _MeansAndSpreads(Linear(len(self.low), normal_with(gain**2)))

    def blank(self) -> jax.Array:
        return jnp.zeros(self.shape)

    def draw(self, outputs: jax.Array, key: jax.Array) -> jax.Array:
        return outputs[0] + jnp.exp(outputs[1]) * jax.random.normal(key, outputs[0].shape)

    def applied(self, action: jax.Array) -> jax.Array:
        low, high = np.array([self.low, self.high])
        is_bounded = np.isfinite(low) & np.isfinite(high)
        first, last = np.where(is_bounded, low, -1), np.where(is_bounded, high, 1)
        scaled = (first + last) / 2 + (last - first) / 2 * action
        return jnp.clip(scaled, low, high).reshape(self.shape)

    def log_prob(self, outputs: jax.Array, action: jax.Array) -> jax.Array:
        return jnp.sum(jax.scipy.stats.norm.logpdf(action, outputs[0], jnp.exp(outputs[1])))

    def entropy(self, outputs: jax.Array) -> jax.Array:
        return jnp.sum(outputs[1] + math.log(2 * math.pi * math.e) / 2)


Actions = Categorical | Gaussian


def actions_in(space: Any) -> Actions:
    if isinstance(space, spaces.Discrete):
        return Categorical(int(space.n))
    if isinstance(space, spaces.Box) and jnp.issubdtype(space.dtype, jnp.floating):
        bounds = (np.broadcast_to(bound, space.shape).ravel() for bound in (space.low, space.high))
        return Gaussian(tuple(space.shape), *(tuple(each.tolist()) for each in bounds))
    raise InputError(f"actions must be a Discrete or a Box of floats, unlike {space!r}")


def _odds(logits: jax.Array) -> jax.Array:
    return jnp.exp(logits - largest(logits))
