"""From a model's `dynamics` to a checked table of its outcomes."""

from __future__ import annotations  # jax.jit would evaluate them.

from functools import partial
from typing import TYPE_CHECKING

import jax
import jax.numpy as jnp
import numpy as np

from hindsight_jax.environment import FiniteParams
from hindsight_jax.errors import InputError
from hindsight_jax.ragged import bounds_of
from hindsight_jax.step_outcomes import Outcomes
from hindsight_jax.table import Table, sums_to_one

if TYPE_CHECKING:
    from hindsight_jax.finite import FiniteEnv


def tabulate(env: FiniteEnv, params: FiniteParams) -> tuple[Outcomes, Outcomes]:
    """`Outcomes` of NumPy arrays: the starts [K], and every step [obs, hidden, action, K]."""
    # Also when the caller is being traced, as long as the parameters are not.
    with jax.core.eval_context():
        return jax.device_get(_tabulate(env, params))


@partial(jax.jit, static_argnums=0)
def _tabulate(env: FiniteEnv, params: FiniteParams) -> tuple[Outcomes, Outcomes]:
    def outcomes_of(obs: jax.Array, hidden: jax.Array, action: jax.Array) -> Outcomes:
        listed = env.dynamics(obs, hidden, action, params)
        if listed.hidden is None:
            return listed._replace(hidden=jnp.full_like(listed.obs, hidden))
        return listed

    cases = jnp.indices((env.num_observations, env.num_hidden, env.num_actions), jnp.int32)
    return env.checked_start(params), jax.vmap(jax.vmap(jax.vmap(outcomes_of)))(*cases)


def reachable_table(env: FiniteEnv, params: FiniteParams) -> Table:
    """Raises an `InputError` that names the first faulty state and action."""
    starts, steps = tabulate(env, params)
    listed = (steps.prob > 0) & _check_reachable(env, starts, steps)[..., None, None]
    counts = listed.sum(axis=-1)
    return Table(
        starts=_normalised(starts, starts.prob > 0),
        row_of=np.arange(counts.size).reshape(counts.shape),
        pay=np.broadcast_to(np.nan, counts.shape),
        bounds=bounds_of(counts.ravel()),
        outcomes=_normalised(steps, listed),
    )


def _normalised(listed: Outcomes, kept: np.ndarray) -> Outcomes:
    sums = np.broadcast_to(listed.prob.sum(axis=-1, keepdims=True, where=kept), kept.shape)
    chosen = listed.take(kept)
    return chosen._replace(prob=chosen.prob / sums[kept])


def _check_reachable(env: FiniteEnv, arrivals: Outcomes, steps: Outcomes) -> np.ndarray:
    """[obs, hidden] which states can be reached."""
    if fault := _first_fault(env, arrivals):
        raise InputError(f"{env.name}.start {fault[1]}")
    seen = np.zeros((env.num_observations, env.num_hidden), bool)
    while arrivals.prob.size:
        goes_on = (arrivals.prob > 0) & ~arrivals.terminated
        states = np.stack([arrivals.obs[goes_on], arrivals.hidden[goes_on]])
        obs, hidden = np.unique(states[:, ~seen[tuple(states)]], axis=1)
        seen[obs, hidden] = True
        arrivals = steps.take((obs, hidden))
        if fault := _first_fault(env, arrivals):
            (state, action), reason = fault
            raise InputError(
                f"{env.name}.dynamics, at observation {obs[state]}, hidden value {hidden[state]} "
                f"and action {action}, {reason}"
            )
    return seen


def _first_fault(env: FiniteEnv, listed: Outcomes) -> tuple[np.ndarray, str] | None:
    prob, obs, hidden, reward, _ = map(np.asarray, listed)
    sums = prob.sum(axis=-1, keepdims=True, dtype=float)
    faults = {
        "gives a negative probability": prob < 0,
        "gives probabilities that do not sum to 1": ~sums_to_one(sums),
        f"gives an observation outside 0 to {env.num_observations - 1}": (prob > 0)
        & ((obs < 0) | (obs >= env.num_observations)),
        f"gives a hidden value outside 0 to {env.num_hidden - 1}": (prob > 0)
        & ((hidden < 0) | (hidden >= env.num_hidden)),
        "gives a reward that is not finite": (prob > 0) & ~np.isfinite(reward),
    }
    for reason, at_fault in faults.items():
        if at_fault.any():
            return np.argwhere(at_fault)[0, :-1], reason
    return None
