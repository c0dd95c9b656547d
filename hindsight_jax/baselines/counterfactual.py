"""Counterfactual credit assignment, in the single-action form of Mesnard et al. (2021)."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import flax.linen as nn
import jax
import jax.numpy as jnp
from jax import lax

from hindsight_jax.baselines.critic import Critic, Sizes, Target
from hindsight_jax.layers import Linear
from hindsight_jax.neural.network import Head
from hindsight_jax.neural.parts import Networks


class _Output(NamedTuple):
    value: jax.Array  # V(H_t)
    baseline: jax.Array  # V(H_t, Φ_t)
    guess: jax.Array  # what Φ_t adds to the policy's logits. Its gradient reaches the classifier,
    leak: jax.Array  # and this one's reaches Φ_t too.


class _ThreeHeads(nn.Module):
    value: nn.Module
    baseline: nn.Module
    classifier: nn.Module

    def __call__(self, features: Any, _: None) -> _Output:
        past, future = features
        return _Output(
            self.value(past, None),
            self.baseline(features, None)[0],
            self.classifier(lax.stop_gradient(features), None),
            self.classifier((lax.stop_gradient(past), future), None),
        )


@dataclass(frozen=True)
class CounterfactualCritic(Critic):
    """B_t = V(H_t, Φ_t), where Φ_t is a learned summary of the later observations and rewards.

    It is unbiased only if Φ_t says nothing about A_t. So a classifier h learns to tell A_t from
    it, and Φ_t is penalised by KL(π ‖ h). Returns are bootstrapped from a plain V(H_t).
    """

    penalty: float = 10.0

    reads_future = True

    def head(self, parts: Networks, sizes: Sizes) -> nn.Module:
        layers = Linear(1), Linear(1), Linear(sizes.actions, nn.initializers.zeros)
        heads = (Head.of(parts.critic, last) for last in layers)
        return _ThreeHeads(*heads, parent=None)

    def values(self, output: Any, posterior: jax.Array) -> jax.Array:
        return output.value

    def baseline(self, output: Any, posterior: jax.Array) -> jax.Array:
        return output.baseline

    def loss(self, output: Any, target: Target) -> jax.Array:
        guess, leak = (jax.nn.log_softmax(target.policy + x) for x in (output.guess, output.leak))
        # The two are equal, so this keeps the divergence's gradient in Φ_t and none of the rest.
        divergence = jnp.sum(jax.nn.softmax(target.policy) * (guess - leak))
        misses = -jnp.sum(guess, where=jnp.arange(len(guess)) == target.action)
        error = target.returns[0] - output.baseline
        return super().loss(output, target) + error**2 + misses + self.penalty * divergence
