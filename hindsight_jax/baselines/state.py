from hindsight_jax.baselines.base import Lookup, TableBaseline, one_cell
from hindsight_jax.pomdp import POMDP
from hindsight_jax.trajectory import Step


class StateBaseline(TableBaseline):
    """B_t = w[the simulator's state], which learns E[G_t | that state]."""

    uses_true_state = True

    def shape(self, model: POMDP) -> tuple[int, int]:
        return model.num_states, 1

    def lookup(self, model: POMDP, step: Step) -> Lookup:
        return one_cell(model.state_index(step.obs, step.hidden))
