"""The fork of Nota et al. with its chance events moved into the hidden part (section 4.1)."""

from dataclasses import dataclass
from typing import TYPE_CHECKING

import jax

from hindsight_envs import painting
from hindsight_envs.fork import LOSS, START, Fork, move, paint_fork
from hindsight_jax import FiniteParams, Outcomes, outcomes
from hindsight_jax.pomdp import FiniteState

if TYPE_CHECKING:
    from matplotlib.axes import Axes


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

    def paint(self, axes: Axes, state: FiniteState, params: FiniteParams) -> None:
        branch, luck = divmod(int(state.hidden), 2)
        paint_fork(axes, int(state.obs), [LOSS + branch + luck])
        painting.caption(axes, f"Hidden: branch {branch}, and {('bad', 'good')[luck]} luck")
