"""The work that is timed: an environment alone, smoothing alone, and training."""

import time
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax.flatten_util import ravel_pytree

from hindsight_experiments.bench.timing import (
    Spread,
    Turn,
    Workload,
    check_runs_fit,
    peak_bytes,
    timed,
)
from hindsight_jax import (
    POMDP,
    Agent,
    Environment,
    ExactHindsight,
    FiniteParams,
    Trajectory,
    kernel,
    plan_sweep,
    reinforce,
)
from hindsight_jax.actions import Categorical, actions_in
from hindsight_jax.analysis.episodes import play
from hindsight_jax.playing import Game
from hindsight_jax.rows import blank_rows, get_row, select, set_row
from hindsight_jax.runner import Batch
from hindsight_jax.sweeps import MAX_BUDGET


def stepping(env: Environment, params: FiniteParams, runs: int) -> Workload:
    """Random actions. A run starts again as its episode ends, so every step is real."""
    spread = Spread(
        lambda streams, count: random_play(env, params, streams, count), _streams(runs), np.int32(0)
    )

    def take_turn(count: int) -> Turn:
        return Turn(runs * count, timed(spread.program, spread.by_run, np.int32(count))[1])

    return spread.workload(take_turn)


def random_play(env: Environment, params: FiniteParams, streams: jax.Array, count: Any) -> Any:
    """By run, the sums of its rewards, observations and endings. Nothing can then be skipped."""
    actions = actions_in(env.action_space(params))
    outputs = jnp.zeros(
        actions.count if isinstance(actions, Categorical) else (2, len(actions.low))
    )

    game = Game(env, params, actions)

    def step(number: jax.Array, stream: jax.Array, state: Any, sums: jax.Array) -> Any:
        _, state, reward = game.step(state, outputs, game.chances(stream, number, 0))
        ends = game.is_over(state.terminated, state.time)
        seen = ravel_pytree(env.get_obs(state))[0].sum(dtype=float)
        fresh = game.start(stream, number + 1)
        return select(ends, fresh, state), sums + jnp.stack([reward, seen, ends])

    first = jax.vmap(game.start, (0, None))(streams, 0), jnp.zeros((len(streams), 3))
    step_all = jax.vmap(step, (None, 0, 0, 0))
    return kernel.fori_loop(count, lambda number, now: step_all(number, streams, *now), first)[1]


def smoothing(env: POMDP, params: FiniteParams, runs: int) -> Workload:
    """Exact hindsight on this many episodes of the uniform policy, looped over as in training."""
    agent = reinforce(env, "reactive", "none", env_params=params)
    rollout, numbers = agent.rollout(agent.init(jax.random.key(0))), np.arange(runs)
    posteriors = jax.ShapeDtypeStruct((runs, agent.horizon, env.num_hidden), np.float32)
    check_runs_fit(runs, (jax.eval_shape(play, rollout, numbers), posteriors))
    episodes = play(rollout, numbers)
    lengths = episodes.running.sum(axis=1)
    spread = Spread(partial(smooth_all, ExactHindsight(env, params)), (episodes.steps, lengths))

    def take_turn(count: int) -> Turn:
        seconds = sum(timed(spread.program, spread.by_run)[1] for _ in range(count))
        return Turn(count * int(lengths.sum()), seconds)

    return spread.workload(take_turn)


def smooth_all(hindsight: ExactHindsight, episodes: tuple[Any, jax.Array]) -> jax.Array:
    """On a CPU one by one, each read where it lies. On an accelerator all at once."""
    steps, lengths = episodes
    at_once, (runs, horizon) = jax.default_backend() != "cpu", steps.action.shape

    def smooth(run: Any) -> jax.Array:
        at, length = partial(get_row, steps, run), get_row(lengths, run)
        return hindsight.infer(jax.random.key(0), Trajectory(at, length, horizon, at_once)).weights

    if at_once:
        return jax.vmap(smooth)(jnp.arange(runs))
    blank = blank_rows(jax.eval_shape(smooth, 0), runs)
    return kernel.fori_loop(runs, lambda run, found: set_row(found, run, to=smooth(run)), blank)


def training(agent: Agent, runs: int) -> Workload:
    """With a step size of 0, which saves no work but keeps the episodes alike in every turn."""
    agent = agent.replace(step_size=jnp.zeros_like(agent.step_size))
    batch, compiled = _batch(agent, runs, steps=MAX_BUDGET)

    def take_turn(count: int) -> Turn:
        before = _steps(batch)
        _, seconds = timed(batch.advance, min(int(before.max()) + count, MAX_BUDGET))
        return Turn(int(np.sum(_steps(batch) - before)), seconds)

    return Workload(take_turn, *compiled)


def whole_training(agent: Agent, runs: int, episodes: int) -> Workload:
    batch, compiled = _batch(agent, runs, episodes=episodes)

    def take_turn(_: int) -> Turn:
        batch.begin(range(runs))
        _, seconds = timed(batch.advance, episodes)
        return Turn(int(_steps(batch).sum()), seconds)

    return Workload(take_turn, *compiled, is_fixed=True)


def _batch(agent: Agent, runs: int, **budget: Any) -> tuple[Batch, tuple[float, int, int]]:
    """Also the seconds of compiling, the peak bytes and the number of devices."""
    began = time.perf_counter()
    plan = plan_sweep(agent, seeds=runs, bins=1, **budget).with_batch(runs)
    check_runs_fit(runs, plan.shapes())
    batch = Batch(plan)
    seconds, devices = time.perf_counter() - began, len(batch.plan.devices)
    batch.begin(range(runs))
    return batch, (seconds, peak_bytes(batch.programs, devices), devices)


def _steps(batch: Batch) -> np.ndarray:
    return batch.results()[0].env_steps


def _streams(runs: int) -> np.ndarray:
    return np.random.default_rng(0).integers(2**32, size=(runs, 2), dtype=np.uint32)
