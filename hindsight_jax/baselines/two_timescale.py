from dataclasses import dataclass
from typing import NamedTuple

import jax
import jax.numpy as jnp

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
from hindsight_jax.draws import pick, uniform_pairs
from hindsight_jax.trajectory import Step, Trajectory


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
