"""Writing a model in the plain format that pomdp-solve and SARSOP read.

The format has no ending, no first observation and no rewards for the agent to see, and its
observations cannot depend on the state left. A model with any of those gets more states or
observations, so that a solver faces the same problem.
"""

import os
import re
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from hindsight_jax.environment import FiniteParams
from hindsight_jax.errors import InputError
from hindsight_jax.finite import FiniteEnv
from hindsight_jax.models.factors import too_many_outcomes
from hindsight_jax.pomdp_files.tokens import KEYWORDS, NAME
from hindsight_jax.ragged import bounds_by, group, spread, sum_by
from hindsight_jax.table import MAX_OUTCOMES, RewardLevels, Table


class _Steps(NamedTuple):
    """Every outcome of every action in every state, in the file's own numbering."""

    action: np.ndarray
    state: np.ndarray
    reached: np.ndarray
    obs: np.ndarray
    reward: np.ndarray
    prob: np.ndarray


def write_pomdp(
    env: FiniteEnv,
    path: str | os.PathLike[str],
    *,
    discount: float | None = None,
    env_params: FiniteParams | None = None,
) -> list[str]:
    """Write the file, and return the notes at its head, which say how it differs from `env`."""
    if not isinstance(env, FiniteEnv):
        raise InputError("only a model that lists its outcomes can be written to a file")
    params = env.params_with(None, discount, env_params)
    env.check(params)
    notes = [f"The format has no time limit. The model's is {params.max_steps_in_episode} steps."]
    table = env.table(params)
    steps, start, observations = _steps(env, table, notes)
    steps, start = _split_states(steps, start, notes)
    labels = env.labels
    lines = [
        f"# {ascii(env.name)[1:-1]}, written by hindsight-jax.",
        *(f"# {note}" for note in notes),
        f"discount: {_exactly(float(np.asarray(params.discount)))}",
        "values: reward",
        f"states: {_names(labels.hidden if len(table.row_of) == 1 else (), len(start))}",
        f"actions: {_names(labels.actions, env.num_actions)}",
        f"observations: {_names(labels.observations[:observations], observations)}",
        f"start: {' '.join(map(_probability, start))}",
    ]
    with open(path, "w", encoding="ascii", newline="\n") as file:
        for part in (lines, _statements(steps, env.num_actions, len(start))):
            file.writelines(f"{line}\n" for line in part)
    return notes


def _steps(env: FiniteEnv, table: Table, notes: list[str]) -> tuple[_Steps, np.ndarray, int]:
    """The steps, the start's probabilities, and the number of observations."""
    is_reached = np.diff(table.bounds)[table.row_of[..., 0]] > 0
    obs, hidden = np.nonzero(is_reached)
    if (count := table.count_outcomes(obs, hidden)) > MAX_OUTCOMES:
        raise InputError(too_many_outcomes(count))
    number, states = np.cumsum(is_reached).reshape(is_reached.shape) - 1, len(obs)
    if len(table.row_of) > 1:
        notes.append("A state is a pair of an observation and a hidden value, in their order.")
    state, action, listed = table.follow(obs, hidden)
    ends, starts = listed.terminated, table.starts
    reached = np.where(ends, states, number[table.state(listed.obs, listed.hidden)])
    shown, first = np.where(ends, 0, listed.obs), number[table.state(starts.obs, starts.hidden)]
    starts_alike = np.ptp(starts.obs) == 0
    # A reader adds the first observation again, if it comes last and is never seen later.
    is_blank = starts_alike and starts.obs[0] == env.num_observations - 1 > shown.max()
    observations = env.num_observations - int(is_blank)

    level = RewardLevels(table)(listed.reward)
    tells = _varies(level, obs[state], action, shown, ends) & ~ends
    if env.rewards_are_seen and tells.any():
        notes.append(
            f"Observations from {observations} on show a reward too, as the agent sees it."
        )
        shown[tells] = observations + group(shown[tells], level[tells])[0]
        observations = shown.max() + 1
    parts = [_Steps(action, state, reached, shown, listed.reward, listed.prob)]

    def add_idle_state(reached: Any, obs: Any, prob: Any) -> None:
        fields = np.broadcast_arrays(
            np.arange(env.num_actions)[:, None], states, reached, obs, 0.0, prob
        )
        parts.append(_Steps(*(field.ravel() for field in fields)))

    if ends.any():
        notes.append("Episodes end in a state that is never left, and pays nothing.")
        add_idle_state(reached=states, obs=0, prob=1.0)
        states += 1
    start = sum_by(first, starts.prob, states)
    if not starts_alike:
        notes.append(
            "An idle step shows the first observation, and discounts all values once more."
        )
        add_idle_state(first, starts.obs, starts.prob)
        start = np.append(0 * start, 1)
    return _Steps(*map(np.concatenate, zip(*parts, strict=True))), start, observations


