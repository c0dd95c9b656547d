"""Means and standard errors over seeds, and the files and report of a training command."""

import itertools
from typing import Any

import jax
import numpy as np
import xarray as xr

from hindsight_experiments.folders import FORMAT_VERSION, Folder
from hindsight_experiments.report import Report, Table, describe_devices
from hindsight_experiments.training import CONFIG_DIMS, Trained, Training

_FINALS = {
    "final_return": "final_returns",
    "final_discounted_return": "final_discounted_returns",
    "final_advantage_mse": "final_advantage_mse",
    "final_squared_gradient_norm": "final_squared_gradient_norm",
    "exact_discounted_return": "exact_discounted_returns",  # only if asked for
}


def mean(values: xr.DataArray) -> xr.DataArray:
    # xarray would skip NaN, and so drop diverged runs without a word.
    with np.errstate(invalid="ignore"):
        return values.astype(float).mean("seed", skipna=False)


def standard_error(values: xr.DataArray) -> xr.DataArray:
    """NaN for a single seed."""
    seeds = values.sizes["seed"]
    variance = mean((values - mean(values)) ** 2)
    return (variance / (seeds - 1)) ** 0.5


def save(trained: Trained, folder: Folder) -> None:
    dataset = trained.dataset.assign_attrs(format_version=FORMAT_VERSION, config=folder.config)
    dataset.to_netcdf(folder.path / "runs.nc", engine="h5netcdf")
    arrays: dict[str, Any] = {
        "/".join([*name, jax.tree_util.keystr(path, simple=True, separator="/")]): leaf
        for name, params in trained.params.items()
        for path, leaf in jax.tree.leaves_with_path(params)
    }
    np.savez(folder.path / "params.npz", **arrays)


def report_training(training: Training, trained: Trained, agent: str = "reinforce") -> Report:
    dataset = trained.dataset
    runs = _runs(dataset, agent)
    steps = int(dataset.env_steps.sum())
    device = describe_devices(training.plan.devices)
    notes = [
        f"{dataset.diverged.size:,} runs took {steps:,} steps in {trained.run_seconds:.2f} s on "
        f"{device} ({steps / trained.run_seconds / 1e6:.3g}M steps a second), after "
        f"{trained.compile_seconds:.1f} s of compiling."
    ]
    if diverged := int(dataset.diverged.sum()):
        notes.append(f"Warning: {diverged:,} runs diverged. They are included in every mean.")
    facts = {
        "runs": runs,
        "env_steps": steps,
        "compile_seconds": trained.compile_seconds,
        "run_seconds": trained.run_seconds,
        "device": device,
    }
    return Report(facts, [_table(dataset, runs)], notes)


def _runs(dataset: xr.Dataset, agent: str) -> list[dict[str, Any]]:
    columns = {"diverged": dataset.diverged.sum("seed")}
    for key, variable in _FINALS.items():
        if (values := dataset.get(variable)) is not None:
            columns |= {key: mean(values), f"{key}_se": standard_error(values)}
    configurations = itertools.product(*(dataset[dim].values.tolist() for dim in CONFIG_DIMS))
    return [
        {
            **dict(zip(CONFIG_DIMS, configuration, strict=True)),
            "agent": agent,
            "seeds": dataset.sizes["seed"],
            **{key: column.values.flat[index].item() for key, column in columns.items()},
        }
        for index, configuration in enumerate(configurations)
    ]


def _table(dataset: xr.Dataset, runs: list[dict[str, Any]]) -> Table:
    labels = [dim for dim in CONFIG_DIMS if dataset.sizes[dim] > 1 or dim in ("policy", "baseline")]
    if dataset.diverged.any():
        labels.append("diverged")
    measures = {
        "return": "final_return",
        "advantage error": "final_advantage_mse",
        "‖gradient‖²": "final_squared_gradient_norm",
    }
    if "exact_discounted_returns" in dataset:
        measures["exact discounted return, as trained"] = "exact_discounted_return"

    def with_error(run: dict[str, Any], key: str) -> str:
        error = "" if run["seeds"] == 1 else f" ± {run[f'{key}_se']:.2g}"
        return f"{run[key]:.4g}{error}"

    return Table(
        f"Last 5% of training: mean ± standard error, n = {dataset.sizes['seed']}",
        [*(label.replace("_", " ") for label in labels), *measures],
        [
            [*(str(run[key]) for key in labels), *(with_error(run, k) for k in measures.values())]
            for run in runs
        ],
    )
