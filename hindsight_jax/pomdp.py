"""What rollouts and inference need of an environment whose hidden part is finite."""

import dataclasses
from collections.abc import Sequence
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from flax import struct
from gymnax.environments import environment, spaces
from jax.typing import ArrayLike

from hindsight_jax.errors import InputError, check_comparable, check_count, check_range
from hindsight_jax.evidence import Evidence
from hindsight_jax.trajectory import Step

MAX_HORIZON = 100_000
MAX_SIZE = 2**24  # Steps are stored as floats, which count exactly this far.


@struct.dataclass
class FiniteParams(environment.EnvParams):
    # Static, because it sizes the arrays that hold an episode.
    max_steps_in_episode: int = struct.field(pytree_node=False, default=100)
    discount: ArrayLike = 1.0


@struct.dataclass
class FiniteState(environment.EnvState):
    time: jax.Array
    obs: jax.Array
    hidden: jax.Array
    terminated: jax.Array
    reading: Any = None  # a continuous observation, of which `obs` is then the index


class Labels(NamedTuple):
    """What each index stands for."""

    hidden: Sequence[Any]
    actions: Sequence[Any]
    observations: Sequence[Any]


class POMDP(environment.Environment):
    """A gymnax environment whose state is an observation and one of finitely many hidden values.

    Subclass `FiniteEnv` or `SimulatedEnv`. As a frozen dataclass it compares by value, so that
    equal environments share compiled programs.
    """

    rewards_are_seen: bool = True
    """Whether the agent's belief and memory may use rewards. Hindsight always does."""

    draws_from_keys: bool = False
    """Whether the `chance` of a draw is a JAX key. Otherwise it is a uniform in (0, 1)."""

    @property
    def num_observations(self) -> int:
        raise NotImplementedError

    @property
    def num_hidden(self) -> int:
        raise NotImplementedError

    @property
    def labels(self) -> Labels:
        return Labels(*map(range, (self.num_hidden, self.num_actions, self.num_observations)))

    @property
    def num_states(self) -> int:
        return self.num_observations * self.num_hidden

    def state_index(self, obs: jax.Array, hidden: jax.Array) -> jax.Array:
        """The simulator's own state. Override it where that is coarser than (obs, hidden)."""
        return obs * self.num_hidden + hidden

    @property
    def num_statistics(self) -> int | None:
        """How many values `statistic` takes, or None if the environment supplies none."""
        return None

    def statistic(self, posterior: jax.Array) -> jax.Array:
        """An index that, with the observation, determines the posterior.

        By default it is the set of hidden values not ruled out, as bits. Where that set is
        sufficient, `num_statistics` can simply be `2 ** num_hidden`.
        """
        bits = jnp.int32(1) << jnp.arange(self.num_hidden, dtype=jnp.int32)
        return jnp.sum(bits * (posterior > 0), dtype=jnp.int32)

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
        for size in ("num_observations", "num_hidden", "num_actions"):
            check_count(size, getattr(self, size), MAX_SIZE)
        check_range("discount", params.discount, most=1)

    def check_same_interface(self, model: "POMDP") -> None:
        ours, theirs = ((env.num_observations, env.num_actions) for env in (self, model))
        if ours != theirs:
            raise InputError(
                f"{model.name} cannot be the hindsight model of {self.name}: it has "
                f"{theirs[0]} observations and {theirs[1]} actions, against {ours[0]} and {ours[1]}"
            )

    def draw_start(self, chance: jax.Array, params: FiniteParams) -> FiniteState:
        raise NotImplementedError

    def draw_step(
        self, chance: jax.Array, state: FiniteState, action: jax.Array, params: FiniteParams
    ) -> tuple[FiniteState, jax.Array]:
        """The next state and the reward."""
        raise NotImplementedError

    def weigh_start(self, obs: jax.Array, reading: Any, params: FiniteParams) -> jax.Array:
        """[Z] log Pr(Z_0 = z, the first observation)."""
        raise NotImplementedError

    def weigh(self, step: Step, params: FiniteParams, uses_rewards: bool) -> Evidence:
        raise NotImplementedError

    def hidden_is_fixed(self, params: FiniteParams) -> bool:
        raise NotImplementedError

    # The gymnax interface.

    @property
    def default_params(self) -> FiniteParams:
        return FiniteParams()

    def reset_env(self, key: jax.Array, params: FiniteParams) -> tuple[jax.Array, FiniteState]:
        state = self.draw_start(self._chance(key), params)
        return self.get_obs(state), state

    def step_env(
        self, key: jax.Array, state: FiniteState, action: ArrayLike, params: FiniteParams
    ) -> tuple[jax.Array, FiniteState, jax.Array, jax.Array, dict[str, jax.Array]]:
        action = jnp.asarray(action, jnp.int32)
        state, reward = self.draw_step(self._chance(key), state, action, params)
        info = {"discount": self.discount(state, params)}
        return self.get_obs(state), state, reward, state.terminated, info

    def get_obs(self, state: FiniteState, params: Any = None, key: Any = None) -> jax.Array:
        return state.obs if state.reading is None else state.reading

    def is_terminated(self, state: FiniteState, params: FiniteParams) -> jax.Array:
        return state.terminated

    def action_space(self, params: FiniteParams | None = None) -> spaces.Discrete:
        return spaces.Discrete(self.num_actions)

    def observation_space(self, params: FiniteParams | None = None) -> spaces.Space:
        return spaces.Discrete(self.num_observations)

    def state_space(self, params: FiniteParams) -> spaces.Dict:
        return spaces.Dict(
            {
                "time": spaces.Discrete(params.max_steps_in_episode + 1),
                "obs": spaces.Discrete(self.num_observations),
                "hidden": spaces.Discrete(self.num_hidden),
                "terminated": spaces.Discrete(2),
            }
        )

    def _chance(self, key: jax.Array) -> jax.Array:
        return key if self.draws_from_keys else jax.random.uniform(key)
