from typing import Any

import jax
import jax.numpy as jnp

from hindsight_jax.baselines.base import Lookup
from hindsight_jax.baselines.critic import HindsightCritic, Target
from hindsight_jax.baselines.fitted import FittedBaseline
from hindsight_jax.rows import get_row
from hindsight_jax.short_axes import total
from hindsight_jax.trajectory import Step


class PosteriorHistoryBaseline(FittedBaseline):
    """B_t = Σ_z q_t(z) V(H_t, z), where each V(H_t, z) has its own error, weighted by q_t(z)."""

    def error(self, table: jax.Array, lookup: Lookup, step: Step) -> jax.Array:
        shares = self.history_lookup(step).shares
        values = total(shares[:, None] * get_row(table, lookup.row).reshape(len(shares), -1))
        return jnp.broadcast_to(step.return_ - values, (len(shares), len(values))).ravel()


class PosteriorHistoryCritic(HindsightCritic):
    """B_t = Σ_z q_t(z) V(H_t, z).

    Its loss is the mean, given all that was played, of the history-state critic's.
    """

    by_hidden = True

    def values(self, output: Any, posterior: jax.Array) -> jax.Array:
        return output[:, 0]

    def baseline(self, output: Any, posterior: jax.Array) -> jax.Array:
        return jnp.sum(posterior * output[:, 0])

    def loss(self, output: Any, target: Target) -> jax.Array:
        return jnp.sum(target.posterior * (output[:, 0] - target.returns) ** 2)
