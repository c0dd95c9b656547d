"""How every agent plays: where an episode starts, what a step draws, and when it is over.

An agent adds only its policy's outputs, and what that policy remembers.
"""

from dataclasses import dataclass
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax.typing import ArrayLike

from hindsight_jax.actions import Actions
from hindsight_jax.draws import FOR_ACTING, keys_at, uniform_pairs
from hindsight_jax.environment import Environment, FiniteParams
from hindsight_jax.errors import InputError


class Chances(NamedTuple):
    """What decides a step. Each is a uniform or a key, as its reader takes it."""

    action: jax.Array
    env: jax.Array


@dataclass(frozen=True)
class Game:
    """A stream and an episode's number decide every draw, so no schedule can change one."""

    env: Environment
    params: FiniteParams
    actions: Actions

    def start(self, stream: jax.Array, number: ArrayLike) -> Any:
        as_key = self.env.draws_from_keys
        chance = keys_at(stream, number, -1) if as_key else uniform_pairs(stream, number, -1)[0]
        state = self.env.draw_start(chance, self.params)
        if not hasattr(state, "terminated"):
            raise InputError(f"the state of {self.env.name} needs the field `terminated`")
        return jax.tree.map(jnp.asarray, state)

    def chances(self, stream: jax.Array, number: ArrayLike, time: ArrayLike) -> Chances:
        """For any number of episodes and times at once."""
        for_action, for_env = uniform_pairs(stream, number, time)
        return Chances(
            keys_at(stream, number, time + FOR_ACTING)
            if self.actions.draws_from_keys
            else for_action,
            keys_at(stream, number, time) if self.env.draws_from_keys else for_env,
        )

    def step(self, state: Any, outputs: jax.Array, chances: Chances) -> tuple[jax.Array, Any, Any]:
        """The action as it was drawn, the next state and the reward."""
        action = self.actions.draw(outputs, chances.action)
        applied = self.actions.applied(action)
        state, reward = self.env.draw_step(chances.env, state, applied, self.params)
        return action, state, jnp.asarray(reward, float)

    def is_over(self, terminated: ArrayLike, time: jax.Array) -> jax.Array:
        return jnp.logical_or(terminated, time >= self.params.max_steps_in_episode)
