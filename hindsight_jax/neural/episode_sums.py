"""Each episode's metrics, where episodes go on from one rollout into the next."""

from typing import NamedTuple

import jax
import jax.numpy as jnp

from hindsight_jax.logs import Metrics
from hindsight_jax.neural.stretches import Stretch
from hindsight_jax.rows import masked, or_one


class Sums(NamedTuple):
    """Over an episode's steps so far."""

    rewards: jax.Array
    discounted_rewards: jax.Array
    steps: jax.Array
    squared_advantages: jax.Array
    impossible_steps: jax.Array

    @classmethod
    def blank(cls, count: int) -> Sums:
        return cls._make(jnp.zeros(count) for _ in cls._fields)

    def metrics(self, ends: jax.Array, squared_gradient_norm: jax.Array) -> Metrics:
        """By row and environment, flattened. The length is zero except where an episode ends."""
        by_row = Metrics(
            returns=self.rewards,
            discounted_returns=self.discounted_rewards,
            advantage_mse=self.squared_advantages / or_one(self.steps),
            squared_gradient_norm=jnp.full(ends.shape, squared_gradient_norm),
            length=jnp.where(ends, self.steps, 0).astype(jnp.int32),
            impossible=self.impossible_steps > 0,
        )
        return jax.tree.map(jnp.ravel, by_row)


def running_sums(rollout: Stretch, carried: Sums, **terms: jax.Array) -> dict[str, jax.Array]:
    """[time, environment] for some fields of `Sums`, from each step's terms."""

    def add(total: jax.Array, row: tuple[jax.Array, jax.Array]) -> tuple[jax.Array, jax.Array]:
        total = total + row[0]
        return jnp.where(row[1], 0, total), total

    steps = rollout.played.experience.steps
    before = jnp.stack([getattr(carried, name) for name in terms], axis=-1)
    rows = masked(steps.is_real, jnp.stack(list(terms.values()), axis=-1, dtype=float))
    sums = steps.scan(add, jnp.zeros_like(before), (rows, rollout.ends), carried=before)
    return dict(zip(terms, jnp.unstack(sums, axis=-1), strict=True))
