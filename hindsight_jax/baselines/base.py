"""What the tabular form of every baseline provides, and the update that they share."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax.typing import ArrayLike

from hindsight_jax.errors import InputError, check_count
from hindsight_jax.pomdp import MAX_SIZE, POMDP
from hindsight_jax.rows import get_row
from hindsight_jax.trajectory import Row, Step, Trajectory

Schedule = Callable[[jax.Array], ArrayLike]

_NOT_YET_KNOWN: Any = dict.fromkeys(
    ("action", "reward", "next_obs", "next_reading", "terminated", "return_", "posterior")
)


class Task(NamedTuple):
    """What a baseline's tables are sized by."""

    model: POMDP  # the hindsight model if the baseline uses hindsight, else the simulator
    horizon: int
    simulator: POMDP | None = None  # whose hidden values the belief is over, if not the model's


class Update(NamedTuple):
    """The circumstances of one update."""

    step_size: jax.Array
    episode: jax.Array  # how many updates came before
    key: jax.Array


class Baseline:
    """B_t, and how it learns. A baseline is hashable and holds no arrays."""

    uses_belief: bool = False  # reads step.belief
    uses_hindsight: bool = False  # reads step.posterior
    uses_true_state: bool = False  # reads step.hidden

    def init(self, task: Task) -> Any:
        raise NotImplementedError

    def predict(self, task: Task, weights: Any, step: Step) -> jax.Array:
        raise NotImplementedError

    def update(self, task: Task, weights: Any, trajectory: Trajectory, update: Update) -> Any:
        raise NotImplementedError


class Lookup(NamedTuple):
    """A value read from a table: Σ_k shares[k] table[row, k]. The shares sum to 1."""

    row: jax.Array
    shares: jax.Array

    def read(self, table: jax.Array) -> jax.Array:
        return jnp.sum(self.shares * get_row(table, self.row))


def one_cell(row: jax.Array) -> Lookup:
    return Lookup(row, jnp.ones(1))


def correct(
    table: jax.Array,
    trajectory: Trajectory,
    errors: Callable[[Step], tuple[Lookup, jax.Array]],
    step_size: jax.Array,
) -> jax.Array:
    """table[row_t] += α shares_t error_t, summed over the episode.

    A cell that is visited n times would take a step of α n and could overshoot, so each cell's
    total step is capped at 1.
    """

    def term(step: Step) -> tuple[Row, Row]:
        (row, shares), error = errors(step)
        return Row(row, shares * error, len(table)), Row(row, shares, len(table))

    error, visits = trajectory.sum(term)
    return table + step_size * error / jnp.maximum(step_size * visits, 1)


def constant(episode: jax.Array) -> float:
    return 1.0


@dataclass(frozen=True)
class TableBaseline(Baseline):
    """A baseline that reads one table, and follows the gradient of half its squared error."""

    schedule: Schedule = constant  # multiplies the step size, by the number of episodes so far
    by_time: bool = False  # keep separate values for each t, as a time limit strictly requires

    def shape(self, model: POMDP) -> tuple[int, int]:
        raise NotImplementedError

    def table_shape(self, task: Task) -> tuple[int, int]:
        return self.shape(task.model)

    def lookup(self, model: POMDP, step: Step) -> Lookup:
        raise NotImplementedError

    def error(self, table: jax.Array, lookup: Lookup, step: Step) -> jax.Array:
        return step.return_ - lookup.read(table)

    def init(self, task: Task) -> jax.Array:
        rows, columns = self.table_shape(task)
        return jnp.zeros((rows * task.horizon if self.by_time else rows, columns))

    def predict(self, task: Task, weights: jax.Array, step: Step) -> jax.Array:
        return self.timed_lookup(task, step).read(weights)

    def update(
        self, task: Task, weights: jax.Array, trajectory: Trajectory, update: Update
    ) -> jax.Array:
        def errors(step: Step) -> tuple[Lookup, jax.Array]:
            lookup = self.timed_lookup(task, step)
            return lookup, self.error(weights, lookup, step)

        return correct(
            weights, trajectory, errors, update.step_size * self.schedule(update.episode)
        )

    def timed_lookup(self, task: Task, step: Step) -> Lookup:
        row, shares = self.lookup(task.model, step)
        rows, _ = self.table_shape(task)
        return Lookup(step.time * rows + row if self.by_time else row, shares)


@dataclass(frozen=True)
class HistoryBaseline(TableBaseline):
    """A table that stands for the history by the observation, and is linear in the belief.

    Given `history`, it has a row for each observation and each value of that, and needs no belief.
    """

    history: Callable[[Step], ArrayLike] | None = None  # an index, from what precedes A_t
    num_histories: int | None = None  # how many values that takes

    def __post_init__(self) -> None:
        if self.history is not None or self.num_histories is not None:
            check_count("num_histories", self.num_histories, MAX_SIZE)
            if not callable(self.history):
                raise InputError("history must be a function from a step to an index")

    @property
    def uses_belief(self) -> bool:  # type: ignore[override]
        return self.history is None

    def history_shape(self, task: Task) -> tuple[int, int]:
        if self.num_histories is None:
            return task.model.num_observations, (task.simulator or task.model).num_hidden
        return task.model.num_observations * self.num_histories, 1

    def history_lookup(self, step: Step) -> Lookup:
        if self.history is None or self.num_histories is None:
            return Lookup(step.obs, step.belief)
        # An index that saw the action, or what followed it, would bias the gradient.
        index = self.history(step._replace(**_NOT_YET_KNOWN))
        return one_cell(step.obs * self.num_histories + jnp.asarray(index, jnp.int32))
