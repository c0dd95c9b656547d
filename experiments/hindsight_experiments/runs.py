"""The results of a sweep: a labelled dataset and the trained parameters, in a folder."""

import io
import json
from collections.abc import Callable, Mapping, Sequence
from functools import cached_property
from pathlib import Path
from typing import Any

import jax
import numpy as np
import xarray as xr

from hindsight_experiments.configs import CONFIG, SUMMARY, Config, is_of_training, read_config
from hindsight_experiments.files import replace_with, replacing
from hindsight_experiments.selections import AGENT_DIMS, find_run, run_dims
from hindsight_experiments.tidy import write_tidy
from hindsight_jax import (
    Agent,
    Analysis,
    InputError,
    Measurement,
    Reinforce,
    analyze,
    evaluate,
    measure,
)
from hindsight_jax.agents.base import Params
from hindsight_jax.analysis.api import DEFAULT_BUDGET
from hindsight_jax.analysis.results import Evaluation
from hindsight_jax.settings import with_settings

RUNS, PARAMS = "runs.nc", "params.npz"
NOT_TABULAR = "exact evaluation and analysis need a tabular policy, from the agent reinforce"

Agents = Mapping[tuple[str, ...], Agent]  # by their labels along AGENT_DIMS


class Runs:
    """Methods choose one run by its labels, as in `baseline="prior", seed=3`.

    A dimension that has one value needs none.
    """

    def __init__(
        self,
        folder: Path,
        dataset: xr.Dataset,
        read_tables: Callable[[], dict[str, np.ndarray]],
        make_agents: Callable[[], Agents] = dict,
    ) -> None:
        self.folder, self.dataset = folder, dataset
        self._read_tables, self._make_agents = read_tables, make_agents

    def __repr__(self) -> str:
        return f"<Runs in {self.folder}: {dict(self.dataset.diverged.sizes)}>"

    @classmethod
    def read(cls, folder: Path, make_agents: Callable[[], Agents] = dict) -> Runs:
        check_trains(folder)
        if not (folder / RUNS).exists():
            raise InputError(
                f"the sweep in {folder} has not finished. Go on with: hindsight resume {folder}"
            )
        dataset = xr.load_dataset(folder / RUNS, engine="h5netcdf")
        if "versions" not in dataset.attrs:
            dataset.attrs |= _provenance_of_release_0_1(folder)
        # The tables are written first, so they may already hold seeds that the dataset does not.
        kept = (slice(None),) * _seed_axis(dataset) + (slice(dataset.sizes["seed"]),)

        def read_tables() -> dict[str, np.ndarray]:
            with np.load(folder / PARAMS) as stored:
                return {name: stored[name][kept] for name in stored}

        return cls(folder, dataset, read_tables, make_agents)

    @classmethod
    def joined(cls, parts: Sequence[Runs], folder: Path, agents: Callable[[], Agents]) -> Runs:
        """One or two parts of a sweep that differ in their seeds."""
        first, last = parts[0], parts[-1]
        if first is last:
            return cls(folder, last.dataset, lambda: last.tables, agents)
        dataset = xr.concat([first.dataset, last.dataset], "seed", data_vars="all", join="exact")
        seconds = first.dataset.run_seconds + last.dataset.run_seconds
        dataset.attrs = last.dataset.attrs | {"run_seconds": seconds}
        tables = {
            name: np.concatenate(
                [first.tables.pop(name), last.tables.pop(name)], _seed_axis(dataset)
            )
            for name in list(last.tables)
        }
        return cls(folder, dataset, lambda: tables, agents)

    @property
    def config(self) -> Config:
        return json.loads(self.dataset.attrs["config"])

    @cached_property
    def tables(self) -> dict[str, np.ndarray]:
        """Every trained array, by its name in `params.npz`."""
        return self._read_tables()

    def agent(self, **run: Any) -> Agent:
        """The run's agent, with the run's settings."""
        labels = self._labels(find_run(self.dataset, run))
        return with_settings(self._agents[tuple(labels[dim] for dim in AGENT_DIMS)], **labels)

    def tabular_agent(self, **run: Any) -> Reinforce:
        if not isinstance(agent := self.agent(**run), Reinforce):
            raise InputError(NOT_TABULAR)
        return agent

    def params(self, **run: Any) -> Params:
        """The run's trained `policy` and `baseline`."""
        place = find_run(self.dataset, run)
        name = tuple(self._labels(place)[dim] for dim in AGENT_DIMS)
        on_grid = tuple(place.values())[len(AGENT_DIMS) :]
        return jax.tree.map(lambda table: table[on_grid], self.all_params(name))

    def check_not_diverged(self, **run: Any) -> None:
        if self.dataset.diverged[find_run(self.dataset, run)]:
            raise InputError("that run diverged, so it has no policy to evaluate")

    def policy_params(self, **run: Any) -> Any:
        self.check_not_diverged(**run)
        return self.params(**run).policy

    def all_params(self, name: tuple[str, ...], stop: int | None = None) -> Params:
        """Those of all of an agent's runs, at the end or at one of the training's snapshots."""
        like = jax.eval_shape(self._agents[name].init, jax.random.key(0)).params
        return jax.tree.map_with_path(
            lambda path, _: self.tables[table_name(name, path, stop)], like
        )

    def evaluate(self, *, budget: int = DEFAULT_BUDGET, **run: Any) -> Evaluation:
        """`hj.evaluate` for the run's trained policy."""
        return self._ask(evaluate, run, budget=budget)

    def analyze(
        self, *, budget: int = DEFAULT_BUDGET, samples: int | None = None, **run: Any
    ) -> Analysis:
        """`hj.analyze` for the run's trained policy."""
        return self._ask(analyze, run, budget=budget, samples=samples)

    def measure(self, *, samples: int | None = None, **run: Any) -> Measurement:
        """`hj.measure` for the run's agent, as trained."""
        return measure(self.agent(**run), self.params(**run), samples=samples)

    def animate(self, path: str | Path, *, episode: int = 0, **run: Any) -> float:
        """Save an episode of the run's trained policy as a GIF, and give its return."""
        # The import takes a while, and few need it.
        from hindsight_experiments.animations import animate

        return animate(path, self.agent(**run), self.policy_params(**run), episode)

    def to_csv(self, out: str | Path | None = None) -> list[Path]:
        """Write `finals.csv`, with a row for each run, and `curves.csv`, with one for each bin."""
        return write_tidy(self.dataset, self.folder if out is None else Path(out))

    def save(self, with_tables: bool = True) -> None:
        if with_tables:
            tables: Any = self.tables
            with replacing(self.folder / PARAMS) as file:
                np.savez(file, **tables)
        write_netcdf(self.dataset, self.folder / RUNS)

    @cached_property
    def _agents(self) -> Agents:
        return self._make_agents()

    def _labels(self, place: dict[str, int]) -> dict[str, Any]:
        return {dim: self.dataset[dim].values.tolist()[index] for dim, index in place.items()}

    def _ask(self, question: Callable[..., Any], run: dict[str, Any], **arguments: Any) -> Any:
        agent, params = self.tabular_agent(**run), self.policy_params(**run)
        return question(agent.env, agent.policy, params, env_params=agent.env_params, **arguments)


