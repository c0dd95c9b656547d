from hindsight_jax.baselines.base import Lookup, TableBaseline, one_cell
from hindsight_jax.finite import FiniteEnv
from hindsight_jax.trajectory import Step


class ObservationBaseline(TableBaseline):
    """B_t = w[O_t], which learns E[G_t | O_t]."""

    def shape(self, model: FiniteEnv) -> tuple[int, int]:
        return model.num_observations, 1

    def lookup(self, model: FiniteEnv, step: Step) -> Lookup:
        return one_cell(step.obs)
