"""The commute of Nota et al. (Figure 1)."""

from dataclasses import dataclass

import jax
import jax.numpy as jnp

from hindsight_jax import FiniteEnv, FiniteParams, Outcomes, outcomes

HOME, TRAFFIC, CLEAR, WORK = range(4)


def drive(obs: jax.Array, road: jax.Array, prob: float) -> Outcomes:
    """From home onto the road, and from there to work: late through traffic, or on time."""
    return outcomes(
        prob=prob,
        obs=jnp.where(obs == HOME, road, WORK),
        reward=jnp.where(obs == CLEAR, 1.0, 0.0) - (obs == TRAFFIC),
        terminated=obs != HOME,
    )


@dataclass(frozen=True)
class Traffic(FiniteEnv):
    """Whether there is traffic is decided before the agent leaves home, and seen on the road."""

    num_observations = 4
    num_hidden = 2  # traffic, clear
    num_actions = 1
    num_statistics = 2**num_hidden

    @property
    def default_params(self) -> FiniteParams:
        return FiniteParams(max_steps_in_episode=2)

    def start(self, params: FiniteParams) -> Outcomes:
        return outcomes(obs=HOME, hidden=[0, 1], prob=0.5)

    def dynamics(
        self, obs: jax.Array, hidden: jax.Array, action: jax.Array, params: FiniteParams
    ) -> Outcomes:
        return drive(obs, road=TRAFFIC + hidden, prob=1.0)
