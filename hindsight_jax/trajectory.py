"""One episode, and the loops over its steps.

Inference, baselines and gradients say what one step contributes. The trajectory does the
looping: step by step as far as the episode went, or over the whole padded buffer at once.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from flax import struct
from jax import lax
from jax.typing import ArrayLike

from hindsight_jax import kernel
from hindsight_jax.rows import blank_rows, get_row, select, set_row


class Step(NamedTuple):
    """One step. Fields that the agent has no use for are None."""

    obs: jax.Array  # O_t
    action: jax.Array  # A_t
    reward: jax.Array  # R_t
    next_obs: jax.Array  # O_{t+1}
    terminated: jax.Array  # whether this step ended the episode; a time limit does not count
    hidden: Any = None  # Z_t, for privileged baselines only
    belief: Any = None  # [Z] Pr(Z_t | what the agent has seen)
    filtered: Any = None  # [Z] the filter's carry for Z_t, which smoothing reads
    action_probs: Any = None  # [A]
    discounting: Any = None  # γ^t
    memory: Any = None  # the policy's, before A_t
    reading: Any = None  # a continuous O_t, of which `obs` is then the index
    next_reading: Any = None
    # The rest is added after the episode.
    time: Any = None  # t
    return_: Any = None  # G_t
    posterior: Any = None  # [Z] q_t

    @property
    def score(self) -> jax.Array:
        """[A] ψ_t in the logits."""
        return (jnp.arange(len(self.action_probs)) == self.action) - self.action_probs


@struct.dataclass
class Row:
    """A term of `Trajectory.sum` that adds `value` to one row of a table."""

    index: jax.Array
    value: jax.Array
    num_rows: int = struct.field(pytree_node=False)


@dataclass(frozen=True)
class Trajectory:
    """An episode of `length` steps, wherever they are stored."""

    at: Callable[[jax.Array], Step]  # step t; from `length` on it is padding and may hold anything
    length: jax.Array
    capacity: int  # the most that `length` can be
    vectorized: bool = False  # loop over all `capacity` steps at once, as suits an accelerator
    final_belief: Any = None  # [Z] the belief after the last step, if the rollout kept one

    @classmethod
    def of(cls, steps: Step, length: ArrayLike | None = None) -> Trajectory:
        """The first `length` of steps that are stacked on their leading axis."""
        capacity = len(steps.action)
        return cls(
            at=lambda time: get_row(steps, time)._replace(time=time),
            length=jnp.asarray(capacity if length is None else length, jnp.int32),
            capacity=capacity,
        )

    def with_field(self, name: str, value_at: Callable[[jax.Array], Any]) -> Trajectory:
        return replace(self, at=lambda time: self.at(time)._replace(**{name: value_at(time)}))

    def sum(self, term: Callable[[Step], Any]) -> Any:
        """Σ_t term(step t). A term is a tree of arrays and `Row`s; a `Row` sums to its table."""
        if self.vectorized:
            times = jnp.arange(self.capacity, dtype=jnp.int32)
            terms = jax.vmap(lambda time: term(self.at(time)))(times)
            return jax.tree.map(
                lambda terms: _sum_where(times < self.length, terms), terms, is_leaf=_is_row
            )

        def add_step(time: jax.Array, totals: Any) -> Any:
            return jax.tree.map(_add, term(self.at(time)), totals, is_leaf=_is_row)

        shapes = jax.eval_shape(lambda: term(self.at(jnp.int32(0))))
        return kernel.fori_loop(
            self.length, add_step, jax.tree.map(_zero_total, shapes, is_leaf=_is_row)
        )

    def scan[Carry](
        self, move: Callable[[Carry, Step], tuple[Carry, Any]], start: Carry, reverse: bool = False
    ) -> tuple[Carry, Any]:
        """`lax.scan` over the real steps. Outputs at padding are zero."""
        if self.vectorized:

            def move_if_real(carry: Carry, time: jax.Array) -> tuple[Carry, Any]:
                moved, output = move(carry, self.at(time))
                blank = jax.tree.map(jnp.zeros_like, output)
                return select(time < self.length, (moved, output), (carry, blank))

            times = jnp.arange(self.capacity, dtype=jnp.int32)
            return lax.scan(move_if_real, start, times, reverse=reverse)

        def move_and_store(count: jax.Array, state: tuple[Carry, Any]) -> tuple[Carry, Any]:
            time = self.length - 1 - count if reverse else count
            carry, output = move(state[0], self.at(time))
            return carry, set_row(state[1], time, to=output)

        _, shapes = jax.eval_shape(lambda: move(start, self.at(jnp.int32(0))))
        return kernel.fori_loop(
            self.length, move_and_store, (start, blank_rows(shapes, self.capacity))
        )

    def with_returns(self, discount: jax.Array) -> Trajectory:
        """Fill in G_t = R_t + γ G_{t+1}."""
        if self.vectorized:
            # Each round doubles the rewards summed, so that T steps take log T rounds.
            times = jnp.arange(self.capacity, dtype=jnp.int32)
            returns = jnp.where(times < self.length, jax.vmap(self.at)(times).reward, 0)
            for power in range((self.capacity - 1).bit_length()):
                span = 2**power
                returns += discount**span * jnp.pad(returns[span:], (0, span))
        else:
            _, returns = self.scan(
                lambda later, step: (step.reward + discount * later,) * 2,
                jnp.zeros((), float),
                reverse=True,
            )
        return self.with_field("return_", lambda time: get_row(returns, time))


def _is_row(node: Any) -> bool:
    return isinstance(node, Row)


def _zero_total(term: Any) -> jax.Array:
    if _is_row(term):
        return blank_rows(term.value, term.num_rows)
    # Truth values are counted. Adding them to one another would only say whether any holds.
    return jnp.zeros_like(term, int if term.dtype == bool else None)


def _add(term: Any, total: jax.Array) -> jax.Array:
    if _is_row(term):
        return set_row(total, term.index, to=get_row(total, term.index) + term.value)
    return total + term


def _sum_where(real: jax.Array, terms: Any) -> jax.Array:
    if _is_row(terms):
        table = jnp.zeros((terms.num_rows, *terms.value.shape[1:]), terms.value.dtype)
        return table.at[jnp.where(real, terms.index, terms.num_rows)].add(terms.value, mode="drop")
    return jnp.sum(terms, axis=0, where=jnp.expand_dims(real, range(1, terms.ndim)))
