"""Training named agents under a progress bar, into a labelled dataset."""

import itertools
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import jax
import numpy as np
import xarray as xr

from hindsight_experiments.terminal import progress_bar
from hindsight_jax import InputError, Reinforce, Result, Runner, plan_sweep
from hindsight_jax.agents.reinforce import Params
from hindsight_jax.logs import Metrics

AGENT_DIMS = ("env", "policy", "baseline")
CONFIG_DIMS = (*AGENT_DIMS, "step_size", "baseline_step_size")

# An impossible episode stops the command, so that count is always zero.
_STORED_METRICS = [name for name in Metrics._fields if name != "impossible"]


@dataclass(frozen=True)
class Trained:
    dataset: xr.Dataset
    params: dict[tuple[str, ...], Params]  # by (env, policy, baseline)
    snapshots: list[dict[tuple[str, ...], Params]]
    compile_seconds: float
    run_seconds: float


class Training:
    """Every combination of the values in `axes`, which has a list for each of CONFIG_DIMS."""

    def __init__(
        self,
        make_agent: Callable[[str, str, str], Reinforce],
        axes: dict[str, Sequence[Any]],
        **arguments: Any,
    ) -> None:
        for name, values in axes.items():
            if not values or len(set(values)) < len(values):
                raise InputError(f"{name} needs one or more different values, not {list(values)}")
        self.axes = {dim: list(axes[dim]) for dim in CONFIG_DIMS}
        self.names = list(itertools.product(*(axes[dim] for dim in AGENT_DIMS)))
        grid: Any = {dim: axes[dim] for dim in CONFIG_DIMS if dim not in AGENT_DIMS}
        self.plan = plan_sweep([make_agent(*name) for name in self.names], **arguments, **grid)

    def run(self, snapshots_at: Sequence[int] = ()) -> Trained:
        with progress_bar(self.plan.bins.budget, self.plan.bins.unit) as on_progress:
            runner = Runner(self.plan, on_progress)
            on_progress(0)
            snapshots = []
            for until in snapshots_at:
                runner.run_to(until)
                snapshots.append(self._by_name(runner.params()))
            results = jax.device_get(runner.finish())
        return Trained(
            dataset=self._dataset(results),
            params=self._by_name([result.params for result in results]),
            snapshots=snapshots,
            compile_seconds=runner.compile_seconds,
            run_seconds=runner.run_seconds,
        )

    def _by_name(self, params: list[Params]) -> dict[tuple[str, ...], Params]:
        return dict(zip(self.names, jax.device_get(params), strict=True))

    def _dataset(self, results: list[Result]) -> xr.Dataset:
        clock = self.plan.bins.unit.removesuffix("s")
        dims = (*CONFIG_DIMS, "seed", clock)

        def variable(arrays: list[Any]) -> xr.Variable:
            shape = (*(len(self.axes[dim]) for dim in AGENT_DIMS), *arrays[0].shape)
            return xr.Variable(dims[: len(shape)], np.reshape(arrays, shape))

        variables = {
            prefix + metric: variable(
                [getattr(getattr(result, part), metric) for result in results]
            )
            for prefix, part in (("", "curves"), ("final_", "final"))
            for metric in _STORED_METRICS
        }
        variables["env_steps"] = variable([result.env_steps for result in results])
        variables["diverged"] = variable([result.diverged for result in results])
        coords = {**self.axes, "seed": np.asarray(self.plan.seeds), clock: self.plan.bins.ends}
        return xr.Dataset(variables, coords)
