"""The environment that a function, arrays or a file becomes.

A step costs what its own outcomes cost, so one long row slows no other.
"""

import hashlib
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from hindsight_jax.environment import FiniteParams
from hindsight_jax.errors import InputError, check_count
from hindsight_jax.evidence import Evidence, Pools, SharedBranches, same_reward
from hindsight_jax.finite import FiniteEnv
from hindsight_jax.pomdp import POMDP, FiniteState, Labels
from hindsight_jax.ragged import bounds_by
from hindsight_jax.rows import get_row
from hindsight_jax.step_outcomes import Outcomes, outcomes
from hindsight_jax.table import Table
from hindsight_jax.trajectory import Step

MAX_LABELS = 2**18  # states, actions or observations
MAX_PAIRS = 2**22  # of an action with a state, and with an observation
MAX_REWARD = 1e30  # leaves room for a return in float32

BLANK = "(blank)"  # the label of a first observation that shows nothing


def check_sizes(states: int, actions: int, observations: int) -> None:
    sizes = {"states": states, "actions": actions, "observations": observations}
    for kind, size in sizes.items():
        check_count(f"the number of {kind}", size, MAX_LABELS)
    for kind in ("states", "observations"):
        if sizes[kind] * actions > MAX_PAIRS:
            raise InputError(
                f"{sizes[kind]:,} {kind} × {actions:,} actions is over the limit of {MAX_PAIRS:,}"
            )


class _ByRow(NamedTuple):
    """For simulating. Outcomes are padded at the end, so that any row can be read as a slice."""

    rows: tuple[Any, Any, Any]  # [Z × A] each: the first outcome, the last, and the pay
    outcomes: Outcomes
    cumulative: Any  # the probability of each outcome and those before it in its row


class _BySight(NamedTuple):
    """For inference: outcomes sorted by action, observation and ending, and padded likewise."""

    bounds: Any  # [A × O × 2 + 1]
    outcomes: tuple[Any, Any, Any, Any]  # source, log probability, next state, reward
    pools: Pools | None  # by action, of the states that have the same row
    pay: Any  # [A, Z]


