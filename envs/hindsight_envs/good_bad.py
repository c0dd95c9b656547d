"""The example of Baisero and Amato in which the state's value misleads (Appendix B.2)."""

from dataclasses import dataclass

import jax
import jax.numpy as jnp

from hindsight_jax import FiniteEnv, FiniteParams, Outcomes, outcomes

GOOD, BAD = range(2)  # as states, as observations and as actions


@dataclass(frozen=True)
class GoodBad(FiniteEnv):
    """The good state always looks good, and the bad one half the time. The good action pays 1."""

    num_observations = 2
    num_hidden = 2
    num_actions = 2
    num_states = num_hidden

    @property
    def default_params(self) -> FiniteParams:
        return FiniteParams(max_steps_in_episode=100, discount=0.9)

    def state_index(self, obs: jax.Array, hidden: jax.Array) -> jax.Array:
        return hidden

    def start(self, params: FiniteParams) -> Outcomes:
        return outcomes(prob=[0.5, 0.25, 0.25], hidden=[GOOD, BAD, BAD], obs=[GOOD, GOOD, BAD])

    def dynamics(
        self, obs: jax.Array, hidden: jax.Array, action: jax.Array, params: FiniteParams
    ) -> Outcomes:
        return outcomes(prob=0.5, obs=jnp.array([GOOD, hidden]), reward=action == GOOD)
