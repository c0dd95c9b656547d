"""The gridworld task of Nota et al. (section 6): which world is this episode in?"""

from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING

import jax
import numpy as np

from hindsight_envs import painting
from hindsight_envs.layouts import World, parse_layouts
from hindsight_jax import FiniteEnv, FiniteParams, Outcomes, outcomes
from hindsight_jax.pomdp import FiniteState, Labels
from hindsight_jax.rows import get_row

if TYPE_CHECKING:
    from matplotlib.axes import Axes

# These layouts are ours. They follow the paper's text; its Figure 5 was not available to us.
LAYOUTS = """
prize 20   prize 5    prize 15   prize 10
S..#.      S....      S#...      S#...
#..#.      ##.##      ...#.      .#.#.
.#.x.      ...x.      #....      .....
...#.      .#.#.      .#x#.      ##x#.
....G      ....G      ....G      ....G
"""
PIT_REWARD = -5.0
ACTIONS = ("up", "down", "left", "right")
MOVES = ((-1, 0), (1, 0), (0, -1), (0, 1))

# The table of sets of worlds doubles with each world.
_MOST_WORLDS_TO_INDEX = 6


@dataclass(frozen=True)
class FourGridworld(FiniteEnv):
    """One of several mazes, drawn per episode. The agent sees its cell and its rewards."""

    layouts: str = LAYOUTS

    num_actions = len(MOVES)

    def __post_init__(self) -> None:
        _ = self.worlds  # Refuse bad text now, not at the first step.

    @cached_property
    def worlds(self) -> tuple[World, ...]:
        return parse_layouts(self.layouts)

    @cached_property
    def shape(self) -> tuple[int, int]:
        """Rows and columns of the grid that holds every world, each from its top left corner."""
        rows, columns = np.max([world.cells.shape for world in self.worlds], axis=0)
        return int(rows), int(columns)

    @property
    def num_observations(self) -> int:
        return self.shape[0] * self.shape[1]

    @property
    def num_hidden(self) -> int:
        return len(self.worlds)

    @property
    def num_statistics(self) -> int | None:
        # Evidence only ever rules worlds out, and those left are equally likely.
        return 2**self.num_hidden if self.num_hidden <= _MOST_WORLDS_TO_INDEX else None

    @property
    def labels(self) -> Labels:
        return super().labels._replace(actions=ACTIONS)

    def start(self, params: FiniteParams) -> Outcomes:
        starts = np.argmax(self._cells == "S", axis=0)
        return outcomes(obs=starts, hidden=np.arange(self.num_hidden), prob=1 / self.num_hidden)

    def dynamics(
        self, obs: jax.Array, hidden: jax.Array, action: jax.Array, params: FiniteParams
    ) -> Outcomes:
        # One flat index is markedly faster than three.
        index = (obs * self.num_actions + action) * self.num_hidden + hidden
        cell, reward, at_goal = get_row(jax.tree.map(np.ravel, self._moves), index)
        return outcomes(obs=cell, reward=reward, terminated=at_goal)

    def paint(self, axes: Axes, state: FiniteState, params: FiniteParams) -> None:
        world = self.worlds[state.hidden]
        paint_world(axes, world)
        painting.paint_agent(axes, divmod(int(state.obs), self.shape[1]))
        painting.caption(axes, f"Hidden: world {state.hidden + 1} of {self.num_hidden}")

    @cached_property
    def _cells(self) -> np.ndarray:
        """[cell, world] symbols. Cells outside a smaller world are walls."""
        cells = np.full((*self.shape, self.num_hidden), "#")
        for index, world in enumerate(self.worlds):
            rows, columns = world.cells.shape
            cells[:rows, :columns, index] = world.cells
        return cells.reshape(self.num_observations, self.num_hidden)

    @cached_property
    def _moves(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The cell reached, the reward and whether it is the goal, by [cell, action, world]."""
        here = np.arange(self.num_observations)
        targets = (
            np.array(np.unravel_index(here, self.shape))[..., None] + np.array(MOVES).T[:, None]
        )
        target = np.ravel_multi_index(tuple(targets), self.shape, mode="clip")
        symbol = self._cells[target]
        enters = (target != here[:, None])[..., None] & (symbol != "#")
        at_goal = enters & (symbol == "G")
        prizes = np.array([world.prize for world in self.worlds])
        reward = np.select([at_goal, enters & (symbol == "x")], [prizes, PIT_REWARD])
        cell = np.where(enters, target[..., None], here[:, None, None])
        return cell.astype(np.int32), reward, at_goal


def paint_world(axes: Axes, world: World) -> None:
    fills = {"#": painting.WALL, "x": painting.BAD, "G": painting.GOOD}
    painting.paint_grid(axes, world.cells, fills | dict.fromkeys(".S", painting.FLOOR))
    if max(world.cells.shape) <= painting.LARGEST_DETAILED_SIDE:
        labels = {"S": "start", "x": painting.signed(PIT_REWARD), "G": painting.signed(world.prize)}
        for symbol, label in labels.items():
            for place in np.argwhere(world.cells == symbol):
                painting.write(axes, place, label, min(0.32, 1.5 / len(label)))
