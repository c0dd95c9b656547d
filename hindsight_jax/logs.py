"""Per-episode metrics, summed into a fixed number of bins so that memory stays flat."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from hindsight_jax.rows import get_row, set_row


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
    def blank(cls, own_metrics: int = 0) -> Tally:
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
        values = _values(metrics)
        opens_bin = tally.clock >= self._end_of(tally.bin)
        clock = tally.clock + (1 if self.unit == "episodes" else metrics.length)
        return Tally(
            clock=clock,
            bin=tally.bin + opens_bin,
            in_bin=_add(jnp.where(opens_bin, 0, tally.in_bin), values),
            in_final=_add(tally.in_final, jnp.where(self._is_final(clock), values, 0)),
        )

    def record_all(
        self, tally: Tally, binned: jax.Array, metrics: Metrics
    ) -> tuple[Tally, jax.Array]:
        """The same for many episodes in turn, written to their bins. One of length 0 is none."""
        values, is_episode = jax.vmap(_values)(metrics), metrics.length > 0
        durations = is_episode if self.unit == "episodes" else metrics.length
        clocks = tally.clock + jnp.cumsum(durations, dtype=jnp.int32)
        begins = jnp.where(is_episode, clocks - durations, -1)

        def total(chosen: jax.Array) -> jax.Array:
            return jnp.sum(values, axis=0, where=chosen[:, None])

        def fill_next(logs: Any) -> Any:
            bin_, _, binned = logs
            is_in = (begins >= self._end_of(bin_)) & (begins < self._end_of(bin_ + 1))
            sums = _add(jnp.zeros_like(tally.in_bin), total(is_in))
            return bin_ + 1, sums, set_row(binned, bin_ + 1, to=sums)

        sums = _add(tally.in_bin, total(is_episode & (begins < self._end_of(tally.bin))))
        bin_, sums, binned = jax.lax.while_loop(
            lambda logs: begins.max() >= self._end_of(logs[0]),
            fill_next,
            (tally.bin, sums, set_row(binned, tally.bin, to=sums)),
        )
        in_final = _add(tally.in_final, total(is_episode & self._is_final(clocks)))
        return Tally(clocks[-1], bin_, sums, in_final), binned

    def _end_of(self, bin_: jax.Array) -> jax.Array:
        # An update's last episodes may begin past the budget. They belong to the last bin.
        return get_row(jnp.asarray(np.append(self.ends[:-1], 2**31 - 1), jnp.int32), bin_)

    def _is_final(self, clock: jax.Array) -> jax.Array:
        return clock > self.budget * 19 // 20


def columns(sums: Any, own_names: Sequence[str] = ()) -> tuple[Metrics, Any]:
    """Each metric's sum and the number of episodes, still as pairs on the last axis."""
    built_in = {name: sums[..., index] for index, name in enumerate(BUILT_IN)}
    own = {name: sums[..., index] for index, name in enumerate(sorted(own_names), len(BUILT_IN))}
    return Metrics(**built_in, own=own or None), sums[..., -1]


def means(sums: Any, own_names: Sequence[str] = ()) -> Metrics:
    metrics, episodes = columns(sums, own_names)
    return jax.tree.map(lambda pair: pair.sum(axis=-1) / episodes.sum(axis=-1), metrics)


def _values(metrics: Metrics) -> jax.Array:
    return jnp.stack([jnp.asarray(value, float) for value in jax.tree.leaves((metrics, 1))])


def _add(sums: jax.Array, values: jax.Array) -> jax.Array:
    total, dropped = sums
    addend = values + dropped
    new_total = total + addend
    return jnp.stack([new_total, addend - (new_total - total)])
