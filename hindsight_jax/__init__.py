"""Policy gradients with hindsight baselines, under partial observability."""

from hindsight_jax.agents.reinforce import Reinforce, reinforce
from hindsight_jax.analysis.api import analyze, evaluate
from hindsight_jax.analysis.results import Analysis, Estimate
from hindsight_jax.baselines import BASELINES, Baseline
from hindsight_jax.equivalence import Difference, find_difference
from hindsight_jax.models.preordained import preordain
from hindsight_jax.models.simulated import SimulatedEnv, Transition
from hindsight_jax.pomdp_files.writer import write_pomdp
from hindsight_jax.devices import use_all_cores
from hindsight_jax.errors import ImpossibleHistoryError, InputError
from hindsight_jax.finite import FiniteEnv
from hindsight_jax.step_outcomes import Outcomes, outcomes
from hindsight_jax.pomdp import POMDP, FiniteParams
from hindsight_jax.pomdp_files.reader import read_pomdp
from hindsight_jax.models.arrays import from_arrays
from hindsight_jax.models.function import from_function, Outcome
from hindsight_jax.models.table_env import TableEnv
from hindsight_jax.hindsight import ExactHindsight, Hindsight, Posterior, SampledHindsight
from hindsight_jax.policies import POLICIES, Policy
from hindsight_jax.results import Result
from hindsight_jax.runner import Runner
from hindsight_jax.sweeps import plan_sweep, sweep
from hindsight_jax.trajectory import Step, Trajectory

__all__ = [
    "Analysis",
    "Difference",
    "Estimate",
    "Outcome",
    "POMDP",
    "SampledHindsight",
    "SimulatedEnv",
    "TableEnv",
    "Transition",
    "analyze",
    "evaluate",
    "find_difference",
    "from_arrays",
    "from_function",
    "preordain",
    "read_pomdp",
    "write_pomdp",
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
