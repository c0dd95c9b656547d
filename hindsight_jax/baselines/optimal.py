from typing import Any, NamedTuple

import flax.linen as nn
import jax
import jax.numpy as jnp
from jax import lax

from hindsight_jax.baselines.base import Lookup, Task, Update, correct
from hindsight_jax.baselines.critic import Target
from hindsight_jax.baselines.fitted import FittedBaseline, FittedCritic
from hindsight_jax.layers import Linear
from hindsight_jax.trajectory import Step, Trajectory


class Offset(NamedTuple):
    fitted: jax.Array
    offset: jax.Array


class OptimalBaseline(FittedBaseline):
    """`fitted` plus an offset, which follows the gradient of ‖ψ_t‖² (G_t − B_t)².

    So it is `fitted` wherever the policy is too certain for the offset to learn.
    """

    def init(self, task: Task) -> Any:
        return Offset(super().init(task), super().init(task))

    def predict(self, task: Task, weights: Any, step: Step) -> jax.Array:
        lookup = self.timed_lookup(task, step)
        return lookup.read(weights.fitted) + lookup.read(weights.offset)

    def update(self, task: Task, weights: Any, trajectory: Trajectory, update: Update) -> Any:
        def errors(step: Step) -> tuple[Lookup, jax.Array]:
            row, shares = self.timed_lookup(task, step)
            weighted = Lookup(row, jnp.sum(step.score**2) * shares)
            return weighted, step.return_ - self.predict(task, weights, step)

        step_size = update.step_size * self.schedule(update.episode)
        return Offset(
            super().update(task, weights.fitted, trajectory, update),
            correct(weights.offset, trajectory, errors, step_size),
        )


class _WithOffset(nn.Module):
    @nn.compact
    def __call__(self, features: jax.Array) -> tuple[jax.Array, jax.Array]:
        offset = Linear(1, nn.initializers.zeros, name="offset")
        return Linear(1, name="value")(features), offset(features)


class OptimalCritic(FittedCritic):
    """`fitted` plus an offset, which descends ‖ψ_t‖² (Ĝ_t − B_t)².

    That sum is no value function, so returns are bootstrapped from `fitted` alone.
    """

    def output_layer(self) -> nn.Module:
        return _WithOffset()

    def values(self, output: Any, posterior: jax.Array) -> jax.Array:
        return super().values(output[0], posterior)

    def baseline(self, output: Any, posterior: jax.Array) -> jax.Array:
        return super().values(lax.stop_gradient(output[0]) + output[1], posterior)[0]

    def loss(self, output: Any, target: Target) -> jax.Array:
        error = target.returns[0] - self.baseline(output, target.posterior)
        return super().loss(output, target) + target.squared_score * error**2
