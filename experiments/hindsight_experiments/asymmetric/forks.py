"""A critic's values at HeavenHell's fork, as metrics that follow it through training."""

import jax
import jax.numpy as jnp

from hindsight_jax import A2C, Trajectory
from hindsight_jax.agents.base import Params

NORTH, SOUTH, EAST, WEST = range(4)
CASES = ("west_visited", "west_unvisited", "east_visited", "east_unvisited")  # heaven, the priest
METRICS = [f"{__name__}:fork_{case}" for case in CASES]


def are_followed(task: str, policy: str) -> bool:
    return task.startswith("HeavenHell") and policy == "recurrent"


def fork_west_visited(_: Trajectory, params: Params, agent: A2C) -> jax.Array:
    return _value_at_fork(agent, params, side=0, visits=True)


def fork_west_unvisited(_: Trajectory, params: Params, agent: A2C) -> jax.Array:
    return _value_at_fork(agent, params, side=0, visits=False)


def fork_east_visited(_: Trajectory, params: Params, agent: A2C) -> jax.Array:
    return _value_at_fork(agent, params, side=1, visits=True)


def fork_east_unvisited(_: Trajectory, params: Params, agent: A2C) -> jax.Array:
    return _value_at_fork(agent, params, side=1, visits=False)


def _value_at_fork(agent: A2C, params: Params, side: int, visits: bool) -> jax.Array:
    """After the shortest way there."""
    env, n = agent.env, agent.env.n
    actions = jnp.array([SOUTH, *[EAST] * n, *[WEST] * n, NORTH] * visits + [NORTH] * n, jnp.int32)
    # The two sides share the unit interval, and no move is left to chance.
    chance = jnp.float32(0.25 + side / 2)
    with jax.ensure_compile_time_eval():
        states = [env.draw_start(chance, env.default_params)]
        for action in actions:
            states.append(env.draw_step(chance, states[-1], action, env.default_params)[0])
        history = jax.tree.map(lambda *leaves: jnp.stack(leaves), *states)
    return agent.value(params, history, actions)
