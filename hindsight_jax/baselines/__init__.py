"""Baselines B_t for the policy gradient Σ_t γ^t (G_t − B_t) ∇ log π(A_t | H_t)."""

from typing import NamedTuple

from hindsight_jax.baselines.base import Baseline, Lookup, TableBaseline, Task, Update
from hindsight_jax.baselines.counterfactual import CounterfactualCritic
from hindsight_jax.baselines.critic import Critic
from hindsight_jax.baselines.fitted import FittedBaseline, FittedCritic
from hindsight_jax.baselines.history_state import HistoryStateBaseline
from hindsight_jax.baselines.none import NoBaseline
from hindsight_jax.baselines.observation import ObservationBaseline
from hindsight_jax.baselines.observation_state import ObservationStateBaseline
from hindsight_jax.baselines.optimal import OptimalBaseline, OptimalCritic
from hindsight_jax.baselines.posterior import PosteriorBaseline
from hindsight_jax.baselines.posterior_history import (
    PosteriorHistoryBaseline,
    PosteriorHistoryCritic,
)
from hindsight_jax.baselines.prior import PriorBaseline
from hindsight_jax.baselines.state import StateBaseline
from hindsight_jax.baselines.two_timescale import TwoTimescaleBaseline, TwoTimescaleCritic


class Forms(NamedTuple):
    """A baseline as a table and as a network. Where it has no such form, what to use instead."""

    tabular: Baseline | str
    neural: Critic | str


FORMS = {
    "none": Forms(NoBaseline(), "prior"),
    "observation": Forms(ObservationBaseline(), "prior, with the policy window-1"),
    "prior": Forms(PriorBaseline(), Critic()),
    "state": Forms(StateBaseline(), Critic(reads_history=False, reads_state=True)),
    "observation-state": Forms(ObservationStateBaseline(), "state or history-state"),
    "history-state": Forms(HistoryStateBaseline(), Critic(reads_state=True)),
    "posterior": Forms(PosteriorBaseline(), "posterior-history"),
    "two-timescale": Forms(TwoTimescaleBaseline(), TwoTimescaleCritic()),
    "posterior-history": Forms(PosteriorHistoryBaseline(), PosteriorHistoryCritic()),
    "fitted": Forms(FittedBaseline(), FittedCritic()),
    "optimal": Forms(OptimalBaseline(), OptimalCritic()),
    "counterfactual": Forms("the agent a2c or ppo", CounterfactualCritic()),
}
BASELINES = {name: form for name, (form, _) in FORMS.items() if isinstance(form, Baseline)}
CRITICS = {name: form for name, (_, form) in FORMS.items() if isinstance(form, Critic)}

__all__ = [
    "BASELINES",
    "CRITICS",
    "FORMS",
    "Baseline",
    "Critic",
    "FittedBaseline",
    "HistoryStateBaseline",
    "Lookup",
    "NoBaseline",
    "ObservationBaseline",
    "ObservationStateBaseline",
    "OptimalBaseline",
    "PosteriorBaseline",
    "PosteriorHistoryBaseline",
    "PriorBaseline",
    "StateBaseline",
    "TableBaseline",
    "Task",
    "TwoTimescaleBaseline",
    "Update",
]
