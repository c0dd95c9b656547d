"""Finite POMDPs, each written once as the outcomes of a step.

Drawing an outcome is the gymnax step, weighing them is inference, and listing them is exact
analysis, so the three cannot disagree.
"""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from flax import struct
from gymnax.environments import environment, spaces
from jax.typing import ArrayLike

from hindsight_jax.draws import pick
from hindsight_jax.errors import InputError
from hindsight_jax.rows import get_row


class Outcomes(NamedTuple):
    """The K things that can happen next. Build it with `outcomes`."""

    prob: jax.Array  # [K]
    obs: jax.Array  # [K]
    hidden: jax.Array | None  # [K], or None where the hidden part never changes
    reward: jax.Array  # [K]
    terminated: jax.Array  # [K]

    def draw(self, uniform: jax.Array) -> "Outcomes":
        return get_row(self, pick(self.prob, uniform))


def outcomes(
    *,
    obs: Any,
    hidden: Any = None,
    prob: Any = 1.0,
    reward: Any = 0.0,
    terminated: Any = False,
) -> Outcomes:
    """List outcomes. Each argument has one value per outcome, or one value for them all.

    Leave `hidden` out of a step whose hidden part never changes: inference is then cheaper.
    """
    listed = Outcomes(
        prob=jnp.asarray(prob, float),
        obs=jnp.asarray(obs, jnp.int32),
        hidden=None if hidden is None else jnp.asarray(hidden, jnp.int32),
        reward=jnp.asarray(reward, float),
        terminated=jnp.asarray(terminated, bool),
    )
    shape = jnp.broadcast_shapes((1,), *(field.shape for field in jax.tree.leaves(listed)))
    if len(shape) != 1:
        raise ValueError(f"outcomes take scalars and vectors, not the shape {shape}")
    return jax.tree.map(lambda field: jnp.broadcast_to(field, shape), listed)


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


class FiniteEnv(environment.Environment):
    """A gymnax environment whose state is an observation and a hidden part, both integers.

    A subclass gives `num_observations`, `num_hidden`, `num_actions`, `start` and `dynamics`.
    As a frozen dataclass it compares by value, so that equal environments share compiled programs.
    """

    rewards_are_seen: bool = True
    """Whether the agent's belief may use rewards. Hindsight always does."""

    @property
    def num_observations(self) -> int:
        raise NotImplementedError

    @property
    def num_hidden(self) -> int:
        raise NotImplementedError

    def start(self, params: FiniteParams) -> Outcomes:
        """The first observation and hidden part."""
        raise NotImplementedError

    def dynamics(
        self, obs: jax.Array, hidden: jax.Array, action: jax.Array, params: FiniteParams
    ) -> Outcomes:
        """What can follow one action. Every state and action lists equally many outcomes."""
        raise NotImplementedError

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

    def outcome_shapes(self, params: FiniteParams) -> Outcomes:
        return jax.eval_shape(lambda zero: self.dynamics(zero, zero, zero, params), jnp.int32(0))

    def hidden_is_fixed(self, params: FiniteParams) -> bool:
        return self.outcome_shapes(params).hidden is None

    def checked_start(self, params: FiniteParams) -> Outcomes:
        listed = self.start(params)
        if listed.hidden is None:
            raise InputError(f"{self.name}.start must give the hidden part")
        return listed

    def draw_start(self, uniform: jax.Array, params: FiniteParams) -> FiniteState:
        drawn = self.checked_start(params).draw(uniform)
        assert drawn.hidden is not None
        return FiniteState(jnp.int32(0), drawn.obs, drawn.hidden, jnp.bool_(False))

    def draw_step(
        self, uniform: jax.Array, state: FiniteState, action: jax.Array, params: FiniteParams
    ) -> tuple[FiniteState, jax.Array]:
        """The next state and the reward."""
        drawn = self.dynamics(state.obs, state.hidden, action, params).draw(uniform)
        hidden = state.hidden if drawn.hidden is None else drawn.hidden
        return FiniteState(state.time + 1, drawn.obs, hidden, drawn.terminated), drawn.reward

    # The gymnax interface.

    @property
    def default_params(self) -> FiniteParams:
        return FiniteParams()

    def reset_env(self, key: jax.Array, params: FiniteParams) -> tuple[jax.Array, FiniteState]:
        state = self.draw_start(jax.random.uniform(key), params)
        return state.obs, state

    def step_env(
        self, key: jax.Array, state: FiniteState, action: ArrayLike, params: FiniteParams
    ) -> tuple[jax.Array, FiniteState, jax.Array, jax.Array, dict[str, jax.Array]]:
        action = jnp.asarray(action, jnp.int32)
        state, reward = self.draw_step(jax.random.uniform(key), state, action, params)
        return (
            state.obs,
            state,
            reward,
            state.terminated,
            {"discount": self.discount(state, params)},
        )

    def get_obs(self, state: FiniteState, params: Any = None, key: Any = None) -> jax.Array:
        return state.obs

    def is_terminated(self, state: FiniteState, params: FiniteParams) -> jax.Array:
        return state.terminated

    def action_space(self, params: FiniteParams | None = None) -> spaces.Discrete:
        return spaces.Discrete(self.num_actions)

    def observation_space(self, params: FiniteParams | None = None) -> spaces.Discrete:
        return spaces.Discrete(self.num_observations)

    def state_space(self, params: FiniteParams) -> spaces.Dict:
        return spaces.Dict(
            {
                "time": spaces.Discrete(params.max_steps_in_episode + 1),
                "obs": self.observation_space(params),
                "hidden": spaces.Discrete(self.num_hidden),
                "terminated": spaces.Discrete(2),
            }
        )
