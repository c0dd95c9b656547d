from hindsight_jax.baselines.base import Lookup, TableBaseline, one_cell
from hindsight_jax.pomdp import POMDP
from hindsight_jax.trajectory import Step


class ObservationStateBaseline(TableBaseline):
    """B_t = w[O_t, Z_t], which learns the v(S) of Nota et al."""

    uses_true_state = True

    def shape(self, model: POMDP) -> tuple[int, int]:
        return model.num_observations * model.num_hidden, 1

    def lookup(self, model: POMDP, step: Step) -> Lookup:
        return one_cell(step.obs * model.num_hidden + step.hidden)
