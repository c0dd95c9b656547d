"""Memory-Four-Rooms, as in Baisero and Amato. Places and directions are (row, column) pairs."""

from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any

import jax
import jax.numpy as jnp
import numpy as np
from flax import struct
from gymnax.environments import environment, spaces

from hindsight_envs import painting
from hindsight_envs.room_networks import room_networks
from hindsight_jax import Environment, FiniteParams, InputError, Networks
from hindsight_jax.errors import check_count
from hindsight_jax.rows import get_row

if TYPE_CHECKING:
    from matplotlib.axes import Axes

MIN_N, MAX_N = 5, 51
ACTIONS = ("forward", "backward", "left", "right", "turn left", "turn right", "actuate", "pick")
FORWARD, BACKWARD, LEFT, RIGHT, TURN_LEFT, TURN_RIGHT = range(6)  # The others do nothing here.
HEADINGS = np.array([(-1, 0), (1, 0), (0, 1), (0, -1)], np.int32)  # north, south, east, west
STEP_REWARD, EXIT_REWARD = -0.05, 5.0

# The authors' numbers. Their networks embed them all with one table, so the values matter.
FLOOR, WALL, EXIT, BEACON = 2, 3, 4, 10
COLOURS = {"red": 1, "green": 2, "blue": 3, "yellow": 4}
_FILLS = {1: "#F08A7A", 2: "#6CCBA5", 3: "#56B4E9", 4: "#F0E442"}

# The window, row by row: how far each cell is ahead of the agent, and to its right.
_AHEAD = np.array([1, 1, 1, 0, 0, 0], np.int32)[:, None]
_ASIDE = np.array([-1, 0, 1, -1, 0, 1], np.int32)[:, None]


@struct.dataclass
class RoomsState(environment.EnvState):
    time: jax.Array
    agent: jax.Array  # [2]
    heading: jax.Array  # [2] one step forward
    openings: jax.Array  # [4, 2]
    beacon: jax.Array  # [2]
    exits: jax.Array  # [2, 2] the good one, then the bad one
    colours: jax.Array  # [2] likewise; the beacon has the first
    terminated: jax.Array


