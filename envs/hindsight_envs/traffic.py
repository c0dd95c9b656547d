"""The commute of Nota et al. (Figure 1)."""

from dataclasses import dataclass
from typing import TYPE_CHECKING

import jax
import jax.numpy as jnp

from hindsight_envs import painting
from hindsight_jax import FiniteEnv, FiniteParams, Outcomes, outcomes
from hindsight_jax.pomdp import FiniteState, Labels

if TYPE_CHECKING:
    from matplotlib.axes import Axes

HOME, TRAFFIC, CLEAR, WORK = range(4)
_NODES = (("home", 1, 0.2), ("traffic", 0.2, 2), ("clear", 1.8, 2), ("work", 1, 3.8))


def drive(obs: jax.Array, road: jax.Array, prob: float) -> Outcomes:
    """From home onto the road, and from there to work: late through traffic, or on time."""
    return outcomes(
        prob=prob,
        obs=jnp.where(obs == HOME, road, WORK),
        reward=jnp.where(obs == CLEAR, 1.0, 0.0) - (obs == TRAFFIC),
        terminated=obs != HOME,
    )


def paint_roads(axes: Axes, place: int, open_roads: list[int]) -> None:
    arrows = [
        (*ends, road in open_roads)
        for road in (TRAFFIC, CLEAR)
        for ends in ((HOME, road), (road, WORK))
    ]
    painting.paint_graph(axes, _NODES, arrows, place)
    painting.write(axes, (0.35, 3), "−1", 0.22)
    painting.write(axes, (1.65, 3), "+1", 0.22)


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

    @property
    def labels(self) -> Labels:
        return super().labels._replace(actions=("drive",))

    def start(self, params: FiniteParams) -> Outcomes:
        return outcomes(obs=HOME, hidden=[0, 1], prob=0.5)

    def dynamics(
        self, obs: jax.Array, hidden: jax.Array, action: jax.Array, params: FiniteParams
    ) -> Outcomes:
        return drive(obs, road=TRAFFIC + hidden, prob=1.0)

    def paint(self, axes: Axes, state: FiniteState, params: FiniteParams) -> None:
        paint_roads(axes, int(state.obs), [TRAFFIC + int(state.hidden)])
        painting.caption(axes, f"Hidden: {('there is traffic', 'the road is clear')[state.hidden]}")