def check_trains(folder: Path) -> None:
    if "cells" in (config := read_config(folder)):
        cell = min((each.parent for each in folder.glob(f"*/**/{CONFIG}")), default=None)
        raise InputError(f"{folder} holds many sweeps. Name one" + f", as {cell}" * bool(cell))
    if not is_of_training(config):
        raise InputError(f"{folder} is not from a command that trains")


def write_netcdf(dataset: xr.Dataset, path: Path) -> None:
    # HDF5 cannot be trusted to survive a full disk, so it writes to memory.
    contents = io.BytesIO()
    dataset.to_netcdf(contents, engine="h5netcdf")
    replace_with(path, contents.getbuffer())


def table_name(agent: tuple[str, ...], path: Any, stop: int | None = None) -> str:
    snapshot = [] if stop is None else [f"snapshot-{stop}"]
    return "/".join([*agent, *snapshot, jax.tree_util.keystr(path, simple=True, separator="/")])


def _provenance_of_release_0_1(folder: Path) -> dict[str, Any]:
    """It stands in the summary alone, which an interrupted command may not have written."""
    summary = json.loads((folder / SUMMARY).read_bytes()) if (folder / SUMMARY).exists() else {}
    return {
        "versions": json.dumps(summary.get("versions")),
        "device": summary.get("device", "an unknown device"),
        "run_seconds": summary.get("run_seconds") or np.nan,
    }


def _seed_axis(dataset: xr.Dataset) -> int:
    return run_dims(dataset).index("seed") - len(AGENT_DIMS)
