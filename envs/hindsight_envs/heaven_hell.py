"""Heaven and hell, as in Baisero and Amato. For n = 3 the cells are:

6  5  4  3  7  8  9
         2
         1
         0
        10 11 12 13
"""

from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING

import jax
import jax.numpy as jnp
import numpy as np

from hindsight_envs import painting
from hindsight_jax import FiniteEnv, FiniteParams, Outcomes, outcomes
from hindsight_jax.errors import check_count
from hindsight_jax.pomdp import FiniteState, Labels
from hindsight_jax.rows import get_row

if TYPE_CHECKING:
    from matplotlib.axes import Axes

MAX_N = 10_000
ACTIONS = ("north", "south", "east", "west")
MOVES = ((0, 1), (0, -1), (1, 0), (-1, 0))


@dataclass(frozen=True)
class HeavenHell(FiniteEnv):
    """One exit pays 1 and the other −1. A priest at the far end of the maze knows which.

    The agent sees its cell, but at the priest it sees that cell's number plus the hidden side,
    and at first a start token. The action after entering an exit is paid, and ends the episode.
    """

    n: int = 3

    num_hidden = 2  # heaven is the west exit, or the east one
    num_actions = len(MOVES)
    num_statistics = 2**num_hidden

    def __post_init__(self) -> None:
        check_count("the N of HeavenHell-N", self.n, MAX_N)

    @property
    def name(self) -> str:
        return f"HeavenHell-{self.n}"

    @property
    def default_params(self) -> FiniteParams:
        return FiniteParams(max_steps_in_episode=100, discount=0.99)

    @property
    def num_cells(self) -> int:
        return 4 * self.n + 2

    @property
    def num_observations(self) -> int:
        return self.num_cells + 2

    @property
    def num_states(self) -> int:
        return self.num_hidden * self.num_cells

    @property
    def start_token(self) -> int:
        return self.num_observations - 1

    def state_index(self, obs: jax.Array, hidden: jax.Array) -> jax.Array:
        return hidden * self.num_cells + self._cell(obs)

    @property
    def labels(self) -> Labels:
        return super().labels._replace(actions=ACTIONS)

    def start(self, params: FiniteParams) -> Outcomes:
        return outcomes(obs=self.start_token, hidden=[0, 1], prob=0.5)

    def dynamics(
        self, obs: jax.Array, hidden: jax.Array, action: jax.Array, params: FiniteParams
    ) -> Outcomes:
        cell = self._cell(obs)
        heaven, hell = (2 + hidden) * self.n, (3 - hidden) * self.n
        leaves = (cell == heaven) | (cell == hell)
        reached = jnp.where(leaves, 0, get_row(self._moves.ravel(), cell * len(MOVES) + action))
        return outcomes(
            obs=reached + hidden * (reached == self._priest),
            reward=jnp.where(cell == heaven, 1.0, 0.0) - (cell == hell),
            terminated=leaves,
        )

    def paint(self, axes: Axes, state: FiniteState, params: FiniteParams) -> None:
        n, side = self.n, int(state.hidden)
        places = np.array([(n - y, n + x) for x, y in self._places])
        painting.frame(axes, n + 2, 2 * n + 1, background=painting.WALL)
        painting.paint_cells(axes, places, painting.FLOOR)
        for cell, fill, label in (
            ((2 + side) * n, painting.GOOD, "+1"),
            ((3 - side) * n, painting.BAD, "−1"),
            (self._priest, painting.NOTABLE, "priest"),
        ):
            painting.paint_cells(axes, places[cell], fill)
            painting.write(axes, places[cell], label)
        if not state.terminated:  # By then the agent has left.
            painting.paint_agent(axes, places[int(self._cell(state.obs))])
        painting.caption(axes, f"Hidden: heaven is to the {('west', 'east')[side]}")

    @property
    def _priest(self) -> int:
        return self.num_cells - 1

    def _cell(self, obs: jax.Array) -> jax.Array:
        return jnp.where(obs == self.start_token, 0, jnp.minimum(obs, self._priest))

    @cached_property
    def _places(self) -> list[tuple[int, int]]:
        """The (x, y) of each cell."""
        n = self.n
        places = [(0, y) for y in range(n + 1)]
        places += [(side * x, n) for side in (-1, 1) for x in range(1, n + 1)]
        return places + [(x, -1) for x in range(n + 1)]

    @cached_property
    def _moves(self) -> np.ndarray:
        """[cell, action] the cell reached."""
        places = self._places
        cells = {place: cell for cell, place in enumerate(places)}
        moves = [[cells.get((x + dx, y + dy), cells[x, y]) for dx, dy in MOVES] for x, y in places]
        return np.array(moves, np.int32)
