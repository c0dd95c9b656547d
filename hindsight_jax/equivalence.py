"""Whether two models give every history the same probability: Theorem 4 of Nota et al.

What comes next is linear in the pair of beliefs that a history leads to. So only histories whose
pairs are linearly independent need following, and those are no more than the models' states.
"""

from collections import defaultdict, deque
from dataclasses import dataclass
from typing import Any, NamedTuple

import jax
import numpy as np

from hindsight_jax.environment import FiniteParams
from hindsight_jax.errors import InputError
from hindsight_jax.finite import FiniteEnv
from hindsight_jax.pomdp import Labels
from hindsight_jax.ragged import group, places_by, sum_by
from hindsight_jax.step_outcomes import Outcomes
from hindsight_jax.table import SUM_TOLERANCE, RewardLevels, Table

MAX_BASIS_NUMBERS = 2**26
_NEW_DIRECTION = 1e-9  # of a pair's length; far above rounding, and far below the tolerance
_NEVER = 1e-12


class Event(NamedTuple):
    """An action and what followed it. The first of a history has only its observation."""

    action: int | None
    reward: float
    obs: int
    terminated: bool


History = tuple[Event, ...]


@dataclass(frozen=True)
class Difference:
    """A shortest history whose last event has a different probability in the two models."""

    history: History
    probabilities: tuple[float, float]  # of that event, given the rest and its action
    names: tuple[str, str]
    labels: Labels  # of the first model

    def describe(self, event: Event) -> str:
        shown = self.labels.observations
        obs = f"observation {shown[event.obs] if event.obs < len(shown) else event.obs}"
        if event.action is None:
            return f"first {obs}"
        action, ending = self.labels.actions[event.action], ", and the end" * event.terminated
        return f"action {action}: reward {event.reward:.7g}, {obs}{ending}"

    def __str__(self) -> str:
        *before, last = map(self.describe, self.history)
        chances = (f"{p:.7g} in {n}" for p, n in zip(self.probabilities, self.names, strict=True))
        after = f"After [{'; '.join(before)}], the" if before else "The"
        return f"{after} probability of [{last}] is {' and '.join(chances)}"


def find_difference(
    first: FiniteEnv,
    second: FiniteEnv,
    horizon: int | None = None,
    *,
    params: tuple[FiniteParams | None, FiniteParams | None] = (None, None),
) -> Difference | None:
    """None if the models agree on all histories of up to `horizon` steps.

    Observations and actions are matched by number. Probabilities agree if they are within 1e-5 of
    their size. By default, the horizon is the first model's, and parameters are the models' own.
    """
    if not isinstance(first, FiniteEnv) or not isinstance(second, FiniteEnv):
        raise InputError("only models that list their outcomes can be compared")
    if first.num_actions != second.num_actions:
        raise InputError(
            f"{first.name} has {first.num_actions} actions, and {second.name} {second.num_actions}"
        )
    settings = (
        first.params_with(horizon, None, params[0]),
        second.params_with(horizon, None, params[1]),
    )
    first.check(settings[0])
    second.check(settings[1])
    search = _Search(first.table(settings[0]), second.table(settings[1]))
    found = search.run(settings[0].max_steps_in_episode)
    return None if found is None else Difference(*found, (first.name, second.name), first.labels)


def _longer(history: History, action: Any, outcome: Outcomes) -> History:
    seen = (float(outcome.reward), int(outcome.obs), bool(outcome.terminated))
    return (*history, Event(int(action) if history else None, *seen))


class _Search:
    def __init__(self, *tables: Table) -> None:
        self._tables, self._levels = tables, RewardLevels(*tables)
        self._size = max(table.row_of.shape[1] for table in tables)
        # A pair of beliefs is a vector over the states, of either model, that show its observation.
        reached = [
            self._state(model, listed)[~listed.terminated]
            for model, table in enumerate(tables)
            for listed in (table.starts, table.outcomes)
        ]
        self._states = np.unique(np.concatenate(reached))
        self._bases: dict[int, list[np.ndarray]] = defaultdict(list)
        self._stored = 0

    def run(self, horizon: int) -> tuple[History, tuple[float, float]] | None:
        waiting: deque[tuple[History, Any]] = deque([((), None)])
        while waiting:
            history, pair = waiting.popleft()
            model, action, listed = self._follow(history, pair)
            event, first = group(listed.terminated, listed.obs, action, self._levels(listed.reward))
            probs = sum_by(2 * event + model, listed.prob, len(first), 2)
            gaps = abs(probs[:, 0] - probs[:, 1]) - SUM_TOLERANCE * probs.max(axis=1)
            if gaps[worst := gaps.argmax()] > _NEVER:
                last, (ours, theirs) = first[worst], probs[worst].tolist()
                return _longer(history, action[last], listed.take(last)), (ours, theirs)
            if len(history) < horizon:
                on = ~listed.terminated & (probs.min(axis=1) > 0)[event]
                weights = listed.prob[on] / probs[event[on], model[on]]
                states = self._state(model[on], listed.take(on))
                for last, pair in self._independent(first[event[on]], states, weights):
                    waiting.append((_longer(history, action[last], listed.take(last)), pair))
        return None

    def _state(self, model: Any, listed: Outcomes) -> np.ndarray:
        return (2 * listed.obs.astype(np.int64) + model) * self._size + listed.hidden

    def _states_showing(self, obs: int) -> np.ndarray:
        first, end = np.searchsorted(self._states, 2 * self._size * (obs + np.arange(2)))
        return self._states[first:end]

    def _follow(self, history: History, pair: Any) -> tuple[np.ndarray, np.ndarray, Outcomes]:
        """What can come next: in which model, after which action, and how likely."""
        followed = []
        for own, table in enumerate(self._tables):
            action, listed = np.zeros_like(table.starts.obs), table.starts
            if history:
                obs = history[-1].obs
                model, hidden = np.divmod(self._states_showing(obs) % (2 * self._size), self._size)
                held = (model == own) & (pair > 0)
                owner, action, listed = table.follow(np.full(held.sum(), obs), hidden[held])
                listed = listed._replace(prob=listed.prob * pair[held][owner])
            followed.append((np.full_like(action, own), action, listed))
        return jax.tree.map(lambda *parts: np.concatenate(parts), *followed)

    def _independent(self, events: np.ndarray, states: np.ndarray, weights: np.ndarray) -> Any:
        """The events whose pairs of beliefs lie outside the span so far, with those pairs."""
        shown = states // (2 * self._size)
        for part in places_by(shown):
            obs = int(shown[part[0]])
            axis, basis = self._states_showing(obs), self._bases[obs]
            numbers, row = np.unique(events[part], return_inverse=True)
            cell = row * len(axis) + np.searchsorted(axis, states[part])
            pairs = sum_by(cell, weights[part], len(numbers), len(axis))
            rest = pairs / np.linalg.norm(pairs, axis=1, keepdims=True)
            known = np.reshape(basis, (-1, len(axis)))
            for _ in range(2):  # A second pass removes what rounding left.
                rest -= rest @ known.T @ known
            while (lengths := np.linalg.norm(rest, axis=1)).max() > _NEW_DIRECTION:
                basis.append(rest[lengths.argmax()] / lengths.max())
                for _ in range(2):
                    rest -= np.outer(rest @ basis[-1], basis[-1])
                self._stored += len(axis)
                if self._stored > MAX_BASIS_NUMBERS:
                    raise InputError("these models have too many hidden values to compare")
                yield numbers[lengths.argmax()], pairs[lengths.argmax()]
