"""The fork of Nota et al. with its chance events moved into the hidden part (section 4.1)."""

from dataclasses import dataclass

import jax

from hindsight_envs.fork import START, Fork, move
from hindsight_jax import FiniteParams, Outcomes, outcomes


@dataclass(frozen=True)
class ForkPreordained(Fork):
    """The same fork, with the branch and the luck both drawn at the start."""

    num_hidden = 4  # 2 × branch + luck
    num_statistics = 2**num_hidden

    def start(self, params: FiniteParams) -> Outcomes:
        return outcomes(obs=START, hidden=[0, 1, 2, 3], prob=0.25)

    def dynamics(
        self, obs: jax.Array, hidden: jax.Array, action: jax.Array, params: FiniteParams
    ) -> Outcomes:
        return move(obs, branch=hidden // 2, luck=hidden % 2)
