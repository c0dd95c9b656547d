"""Policy gradients with hindsight baselines, under partial observability."""

from hindsight_jax import layers
from hindsight_jax.agents.a2c import A2C, a2c
from hindsight_jax.agents.base import Agent
from hindsight_jax.agents.ppo import PPO, ppo
from hindsight_jax.agents.reinforce import Reinforce, reinforce
from hindsight_jax.analysis.api import analyze, evaluate
from hindsight_jax.analysis.results import Analysis, Estimate
from hindsight_jax.analysis.trained import Measurement, measure
from hindsight_jax.baselines import BASELINES, CRITICS, Baseline, Critic
from hindsight_jax.devices import use_all_cores
from hindsight_jax.environment import Environment, FiniteParams
from hindsight_jax.equivalence import Difference, find_difference
from hindsight_jax.errors import ImpossibleHistoryError, InputError
from hindsight_jax.finite import FiniteEnv
from hindsight_jax.gymnax_envs import from_gymnax
from hindsight_jax.hindsight import ExactHindsight, Hindsight, Posterior, SampledHindsight
from hindsight_jax.learned.amortised import amortised_hindsight
from hindsight_jax.learned.latent import latent_hindsight
from hindsight_jax.models.arrays import from_arrays
from hindsight_jax.models.function import Outcome, from_function
from hindsight_jax.models.preordained import preordain
from hindsight_jax.models.simulated import SimulatedEnv, Transition
from hindsight_jax.models.table_env import TableEnv
from hindsight_jax.neural.parts import Networks
from hindsight_jax.policies import POLICIES, Policy
from hindsight_jax.pomdp import POMDP
from hindsight_jax.pomdp_files.reader import read_pomdp
from hindsight_jax.pomdp_files.writer import write_pomdp
from hindsight_jax.results import Result
from hindsight_jax.runner import Runner
from hindsight_jax.settings import sweepable
from hindsight_jax.step_outcomes import Outcomes, outcomes
from hindsight_jax.sweeps import plan_sweep, sweep
from hindsight_jax.trajectory import Step, Trajectory

__all__ = [
    "A2C",
    "BASELINES",
    "CRITICS",
    "POLICIES",
    "POMDP",
    "PPO",
    "Agent",
    "Analysis",
    "Baseline",
    "Critic",
    "Difference",
    "Environment",
    "Estimate",
    "ExactHindsight",
    "FiniteEnv",
    "FiniteParams",
    "Hindsight",
    "ImpossibleHistoryError",
    "InputError",
    "Measurement",
    "Networks",
    "Outcome",
    "Outcomes",
    "Policy",
    "Posterior",
    "Reinforce",
    "Result",
    "Runner",
    "SampledHindsight",
    "SimulatedEnv",
    "Step",
    "TableEnv",
    "Trajectory",
    "Transition",
    "a2c",
    "amortised_hindsight",
    "analyze",
    "evaluate",
    "find_difference",
    "from_arrays",
    "from_function",
    "from_gymnax",
    "latent_hindsight",
    "layers",
    "measure",
    "outcomes",
    "plan_sweep",
    "ppo",
    "preordain",
    "read_pomdp",
    "reinforce",
    "sweep",
    "sweepable",
    "use_all_cores",
    "write_pomdp",
]
