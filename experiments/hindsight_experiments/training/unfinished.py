"""A run's parameters as they are in the latest checkpoint of a sweep that has not finished."""

from pathlib import Path
from typing import Any

import jax
import numpy as np
import xarray as xr

from hindsight_experiments.selections import AGENT_DIMS, find_run
from hindsight_experiments.training.checkpoints import Checkpoints, from_arrays
from hindsight_experiments.training.named import Training, checkpoints_after
from hindsight_jax import Agent, InputError
from hindsight_jax.agents.base import Params
from hindsight_jax.settings import with_settings


def checkpointed_run(
    folder: Path, training: Training, run: dict[str, Any]
) -> tuple[Agent, Params, int]:
    """Also how many episodes or steps it had had."""
    plan = training.plan
    axes: dict[str, Any] = {**training.axes, "seed": np.asarray(plan.seeds)}
    labelled = xr.DataArray(False, coords=axes, dims=list(axes))
    place = find_run(labelled.to_dataset(name="diverged"), run)
    labels = {dim: axes[dim][index] for dim, index in place.items()}
    name = tuple(labels[dim] for dim in AGENT_DIMS)
    number = np.ravel_multi_index([place[dim] for dim in ("seed", *plan.swept)], plan.shape)
    checkpoints = Checkpoints(checkpoints_after(folder, 0))
    piece = next((each for each in checkpoints.pieces() if each.first <= number < each.end), None)
    if piece is None:
        raise InputError(
            f"{folder} has no checkpoint of that run yet. Go on with: hindsight resume {folder}"
        )
    index, agent = list(training.agents).index(name), with_settings(training.agents[name], **labels)
    like = {"params": jax.eval_shape(agent.init, jax.random.key(0)).params}
    stored = {"state": {index: {"agent": like}}} if piece.done else {"results": {index: like}}
    leaves = jax.tree.leaves(from_arrays(stored, checkpoints.load(piece)))
    rows = [leaf[number - piece.first] for leaf in leaves]
    return (
        agent,
        jax.tree.unflatten(jax.tree.structure(like), rows)["params"],
        piece.done or plan.bins.budget,
    )
