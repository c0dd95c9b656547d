from typing import Any

import jax
import jax.numpy as jnp

from hindsight_jax.baselines.base import HistoryBaseline, Lookup, Task
from hindsight_jax.baselines.critic import HindsightCritic
from hindsight_jax.pomdp import POMDP
from hindsight_jax.trajectory import Step


class FittedBaseline(HistoryBaseline):
    """B_t = Σ_z q_t(z) b(H_t, z), where b follows the gradient of (G_t − B_t)²."""

    uses_hindsight = True

    def table_shape(self, task: Task) -> tuple[int, int]:
        rows, columns = self.history_shape(task)
        return rows, columns * task.model.num_hidden

    def lookup(self, model: POMDP, step: Step) -> Lookup:
        row, shares = self.history_lookup(step)
        return Lookup(row, (shares[:, None] * step.posterior).ravel())


class FittedCritic(HindsightCritic):
    """B_t = Σ_z q_t(z) b(H_t, z), where b descends (Ĝ_t − B_t)²."""

    def values(self, output: Any, posterior: jax.Array) -> jax.Array:
        return jnp.sum(posterior * output[:, 0], keepdims=True)
