"""Baselines B_t for the policy gradient Σ_t γ^t (G_t − B_t) ∇ log π(A_t | H_t)."""

from hindsight_jax.baselines.base import Baseline, Lookup, TableBaseline, Task, Update
from hindsight_jax.baselines.none import NoBaseline
from hindsight_jax.baselines.observation import ObservationBaseline
from hindsight_jax.baselines.observation_state import ObservationStateBaseline
from hindsight_jax.baselines.posterior import PosteriorBaseline
from hindsight_jax.baselines.prior import PriorBaseline
from hindsight_jax.baselines.state import StateBaseline
from hindsight_jax.baselines.two_timescale import TwoTimescaleBaseline

BASELINES: dict[str, Baseline] = {
    "none": NoBaseline(),
    "observation": ObservationBaseline(),
    "prior": PriorBaseline(),
    "state": StateBaseline(),
    "observation-state": ObservationStateBaseline(),
    "posterior": PosteriorBaseline(),
    "two-timescale": TwoTimescaleBaseline(),
}

__all__ = [
    "BASELINES",
    "Baseline",
    "Lookup",
    "NoBaseline",
    "ObservationBaseline",
    "ObservationStateBaseline",
    "PosteriorBaseline",
    "PriorBaseline",
    "StateBaseline",
    "TableBaseline",
    "Task",
    "TwoTimescaleBaseline",
    "Update",
]
