"""What every agent needs of an environment, and what a privileged critic needs."""

import dataclasses
import textwrap
from typing import TYPE_CHECKING, Any

import jax
import jax.numpy as jnp
import numpy as np
from flax import struct
from gymnax.environments import environment, spaces
from jax.typing import ArrayLike

from hindsight_jax.errors import InputError, check_comparable, check_count, check_range

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

    from hindsight_jax.neural.parts import Networks

MAX_HORIZON = 100_000
_TEXT_WIDTH, _TEXT_HEIGHT = 48, 20  # in characters


@struct.dataclass
class FiniteParams(environment.EnvParams):
    # Static, because it sizes the arrays that hold an episode.
    max_steps_in_episode: int = struct.field(pytree_node=False, default=100)
    discount: ArrayLike = 1.0


class Environment(environment.Environment):
    """A gymnax environment whose state has a `time` and a `terminated`.

    A subclass gives `num_actions`, `draw_start`, `draw_step`, `get_obs` and `observation_space`.
    For continuous actions, it also gives a `Box` as its `action_space`.
    As a frozen dataclass it compares by value, so that equal environments share compiled programs.
    """

    draws_from_keys: bool = True
    """Whether the `chance` of a draw is a JAX key. Otherwise it is a uniform in (0, 1)."""

    horizon_ends_task: bool = False
    """Whether nothing follows the time limit. Otherwise it only cuts the episode short."""

    @property
    def start_token(self) -> int | None:
        """The observation that stands for none, if episodes begin with one."""
        return None

    @property
    def action_names(self) -> tuple[str, ...]:
        return tuple(map(str, range(self.num_actions)))

    @property
    def networks(self) -> Networks | None:
        """The networks that neural agents use, where the general ones would not do."""
        return None

    def draw_start(self, chance: jax.Array, params: FiniteParams) -> Any:
        raise NotImplementedError

    def draw_step(
        self, chance: jax.Array, state: Any, action: jax.Array, params: FiniteParams
    ) -> tuple[Any, jax.Array]:
        """The next state and the reward."""
        raise NotImplementedError

    def privileged(self, state: Any, params: FiniteParams) -> Any:
        """What a critic is told of the state: an index, an array or a tree of arrays."""
        raise self._unprivileged()

    def privileged_space(self, params: FiniteParams) -> spaces.Space:
        raise self._unprivileged()

    @property
    def num_labels(self) -> int | None:
        """How many values `label` takes, or None if there is none."""
        return None

    def label(self, state: Any) -> jax.Array:
        """The hidden fact that amortised hindsight learns to infer, as an index."""
        raise NotImplementedError

    def paint(self, axes: Axes, state: Any, params: FiniteParams) -> None:
        """Draw one state, whose arrays are NumPy's. By default, as text."""
        with np.printoptions(precision=3, threshold=24, edgeitems=2):
            facts = [f"{name}: {value!s}" for name, value in self.describe(state).items()]
        lines = [line for fact in facts for line in textwrap.wrap(fact, _TEXT_WIDTH, max_lines=4)]
        if len(lines) > _TEXT_HEIGHT:
            lines[_TEXT_HEIGHT - 1 :] = ["…"]
        axes.set_axis_off()
        plain: Any = {"parse_math": False, "usetex": False, "family": "monospace"}
        axes.text(0, 0.5, "\n".join(lines), va="center", transform=axes.transAxes, **plain)

    def describe(self, state: Any) -> dict[str, Any]:
        """What the default `paint` writes, by name."""
        leaves = jax.tree.leaves_with_path(state)
        return {jax.tree_util.keystr(path, simple=True, separator="."): x for path, x in leaves}

    def params_with(
        self, horizon: int | None, discount: float | None, params: FiniteParams | None = None
    ) -> FiniteParams:
        """`params` or the defaults, with whichever of the other two is not None."""
        changes = {"max_steps_in_episode": horizon, "discount": discount}
        given: Any = {name: value for name, value in changes.items() if value is not None}
        return dataclasses.replace(self.default_params if params is None else params, **given)

    def check(self, params: FiniteParams) -> None:
        """Raise an `InputError` for whatever compiled code would silently clamp or renormalise."""
        check_comparable(self)
        check_count("the horizon", params.max_steps_in_episode, MAX_HORIZON)
        check_range("discount", params.discount, most=1)

    # The gymnax interface.

    @property
    def default_params(self) -> FiniteParams:
        return FiniteParams()

    def reset_env(self, key: jax.Array, params: FiniteParams) -> tuple[Any, Any]:
        state = self.draw_start(self._chance(key), params)
        return self.get_obs(state), state

    def step_env(
        self, key: jax.Array, state: Any, action: ArrayLike, params: FiniteParams
    ) -> tuple[Any, Any, jax.Array, jax.Array, dict[str, jax.Array]]:
        action = jnp.asarray(action, self.action_space(params).dtype)
        state, reward = self.draw_step(self._chance(key), state, action, params)
        info = {"discount": self.discount(state, params)}
        return self.get_obs(state), state, reward, state.terminated, info

    def is_terminated(self, state: Any, params: FiniteParams) -> jax.Array:
        return state.terminated

    def action_space(self, params: FiniteParams | None = None) -> Any:
        return spaces.Discrete(self.num_actions)

    def render(self, state: Any, params: FiniteParams | None = None) -> tuple[Figure, Axes]:
        """A new pyplot figure of one state, which is the caller's to show or close."""
        from matplotlib import pyplot

        figure, axes = pyplot.subplots(figsize=(4.8, 4.8), layout="constrained")
        self.paint(axes, jax.device_get(state), self.default_params if params is None else params)
        return figure, axes

    def _chance(self, key: jax.Array) -> jax.Array:
        return key if self.draws_from_keys else jax.random.uniform(key)

    def _unprivileged(self) -> InputError:
        return InputError(
            f"{self.name} needs `privileged` and `privileged_space` for a critic that reads the "
            "state. Write them, or use the baseline prior"
        )
