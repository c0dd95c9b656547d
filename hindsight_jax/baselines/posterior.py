import jax

from hindsight_jax.baselines.base import Lookup, TableBaseline
from hindsight_jax.pomdp import POMDP
from hindsight_jax.rows import get_row
from hindsight_jax.trajectory import Step


class PosteriorBaseline(TableBaseline):
    """The posterior value function of Nota et al.

    B_t = Σ_z q_t(z) v[O_t, z]                      (eq. 13)
    v[O_t, z] += α q_t(z) (G_t − v[O_t, z])         (eq. 14)
    """

    uses_hindsight = True

    def shape(self, model: POMDP) -> tuple[int, int]:
        return model.num_observations, model.num_hidden

    def lookup(self, model: POMDP, step: Step) -> Lookup:
        return Lookup(step.obs, step.posterior)

    def error(self, table: jax.Array, lookup: Lookup, step: Step) -> jax.Array:
        # Each v[o, z] has its own error. Sharing that of B_t would fit another function.
        return step.return_ - get_row(table, lookup.row)
