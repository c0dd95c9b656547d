"""Per-episode metrics, summed into a fixed number of bins so that memory stays flat."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from hindsight_jax.rows import get_row


class Metrics(NamedTuple):
    """What is measured on each episode."""

    returns: jax.Array  # Σ_t R_t
    discounted_returns: jax.Array  # G_0
    advantage_mse: jax.Array  # the mean over t of (G_t − B_t)²
    squared_gradient_norm: jax.Array  # of the episode's policy gradient
    length: jax.Array  # in steps
    impossible: jax.Array  # whether the hindsight model gives the episode no probability
    own: Any = None  # the user's own metrics by name, if there are any


BUILT_IN = Metrics._fields[:-1]


class Tally(NamedTuple):
    """How far a run has got, and its open sums.

    Sums have a column for each metric, and one that counts episodes. A plain float32 sum would
    stall on a long run, so a second row holds what rounding dropped from the first (Kahan).
    """

    clock: jax.Array  # in the unit of the budget
    bin: jax.Array  # that of the latest episode
    in_bin: jax.Array
    in_final: jax.Array  # over the last 5% of training

    @classmethod
    def blank(cls, own_metrics: int = 0) -> "Tally":
        sums = jnp.zeros((2, len(BUILT_IN) + own_metrics + 1))
        return cls(jnp.int32(0), jnp.int32(0), sums, sums)


@dataclass(frozen=True)
class Bins:
    """A budget of episodes or steps, cut into `count` stretches as equal as they can be.

    An episode belongs to the bin in which it begins, so no bin may be shorter than an episode.
    """

    budget: int
    unit: Literal["episodes", "steps"]
    count: int

    @property
    def ends(self) -> np.ndarray:
        return np.arange(1, self.count + 1, dtype=np.int64) * self.budget // self.count

    def record(self, tally: Tally, metrics: Metrics) -> Tally:
        """Add the metrics of the run's next episode."""
        values = jnp.stack([jnp.asarray(value, float) for value in jax.tree.leaves((metrics, 1))])
        # An update's last episodes may begin past the budget. They belong to the last bin.
        next_starts = jnp.asarray(np.append(self.ends[:-1], 2**31 - 1), jnp.int32)
        opens_bin = tally.clock >= get_row(next_starts, tally.bin)
        clock = tally.clock + (1 if self.unit == "episodes" else metrics.length)
        is_final = clock > self.budget * 19 // 20
        return Tally(
            clock=clock,
            bin=tally.bin + opens_bin,
            in_bin=_add(jnp.where(opens_bin, 0, tally.in_bin), values),
            in_final=_add(tally.in_final, jnp.where(is_final, values, 0)),
        )


def columns(sums: Any, own_names: Sequence[str] = ()) -> tuple[Metrics, Any]:
    """Each metric's sum and the number of episodes, still as pairs on the last axis."""
    built_in = {name: sums[..., index] for index, name in enumerate(BUILT_IN)}
    own = {name: sums[..., index] for index, name in enumerate(sorted(own_names), len(BUILT_IN))}
    return Metrics(**built_in, own=own or None), sums[..., -1]


def means(sums: Any, own_names: Sequence[str] = ()) -> Metrics:
    metrics, episodes = columns(sums, own_names)
    return jax.tree.map(lambda pair: pair.sum(axis=-1) / episodes.sum(axis=-1), metrics)


def _add(sums: jax.Array, values: jax.Array) -> jax.Array:
    total, dropped = sums
    addend = values + dropped
    new_total = total + addend
    return jnp.stack([new_total, addend - (new_total - total)])
