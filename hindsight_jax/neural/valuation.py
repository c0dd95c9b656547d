"""A critic on one batch of experience: the actor's advantages, and its own gradient."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax.typing import ArrayLike

from hindsight_jax.actions import Actions
from hindsight_jax.baselines.critic import Critic, Target
from hindsight_jax.neural.episodes import Move
from hindsight_jax.neural.experience import Experience
from hindsight_jax.neural.network import Trace, Weights
from hindsight_jax.neural.posteriors import Posteriors, certain
from hindsight_jax.neural.reader import Reader, Traces
from hindsight_jax.neural.returns import lambda_returns
from hindsight_jax.rows import masked


class Assessment(NamedTuple):
    values: jax.Array  # [time, column, z] for each z that the critic has a value for
    returns: jax.Array  # Ĝ, likewise
    advantages: jax.Array  # [time, column] Ĝ − B, and zero where there is no step
    traces: Traces


@dataclass(frozen=True)
class Valuation:
    critic: Critic
    reader: Reader
    actions: Actions
    experience: Experience
    moves: Move
    posteriors: Posteriors
    unit: jax.Array  # of the critic's values, in rewards
    discount: jax.Array
    td_lambda: jax.Array

    def assess(self, weights: Weights, past: Trace | None = None) -> Assessment:
        """`past` is the actor's, for a critic that reads its features."""
        critic, experience, q = self.critic, self.experience, self.posteriors.weights
        traces = self.reader.trace(weights, experience.rows, past)
        outputs = self.reader.outputs(weights, experience.rows, traces)
        values, baselines = (
            jax.vmap(jax.vmap(read))(outputs, q) for read in (critic.values, critic.baseline)
        )
        returns = self.returns(values)
        advantages = masked(experience.steps.is_real, self.expected(returns) - baselines)
        return Assessment(values, returns, advantages, traces)

    def returns(self, values: jax.Array) -> jax.Array:
        experience, rewards = self.experience, self.experience.next.reward / self.unit
        return lambda_returns(
            experience, self._links, rewards, values, self.discount, self.td_lambda
        )

    def expected(self, returns: jax.Array) -> jax.Array:
        return jnp.sum(self._links.weights * returns, axis=-1)

    def gradient(
        self, weights: Weights, returns: jax.Array, count: ArrayLike, traces: Traces | None = None
    ) -> Weights:
        """That of the critic's loss, summed over the steps and divided by `count`."""
        steps = self.experience.steps
        return self.reader.gradient(weights, steps, *self._loss(returns, count), traces)

    def gradient_to_features(
        self, weights: Weights, returns: jax.Array, count: ArrayLike, past: Trace
    ) -> tuple[Weights, Any]:
        """The same, for a critic that reads the features of the actor's `past`."""
        steps = self.experience.steps
        traces = self.reader.trace(weights, steps, past)
        return self.reader.gradient_to_features(weights, steps, *self._loss(returns, count), traces)

    def _loss(self, returns: jax.Array, count: ArrayLike) -> tuple[Any, Any]:
        """A step's, and what it reads of each step."""

        def loss(output: Any, row: tuple[jax.Array, ...]) -> jax.Array:
            returns, posterior, policy, action = row
            score = jax.grad(self.actions.log_prob)(policy, action)
            target = Target(returns, posterior, jnp.sum(score**2), policy, action)
            return self.critic.loss(output, target) / count

        return loss, (returns, self.posteriors.weights, self.moves.logits, self.moves.action)

    @property
    def _links(self) -> Posteriors:
        return self.posteriors if self.critic.by_hidden else certain(self.experience)