@dataclass(frozen=True)
class MemoryFourRooms(Environment):
    """Find the beacon, then leave four rooms by the exit that has its colour.

    The agent sees six cells, each as (kind, status, colour), and then what it carries: nothing.
    """

    n: int = 7
    palette: tuple[str, ...] = ("blue", "yellow")
    num_actions: int = len(ACTIONS)

    def __post_init__(self) -> None:
        if check_count("the N of MemoryFourRooms-N", self.n, MAX_N, least=MIN_N) % 2 == 0:
            raise InputError(
                f"the N of MemoryFourRooms-N must be odd, from {MIN_N} to {MAX_N}, not {self.n}"
            )
        if not isinstance(self.num_actions, int) or self.num_actions not in (6, 8):
            raise InputError(f"MemoryFourRooms has 6 or 8 actions, not {self.num_actions!r}")
        palette = tuple(self.palette) if isinstance(self.palette, tuple | list) else ()
        if not 2 <= len(palette) == sum(colour in palette for colour in COLOURS):
            raise InputError(
                f"a palette lists two or more different colours out of {', '.join(COLOURS)}, "
                f"not {self.palette!r}"
            )
        object.__setattr__(self, "palette", palette)  # A list could not be hashed.

    @property
    def name(self) -> str:
        return f"MemoryFourRooms-{self.n}"

    @property
    def default_params(self) -> FiniteParams:
        return FiniteParams(max_steps_in_episode=100, discount=0.99)

    @property
    def action_names(self) -> tuple[str, ...]:
        return ACTIONS[: self.num_actions]

    @property
    def networks(self) -> Networks:
        return room_networks(BEACON + 1, self.num_actions)

    def draw_start(self, chance: jax.Array, params: FiniteParams) -> RoomsState:
        floor = 4 * self._room**2 + 4
        choices = [*[self._room] * 4, *range(floor, floor - 4, -1), len(HEADINGS)]
        choices += [len(self.palette), len(self.palette) - 1]
        # One hash, where `randint` takes three. No probability is off by more than 2**-32.
        words = jax.random.bits(chance, (len(choices),), jnp.uint32)
        drawn = (words % np.array(choices, np.uint32)).astype(jnp.int32)
        openings = self._openings(drawn[:4])
        agent, beacon, *exits = (self._floor(i, openings) for i in _distinct(*drawn[4:8]))
        palette = np.array([COLOURS[colour] for colour in self.palette], np.int32)
        return RoomsState(
            time=jnp.int32(0),
            agent=agent,
            heading=get_row(jnp.asarray(HEADINGS), drawn[8]),
            openings=openings,
            beacon=beacon,
            exits=jnp.stack(exits),
            colours=jnp.stack([get_row(palette, i) for i in _distinct(*drawn[9:])]),
            terminated=jnp.bool_(False),
        )

    def draw_step(
        self, chance: jax.Array, state: RoomsState, action: jax.Array, params: FiniteParams
    ) -> tuple[RoomsState, jax.Array]:
        def sign(positive: int, negative: int) -> jax.Array:
            return (action == positive).astype(jnp.int32) - (action == negative)

        right, turn = _right_of(state.heading), sign(TURN_RIGHT, TURN_LEFT)
        target = state.agent + sign(FORWARD, BACKWARD) * state.heading + sign(RIGHT, LEFT) * right
        agent = jnp.where(self._is_wall(state, target), state.agent, target)
        at_good, at_bad = _same(agent, state.exits)
        moved = replace(
            state,
            time=state.time + 1,
            agent=agent,
            heading=jnp.where(turn == 0, state.heading, turn * right),
            terminated=at_good | at_bad,
        )
        return moved, STEP_REWARD + EXIT_REWARD * (at_good.astype(float) - at_bad)

    def get_obs(self, state: RoomsState, params: Any = None, key: Any = None) -> jax.Array:
        window = self._contents(state, _window(state))
        return jnp.concatenate([window, jnp.zeros((1, 3), jnp.int32)])

    def privileged(self, state: RoomsState, params: FiniteParams) -> dict[str, jax.Array]:
        scaled = (2 * state.agent - (self.n - 1)) / (self.n - 1)
        return {
            "grid": self._contents(state, self._places),
            "agent": _same(self._places, state.agent).astype(jnp.float32),
            "item": jnp.zeros(3, jnp.int32),
            "pose": jnp.concatenate([scaled, _same(HEADINGS, state.heading)], dtype=jnp.float32),
        }

    @property
    def num_labels(self) -> int:
        return (2 * self.n - 5) ** 2

    def label(self, state: RoomsState) -> jax.Array:
        """Where the good exit is, ahead of the agent and to its right."""
        way, reach = state.exits[0] - state.agent, self.n - 3
        ahead, aside = (jnp.sum(way * axis) for axis in (state.heading, _right_of(state.heading)))
        return (ahead + reach) * (2 * reach + 1) + aside + reach

    def observation_space(self, params: FiniteParams | None = None) -> spaces.Box:
        return spaces.Box(0, BEACON, (len(_AHEAD) + 1, 3), jnp.int32)

    def privileged_space(self, params: FiniteParams) -> spaces.Dict:
        return spaces.Dict(
            {
                "grid": spaces.Box(0, BEACON, (self.n, self.n, 3), jnp.int32),
                "agent": spaces.Box(0, 1, (self.n, self.n), jnp.float32),
                "item": spaces.Box(0, BEACON, (3,), jnp.int32),
                "pose": spaces.Box(-1, 1, (2 + len(HEADINGS),), jnp.float32),
            }
        )

    def state_space(self, params: FiniteParams) -> spaces.Dict:
        def places(*shape: int) -> spaces.Box:
            return spaces.Box(1, self.n - 2, (*shape, 2), jnp.int32)

        return spaces.Dict(
            {
                "time": spaces.Discrete(params.max_steps_in_episode + 1),
                "agent": places(),
                "heading": spaces.Box(-1, 1, (2,), jnp.int32),
                "openings": places(4),
                "beacon": places(),
                "exits": places(2),
                "colours": spaces.Box(1, len(COLOURS), (2,), jnp.int32),
                "terminated": spaces.Discrete(2),
            }
        )

    def paint(self, axes: Axes, state: RoomsState, params: FiniteParams) -> None:
        walls = np.asarray(self._is_wall(state, self._places))
        painting.paint_grid(axes, walls, {True: painting.WALL, False: painting.FLOOR})
        painting.paint_cells(axes, _window(state), painting.AGENT, alpha=0.2)
        fills = [_FILLS[int(colour)] for colour in state.colours]
        for place, fill, reward in zip(state.exits, fills, (1, -1), strict=True):
            painting.paint_cells(axes, place, fill)
            painting.write(axes, place, painting.signed(reward * EXIT_REWARD), 0.36)
        painting.paint_disc(axes, state.beacon, fills[0], 0.42, edge=painting.INK)
        ahead, right = 0.28 * state.heading, 0.26 * np.asarray(_right_of(state.heading))
        arrow = np.array([1.2 * ahead, right - ahead, -ahead / 2, -right - ahead])
        painting.paint_shape(axes, state.agent + arrow, painting.AGENT)
        painting.caption(axes, "The disc is the beacon. Tinted cells are seen")

    @property
    def _places(self) -> np.ndarray:
        """[row, column, 2] every place."""
        return np.moveaxis(np.indices((self.n, self.n), np.int32), 0, -1)

    @property
    def _room(self) -> int:
        """The side of a room."""
        return self.n // 2 - 1

    def _openings(self, offsets: jax.Array) -> jax.Array:
        """In the walls to the north, south, west and east of the crossing."""
        middle = self.n // 2
        first = np.array([(1, middle), (middle + 1, middle), (middle, 1), (middle, middle + 1)])
        along = np.array([(1, 0), (1, 0), (0, 1), (0, 1)])
        return (first + offsets[:, None] * along).astype(jnp.int32)

    def _floor(self, index: jax.Array, openings: jax.Array) -> jax.Array:
        """The four openings are numbered first, and then the rooms' cells, row by row."""
        inside = jnp.stack(jnp.divmod(index - 4, 2 * self._room))
        return jnp.where(index < 4, get_row(openings, index), 1 + inside + (inside >= self._room))

    def _is_wall(self, state: RoomsState, places: Any) -> jax.Array:
        on_line = (places == 0) | (places == self.n // 2) | (places == self.n - 1)
        is_wall = on_line[..., 0] | on_line[..., 1]
        for opening in state.openings:
            is_wall &= ~_same(places, opening)
        return is_wall

    def _contents(self, state: RoomsState, places: Any) -> jax.Array:
        """[..., (kind, status, colour)]. Computed and not looked up, so a state holds no grid."""
        beacon, good, bad = (_same(places, place) for place in (state.beacon, *state.exits))
        plain = jnp.where(self._is_wall(state, places), WALL, FLOOR)
        kind = jnp.where(beacon, BEACON, jnp.where(good | bad, EXIT, plain))
        colour = (beacon | good) * state.colours[0] + bad * state.colours[1]
        return jnp.stack([kind, jnp.zeros_like(kind), colour], axis=-1, dtype=jnp.int32)


def _window(state: RoomsState) -> jax.Array:
    return state.agent + _AHEAD * state.heading + _ASIDE * _right_of(state.heading)


def _right_of(heading: jax.Array) -> jax.Array:
    return jnp.stack([heading[1], -heading[0]])


def _same(places: Any, others: Any) -> jax.Array:
    return (places[..., 0] == others[..., 0]) & (places[..., 1] == others[..., 1])


def _distinct(*ranks: jax.Array) -> list[jax.Array]:
    """Draws without replacement, from the rank of each among what the earlier ones left."""
    drawn: list[jax.Array] = []
    for rank in reversed(ranks):
        drawn = [rank, *(later + (later >= rank) for later in drawn)]
    return drawn
