"""Car-Flag, as in Baisero and Amato: a car on a line, between a good flag and a bad one."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import jax
import jax.numpy as jnp
import numpy as np
from gymnax.environments import spaces

from hindsight_envs import painting
from hindsight_jax import FiniteParams, SimulatedEnv, Transition
from hindsight_jax.pomdp import FiniteState, Labels

if TYPE_CHECKING:
    from matplotlib.axes import Axes

SIDES = ("left", "right")
ACTIONS = ("left 3", "left 2", "left 1", "coast", "right 1", "right 2", "right 3")
COAST = ACTIONS.index("coast")
ACCELERATION = 0.0015 / 3  # for each third of the full force
MAX_POSITION, MAX_SPEED = 1.1, 0.07
FLAG_POSITION = 1.0
START_SPREAD = 0.2
HINT_FROM, HINT_TO = 0.3, 0.7

_HALF_CAR = np.array([(-0.13, 0.48), (-0.4, 0.48), (-0.43, 0.3), (-0.66, 0.18)])
_CAR = np.concatenate([_HALF_CAR, _HALF_CAR[::-1] * (1, -1)])


@dataclass(frozen=True)
class CarFlag(SimulatedEnv):
    """Drive to the good flag. Only one stretch of the road shows at which end it is.

    The agent sees (position, velocity, hint). The hint is the good flag's position, or else 0.
    """

    num_hidden = len(SIDES)  # where the good flag is
    num_actions = len(ACTIONS)
    num_statistics = 2**num_hidden

    @property
    def default_params(self) -> FiniteParams:
        return FiniteParams(max_steps_in_episode=100, discount=0.99)

    @property
    def labels(self) -> Labels:
        return super().labels._replace(hidden=SIDES, actions=ACTIONS)

    def begin(self, key: jax.Array, params: FiniteParams) -> tuple[jax.Array, jax.Array]:
        place, side = jax.random.uniform(key, (2,), minval=-1, maxval=1)
        return jnp.array([START_SPREAD * place, 0, 0]), side >= 0

    def simulate(
        self,
        key: jax.Array,
        obs: jax.Array,
        hidden: jax.Array,
        action: jax.Array,
        params: FiniteParams,
    ) -> Transition:
        velocity = jnp.clip(obs[1] + ACCELERATION * (action - COAST), -MAX_SPEED, MAX_SPEED)
        position = jnp.clip(obs[0] + velocity, -MAX_POSITION, MAX_POSITION)
        good = _good_side(hidden)
        hint = jnp.where((position >= HINT_FROM) & (position <= HINT_TO), good, 0)
        arrived = abs(position) >= FLAG_POSITION
        return Transition(
            obs=jnp.array([position, velocity, hint]),
            reward=jnp.where(arrived, good * jnp.sign(position), 0),
            terminated=arrived,
        )

    def start_log_prob(self, obs: jax.Array, hidden: jax.Array, params: FiniteParams) -> float:
        return float(np.log(0.5))

    def log_likelihood(
        self,
        obs: jax.Array,
        hidden: jax.Array,
        action: jax.Array,
        after: Transition,
        params: FiniteParams,
    ) -> jax.Array:
        # The motion is the same for both sides, and is left out. Only signs are compared, because
        # a position that was computed again could round to the other side of a threshold.
        position, _, hint = after.obs
        good = _good_side(hidden)
        fits = (hint * good >= 0) & (after.reward * jnp.sign(position) * good >= 0)
        return jnp.where(fits, 0.0, -jnp.inf)

    def privileged(self, state: FiniteState, params: FiniteParams) -> jax.Array:
        return jnp.array([state.reading[0], state.reading[1], _good_side(state.hidden)])

    def privileged_space(self, params: FiniteParams) -> spaces.Box:
        return self.observation_space(params)

    def observation_space(self, params: FiniteParams | None = None) -> spaces.Box:
        most = np.array([MAX_POSITION, MAX_SPEED, 1], np.float32)
        return spaces.Box(-most, most, most.shape, jnp.float32)

    def paint(self, axes: Axes, state: FiniteState, params: FiniteParams) -> None:
        position, velocity, _ = state.reading
        good, road = _good_side(state.hidden), 3.0

        def column(position: Any) -> Any:
            return 4 + 3.5 * position

        painting.frame(axes, 5, 9)
        axes.axvspan(column(HINT_FROM), column(HINT_TO), color=painting.NOTABLE, linewidth=0)
        axes.axhspan(road, 5, color=painting.WALL, linewidth=0)
        painting.write(axes, (0.1, column((HINT_FROM + HINT_TO) / 2)), "hint", 0.36)
        for side in (-1, 1):
            pole = column(side * FLAG_POSITION)
            axes.plot([pole, pole], [road, 0.8], color=painting.INK, linewidth=1)
            flag = np.array([(0.8, 0), (0.8, 1), (1.5, 1), (1.5, 0)]) * (1, -side) + (0, pole)
            fill = painting.GOOD if side == good else painting.BAD
            painting.paint_shape(axes, flag, fill, edge=painting.INK)
            painting.write(axes, flag.mean(axis=0), painting.signed(side * float(good)), 0.36)
        car = np.array([road, column(position)])
        painting.paint_shape(axes, car + _CAR, painting.AGENT)
        for wheel in (-0.27, 0.27):
            painting.paint_disc(axes, np.add(car, (-0.13, wheel)), painting.INK, 0.13)
        speed = f"velocity {painting.signed(round(float(velocity), 4))}"
        painting.write(axes, (3.75, 4), speed, 0.36, painting.FLOOR)
        painting.caption(axes, f"Hidden: the good flag is on the {SIDES[state.hidden]}")


def _good_side(hidden: jax.Array) -> jax.Array:
    return 2.0 * hidden - 1
