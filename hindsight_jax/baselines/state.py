from hindsight_jax.baselines.base import Lookup, TableBaseline, one_cell
from hindsight_jax.finite import FiniteEnv
from hindsight_jax.trajectory import Step


class StateBaseline(TableBaseline):
    """B_t = w[the simulator's state], which learns E[G_t | that state]."""

    uses_true_state = True

    def shape(self, model: FiniteEnv) -> tuple[int, int]:
        return model.num_states, 1

    def lookup(self, model: FiniteEnv, step: Step) -> Lookup:
        return one_cell(model.state_index(step.obs, step.hidden))
