"""Cleaner, as in Baisero and Amato: one policy drives two robots through a dirty maze."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import jax
import jax.numpy as jnp
import numpy as np
from flax import struct
from gymnax.environments import environment, spaces

from hindsight_envs import painting
from hindsight_jax import Environment, FiniteParams
from hindsight_jax.rows import get_row

if TYPE_CHECKING:
    from matplotlib.axes import Axes

MAZE = """
#############
#.#.....#...#
#.###.###.###
#...#.......#
###.#####.#.#
#.........#.#
#.#######.#.#
#.......#.#.#
#####.#.#####
#.....#.....#
#.#####.###.#
#.#.......#.#
#############
"""
WALLS = np.array([list(row) for row in MAZE.split()]) == "#"
SIDE = len(WALLS)
START = SIDE + 1  # Cells are numbered row by row.
MOVES = {"up": -SIDE, "down": SIDE, "left": -1, "right": 1}

_DIRT = "#DCC7A1"
_CELLS = np.arange(WALLS.size, dtype=np.int32)
_PATCH = (SIDE * np.arange(-1, 2)[:, None] + np.arange(-1, 2)).ravel().astype(np.int32)
_TARGETS = np.clip(_CELLS[:, None] + list(MOVES.values()), 0, WALLS.size - 1)
_REACHED = np.where(WALLS.ravel()[_TARGETS], _CELLS[:, None], _TARGETS).astype(np.int32)


@struct.dataclass
class CleanerState(environment.EnvState):
    time: jax.Array
    robots: jax.Array  # [2] cells
    dirty: jax.Array  # [cells]
    terminated: jax.Array  # never true


@dataclass(frozen=True)
class Cleaner(Environment):
    """Two robots clean a maze, each seeing the cells around it. A cleaned cell pays 1.

    The action is 4 × the first robot's move + the second's.
    """

    num_actions = len(MOVES) ** 2
    draws_from_keys = False
    horizon_ends_task = True

    @property
    def default_params(self) -> FiniteParams:
        return FiniteParams(max_steps_in_episode=100, discount=0.99)

    @property
    def action_names(self) -> tuple[str, ...]:
        return tuple(f"{first} and {second}" for first in MOVES for second in MOVES)

    def draw_start(self, chance: jax.Array, params: FiniteParams) -> CleanerState:
        return CleanerState(
            time=jnp.int32(0),
            robots=jnp.full(2, START, jnp.int32),
            dirty=jnp.asarray(~WALLS.ravel()),
            terminated=jnp.bool_(False),
        )

    def draw_step(
        self, chance: jax.Array, state: CleanerState, action: jax.Array, params: FiniteParams
    ) -> tuple[CleanerState, jax.Array]:
        first, second = (
            get_row(_REACHED.ravel(), robot * len(MOVES) + move)
            for robot, move in zip(state.robots, jnp.divmod(action, len(MOVES)), strict=True)
        )
        by_first = get_row(state.dirty, first)
        by_second = get_row(state.dirty, second) & (second != first)
        moved = CleanerState(
            time=state.time + 1,
            robots=jnp.stack([first, second]),
            dirty=state.dirty & (first != _CELLS) & (second != _CELLS),
            terminated=state.terminated,
        )
        return moved, by_first.astype(float) + by_second

    def get_obs(self, state: CleanerState, params: Any = None, key: Any = None) -> jax.Array:
        """[robot, row, column, colour], flattened."""
        cells = state.robots[:, None] + _PATCH
        wall, dirty = (_look_up(layer, cells) for layer in (WALLS.ravel(), state.dirty))
        is_self = _PATCH == 0
        is_other = (cells == state.robots[::-1, None]) & ~is_self
        is_floor = ~wall & ~is_self & ~is_other
        is_clean = is_floor & ~dirty
        # Walls are black, dirt green, clean cells white, the robot red and the other one blue.
        return _interleave(is_clean | is_self, is_floor, is_clean | is_other)

    def privileged(self, state: CleanerState, params: FiniteParams) -> jax.Array:
        """[row, column, (clean, wall, dirty, first robot, second robot)], flattened."""
        walls, (first, second) = WALLS.ravel(), state.robots
        return _interleave(
            ~walls & ~state.dirty, walls, state.dirty, first == _CELLS, second == _CELLS
        )

    def observation_space(self, params: FiniteParams | None = None) -> spaces.Box:
        return spaces.Box(0, 1, (2 * _PATCH.size * 3,), jnp.float32)

    def privileged_space(self, params: FiniteParams) -> spaces.Box:
        return spaces.Box(0, 1, (WALLS.size * 5,), jnp.float32)

    def state_space(self, params: FiniteParams) -> spaces.Dict:
        return spaces.Dict(
            {
                "time": spaces.Discrete(params.max_steps_in_episode + 1),
                "robots": spaces.Box(0, WALLS.size - 1, (2,), jnp.int32),
                "dirty": spaces.Box(0, 1, (WALLS.size,), jnp.bool_),
                "terminated": spaces.Discrete(2),
            }
        )

    def paint(self, axes: Axes, state: CleanerState, params: FiniteParams) -> None:
        symbols = np.where(WALLS, "#", np.where(state.dirty.reshape(WALLS.shape), "x", "."))
        painting.paint_grid(axes, symbols, {"#": painting.WALL, "x": _DIRT, ".": painting.FLOOR})
        apart = 0.12 * (state.robots[0] == state.robots[1])  # so that both show
        colours = (painting.AGENT, painting.SECOND_AGENT)
        for robot, colour, shift in zip(state.robots, colours, (-apart, apart), strict=True):
            painting.paint_cells(axes, np.transpose(np.divmod(robot + _PATCH, SIDE)), colour, 0.2)
            painting.paint_agent(axes, np.add(np.divmod(robot, SIDE), shift), colour)
        painting.caption(axes, f"{state.dirty.sum()} cells are dirty. Tinted cells are seen")


def _look_up(layer: Any, cells: jax.Array) -> jax.Array:
    return jnp.asarray(layer).at[cells].get(mode="promise_in_bounds", wrap_negative_indices=False)


def _interleave(*channels: Any) -> jax.Array:
    """Booleans, stacked on a last axis and flattened. As bits, because `stack` is slow there."""
    bits = sum(jnp.asarray(channel, jnp.int32) << i for i, channel in enumerate(channels))
    shifted = jnp.expand_dims(bits, -1) >> np.arange(len(channels), dtype=np.int32)
    return (shifted & 1).ravel().astype(jnp.float32)