def _split_states(steps: _Steps, start: np.ndarray, notes: list[str]) -> tuple[_Steps, np.ndarray]:
    """Where T, O and R cannot express the ways into a state, give each way a copy of it."""
    reward = np.unique(steps.reward, return_inverse=True)[1]
    outcome, first = group(*steps[:4], reward)
    steps = _Steps(*(f[first] for f in steps))._replace(prob=np.bincount(outcome, steps.prob))
    reward = reward[first]
    (edge, edges), (sight, _) = group(*steps[:3]), group(steps.action, steps.reached, steps.obs)
    emission = steps.prob / np.bincount(edge, steps.prob)[edge]
    # O holds an observation's probability only if it is the same by every way into the state.
    entry, _ = group(steps.action, steps.reached)
    mean_emission = np.bincount(sight, emission)[sight] / np.bincount(entry[edges])[entry]
    has_many_rewards = _varies(reward, *steps[:4])
    is_mixed = has_many_rewards | ~np.isclose(emission, mean_emission, rtol=1e-12, atol=0)
    splits = np.isin(steps.reached, steps.reached[is_mixed])
    if not splits.any():
        return steps, start
    notes.append(
        f"States from {len(start)} on are copies, one for each observation or reward on entry."
    )
    ways = (steps.reached, steps.obs, (reward + 1) * has_many_rewards)
    copy, first = group(*(field[splits] for field in ways))
    originals = np.r_[: len(start), steps.reached[splits][first]]
    steps.reached[splits] = len(start) + copy
    order = np.argsort(steps.state, kind="stable")
    state, place = spread(bounds_by(steps.state, len(start)), originals)
    copied = _Steps(*(field[order[place]] for field in steps))
    return copied._replace(state=state), np.pad(start, (0, len(first)))


def _statements(steps: _Steps, actions: int, states: int) -> Iterator[str]:
    action, state, reached, obs, reward, prob = steps
    edge, first = group(action, state, reached)
    moving = np.bincount(edge, prob)
    for a, s, s2, p in zip(action[first], state[first], reached[first], moving, strict=True):
        yield f"T: {a} : {s} : {s2} {_probability(p)}"
    _, first = group(action, reached, obs)
    for a, s2, o, p in zip(
        *(f[first] for f in (action, reached, obs, prob / moving[edge])), strict=True
    ):
        yield f"O: {a} : {s2} : {o} {_probability(p)}"
    for a, s2 in np.argwhere(sum_by(action * states + reached, prob, actions, states) == 0):
        yield f"O: {a} : {s2} : 0 1.0"  # It never happens, but every row must sum to 1.
    varies = _varies(np.unique(reward, return_inverse=True)[1], action, state)
    for i in group(action, state, reached * varies, obs * varies)[1]:
        if reward[i]:
            rest = f"{reached[i]} : {obs[i]}" if varies[i] else "* : *"
            yield f"R: {action[i]} : {state[i]} : {rest} {_exactly(reward[i])}"
    if not reward.any():
        yield "R: * : * : * : * 0.0"  # pomdp-solve aborts on a file without rewards.


def _varies(values: np.ndarray, *keys: np.ndarray) -> np.ndarray:
    """For each item, whether the values differ among the items with its keys."""
    number, first = group(*keys)
    return (np.bincount(number, values != values[first][number]) > 0)[number]


def _names(labels: Sequence[Any], count: int) -> str:
    def is_name(label: Any) -> bool:
        return isinstance(label, str) and bool(re.fullmatch(NAME, label)) and label not in KEYWORDS

    return " ".join(labels) if len(labels) == count and all(map(is_name, labels)) else str(count)


def _exactly(number: float) -> str:
    return np.format_float_positional(number, trim="0")  # SARSOP cannot read 1e-05.


def _probability(number: float) -> str:
    return _exactly(min(float(f"{number:.15g}"), 1))  # The last digits hold only rounding.
