"""An environment from a plain Python function, which is called once for each state and action."""

from collections.abc import Callable, Hashable, Iterable, Mapping
from numbers import Real
from typing import Any, NamedTuple

import numpy as np

from hindsight_jax.environment import FiniteParams
from hindsight_jax.errors import InputError
from hindsight_jax.models.factors import too_many_outcomes
from hindsight_jax.models.table_env import BLANK, MAX_REWARD, TableEnv, check_sizes
from hindsight_jax.pomdp import Labels
from hindsight_jax.ragged import bounds_of
from hindsight_jax.step_outcomes import Outcomes
from hindsight_jax.table import MAX_OUTCOMES, Table, sums_to_one


class Outcome(NamedTuple):
    """One thing that can happen. States and observations may be any hashable values."""

    prob: float
    state: Hashable
    obs: Hashable
    reward: float = 0.0
    terminated: bool = False


def from_function(
    step: Callable[[Any, Any], Iterable[Outcome]],
    *,
    start: Mapping[Any, float] | Iterable[Outcome],
    actions: Iterable[Hashable],
    observations: Iterable[Hashable] | None = None,
    discount: float = 1.0,
    horizon: int = 100,
    rewards_are_seen: bool = False,
    name: str | None = None,
) -> TableEnv:
    """An environment with every state that `step` can reach from `start`.

    Args:
        step: From a state and an action to the `Outcome`s that can follow.
        start: The probability of each first state, in which case the first observation is an extra
            blank one. Or `Outcome`s, to show something at the start.
        actions: Their labels, in the order to number them.
        observations: Likewise. By default, those that occur, sorted.
        discount: From 0 to 1.
        horizon: The most steps in an episode.
        rewards_are_seen: Whether the agent's belief may use rewards. Hindsight always does.
        name: For messages and reports. By default, that of `step`.
    """
    name = name or str(getattr(step, "__name__", "function"))
    actions = _distinct("actions", actions)
    known = None if observations is None else _distinct("observations", observations)
    allowed = None if known is None else {*known, BLANK}
    if isinstance(start, Mapping):
        start = [Outcome(prob, state, BLANK) for state, prob in start.items()]
    starts = _checked(start, allowed, f"the start of {name}")
    if any(first.reward or first.terminated for first in starts):
        raise InputError(f"the start of {name} can neither pay a reward nor end the episode")

    def outcomes_of(state: Hashable, action: Hashable) -> list[Outcome]:
        where = f"{name}, in state {state!r} with action {action!r}"
        try:
            return _checked(step(state, action), allowed, f"{where},")
        except Exception as error:
            if not isinstance(error, InputError):
                error.add_note(f"Raised by {where}.")
            raise

    rows: dict[Hashable, list[list[Outcome]]] = {}
    waiting, count = [first.state for first in starts], 0
    while waiting:
        if (state := waiting.pop()) not in rows:
            check_sizes(len(rows) + 1, len(actions), 1)
            rows[state] = [outcomes_of(state, action) for action in actions]
            waiting += [each.state for row in rows[state] for each in row if not each.terminated]
            if (count := count + sum(map(len, rows[state]))) > MAX_OUTCOMES:
                raise InputError(too_many_outcomes(count))

    states = _sorted(rows)
    listed = [row for state in states for row in rows[state]]
    occurring = {each.obs for row in (starts, *listed) for each in row}
    shown = _sorted(occurring - {BLANK}) if known is None else known
    check_sizes(len(states), len(actions), max(len(shown), 1))
    blank = (BLANK,) if BLANK in occurring and BLANK not in shown else ()
    labels = Labels(states, actions, shown + blank)
    table = Table(
        starts=_numbered([starts], labels),
        row_of=np.arange(len(listed)).reshape(1, len(states), len(actions)),
        pay=np.full((1, len(states), len(actions)), np.nan),
        bounds=bounds_of([len(row) for row in listed]),
        outcomes=_numbered(listed, labels),
    )
    return TableEnv(name, table, labels, FiniteParams(horizon, discount), rewards_are_seen)


def _checked(given: Any, allowed: set[Hashable] | None, where: str) -> list[Outcome]:
    """The outcomes that can happen, renormalised."""
    if not isinstance(given, Iterable) or isinstance(given, Outcome):
        raise InputError(f"{where} must give a list of hj.Outcome, or yield them, not {given!r}")
    listed = list(given)
    for each in listed:
        if fault := _fault(each, allowed):
            raise InputError(f"{where} gives {each!r}, {fault}")
    if not sums_to_one(total := sum(float(each.prob) for each in listed)):
        raise InputError(f"{where} gives probabilities that sum to {total:.7g}, not 1")
    return [each._replace(prob=float(each.prob) / total) for each in listed if each.prob > 0]


def _fault(outcome: Any, allowed: set[Hashable] | None) -> str | None:
    if not isinstance(outcome, Outcome):
        return "which is not a hj.Outcome"
    prob, state, obs, reward, terminated = outcome
    try:
        hash((state, obs, terminated))
    except TypeError:
        return "which cannot be hashed. Use tuples for lists and arrays"
    if not isinstance(prob, Real | np.bool_) or not float(prob) >= 0:
        return "whose probability is not a number from 0 to 1"
    if not isinstance(reward, Real | np.bool_) or not abs(float(reward)) <= MAX_REWARD:
        return f"whose reward is not a number within ±{MAX_REWARD:g}"
    if terminated not in (True, False):
        return "whose `terminated` is neither true nor false"
    if allowed is not None and float(prob) > 0 and obs not in allowed:
        return "whose observation is not among `observations`"
    return None


def _numbered(rows: list[list[Outcome]], labels: Labels) -> Outcomes:
    prob, states, shown, reward, terminated = zip(*(o for row in rows for o in row), strict=True)
    obs_numbers, state_numbers = (
        {label: number for number, label in enumerate(kind)}
        for kind in (labels.observations, labels.hidden)
    )
    return Outcomes(
        prob=np.array(prob),
        obs=np.array([obs_numbers[obs] for obs in shown]),
        # A state that only ends episodes has no number, and is never read.
        hidden=np.array([state_numbers.get(state, 0) for state in states]),
        reward=np.array(reward, float),
        terminated=np.array(terminated, bool),
    )


def _distinct(kind: str, labels: Iterable[Hashable]) -> tuple[Hashable, ...]:
    # A set's order changes from one run of Python to the next.
    if not isinstance(labels, Iterable) or isinstance(labels, str | set | frozenset):
        raise InputError(f"{kind} must be a list of labels, such as range(3), not {labels!r}")
    listed = tuple(labels)
    if not all(isinstance(label, Hashable) for label in listed) or len(set(listed)) < len(listed):
        raise InputError(f"{kind} must be different and hashable, not {listed!r}")
    return listed


def _sorted(labels: Iterable[Any]) -> tuple[Hashable, ...]:
    def key(label: Any) -> tuple[int, Any]:
        if isinstance(label, Real):
            return 0, label
        if isinstance(label, frozenset):
            return 1, sorted(map(key, label))
        return (2, list(map(key, label))) if isinstance(label, tuple) else (3, str(label))

    return tuple(sorted(labels, key=key))