class TableEnv(FiniteEnv):
    """A model whose hidden part is its whole state. It cannot be changed once it is made."""

    def __init__(
        self, name: str, table: Table, labels: Labels, params: FiniteParams, rewards_are_seen: bool
    ) -> None:
        settings = (name, labels, params, rewards_are_seen)
        digest = hashlib.sha256(repr(settings).encode(errors="replace"))
        for array in jax.tree.leaves(table):
            digest.update(np.ascontiguousarray(array).data)
        self._name, self._labels, self._params, self._rewards_are_seen = settings
        self._table, self._digest = table, digest.hexdigest()
        self._arrays: dict[Any, tuple[_ByRow, _BySight]] = {}
        self._prepare()
        self.check(params)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, TableEnv) and self.digest == other.digest

    def __hash__(self) -> int:
        return hash(self.digest)

    def __repr__(self) -> str:
        return f"<{self.name}: {self.num_states} states, {self.num_actions} actions>"

    @property
    def digest(self) -> str:
        """Equal for equal models."""
        return self._digest

    @property
    def name(self) -> str:
        return self._name

    @property
    def labels(self) -> Labels:
        return self._labels

    @property
    def rewards_are_seen(self) -> bool:  # type: ignore[override]
        return self._rewards_are_seen

    @property
    def default_params(self) -> FiniteParams:
        return self._params

    @property
    def num_observations(self) -> int:
        return len(self.labels.observations)

    @property
    def num_hidden(self) -> int:
        return len(self.labels.hidden)

    @property
    def num_actions(self) -> int:
        return len(self.labels.actions)

    @property
    def num_states(self) -> int:
        return self.num_hidden

    def state_index(self, obs: jax.Array, hidden: jax.Array) -> jax.Array:
        return hidden

    def table(self, params: FiniteParams) -> Table:
        return self._table

    def is_listable(self, params: FiniteParams) -> bool:
        return True

    def check(self, params: FiniteParams) -> None:
        POMDP.check(self, params)  # The outcomes were checked on their way into the table.

    def start(self, params: FiniteParams) -> Outcomes:
        return outcomes(**self._table.starts._asdict())

    def dynamics(
        self, obs: jax.Array, hidden: jax.Array, action: jax.Array, params: FiniteParams
    ) -> Outcomes:
        by_row, _ = self._on_device()
        first, last, pay = get_row(by_row.rows, hidden * self.num_actions + action)
        listed = _slice(by_row.outcomes, first, self._longest_row)
        in_row = jnp.arange(self._longest_row) <= last - first
        return self._paid(listed._replace(prob=listed.prob * in_row), pay)

    def draw_outcome(
        self, chance: jax.Array, state: FiniteState, action: jax.Array, params: FiniteParams
    ) -> Outcomes:
        by_row, _ = self._on_device()
        place, last, pay = get_row(by_row.rows, state.hidden * self.num_actions + action)
        for power in reversed(range((self._longest_row - 1).bit_length())):
            further = jnp.minimum(place + 2**power, last)
            passes = chance >= get_row(by_row.cumulative, jnp.maximum(further - 1, 0))
            place = jnp.where(passes, further, place)
        return self._paid(get_row(by_row.outcomes, place), pay)

    def weigh(self, step: Step, params: FiniteParams, uses_rewards: bool) -> Evidence:
        _, by_sight = self._on_device()
        sight = self._sight(step.action, step.next_obs, step.terminated)
        first, end = _slice(by_sight.bounds, sight, 2)
        source, log_probs, reached, reward = _slice(by_sight.outcomes, first, self._longest_sight)
        pools, pay = get_row((by_sight.pools, by_sight.pay), step.action)

        def fits(stated: jax.Array) -> jax.Array:
            return jnp.isnan(stated) | same_reward(stated, step.reward) | (not uses_rewards)

        is_listed = jnp.arange(self._longest_sight) < end - first
        log_probs = jnp.where(is_listed & fits(reward), log_probs, -jnp.inf)
        return SharedBranches(fits(pay), pools, source, log_probs, reached)

    def _paid(self, listed: Outcomes, pay: jax.Array) -> Outcomes:
        reward = jnp.where(jnp.isnan(pay), jnp.nan_to_num(listed.reward), pay)
        return listed._replace(reward=reward, hidden=None if self._is_fixed else listed.hidden)

    def _sight(self, action: Any, obs: Any, terminated: Any) -> Any:
        return (action * self.num_observations + obs) * 2 + terminated

    def _prepare(self) -> None:
        _, (row_of,), (pay,), bounds, listed = self._table
        lengths = np.diff(bounds)
        _, first_case = np.unique(row_of, return_index=True)
        leader_of_row, action_of_row = np.divmod(first_case, self.num_actions)
        pools = _pools(row_of.T) if len(lengths) < row_of.size else None
        source_of_row = pools.source_of[action_of_row, leader_of_row] if pools else leader_of_row
        source, action = np.repeat(source_of_row, lengths), np.repeat(action_of_row, lengths)
        sight = self._sight(action, listed.obs, listed.terminated)
        order = np.argsort(sight, kind="stable")
        sight_bounds = bounds_by(sight, self.num_actions * self.num_observations * 2)
        self._longest_row = int(lengths.max())
        self._longest_sight = int(np.diff(sight_bounds).max())
        self._is_fixed = pools is None and np.array_equal(listed.hidden, source)

        def padded(tree: Any, extra: int) -> Any:
            return jax.tree.map(lambda field: np.pad(field, (0, extra)), tree)

        rows = (bounds[row_of.ravel()], bounds[row_of.ravel() + 1] - 1, pay.ravel())
        seen = (source, np.log(listed.prob), listed.hidden, listed.reward)
        self._on_host = (
            _ByRow(rows, padded(listed, self._longest_row), self._table.cumulative()),
            _BySight(
                sight_bounds,
                padded(tuple(field[order] for field in seen), self._longest_sight),
                pools,
                pay.T,
            ),
        )

    def _on_device(self) -> tuple[_ByRow, _BySight]:
        """The same arrays on every call, so that a compiled program holds one copy."""
        precision = jnp.result_type(float)
        if precision not in self._arrays:
            dtypes = {"f": precision, "i": np.int32, "b": bool}
            with jax.core.eval_context():
                self._arrays[precision] = jax.tree.map(
                    lambda array: jnp.asarray(array.astype(dtypes[array.dtype.kind])), self._on_host
                )
        return self._arrays[precision]


def _pools(row_of: np.ndarray) -> Pools:
    """From each action's and state's row. Inference then pays only for the states that share."""
    is_member = np.bincount(row_of.ravel())[row_of] > 1
    (actions, states), most = row_of.shape, is_member.sum(axis=1).max()
    members, pool_of = np.zeros((actions, most), int), np.full((actions, most), most // 2)
    source_of = np.tile(np.arange(states), (actions, 1))
    for action in np.flatnonzero(is_member.any(axis=1)):
        own = np.flatnonzero(is_member[action])
        _, numbers = np.unique(row_of[action, own], return_inverse=True)
        members[action, : len(own)], pool_of[action, : len(own)] = own, numbers
        source_of[action, own] = states + numbers
    tables: Any = members, pool_of, source_of
    return Pools(*tables)


def _slice(tree: Any, first: jax.Array, size: int) -> Any:
    start = [jnp.asarray(first).astype(jnp.uint32)]
    return jax.tree.map(lambda field: lax.dynamic_slice(field, start, [size]), tree)
