"""The commute of Nota et al. as a fully observed MDP (Figure 3)."""

from dataclasses import dataclass

import jax
import jax.numpy as jnp

from hindsight_envs.traffic import CLEAR, HOME, TRAFFIC, Traffic, drive
from hindsight_jax import FiniteParams, Outcomes, outcomes


@dataclass(frozen=True)
class TrafficMDP(Traffic):
    """The same commute with nothing hidden: traffic appears by chance on leaving home."""

    num_hidden = 1
    num_statistics = 2**num_hidden

    def start(self, params: FiniteParams) -> Outcomes:
        return outcomes(obs=HOME, hidden=0)

    def dynamics(
        self, obs: jax.Array, hidden: jax.Array, action: jax.Array, params: FiniteParams
    ) -> Outcomes:
        return drive(obs, road=jnp.array([TRAFFIC, CLEAR]), prob=0.5)
