"""An environment from NumPy arrays, with the axes of a `.POMDP` file's tables."""

from typing import Any

import numpy as np
from scipy import sparse

from hindsight_jax.environment import FiniteParams
from hindsight_jax.errors import InputError
from hindsight_jax.models.factors import Choice, Factors
from hindsight_jax.models.table_env import BLANK, MAX_REWARD, TableEnv, check_sizes
from hindsight_jax.pomdp import Labels
from hindsight_jax.table import sums_to_one

_STEP = ("action", "state", "next state", "observation")


def from_arrays(
    *,
    transitions: Any,
    observations: Any,
    rewards: Any,
    start: Any = None,
    terminated: Any = None,
    discount: float = 1.0,
    horizon: int = 100,
    rewards_are_seen: bool = False,
    name: str = "arrays",
) -> TableEnv:
    """An environment with S states, A actions and O observations.

    The first observation is an extra blank one, numbered O. In `rewards` and `terminated`, an axis
    of length 1 stands for all.

    Args:
        transitions: [A, S, S] the probability of each next state.
        observations: [A, S, O] the probability of each observation on entering a state, or
            [A, S, S, O] if it also depends on the state left.
        rewards: [A, S], [A, S, S] by next state too, or [A, S, S, O].
        start: [S] the probability of each first state. By default, uniform.
        terminated: [A, S] or [A, S, S], whether the step ends the episode. By default, never.
        discount: From 0 to 1.
        horizon: The most steps in an episode.
        rewards_are_seen: Whether the agent's belief may use rewards. Hindsight always does.
        name: For messages and reports.
    """
    moves, shown = _numbers("transitions", transitions), _numbers("observations", observations)
    if moves.ndim != 3 or moves.shape[1] != moves.shape[2]:
        raise InputError(f"transitions must be [action, state, next state], not {moves.shape}")
    actions, states, _ = moves.shape
    if shown.shape[:-1] not in (moves.shape[:2], moves.shape):
        raise InputError(
            f"observations must be [{actions} actions, {states} next states, observations], or "
            f"have the state left as a second axis, not {shown.shape}"
        )
    check_sizes(states, actions, blank := shown.shape[-1])
    first = np.full(states, 1 / states) if start is None else _numbers("start", start)
    if first.shape != (states,):
        raise InputError(f"start must have a probability for each of {states} states")
    _check_distributions("start", first, ["state"])
    _check_distributions("transitions", moves, _STEP[:3])
    _check_distributions("observations", shown, _STEP if shown.ndim == 4 else _STEP[:1] + _STEP[2:])
    paid = _by_step("rewards", rewards, (*moves.shape, blank))
    _refuse("rewards", ~(abs(paid) <= MAX_REWARD), _STEP, f"is not within ±{MAX_REWARD:g}")
    ends = _by_step("terminated", [[0]] if terminated is None else terminated, moves.shape)
    _refuse("terminated", (ends != 0) & (ends != 1), _STEP, "is neither true nor false")

    is_flat = np.ptp(paid, axis=(2, 3)) == 0
    deciding = [moves, ends, paid * ~is_flat[..., None, None], *[shown] * (shown.ndim == 4)]
    factors = Factors(
        start=first,
        transitions=lambda *index: _choose(moves, index),
        emissions=lambda a, s, s2: _choose(shown, (a, s, s2) if shown.ndim == 4 else (a, s2)),
        terminated=lambda *index: np.broadcast_to(ends, moves.shape)[index] > 0,
        rewards=lambda *index: np.broadcast_to(paid, (*moves.shape, blank))[index],
        pay=np.where(is_flat, paid[:, :, 0, 0], np.nan),
        kinds=[_kinds(array) for array in deciding],
    )
    labels = Labels(range(states), range(actions), (*range(blank), BLANK))
    params = FiniteParams(horizon, discount)
    return TableEnv(name, factors.multiply(blank), labels, params, rewards_are_seen)


def _numbers(name: str, given: Any) -> np.ndarray:
    try:
        return np.asarray(given, float)
    except (TypeError, ValueError) as error:
        raise InputError(f"{name} must be an array of numbers: {error}") from None


def _by_step(name: str, given: Any, full: tuple[int, ...]) -> np.ndarray:
    """With every action and state. Later axes may have length 1."""
    array = _numbers(name, given)
    fits = all(size in (1, wanted) for size, wanted in zip(array.shape, full, strict=False))
    if not (fits and 2 <= array.ndim <= len(full)):
        raise InputError(
            f"{name} must have the first two or more of the axes {list(_STEP[: len(full)])}, "
            f"of lengths {full}, not the shape {array.shape}"
        )
    array = np.expand_dims(array, tuple(range(array.ndim, len(full))))
    return np.broadcast_to(array, full[:2] + array.shape[2:])


def _check_distributions(name: str, probs: np.ndarray, axes: Any) -> None:
    _refuse(name, ~(probs >= 0), axes, "is not a probability")
    _refuse(name, ~sums_to_one(probs.sum(axis=-1)), axes, "does not sum to 1")


def _refuse(name: str, at_fault: np.ndarray, axes: Any, reason: str) -> None:
    if at_fault.any():
        index = np.unravel_index(at_fault.argmax(), at_fault.shape)
        place = "".join(f", {axis} {i}" for axis, i in zip(axes, index, strict=False))
        raise InputError(f"{name}{place}{',' * bool(place)} {reason}")


def _choose(probs: np.ndarray, index: tuple[np.ndarray, ...]) -> Choice:
    rows = np.ravel_multi_index(index, probs.shape[:-1])
    return sparse.csr_array(probs.reshape(-1, probs.shape[-1])), rows


def _kinds(array: np.ndarray) -> list[int]:
    """By action and state, a number for each distinct slice."""
    numbers: dict[bytes, int] = {}
    return [numbers.setdefault(part.tobytes(), len(numbers)) for rows in array for part in rows]
