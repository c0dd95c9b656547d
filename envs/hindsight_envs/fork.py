"""The example of Nota et al. in which hindsight beats even the true state (Figure 2)."""

from dataclasses import dataclass

import jax
import jax.numpy as jnp

from hindsight_jax import FiniteEnv, FiniteParams, Outcomes, outcomes

START, FORK, LOSS, DRAW, WIN = range(5)


def move(obs: jax.Array, branch: jax.Array, luck: jax.Array) -> Outcomes:
    """On to the fork. There, branch 0 loses 100 or draws, and branch 1 draws or wins 100."""
    ending = LOSS + branch + luck
    return outcomes(
        prob=1 / luck.size,
        obs=jnp.where(obs == START, FORK, ending),
        reward=jnp.where(obs == FORK, 100.0 * (ending - DRAW), 0.0),
        terminated=obs != START,
    )


@dataclass(frozen=True)
class Fork(FiniteEnv):
    """A hidden branch is drawn on the way to a fork. A payoff of 0 leaves it unknown."""

    num_observations = 5
    num_hidden = 2  # the branch; 0 until it is drawn
    num_actions = 1
    num_statistics = 2**num_hidden

    @property
    def default_params(self) -> FiniteParams:
        return FiniteParams(max_steps_in_episode=2)

    def start(self, params: FiniteParams) -> Outcomes:
        return outcomes(obs=START, hidden=0)

    def dynamics(
        self, obs: jax.Array, hidden: jax.Array, action: jax.Array, params: FiniteParams
    ) -> Outcomes:
        coin = jnp.arange(2, dtype=jnp.int32)
        return move(obs, hidden, luck=coin)._replace(hidden=jnp.where(obs == START, coin, hidden))
