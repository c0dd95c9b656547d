"""A sweep as three pure functions: start, advance and finish."""

import math
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from flax import struct
from jax.sharding import Mesh, NamedSharding, PartitionSpec

from hindsight_jax.agents.reinforce import Params, Reinforce
from hindsight_jax.lanes import Progress, Run
from hindsight_jax.logs import SUMS_SHAPE, Bins, Tally, columns
from hindsight_jax.merging import train_together
from hindsight_jax.results import Result, summarise
from hindsight_jax.schedules import SCHEDULES

_BY_RUN = PartitionSpec("runs")


@struct.dataclass
class Plan:
    """Every agent, at every point of the grid, with every seed. Build it with `plan_sweep`."""

    agents: tuple[Reinforce, ...]
    seeds: jax.Array
    grid: tuple[jax.Array, ...]  # the values of each of `swept`
    swept: tuple[str, ...] = struct.field(pytree_node=False)
    bins: Bins = struct.field(pytree_node=False)
    groups: tuple[tuple[int, ...], ...] = struct.field(pytree_node=False)  # agents trained together
    schedule: str = struct.field(pytree_node=False)
    devices: tuple[Any, ...] = struct.field(pytree_node=False)

    def start(self) -> tuple[Progress, ...]:
        """Each agent's runs, flattened, and padded to divide among the devices."""
        # The seed varies slowest, so that each device gets its share of every setting.
        axes = jnp.meshgrid(self.seeds, *self.grid, indexing="ij")
        padding = -self._num_runs % len(self.devices)
        seeds, *values = (jnp.pad(axis.ravel(), (0, padding), mode="edge") for axis in axes)

        def start_agent(agent: Reinforce) -> Progress:
            def start_run(seed: jax.Array, settings: dict[str, jax.Array]) -> Progress:
                state = agent.replace(**settings).init(jax.random.key(seed, impl="threefry2x32"))
                run = Run(settings, jnp.int32(0), state, Tally.blank())
                return Progress(run, jnp.zeros((self.bins.count, *SUMS_SHAPE)))

            return jax.vmap(start_run)(seeds, dict(zip(self.swept, values, strict=True)))

        return self._spread(tuple(map(start_agent, self.agents)))

    def advance(self, progress: tuple[Progress, ...], until: Any) -> tuple[Progress, ...]:
        """Train every run until it has had `until` episodes or steps of its budget."""

        def train(agents: Any, progress: Any, until: jax.Array) -> tuple[Progress, ...]:
            due = [each._replace(runs=each.runs._replace(until=until)) for each in progress]
            schedule = partial(SCHEDULES[self.schedule], self.bins)
            trained: dict[int, Progress] = {}
            for group in self.groups:
                members = [agents[i] for i in group], [due[i] for i in group]
                trained.update(zip(group, train_together(schedule, *members), strict=True))
            return tuple(trained[i] for i in range(len(agents)))

        if len(self.devices) > 1:
            in_specs = (PartitionSpec(), _BY_RUN, _BY_RUN)
            train = jax.shard_map(
                train, mesh=self._mesh, in_specs=in_specs, out_specs=_BY_RUN, check_vma=False
            )
        is_real = jnp.arange(len(progress[0].binned)) < self._num_runs
        until = jnp.where(is_real, jnp.minimum(until, self.bins.budget), 0).astype(jnp.int32)
        return self._spread(train(self.agents, progress, until))

    def finish(self, progress: tuple[Progress, ...]) -> list[Result]:
        coords = {**dict(zip(self.swept, self.grid, strict=True)), "seed": self.seeds}
        return [
            summarise(coords, self.bins, runs.state.params, binned, runs.tally.in_final)
            for runs, binned in self._on_grid(progress)
        ]

    def params(self, progress: tuple[Progress, ...]) -> list[Params]:
        return [runs.state.params for runs, _ in self._on_grid(progress)]

    def impossible_episodes(self, progress: tuple[Progress, ...]) -> jax.Array:
        """[agents] how many episodes so far the hindsight model could not explain."""
        return jnp.stack([columns(binned)[0].impossible.sum() for _, binned in progress])

    @property
    def _shape(self) -> tuple[int, ...]:
        return tuple(len(axis) for axis in (self.seeds, *self.grid))

    @property
    def _num_runs(self) -> int:
        return math.prod(self._shape)

    @property
    def _mesh(self) -> Mesh:
        return Mesh(np.array(self.devices), tuple(_BY_RUN))

    def _spread(self, tree: Any) -> Any:
        if len(self.devices) == 1:
            return tree
        return jax.lax.with_sharding_constraint(tree, NamedSharding(self._mesh, _BY_RUN))

    def _on_grid(self, tree: Any) -> Any:
        def unflatten(leaf: jax.Array) -> jax.Array:
            by_seed = leaf[: self._num_runs].reshape(*self._shape, *leaf.shape[1:])
            return jnp.moveaxis(by_seed, 0, len(self.grid))

        return jax.tree.map(unflatten, tree)
