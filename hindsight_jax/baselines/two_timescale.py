from dataclasses import dataclass
from typing import Any, NamedTuple

import flax.linen as nn
import jax
import jax.numpy as jnp
from jax import lax

from hindsight_jax.baselines.base import (
    Baseline,
    Lookup,
    Schedule,
    Task,
    Update,
    constant,
    correct,
    one_cell,
)
from hindsight_jax.baselines.critic import Critic, Facts, Sizes, Target
from hindsight_jax.draws import pick, uniform_pairs
from hindsight_jax.layers import Linear
from hindsight_jax.neural.network import Head
from hindsight_jax.neural.parts import Networks
from hindsight_jax.trajectory import Step, Trajectory

_RANK = 16  # All that û knows of a hidden value is this many numbers.


class TwoTables(NamedTuple):
    state_values: jax.Array  # v
    posterior_values: jax.Array  # u


def _five_times(episode: jax.Array) -> float:
    return 5.0


@dataclass(frozen=True)
class TwoTimescaleBaseline(Baseline):
    """The sampled posterior value function of Nota et al. With z drawn from q_t:

    B_t = u[O_t, φ_t]
    v[O_t, z] += α (G_t − v[O_t, z])                (eq. 15)
    u[O_t, φ_t] += β (v[O_t, z] − u[O_t, φ_t])      (eq. 16)

    φ is the model's sufficient statistic. If the model has none, u is linear in q_t instead.
    With a statistic, the policy gradient is biased until u has converged.
    """

    slow: Schedule = constant  # α, as a multiple of the step size
    fast: Schedule = _five_times  # β, likewise
    by_time: bool = False  # keep separate values for each t, as a time limit strictly requires

    uses_hindsight = True

    def init(self, task: Task) -> TwoTables:
        model = task.model
        rows = model.num_observations * (task.horizon if self.by_time else 1)
        state_values = jnp.zeros((rows * model.num_hidden, 1))
        if model.num_statistics is None:
            return TwoTables(state_values, jnp.zeros((rows, model.num_hidden)))
        return TwoTables(state_values, jnp.zeros((rows * model.num_statistics, 1)))

    def predict(self, task: Task, weights: TwoTables, step: Step) -> jax.Array:
        return self._posterior_value(task, step).read(weights.posterior_values)

    def update(
        self, task: Task, weights: TwoTables, trajectory: Trajectory, update: Update
    ) -> TwoTables:
        v, u = weights
        stream = jax.random.key_data(update.key)

        def sampled_state_value(step: Step) -> Lookup:
            hidden = pick(step.posterior, uniform_pairs(stream, 0, step.time)[0])
            return one_cell(self._row(task, step) * task.model.num_hidden + hidden)

        def v_errors(step: Step) -> tuple[Lookup, jax.Array]:
            lookup = sampled_state_value(step)
            return lookup, step.return_ - lookup.read(v)

        def u_errors(step: Step) -> tuple[Lookup, jax.Array]:
            lookup = self._posterior_value(task, step)
            return lookup, sampled_state_value(step).read(v) - lookup.read(u)

        return TwoTables(
            correct(v, trajectory, v_errors, update.step_size * self.slow(update.episode)),
            correct(u, trajectory, u_errors, update.step_size * self.fast(update.episode)),
        )

    def _row(self, task: Task, step: Step) -> jax.Array:
        return step.time * task.model.num_observations + step.obs if self.by_time else step.obs

    def _posterior_value(self, task: Task, step: Step) -> Lookup:
        row, model = self._row(task, step), task.model
        if model.num_statistics is None:
            return Lookup(row, step.posterior)
        return one_cell(row * model.num_statistics + model.statistic(step.posterior))


class _TwoHeads(nn.Module):
    sampled: nn.Module
    mean: nn.Module
    num_hidden: int

    @nn.compact
    def __call__(self, features: Any, inputs: Any) -> tuple[jax.Array, jax.Array]:
        state, posterior = inputs
        codes = self.param("codes", nn.initializers.normal(1), (self.num_hidden, _RANK))
        mean = self.mean(features, None)
        return self.sampled(features, state)[0], mean[0] + jnp.mean(mean[1:] * (posterior @ codes))


class TwoTimescaleCritic(Critic):
    """The sampled form, for many hidden values. With z drawn from q_t:

    v(H_t, z) descends (Ĝ_t − v)²            (eq. 15 of Nota et al.)
    B_t = û(H_t, q_t) descends (v − û)²      (eq. 16)

    û is linear in q_t, so it is unbiased before it has converged. Each head runs once a step.
    """

    uses_hindsight = True

    def head(self, parts: Networks, sizes: Sizes) -> nn.Module:
        mean = Head.of(parts.critic, Linear(1 + _RANK))
        return _TwoHeads(super().head(parts, sizes), mean, sizes.hidden, parent=None)

    def head_input(self, facts: Facts) -> Any:
        drawn = pick(facts.posterior, facts.uniform)
        return facts.supposing(drawn), facts.posterior

    def values(self, output: Any, posterior: jax.Array) -> jax.Array:
        return output[1][None]

    def loss(self, output: Any, target: Target) -> jax.Array:
        v, u = output
        return (target.returns[0] - v) ** 2 + (lax.stop_gradient(v) - u) ** 2
