"""What the neural form of every baseline provides, each method for one step."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, ClassVar, NamedTuple

import flax.linen as nn
import jax
import jax.numpy as jnp

from hindsight_jax.layers import Linear
from hindsight_jax.neural.network import Head
from hindsight_jax.neural.parts import Networks


class Sizes(NamedTuple):
    hidden: int  # 1 without hindsight
    actions: int


class Facts(NamedTuple):
    """What a head may read beside the history."""

    privileged: Any  # the true state, only for a critic that reads it
    supposing: Callable[[jax.Array], Any]  # the state, had the hidden part some value
    posterior: jax.Array
    uniform: jax.Array  # in (0, 1), the same whenever this step is read


class Target(NamedTuple):
    returns: jax.Array  # Ĝ_t, shaped like the critic's `values`
    posterior: jax.Array  # q_t
    squared_score: jax.Array  # ‖ψ_t‖², with ψ in the policy's outputs
    policy: jax.Array  # those outputs
    action: jax.Array


@dataclass(frozen=True)
class Critic:
    """One value, which is both the baseline and what is bootstrapped from."""

    reads_history: bool = True
    reads_state: bool = False

    uses_hindsight: ClassVar[bool] = False
    reads_future: ClassVar[bool] = False  # through a second recurrent network
    by_hidden: ClassVar[bool] = False  # whether `values` has one for each z

    def head(self, parts: Networks, sizes: Sizes) -> nn.Module:
        """From the features and `head_input` to the output that the other methods take."""
        reads_state = self.reads_state or self.uses_hindsight
        return Head.of(parts.critic, self.output_layer(), parts.state if reads_state else None)

    def output_layer(self) -> nn.Module:
        return Linear(1)

    def head_input(self, facts: Facts) -> Any:
        return facts.privileged

    def values(self, output: Any, posterior: jax.Array) -> jax.Array:
        """What returns are bootstrapped from."""
        return output

    def baseline(self, output: Any, posterior: jax.Array) -> jax.Array:
        return self.values(output, posterior)[0]

    def loss(self, output: Any, target: Target) -> jax.Array:
        return jnp.sum((self.values(output, target.posterior) - target.returns) ** 2)


class _ForEach(nn.Module):
    each: nn.Module

    def __call__(self, features: Any, states: Any) -> Any:
        shared: Any = {"variable_axes": {"params": None}, "split_rngs": {"params": False}}
        return nn.vmap(lambda head, state: head(features, state), **shared)(self.each, states)


class HindsightCritic(Critic):
    """The history-state critic's head, once for each z. The history is read once for them all."""

    uses_hindsight = True

    def head(self, parts: Networks, sizes: Sizes) -> nn.Module:
        return _ForEach(super().head(parts, sizes), parent=None)

    def head_input(self, facts: Facts) -> Any:
        return jax.vmap(facts.supposing)(jnp.arange(len(facts.posterior), dtype=jnp.int32))
