"""`sweep`: seeds × settings as one compiled call, and the checks on its arguments."""

import math
from collections.abc import Sequence
from typing import Any, overload

import jax
import jax.numpy as jnp
import numpy as np

from hindsight_jax.agents.base import Agent
from hindsight_jax.batches import check_fits, in_batches, size_of
from hindsight_jax.errors import (
    ImpossibleHistoryError,
    InputError,
    check_count,
    check_name,
    is_traced,
)
from hindsight_jax.lanes import Progress
from hindsight_jax.logs import Bins
from hindsight_jax.merging import mergeable_groups
from hindsight_jax.plan import Plan
from hindsight_jax.results import Result
from hindsight_jax.schedules import SCHEDULES
from hindsight_jax.settings import checked_grid

MAX_BUDGET = 2_000_000_000  # per run; with one more episode it must fit an int32
MAX_RUNS = 1_000_000  # per agent
MAX_BINS = 100_000
_BYTE_STEPS_PER_STRETCH, _NEURAL_STEPS_PER_STRETCH = 2**37, 2000


@overload
def sweep(agents: Agent, **arguments: Any) -> Result: ...
@overload
def sweep(agents: Sequence[Agent], **arguments: Any) -> list[Result]: ...
def sweep(agents: Agent | Sequence[Agent], **arguments: Any) -> Result | list[Result]:
    """Train an agent, or a list of them, in one compiled call. `plan_sweep` has the arguments.

    It is a pure function, so it can be part of a larger jitted one.
    """
    plan = plan_sweep(agents, **arguments)
    results, impossible_episodes = _train(plan)
    if not is_traced(impossible_episodes):
        check_possible(plan, impossible_episodes)
    return results[0] if isinstance(agents, Agent) else results


@jax.jit
def _train(plan: Plan) -> tuple[list[Result], jax.Array]:
    def train_batch(first: Any) -> tuple[list[Result], jax.Array]:
        progress = _to_the_end(plan, plan.start(first), plan.num_runs - first)
        return plan.finish(progress), plan.impossible_episodes(progress)

    results, impossible = jax.lax.map(train_batch, jnp.arange(0, plan.num_runs, plan.batch))
    by_run = jax.tree.map(lambda leaf: jax.lax.collapse(leaf, 0, 2), results)
    return plan.on_every_host((plan.labelled(by_run), impossible.sum(axis=0)))


