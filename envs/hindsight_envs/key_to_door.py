"""Key-to-Door: one early action earns a small late reward, and luck fills the time between."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, ClassVar

import jax
import jax.numpy as jnp
import numpy as np

from hindsight_envs import painting
from hindsight_jax import FiniteEnv, FiniteParams, Networks, Outcomes, outcomes
from hindsight_jax.errors import check_count
from hindsight_jax.layers import Raw
from hindsight_jax.pomdp import FiniteState, Labels

if TYPE_CHECKING:
    from matplotlib.axes import Axes

MAX_N = 10_000
ACTIONS = ("take", "eat", "open", "walk")
TAKE, EAT, OPEN, WALK = range(len(ACTIONS))
WORTHS = (1.0, 10.0)
DOOR_REWARD = 1.0


@dataclass(frozen=True)
class KeyToDoor(FiniteEnv):
    """Take a key, pass apples that are all worth 1 or all worth 10, and open a door.

    Every action advances. The agent sees its position, and at the door whether it has the key.
    The hidden part is 2 × (which worth) + (whether it has the key).
    """

    n: int = 10

    num_hidden = 2 * len(WORTHS)
    num_actions = len(ACTIONS)
    # A policy whose table was split by the key would relearn the apples after taking it.
    num_belief_groups = len(WORTHS)
    horizon_ends_task = True
    # The chances that an apple has the episode's worth, and the other.
    chances: ClassVar[tuple[float, ...]] = (1.0,)

    def __post_init__(self) -> None:
        check_count(f"the N of {type(self).__name__}-N", self.n, MAX_N)

    @property
    def name(self) -> str:
        return f"{type(self).__name__}-{self.n}"

    @property
    def default_params(self) -> FiniteParams:
        return FiniteParams(max_steps_in_episode=self.n + 2)

    @property
    def num_observations(self) -> int:
        """The key, the apples, the door without the key and with it, and the end."""
        return self._door + 3

    @property
    def num_statistics(self) -> int | None:
        return 2**self.num_hidden if len(self.chances) == 1 else None

    @property
    def labels(self) -> Labels:
        hidden = [f"worth {worth:g}, {key}" for worth in WORTHS for key in ("no key", "key")]
        return super().labels._replace(hidden=hidden, actions=ACTIONS)

    @property
    def networks(self) -> Networks:
        return Networks(reward=Raw())

    def start(self, params: FiniteParams) -> Outcomes:
        return outcomes(obs=0, hidden=[0, 2], prob=0.5)

    def dynamics(
        self, obs: jax.Array, hidden: jax.Array, action: jax.Array, params: FiniteParams
    ) -> Outcomes:
        kind, has_key = jnp.divmod(hidden, 2)
        has_key = jnp.where(obs == 0, action == TAKE, has_key)
        at_door = obs >= self._door
        eats = (obs > 0) & ~at_door & (action == EAT)
        opens = (obs == self._door + 1) & (action == OPEN)
        apple = jnp.where(kind == np.arange(len(self.chances)), *WORTHS)
        return outcomes(
            prob=self.chances,
            obs=jnp.where(at_door, self._door + 2, obs + 1 + has_key * (obs == self.n)),
            hidden=2 * kind + has_key,
            reward=eats * apple + opens * DOOR_REWARD,
            terminated=at_door,
        )

    def paint(self, axes: Axes, state: FiniteState, params: FiniteParams) -> None:
        side = int(np.ceil((self.n + 2) ** 0.5))
        places = np.transpose(np.divmod(np.arange(self.n + 2), side))
        painting.frame(axes, places[-1, 0] + 1, side, background=painting.WALL)
        is_rich, has_key = divmod(int(state.hidden), 2)
        painting.paint_cells(axes, places[1:-1], painting.GOOD if is_rich else painting.FLOOR)
        for place, label in ((places[0], "taken" if has_key else "key"), (places[-1], "door")):
            painting.paint_cells(axes, place, painting.NOTABLE)
            painting.write(axes, place, label)
        if not state.terminated:  # By then the agent has left.
            painting.paint_agent(axes, places[min(int(state.obs), self._door)])
        painting.caption(axes, f"Hidden: {self.labels.hidden[int(state.hidden)]}")

    @property
    def _door(self) -> int:
        return self.n + 1


@dataclass(frozen=True)
class NoisyKeyToDoor(KeyToDoor):
    """KeyToDoor in which 35% of apples have the other worth, so that hindsight stays unsure."""

    chances: ClassVar[tuple[float, ...]] = (0.65, 0.35)
