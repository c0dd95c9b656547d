"""The example of Baisero and Amato in which the state's value misleads (Appendix B.2)."""

from dataclasses import dataclass
from typing import TYPE_CHECKING

import jax
import jax.numpy as jnp

from hindsight_envs import painting
from hindsight_jax import FiniteEnv, FiniteParams, Outcomes, outcomes
from hindsight_jax.pomdp import FiniteState, Labels

if TYPE_CHECKING:
    from matplotlib.axes import Axes

GOOD, BAD = range(2)  # as states, as observations and as actions
NAMES = ("good", "bad")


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

    @property
    def labels(self) -> Labels:
        return super().labels._replace(actions=NAMES)

    def start(self, params: FiniteParams) -> Outcomes:
        return outcomes(prob=[0.5, 0.25, 0.25], hidden=[GOOD, BAD, BAD], obs=[GOOD, GOOD, BAD])

    def dynamics(
        self, obs: jax.Array, hidden: jax.Array, action: jax.Array, params: FiniteParams
    ) -> Outcomes:
        return outcomes(prob=0.5, obs=jnp.array([GOOD, hidden]), reward=action == GOOD)

    def paint(self, axes: Axes, state: FiniteState, params: FiniteParams) -> None:
        painting.frame(axes, 3, 5)
        for column, heading, value in ((0.8, "It is", state.hidden), (3.2, "It looks", state.obs)):
            fill = painting.GOOD if value == GOOD else painting.BAD
            painting.write(axes, (0.05, column), heading)
            painting.paint_disc(axes, (1.25, column), fill, 0.8, edge=painting.WALL)
            painting.write(axes, (1.25, column), NAMES[value], 0.36)
        painting.caption(axes, f"Hidden: the state is {NAMES[state.hidden]}")
