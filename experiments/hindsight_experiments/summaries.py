"""The report of a training command: a row for each configuration."""

import itertools
import json
from typing import Any

import numpy as np
import xarray as xr

from hindsight_experiments.configs import package_versions
from hindsight_experiments.report import MOST_ROWS, Report, Table
from hindsight_experiments.runs import Runs
from hindsight_experiments.selections import metric_names, run_dims
from hindsight_experiments.statistics import mean, standard_error
from hindsight_experiments.training.named import Training
from hindsight_jax.logs import BUILT_IN

_FINALS = {
    "final_return": "final_returns",
    "final_discounted_return": "final_discounted_returns",
    "final_advantage_mse": "final_advantage_mse",
    "final_squared_gradient_norm": "final_squared_gradient_norm",
    "exact_discounted_return": "exact_discounted_returns",  # only if asked for
}
_HEADINGS = {
    "final_return": "return",
    "final_advantage_mse": "advantage error",
    "final_squared_gradient_norm": "‖gradient‖²",
    "exact_discounted_return": "exact discounted return, as trained",
}


def report_training(training: Training, runs: Runs) -> Report:
    dataset, config = runs.dataset, runs.config
    rows = _rows(dataset, config.get("agent", "reinforce") or config["objects"]["agent"])
    steps, seconds = int(dataset.env_steps.sum()), float(dataset.run_seconds)
    device, notes = dataset.device, list(training.notes)
    if np.isfinite(seconds):
        count = "1 run" if dataset.diverged.size == 1 else f"{dataset.diverged.size:,} runs"
        notes.append(
            f"{count} took {steps:,} steps in {seconds:.2f} s on {device} "
            f"({steps / seconds:,.0f} steps a second), after "
            f"{training.compile_seconds:.1f} s of compiling."
        )
    used = [each["versions"] for each in config.get("trained_with", [])] or [None]
    if any(versions != package_versions() for versions in used):
        notes.append(
            "Warning: some of this training was done earlier, with other package versions. "
            "To train all of it with these, choose another --out."
        )
    if diverged := int(dataset.diverged.sum()):
        notes.append(f"Warning: {diverged:,} runs diverged. They are included in every mean.")
    for row in rows:
        row["learned_hindsight"] = row["baseline"] in training.learned
    if training.learned:
        notes.append(
            f"Warning: the hindsight of {' and '.join(training.learned)} is learned, so the "
            "gradient is biased while it is imperfect. `hindsight analyze` measures a run's bias."
        )
    if len(rows) > MOST_ROWS:
        notes.append(f"The table has the first {MOST_ROWS} of {len(rows):,} rows in summary.json.")
    facts = {
        "runs": rows,
        "env_steps": steps,
        "compile_seconds": training.compile_seconds,
        "run_seconds": seconds,
        "device": device,
        "versions": json.loads(dataset.versions),
    }
    return Report(facts, [_table(dataset, rows[:MOST_ROWS])], notes)


def with_error(values: dict[str, Any], key: str, seeds: int) -> str:
    has_error = seeds > 1 and np.isfinite(values[key])
    return f"{values[key]:.4g}" + (f" ± {values[f'{key}_se']:.2g}" if has_error else "")


def _own_metrics(dataset: xr.Dataset) -> dict[str, str]:
    return {f"final_{name}": name for name in metric_names(dataset) if name not in BUILT_IN}


def _rows(dataset: xr.Dataset, agent: str) -> list[dict[str, Any]]:
    def columns(counted: Any) -> dict[str, list[float]]:
        found: dict[str, xr.DataArray] = {}
        for key, variable in (_FINALS | {key: key for key in _own_metrics(dataset)}).items():
            if (values := dataset.get(variable)) is not None:
                found |= {key: mean(values, counted), f"{key}_se": standard_error(values, counted)}
        return {key: column.values.ravel().tolist() for key, column in found.items()}

    dims, diverged = run_dims(dataset)[:-1], dataset.diverged.sum("seed").values.ravel().tolist()
    of_all, of_others = columns(True), columns(~dataset.diverged)
    rows = []
    for index, labels in enumerate(itertools.product(*(dataset[d].values.tolist() for d in dims))):
        row = dict(zip(dims, labels, strict=True))
        row |= {"agent": agent, "seeds": dataset.sizes["seed"], "diverged": diverged[index]}
        row |= {key: column[index] for key, column in of_all.items()}
        if diverged[index]:
            row["without_diverged"] = {key: column[index] for key, column in of_others.items()}
        rows.append(row)
    return rows


def _table(dataset: xr.Dataset, rows: list[dict[str, Any]]) -> Table:
    dims = run_dims(dataset)[:-1]
    labels = [dim for dim in dims if dataset.sizes[dim] > 1 or dim in ("policy", "baseline")]
    if dataset.diverged.any():
        labels.append("diverged")
    headings = {k: name for k, name in (_HEADINGS | _own_metrics(dataset)).items() if k in rows[0]}

    def cell(row: dict[str, Any], key: str) -> str:
        text, others = with_error(row, key, row["seeds"]), row["seeds"] - row["diverged"]
        if row["diverged"] and others:
            text += f"\n(other {others}: {with_error(row['without_diverged'], key, others)})"
        return text

    return Table(
        f"Last 5% of training: mean ± standard error, n = {dataset.sizes['seed']}",
        [*(label.replace("_", " ") for label in labels), *headings.values()],
        [[*(str(row[k]) for k in labels), *(cell(row, k) for k in headings)] for row in rows],
    )
