from hindsight_jax.baselines.base import Lookup, TableBaseline
from hindsight_jax.pomdp import POMDP
from hindsight_jax.trajectory import Step


class PriorBaseline(TableBaseline):
    """B_t = Σ_z b_t(z) w[O_t, z], which fits E[G_t | H_t] linearly in the agent's belief."""

    uses_belief = True

    def shape(self, model: POMDP) -> tuple[int, int]:
        return model.num_observations, model.num_hidden

    def lookup(self, model: POMDP, step: Step) -> Lookup:
        return Lookup(step.obs, step.belief)
