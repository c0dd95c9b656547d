"""Shopping, as in Baisero and Amato. The cell at (x, y) is numbered x × n + y."""

from dataclasses import dataclass
from typing import TYPE_CHECKING

import jax
import jax.numpy as jnp
import numpy as np

from hindsight_envs import painting
from hindsight_jax import FiniteEnv, FiniteParams, Outcomes, outcomes
from hindsight_jax.errors import check_count
from hindsight_jax.pomdp import FiniteState, Labels

if TYPE_CHECKING:
    from matplotlib.axes import Axes

MIN_N, MAX_N = 2, 64  # The largest has 2**24 states, and floats count exactly that far.
ACTIONS = ("query", "left", "right", "up", "down", "buy")
QUERY, LEFT, RIGHT, UP, DOWN, BUY = range(len(ACTIONS))
QUERY_REWARD, MOVE_REWARD, MISTAKE_REWARD, PURCHASE_REWARD = -2.0, -1.0, -5.0, 10.0


@dataclass(frozen=True)
class Shopping(FiniteEnv):
    """Ask where the item is, remember the answer, walk there and buy it.

    The agent sees the item's cell after a query, its own after anything else, and at first a start
    token. The hidden part is the cell that it does not see, so it takes n² values and not n⁴.
    """

    n: int = 5

    num_actions = len(ACTIONS)
    # The action and whether the episode ends decide the reward, so seeing it tells nothing.
    rewards_are_seen = True

    def __post_init__(self) -> None:
        check_count("the N of Shopping-N", self.n, MAX_N, least=MIN_N)

    @property
    def name(self) -> str:
        return f"Shopping-{self.n}"

    @property
    def default_params(self) -> FiniteParams:
        return FiniteParams(max_steps_in_episode=100, discount=0.99)

    @property
    def num_cells(self) -> int:
        return self.n**2

    @property
    def num_hidden(self) -> int:
        return self.num_cells

    @property
    def num_observations(self) -> int:
        return 2 * self.num_cells + 1

    @property
    def num_states(self) -> int:
        return self.num_cells**2

    @property
    def start_token(self) -> int:
        return self.num_observations - 1

    @property
    def labels(self) -> Labels:
        return super().labels._replace(actions=ACTIONS)

    def state_index(self, obs: jax.Array, hidden: jax.Array) -> jax.Array:
        agent, item = self._cells(obs, hidden)
        return agent * self.num_cells + item

    def start(self, params: FiniteParams) -> Outcomes:
        items = np.arange(self.num_cells)
        return outcomes(obs=self.start_token, hidden=items, prob=1 / self.num_cells)

    def dynamics(
        self, obs: jax.Array, hidden: jax.Array, action: jax.Array, params: FiniteParams
    ) -> Outcomes:
        agent, item = self._cells(obs, hidden)
        x, y = jnp.divmod(agent, self.n)
        x = jnp.clip(x + (action == RIGHT) - (action == LEFT), 0, self.n - 1)
        y = jnp.clip(y + (action == UP) - (action == DOWN), 0, self.n - 1)
        asks, found = action == QUERY, agent == item
        for_buying = jnp.where(found, PURCHASE_REWARD, MISTAKE_REWARD)
        otherwise = jnp.where(asks, QUERY_REWARD, MOVE_REWARD)
        ends = (action == BUY) & found
        # The authors' files show the first cell at the end, where the next episode begins.
        reached = jnp.where(ends, 0, x * self.n + y)
        return outcomes(
            obs=jnp.where(asks, self.num_cells + item, reached),
            hidden=jnp.where(asks, agent, item),
            reward=jnp.where(action == BUY, for_buying, otherwise),
            terminated=ends,
        )

    def paint(self, axes: Axes, state: FiniteState, params: FiniteParams) -> None:
        agent, item = (
            (self.n - 1 - int(cell) % self.n, int(cell) // self.n)
            for cell in self._cells(state.obs, state.hidden)
        )
        painting.paint_grid(axes, np.zeros((self.n, self.n)), {0: painting.FLOOR})
        painting.paint_cells(axes, item, painting.GOOD)
        painting.write(axes, item, "item")
        painting.paint_agent(axes, item if state.terminated else agent)
        is_told = self.num_cells <= state.obs < self.start_token
        painting.caption(axes, f"{'Shown by the query' if is_told else 'Hidden'}: the item's cell")

    def _cells(self, obs: jax.Array, hidden: jax.Array) -> tuple[jax.Array, jax.Array]:
        """The agent's cell and the item's."""
        shown = jnp.where(obs == self.start_token, 0, obs)
        shows_item = shown >= self.num_cells
        return (
            jnp.where(shows_item, hidden, shown),
            jnp.where(shows_item, shown - self.num_cells, hidden),
        )
