"""The commute of Nota et al. as a fully observed MDP (Figure 3)."""

from dataclasses import dataclass
from typing import TYPE_CHECKING

import jax
import jax.numpy as jnp

from hindsight_envs import painting
from hindsight_envs.traffic import CLEAR, HOME, TRAFFIC, Traffic, drive, paint_roads
from hindsight_jax import FiniteParams, Outcomes, outcomes
from hindsight_jax.pomdp import FiniteState

if TYPE_CHECKING:
    from matplotlib.axes import Axes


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

    def paint(self, axes: Axes, state: FiniteState, params: FiniteParams) -> None:
        paint_roads(axes, int(state.obs), [TRAFFIC, CLEAR])
        painting.caption(axes, "Nothing is hidden")
