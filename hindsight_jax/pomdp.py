"""What rollouts and inference need of an environment whose hidden part is finite."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from flax import struct
from gymnax.environments import environment, spaces

from hindsight_jax.environment import Environment, FiniteParams
from hindsight_jax.errors import InputError, check_count
from hindsight_jax.evidence import Evidence
from hindsight_jax.trajectory import Step

MAX_SIZE = 2**24  # Steps are stored as floats, which count exactly this far.


@struct.dataclass
class FiniteState(environment.EnvState):
    time: jax.Array
    obs: jax.Array
    hidden: jax.Array
    terminated: jax.Array
    reading: Any = None  # a continuous observation, of which `obs` is then the index


def step_between(
    now: FiniteState, action: Any, reward: Any, after: FiniteState, **more: Any
) -> Step:
    """What it shows, which leaves out the hidden part."""
    readings = {"reading": now.reading, "next_reading": after.reading}
    return Step(now.obs, action, reward, after.obs, after.terminated, **readings, **more)


class Labels(NamedTuple):
    """What each index stands for."""

    hidden: Sequence[Any]
    actions: Sequence[Any]
    observations: Sequence[Any]


class POMDP(Environment):
    """A gymnax environment whose state is an observation and one of finitely many hidden values.

    Subclass `FiniteEnv` or `SimulatedEnv`.
    """

    rewards_are_seen: bool = True
    """Whether the agent's belief and memory may use rewards. Hindsight always does."""

    draws_from_keys = False

    @property
    def num_observations(self) -> int:
        raise NotImplementedError

    @property
    def num_hidden(self) -> int:
        raise NotImplementedError

    @property
    def num_belief_groups(self) -> int:
        """The belief policy tells apart this many equal runs of consecutive hidden values."""
        return self.num_hidden

    @property
    def labels(self) -> Labels:
        return Labels(*map(range, (self.num_hidden, self.num_actions, self.num_observations)))

    @property
    def action_names(self) -> tuple[str, ...]:
        return tuple(map(str, self.labels.actions))

    @property
    def num_states(self) -> int:
        return self.num_observations * self.num_hidden

    def state_index(self, obs: jax.Array, hidden: jax.Array) -> jax.Array:
        """The simulator's own state. Override it where that is coarser than (obs, hidden)."""
        return obs * self.num_hidden + hidden

    def privileged(self, state: FiniteState, params: FiniteParams) -> Any:
        return self.state_index(state.obs, state.hidden)

    def privileged_space(self, params: FiniteParams) -> spaces.Space:
        return spaces.Discrete(self.num_states)

    @property
    def num_labels(self) -> int:
        return self.num_hidden

    def label(self, state: FiniteState) -> jax.Array:
        return state.hidden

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

    def describe(self, state: FiniteState) -> dict[str, Any]:
        labels, reading = self.labels, state.reading
        # A reading that is its own index has a label too.
        is_index = reading is None or (
            self.num_observations > 1 and np.array_equal(reading, state.obs)
        )
        return {
            "time": state.time,
            "observation": labels.observations[int(state.obs)] if is_index else reading,
            "hidden": labels.hidden[int(state.hidden)],
            "terminated": state.terminated,
        }

    def check(self, params: FiniteParams) -> None:
        super().check(params)
        for size in ("num_observations", "num_hidden", "num_actions", "num_belief_groups"):
            check_count(size, getattr(self, size), MAX_SIZE)
        if self.num_hidden % self.num_belief_groups:
            raise InputError(f"the num_belief_groups of {self.name} must divide its num_hidden")

    def check_same_interface(self, model: POMDP) -> None:
        ours, theirs = ((env.num_observations, env.num_actions) for env in (self, model))
        if ours != theirs:
            raise InputError(
                f"{model.name} cannot be the hindsight model of {self.name}: it has "
                f"{theirs[0]} observations and {theirs[1]} actions, against {ours[0]} and {ours[1]}"
            )

    @property
    def has_likelihood(self) -> bool:
        """Whether its steps can be weighed, as beliefs and exact hindsight need."""
        return True

    def weigh_start(self, obs: jax.Array, reading: Any, params: FiniteParams) -> jax.Array:
        """[Z] log Pr(Z_0 = z, the first observation)."""
        raise NotImplementedError

    def weigh(self, step: Step, params: FiniteParams, uses_rewards: bool) -> Evidence:
        raise NotImplementedError

    def hidden_is_fixed(self, params: FiniteParams) -> bool:
        raise NotImplementedError

    # The gymnax interface.

    def get_obs(self, state: FiniteState, params: Any = None, key: Any = None) -> jax.Array:
        return state.obs if state.reading is None else state.reading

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
