"""A model's outcomes as NumPy tables, and the check that they make sense."""

from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from hindsight_jax.errors import InputError, check_comparable, is_traced
from hindsight_jax.finite import FiniteEnv, FiniteParams, Outcomes

MOST_OUTCOMES_CHECKED = 2**24
_SUM_TOLERANCE = 1e-5


def tabulate(env: FiniteEnv, params: FiniteParams) -> tuple[Any, Any]:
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


def check_model(env: FiniteEnv, params: FiniteParams) -> None:
    """Refuse outcomes that compiled code would silently clamp or renormalise.

    Only states that can be reached count. Traced and very large models cannot be checked.
    """
    check_comparable(env)
    cases = env.num_observations * env.num_hidden * env.num_actions
    if is_traced(params) or cases * env.outcome_shapes(params).prob.size > MOST_OUTCOMES_CHECKED:
        return
    arrivals, table = tabulate(env, params)
    if fault := _first_fault(env, arrivals):
        raise InputError(f"{env.name}.start {fault[1]}")
    seen = np.zeros((env.num_observations, env.num_hidden), bool)
    while arrivals.prob.size:
        goes_on = (arrivals.prob > 0) & ~arrivals.terminated
        states = np.stack([arrivals.obs[goes_on], arrivals.hidden[goes_on]])
        obs, hidden = np.unique(states[:, ~seen[tuple(states)]], axis=1)
        seen[obs, hidden] = True
        arrivals = Outcomes(*(field[obs, hidden] for field in table))
        if fault := _first_fault(env, arrivals):
            (state, action), reason = fault
            raise InputError(
                f"{env.name}.dynamics, at observation {obs[state]}, hidden value {hidden[state]} "
                f"and action {action}, {reason}"
            )


def _first_fault(env: FiniteEnv, listed: Outcomes) -> tuple[np.ndarray, str] | None:
    prob, obs, hidden, reward, _ = map(np.asarray, listed)
    sums = prob.sum(axis=-1, keepdims=True, dtype=float)
    faults = {
        "gives a negative probability": prob < 0,
        "gives probabilities that do not sum to 1": ~(abs(sums - 1) <= _SUM_TOLERANCE),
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