def _to_the_end(plan: Plan, progress: tuple[Progress, ...], count: Any) -> tuple[Progress, ...]:
    """XLA aborts if a CPU device waits a minute for another, so they meet on the way."""
    budget = plan.bins.budget
    if len(plan.devices) == 1 or plan.devices[0].platform != "cpu":
        return plan.advance(progress, count, budget)
    stretch = _stretch(plan, size_of(progress) // len(plan.devices))

    def go_on(reached: tuple[tuple[Progress, ...], jax.Array]) -> tuple[Any, jax.Array]:
        progress, done = reached
        progress = plan.advance(progress, count, done + jnp.minimum(stretch, budget - done))
        clocks = jnp.stack([runs.tally.clock for runs, _ in progress])
        return progress, clocks.min(where=jnp.arange(plan.batch) < count, initial=budget)

    first = progress, jnp.int32(0)
    return jax.lax.while_loop(lambda reached: reached[1] < budget, go_on, first)[0]


def _stretch(plan: Plan, bytes_per_device: int) -> int:
    """Episodes or steps that take a few seconds at most. A step's cost follows its run's size."""
    steps = min(_BYTE_STEPS_PER_STRETCH // bytes_per_device, MAX_BUDGET)
    if not all(agent.plays_in_lanes for agent in plan.agents):
        steps = min(steps, _NEURAL_STEPS_PER_STRETCH)
    steps_each = 1 if plan.bins.unit == "steps" else max(agent.horizon for agent in plan.agents)
    return max(1, steps // steps_each)


def check_possible(plan: Plan, impossible_episodes: jax.Array) -> None:
    for agent, count in zip(plan.agents, np.asarray(impossible_episodes).sum(axis=0), strict=True):
        if count:
            raise ImpossibleHistoryError(
                f"{agent.env.name} produced {count:,.0f} episodes that the hindsight model "
                f"{agent.hindsight_model.name} holds impossible. The model must be able to "
                "produce the same observations, rewards and endings as the simulator"
            )


def plan_sweep(
    agents: Agent | Sequence[Agent],
    *,
    seeds: Any,
    episodes: int | None = None,
    steps: int | None = None,
    bins: int = 100,
    schedule: str | None = None,
    devices: Sequence[Any] | None = None,
    memory: float | None = None,
    **grid: Any,
) -> Plan:
    """Check and describe a sweep, without running it.

    Args:
        agents: An agent, or a list of them.
        seeds: A number of seeds, counted from 0, or the seeds themselves.
        episodes: How long to train each run.
        steps: The same in environment steps. A run finishes the episode that reaches it.
        bins: How many points a learning curve has, at most.
        schedule: "cpu" or "accelerator". By default, the one that suits JAX's default backend.
        devices: Those that share the runs. By default, all of this process's.
        memory: How many GiB of each device training may take. Runs that need more go in batches.
        **grid: Lists of values for `step_size` and whatever else `sweepable` names. Each adds an
            axis to the results, in the order given.
    """
    agents = tuple(agents) if isinstance(agents, Sequence) else (agents,)
    if not agents or not all(isinstance(agent, Agent) for agent in agents):
        raise InputError("sweep takes an agent from `reinforce`, `a2c` or `ppo`, or a list")
    if schedule is None:
        schedule = "cpu" if jax.default_backend() == "cpu" else "accelerator"
    check_name("schedule", schedule, SCHEDULES)
    seeds = _seeds(seeds)
    values = checked_grid(agents, grid)
    runs = check_count("seeds × settings", math.prod(map(len, (seeds, *values))), MAX_RUNS)
    alone = tuple((index,) for index in range(len(agents)))
    devices = tuple(jax.local_devices()[:runs] if devices is None else devices)
    if not devices or not all(isinstance(device, jax.Device) for device in devices):
        raise InputError("devices must be a list of some of jax.devices()")
    budget = _bins(episodes, steps, bins, max(agent.horizon for agent in agents))
    agents = tuple(agent.for_run_of(budget) for agent in agents)
    plan = Plan(
        # Python numbers and arrays of the same dtype must not compile separately.
        agents=jax.tree.map(lambda leaf: jnp.asarray(leaf, jnp.result_type(leaf)), agents),
        seeds=seeds,
        grid=values,
        swept=tuple(grid),
        bins=budget,
        groups=mergeable_groups(agents) if schedule == "accelerator" else alone,
        schedule=schedule,
        devices=devices,
        batch=runs,
    ).with_batch(runs)
    check_fits(
        "these runs' trained parameters and curves",
        jax.eval_shape(Plan.finish, plan, plan.shapes()),
        "Use fewer bins, or split the seeds among several sweeps",
    )
    return in_batches(plan, memory)


def _seeds(seeds: Any) -> jax.Array:
    if is_traced(seeds):
        seeds = jnp.asarray(seeds)
    elif not isinstance(seeds, Sequence) and np.ndim(seeds) == 0:
        seeds = np.arange(check_count("seeds", seeds, MAX_RUNS))
    else:
        check_count("the number of seeds", len(seeds), MAX_RUNS)
        seeds = np.asarray(seeds)
    if seeds.ndim != 1 or not jnp.issubdtype(seeds.dtype, jnp.integer):
        raise InputError("seeds must be a number of seeds, or a list of integers")
    if not is_traced(seeds):
        for extreme in (seeds.min(), seeds.max()):
            check_count("a seed", extreme, least=0, most=2**32 - 1)
        if len(np.unique(seeds)) < len(seeds):
            raise InputError("seeds must differ: equal seeds repeat a run, and shrink error bars")
    return jnp.asarray(seeds.astype(np.uint32))


def _bins(episodes: int | None, steps: int | None, bins: int, horizon: int) -> Bins:
    if (episodes is None) == (steps is None):
        raise InputError("give either episodes or steps, to say how long to train")
    bins = check_count("bins", bins, MAX_BINS)
    if steps is None:
        episodes = check_count("episodes", episodes, MAX_BUDGET)
        return Bins(episodes, "episodes", min(bins, episodes))
    steps = check_count("steps", steps, MAX_BUDGET)
    return Bins(steps, "steps", max(1, min(bins, steps // horizon)))
