"""The example of Nota et al. in which hindsight beats even the true state (Figure 2)."""

from dataclasses import dataclass
from typing import TYPE_CHECKING

import jax
import jax.numpy as jnp

from hindsight_envs import painting
from hindsight_jax import FiniteEnv, FiniteParams, Outcomes, outcomes
from hindsight_jax.pomdp import FiniteState, Labels

if TYPE_CHECKING:
    from matplotlib.axes import Axes

START, FORK, LOSS, DRAW, WIN = range(5)
_NODES = (
    ("start", 1, 0.2),
    ("fork", 1, 2),
    ("−100", 0.05, 3.8),
    ("0", 1, 3.8),
    ("+100", 1.95, 3.8),
)


def move(obs: jax.Array, branch: jax.Array, luck: jax.Array) -> Outcomes:
    """On to the fork. There, branch 0 loses 100 or draws, and branch 1 draws or wins 100."""
    ending = LOSS + branch + luck
    return outcomes(
        prob=1 / luck.size,
        obs=jnp.where(obs == START, FORK, ending),
        reward=jnp.where(obs == FORK, 100.0 * (ending - DRAW), 0.0),
        terminated=obs != START,
    )


def paint_fork(axes: Axes, place: int, open_endings: list[int]) -> None:
    arrows = [(FORK, ending, ending in open_endings) for ending in (LOSS, DRAW, WIN)]
    painting.paint_graph(axes, _NODES, [(START, FORK, True), *arrows], place)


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

    @property
    def labels(self) -> Labels:
        return super().labels._replace(actions=("go",))

    def start(self, params: FiniteParams) -> Outcomes:
        return outcomes(obs=START, hidden=0)

    def dynamics(
        self, obs: jax.Array, hidden: jax.Array, action: jax.Array, params: FiniteParams
    ) -> Outcomes:
        coin = jnp.arange(2, dtype=jnp.int32)
        return move(obs, hidden, luck=coin)._replace(hidden=jnp.where(obs == START, coin, hidden))

    def paint(self, axes: Axes, state: FiniteState, params: FiniteParams) -> None:
        branch = int(state.hidden)
        if state.obs == START:
            paint_fork(axes, START, [LOSS, DRAW, WIN])
            painting.caption(axes, "The branch is not drawn yet")
        else:
            paint_fork(axes, int(state.obs), [LOSS + branch, DRAW + branch])
            painting.caption(axes, f"Hidden: branch {branch}")
