"""The main job as JAX programs usually have it: a scan of fixed length, masks, autodiff and vmap.

To be a fair baseline, it is given the gridworld as ready tables, does nothing for other models,
logs only what a figure needs, and has every device.
"""

from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from hindsight_experiments.bench.timing import Spread, Turn, Workload, check_runs_fit, timed
from hindsight_jax import Reinforce
from hindsight_jax.tabulating import tabulate


class Tables(NamedTuple):
    policy: jax.Array  # [cell, world, action]
    values: jax.Array  # [cell, world]


class Episode(NamedTuple):
    """By time, as far as the horizon."""

    cells: jax.Array
    beliefs: jax.Array
    actions: jax.Array
    rewards: jax.Array
    running: jax.Array
    posterior: jax.Array  # [world]


class UsualStyle:
    """The belief policy, the posterior baseline and plain gradient steps, with no discount."""

    def __init__(self, agent: Reinforce) -> None:
        starts, steps = tabulate(agent.env, agent.env_params)
        self._agent, self._starts = agent, jnp.asarray(starts.obs)
        by_cell_and_action = (steps.obs, steps.reward, steps.terminated)
        self._moves = [jnp.asarray(each[..., 0].swapaxes(1, 2)) for each in by_cell_and_action]

    def play(self, tables: Tables, key: jax.Array) -> Episode:
        world_key, *_ = keys = jax.random.split(key, 1 + self._agent.horizon)
        world = jax.random.randint(world_key, (), 0, len(self._starts))

        def step(now: Any, key: jax.Array) -> tuple[Any, Any]:
            cell, possible, running = now
            belief = possible / possible.sum()
            action = jax.random.categorical(key, belief @ tables.policy[cell])
            cells, rewards, ends = (table[cell, action] for table in self._moves)
            fits = (cells == cells[world]) & (rewards == rewards[world]) & (ends == ends[world])
            later = cells[world], possible & (fits | ~running), running & ~ends[world]
            return later, (cell, belief, action, running * rewards[world], running)

        first = self._starts[world], self._starts == self._starts[world], True
        (_, possible, _), by_time = jax.lax.scan(step, first, keys[1:])
        return Episode._make([*by_time, possible / possible.sum()])

    def learn(self, tables: Tables, episode: Episode) -> Tables:
        returns = jax.lax.cumsum(episode.rewards, reverse=True)

        def loss(tables: Tables) -> jax.Array:
            errors = returns[:, None] - tables.values[episode.cells]
            logits = jnp.einsum("tw,twa->ta", episode.beliefs, tables.policy[episode.cells])
            chosen = jnp.take_along_axis(jax.nn.log_softmax(logits), episode.actions[:, None], 1)
            gains = jax.lax.stop_gradient(errors @ episode.posterior) * chosen[:, 0]
            return jnp.sum(errors**2 @ episode.posterior / 2 - gains, where=episode.running)

        sizes = Tables(self._agent.step_size, self._agent.baseline_step_size)
        return jax.tree.map(
            lambda x, size, slope: x - size * slope, tables, sizes, jax.grad(loss)(tables)
        )

    def train(self, episodes: int, seed: jax.Array) -> tuple[jax.Array, jax.Array]:
        """Each episode's return and length."""

        def one(tables: Tables, key: jax.Array) -> tuple[Tables, Any]:
            episode = self.play(tables, key)
            return self.learn(tables, episode), (episode.rewards.sum(), episode.running.sum())

        cells, actions, worlds = self._moves[0].shape
        first = Tables(jnp.zeros((cells, worlds, actions)), jnp.zeros((cells, worlds)))
        return jax.lax.scan(one, first, jax.random.split(jax.random.key(seed), episodes))[1]


def usual_training(agent: Reinforce, runs: int, episodes: int) -> Workload:
    check_runs_fit(runs, jax.ShapeDtypeStruct((runs, episodes, 4), np.float32))  # logs and keys
    spread = Spread(jax.vmap(partial(UsualStyle(agent).train, episodes)), np.arange(runs))

    def take_turn(_: int) -> Turn:
        (_, lengths), seconds = timed(spread.program, spread.by_run)
        return Turn(int(np.asarray(lengths).sum(dtype=np.int64)), seconds)

    return spread.workload(take_turn)._replace(is_fixed=True)
