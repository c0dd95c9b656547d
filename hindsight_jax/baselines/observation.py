from hindsight_jax.baselines.base import Lookup, TableBaseline, one_cell
from hindsight_jax.pomdp import POMDP
from hindsight_jax.trajectory import Step


class ObservationBaseline(TableBaseline):
    """B_t = w[O_t], which learns E[G_t | O_t]."""

    def shape(self, model: POMDP) -> tuple[int, int]:
        return model.num_observations, 1

    def lookup(self, model: POMDP, step: Step) -> Lookup:
        return one_cell(step.obs)
