"""A policy asked about many situations at once. The answers are NumPy arrays."""

from collections.abc import Callable
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax.flatten_util import ravel_pytree

from hindsight_jax.errors import InputError
from hindsight_jax.rollout import Rollout
from hindsight_jax.rows import get_row

# Always asking about this many compiles each question once.
_BATCH = 256


def ask(question: Callable[..., Any], rollout: Rollout, *situations: Any) -> Any:
    """`question(rollout, *situation)` for each row of the situations."""
    count = len(jax.tree.leaves(situations)[0])
    answers = []
    for first in range(0, count, _BATCH):
        rows = np.minimum(first + np.arange(_BATCH), count - 1)
        answers.append(_ask_batch(question, rollout, *take(situations, rows)))
    return jax.tree.map(
        lambda *parts: np.concatenate(list(map(np.asarray, parts)))[:count], *answers
    )


def take(tree: Any, index: Any) -> Any:
    return jax.tree.map(lambda leaf: leaf[index], tree)


@partial(jax.jit, static_argnums=0)
def _ask_batch(question: Callable[..., Any], rollout: Rollout, *situations: Any) -> Any:
    return jax.vmap(partial(question, rollout))(*situations)


def choices(rollout: Rollout, obs: jax.Array, filtered: Any, memory: Any) -> tuple[Any, Any]:
    """[A] π, and [A, P] each action's ψ in the P parameters of this observation."""
    row, unravel = ravel_pytree(get_row(rollout.policy_params, obs))

    def logits(row: jax.Array) -> jax.Array:
        given = rollout.policy.logits_given(unravel(row), rollout.belief(filtered), memory)
        return jnp.asarray(given, float)

    probs, slopes = jax.nn.softmax(logits(row)), jax.jacrev(logits)(row)
    return probs, slopes - probs @ slopes


def check_policy(action_probs: np.ndarray, scores: np.ndarray, obs: np.ndarray) -> None:
    is_finite = np.isfinite(action_probs.sum(axis=1) + scores.reshape(len(obs), -1).sum(axis=1))
    if not is_finite.all():
        raise InputError(
            f"at observation {obs[~is_finite][0]}, the policy's probabilities or their gradients "
            "are not finite"
        )


def state_indices(rollout: Rollout, obs: np.ndarray, hidden: np.ndarray) -> np.ndarray:
    return ask(_state_index, rollout, obs.astype(np.int32), hidden.astype(np.int32))


def _state_index(rollout: Rollout, obs: jax.Array, hidden: jax.Array) -> jax.Array:
    return rollout.env.state_index(obs, hidden)


def parameter_shape(rollout: Rollout) -> tuple[int, int]:
    """The parameters as a matrix [O, P], in which gradients are summed."""
    size = sum(leaf[0].size for leaf in jax.tree.leaves(rollout.policy_params))
    return rollout.env.num_observations, size


def as_parameters(rollout: Rollout, matrix: np.ndarray) -> Any:
    leaves, structure = jax.tree.flatten(rollout.policy_params)
    parts = np.split(matrix, np.cumsum([leaf[0].size for leaf in leaves])[:-1], axis=1)
    return jax.tree.unflatten(structure, map(np.reshape, parts, map(np.shape, leaves), strict=True))
