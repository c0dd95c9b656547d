"""The two losses of A2C on one update's episodes, and their gradients.

With Ĝ_t(V) the λ-return from the values V, and means taken over the episodes:

    the critic descends   mean Σ_t (V_t − Ĝ_t(target critic))²
    the actor ascends     mean Σ_t γ^t (Ĝ_t(V) − V_t) log π(A_t | H_t) + weight × entropy_t
"""

from dataclasses import dataclass, replace
from typing import Any

import jax
import jax.numpy as jnp

from hindsight_jax.neural import passes
from hindsight_jax.neural.episodes import Move
from hindsight_jax.neural.network import Network, Seen, Weights
from hindsight_jax.neural.returns import lambda_returns
from hindsight_jax.neural.spans import Span


@dataclass(frozen=True)
class Losses:
    """Arrays are by [time, episode]."""

    actor: Network
    critic: Network
    span: Span
    seen: Seen
    states: Any  # as the critic reads them
    moves: Move
    rewards: jax.Array  # in the critic's unit
    bootstraps: jax.Array  # [episode] whether something follows its last step
    discount: jax.Array
    td_lambda: jax.Array

    @property
    def discounting(self) -> jax.Array:
        return self.discount ** self.span.times.astype(float)

    def critic_gradient(self, critic: Weights, target_critic: Weights) -> Weights:
        def loss(value: jax.Array, target: jax.Array) -> jax.Array:
            return (value[0] - target) ** 2 / len(self.bootstraps)

        _, targets = self._values_and_returns(target_critic)
        inputs = self.seen, self.states, passes.trace(self.critic, critic, self.span, self.seen)
        return passes.gradient(self.critic, critic, self.span, inputs, loss, targets)

    def advantages(self, critic: Weights) -> jax.Array:
        values, returns = self._values_and_returns(critic)
        return jnp.where(self.span.is_real, returns - values, 0)

    def actor_gradient(
        self, actor: Weights, advantages: jax.Array, entropy_weight: jax.Array
    ) -> Weights:
        """`actor` must be the weights that played, since their forward pass is reused."""

        def loss(logits: jax.Array, target: tuple[jax.Array, jax.Array]) -> jax.Array:
            (action, credit), log_probs = target, jax.nn.log_softmax(logits)
            taken = jnp.sum(log_probs, where=jnp.arange(len(logits)) == action)
            entropy = -jnp.sum(jnp.exp(log_probs) * log_probs)
            return -(credit * taken + entropy_weight * entropy) / len(self.bootstraps)

        inputs = self.seen, None, self.moves.trace
        targets = self.moves.action, self.discounting * advantages
        return passes.gradient(self.actor, actor, self.span, inputs, loss, targets)

    def _values_and_returns(self, critic: Weights) -> tuple[jax.Array, jax.Array]:
        with_ends = replace(self.span, lengths=self.span.lengths + self.bootstraps)
        values = passes.outputs(self.critic, critic, with_ends, self.seen, self.states)[..., 0]
        returns = lambda_returns(self.span, self.rewards, values, self.discount, self.td_lambda)
        return values, returns
