"""The networks of Baisero and Amato for Memory-Four-Rooms."""

import flax.linen as nn
import jax
import jax.numpy as jnp

from hindsight_jax import Networks
from hindsight_jax.layers import GRU, MLP, Convolution, Embedding

_CHANNELS = (32, 64, 64)


class GridEncoder(nn.Module):
    """Convolutions over the embedded grid and the agent's mask, joined to its pose and item."""

    symbols: int

    @nn.compact
    def __call__(self, state: dict[str, jax.Array]) -> jax.Array:
        embed = Embedding(self.symbols, 1, name="symbols")
        image = jnp.dstack([embed(state["grid"])[..., 0], state["agent"]])
        for channels in _CHANNELS:
            image = nn.relu(Convolution(channels)(image))
        return jnp.concatenate([image.ravel(), state["pose"], embed(state["item"]).ravel()])


def room_networks(symbols: int, actions: int) -> Networks:
    return Networks(
        observation=Embedding(symbols, 8),
        action=Embedding(actions, 1),
        state=GridEncoder(symbols),
        cell=GRU(64),
        actor=MLP((512,)),
        critic=MLP((512,)),
    )
