from dataclasses import dataclass

import jax
import jax.numpy as jnp

from hindsight_jax.baselines.base import Baseline, Task, Update
from hindsight_jax.trajectory import Step, Trajectory


@dataclass(frozen=True)
class NoBaseline(Baseline):
    """B_t = 0."""

    def init(self, task: Task) -> None:
        return None

    def predict(self, task: Task, weights: None, step: Step) -> jax.Array:
        return jnp.zeros(())

    def update(self, task: Task, weights: None, trajectory: Trajectory, update: Update) -> None:
        return None
