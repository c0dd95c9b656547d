"""Policy gradients with hindsight baselines, under partial observability."""

from hindsight_jax.agents.reinforce import Reinforce, reinforce
from hindsight_jax.baselines import BASELINES, Baseline
from hindsight_jax.devices import use_all_cores
from hindsight_jax.errors import ImpossibleHistoryError, InputError
from hindsight_jax.finite import FiniteEnv, FiniteParams, Outcomes, outcomes
from hindsight_jax.hindsight import ExactHindsight, Hindsight, Posterior
from hindsight_jax.policies import POLICIES, Policy
from hindsight_jax.results import Result
from hindsight_jax.runner import Runner
from hindsight_jax.sweeps import plan_sweep, sweep
from hindsight_jax.trajectory import Step, Trajectory

__all__ = [
    "BASELINES",
    "POLICIES",
    "Baseline",
    "ExactHindsight",
    "FiniteEnv",
    "FiniteParams",
    "Hindsight",
    "ImpossibleHistoryError",
    "InputError",
    "Outcomes",
    "Policy",
    "Posterior",
    "Reinforce",
    "Result",
    "Runner",
    "Step",
    "Trajectory",
    "outcomes",
    "plan_sweep",
    "reinforce",
    "sweep",
    "use_all_cores",
]
