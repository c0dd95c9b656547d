"""A sweep as pure functions: start, advance and finish a batch of runs, and lay out the grid."""

import math
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from flax import struct
from jax.sharding import Mesh, NamedSharding, PartitionSpec

from hindsight_jax.agents.base import Agent
from hindsight_jax.iterations import ITERATING
from hindsight_jax.lanes import Progress, Run
from hindsight_jax.logs import Bins, Tally, columns
from hindsight_jax.merging import train_together
from hindsight_jax.results import Result, summarise
from hindsight_jax.rows import blank_rows
from hindsight_jax.schedules import SCHEDULES
from hindsight_jax.settings import with_settings

_BY_RUN = PartitionSpec("runs")


@jax.jit
def first_state(agent: Agent, seed: jax.Array, settings: dict[str, jax.Array]) -> Any:
    """Jitted, so that all who ask for it or for its shapes share one trace."""
    return with_settings(agent, **settings).init(jax.random.key(seed, impl="threefry2x32"))


class Plan(struct.PyTreeNode):
    """Every agent, at every point of the grid, with every seed. Build it with `plan_sweep`.

    Runs are numbered with the seed varying slowest. More seeds then only add runs at the end, and
    each device gets its share of every setting.
    """

    agents: tuple[Agent, ...]
    seeds: jax.Array
    grid: tuple[jax.Array, ...]  # the values of each of `swept`
    swept: tuple[str, ...] = struct.field(pytree_node=False)
    bins: Bins = struct.field(pytree_node=False)
    groups: tuple[tuple[int, ...], ...] = struct.field(pytree_node=False)  # agents trained together
    schedule: str = struct.field(pytree_node=False)
    devices: tuple[Any, ...] = struct.field(pytree_node=False)
    batch: int = struct.field(pytree_node=False)  # runs at a time; it divides among the devices

    @property
    def shape(self) -> tuple[int, ...]:
        return tuple(len(axis) for axis in (self.seeds, *self.grid))

    @property
    def num_runs(self) -> int:
        """Of each agent."""
        return math.prod(self.shape)

    @property
    def spans_hosts(self) -> bool:
        return len({device.process_index for device in self.devices}) > 1

    def with_batch(self, runs: float) -> Plan:
        """With the smallest batch that holds this many runs and divides among the devices."""
        return self.replace(batch=math.ceil(runs / len(self.devices)) * len(self.devices))

    def start(self, first: Any = 0) -> tuple[Progress, ...]:
        """Each agent's batch of runs from number `first` on. Past the last run it is padding."""
        places = jnp.unravel_index(first + jnp.arange(self.batch), self.shape)
        seeds, *values = (axis[i] for axis, i in zip((self.seeds, *self.grid), places, strict=True))

        def start_agent(seeds: jax.Array, values: list[jax.Array], agent: Agent) -> Progress:
            def start_run(seed: jax.Array, settings: dict[str, jax.Array]) -> Progress:
                state = first_state(agent, seed, settings)
                tally = Tally.blank(len(agent.own_metrics))
                run = Run(settings, jnp.int32(0), state, tally)
                return Progress(run, blank_rows(tally.in_bin, self.bins.count))

            return jax.vmap(start_run)(seeds, dict(zip(self.swept, values, strict=True)))

        def start_all(agents: Any, seeds: jax.Array, values: Any) -> tuple[Progress, ...]:
            return tuple(map(partial(start_agent, seeds, values), agents))

        return self._by_device(start_all, seeds, values)

    def shapes(self) -> tuple[Progress, ...]:
        """Those of what `start` gives."""
        return jax.eval_shape(Plan.start, self.replace(devices=self.devices[:1]))

    def advance(
        self, progress: tuple[Progress, ...], count: Any, until: Any
    ) -> tuple[Progress, ...]:
        """Train the batch's first `count` runs until each has had `until` episodes or steps."""

        def train(agents: Any, progress: Any, until: jax.Array) -> tuple[Progress, ...]:
            due = [each._replace(runs=each.runs._replace(until=until)) for each in progress]
            trained: dict[int, Progress] = {}
            for group in self.groups:
                schedules = SCHEDULES if agents[group[0]].plays_in_lanes else ITERATING
                schedule = partial(schedules[self.schedule], self.bins)
                members = [agents[i] for i in group], [due[i] for i in group]
                trained.update(zip(group, train_together(schedule, *members), strict=True))
            return tuple(trained[i] for i in range(len(agents)))

        is_real = jnp.arange(self.batch) < count
        until = jnp.where(is_real, jnp.minimum(until, self.bins.budget), 0).astype(jnp.int32)
        return self._by_device(train, progress, until)

    def finish(self, progress: tuple[Progress, ...]) -> list[Result]:
        """Each agent's result so far, with the batch's runs on the leading axis."""
        return [
            jax.vmap(partial(summarise, self.bins, agent))(runs.state, binned, runs.tally.in_final)
            for agent, (runs, binned) in zip(self.agents, progress, strict=True)
        ]

    def impossible_episodes(self, progress: tuple[Progress, ...]) -> jax.Array:
        """[run, agent] how many episodes so far the hindsight model could not explain."""
        counts = [columns(binned)[0].impossible.sum(axis=(1, 2)) for _, binned in progress]
        return jnp.stack(counts, axis=1)

    def on_grid[Tree](self, by_run: Tree) -> Tree:
        """From one leading axis of all runs, to an axis for each setting and then the seed's."""

        def unflatten(leaf: Any) -> Any:
            by_seed = leaf[: self.num_runs].reshape(*self.shape, *leaf.shape[1:])
            axes = list(range(1, by_seed.ndim))
            axes.insert(len(self.grid), 0)
            return by_seed.transpose(axes)

        return jax.tree.map(unflatten, by_run)

    def labelled(self, by_run: list[Result]) -> list[Result]:
        coords = {**dict(zip(self.swept, self.grid, strict=True)), "seed": self.seeds}
        return [each.replace(dims=tuple(coords), coords=coords) for each in self.on_grid(by_run)]

    def on_every_host[Tree](self, tree: Tree) -> Tree:
        """Under jit: whole copies, where a process could otherwise read only its own runs."""
        return self._laid_out(tree, PartitionSpec()) if self.spans_hosts else tree

    def as_laid_out[Tree](self, shapes: Tree) -> Tree:
        """Shapes by run, with the devices that `start` puts them on."""
        sharding = NamedSharding(self._mesh, _BY_RUN) if len(self.devices) > 1 else None
        return jax.tree.map(lambda shape: shape.update(sharding=sharding), shapes)

    @property
    def _mesh(self) -> Mesh:
        return Mesh(np.array(self.devices), tuple(_BY_RUN))

    def _by_device(self, work: Any, *by_run: Any) -> Any:
        """`work(agents, *by_run)`, on each device for its own runs."""
        if len(self.devices) > 1:
            specs = (PartitionSpec(), *[_BY_RUN] * len(by_run))
            work = jax.shard_map(
                work, mesh=self._mesh, in_specs=specs, out_specs=_BY_RUN, check_vma=False
            )
        return self._laid_out(work(self.agents, *by_run), _BY_RUN)

    def _laid_out[Tree](self, tree: Tree, spec: PartitionSpec) -> Tree:
        if len(self.devices) == 1:
            return tree
        return jax.lax.with_sharding_constraint(tree, NamedSharding(self._mesh, spec))
