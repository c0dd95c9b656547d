"""How long a CPU will take, from the networks' arithmetic and the speed of a matrix product."""

import math
import timeit
from collections.abc import Sequence
from typing import Any

import jax
import numpy as np

from hindsight_experiments.names import find_env
from hindsight_jax import A2C, a2c

# Forward and backward for the actor. The critic also runs as the target, and again once updated.
_ACTOR_PASSES, _CRITIC_PASSES = 3, 5
_SHARE_OF_PEAK = 0.35  # about 0.5 with long episodes, and 0.2 with short ones
_FLOPS_OF_COMPILING = 1e12  # what a core could do in the time that it compiles one sweep


def forecast(sweeps: Sequence[dict[str, Any]]) -> str:
    devices, flops = jax.device_count(), 0.0
    for sweep in sweeps:
        agent = a2c(find_env(sweep["model"]), sweep["policy"], sweep["baseline"])
        steps = math.ceil(sweep["seeds"] / devices) * sweep["steps"]
        flops += steps * flops_per_step(agent) / _SHARE_OF_PEAK + _FLOPS_OF_COMPILING
    total = sum(sweep["seeds"] * sweep["steps"] for sweep in sweeps)
    return (
        f"{total:,} steps will take about {_duration(flops / _peak_flops())} on {devices} CPU "
        f"core{'s' * (devices > 1)}, less what the folder already holds. --env, --method, --seeds "
        "and --steps select a part. After Ctrl-C, the same command goes on."
    )


def flops_per_step(agent: A2C) -> float:
    def begin(key: jax.Array) -> Any:
        state = agent.init(key)
        return state.params, agent.player.start(state.stream, 0)

    def flops_of(network: Any, weights: Any) -> float:
        def step(weights: Any, position: Any) -> jax.Array:
            carry = network.first_carry(weights["history"], position.seen)
            return network.step(weights, carry, position.seen, agent.privileged(position.state))[1]

        costs: Any = jax.jit(step).lower(weights, first).cost_analysis()
        return costs["flops"]

    params, first = jax.eval_shape(begin, jax.random.key(0))
    actor = flops_of(agent.actor, params.policy)
    return _ACTOR_PASSES * actor + _CRITIC_PASSES * flops_of(agent.critic, params.baseline.weights)


def _peak_flops() -> float:
    rows, width, repeats = 16, 256, 200
    matrix, start = np.eye(width, dtype=np.float32), np.ones((rows, width), np.float32)
    multiply = jax.jit(lambda x, w: jax.lax.fori_loop(0, repeats, lambda _, x: x @ w, x))
    seconds = timeit.repeat(lambda: multiply(start, matrix).block_until_ready(), number=1, repeat=9)
    return 2 * rows * width**2 * repeats / float(np.median(seconds))


def _duration(seconds: float) -> str:
    for unit, size in (("days", 86_400), ("hours", 3600), ("minutes", 60)):
        if seconds >= 2 * size:
            return (
                f"{seconds / size:.0f} {unit}"
                if seconds > 10 * size
                else f"{seconds / size:.1f} {unit}"
            )
    return f"{seconds:.0f} seconds"
