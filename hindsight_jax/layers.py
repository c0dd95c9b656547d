"""The flax modules of Baisero and Amato, with their initial values. Each takes one step's input."""

import math
from collections.abc import Callable
from typing import Any

import flax.linen as nn
import jax
import jax.numpy as jnp

from hindsight_jax.neural.products import product
from hindsight_jax.neural.tape import kept

Initializer = Callable[..., jax.Array]


def uniform_for(size: int) -> Initializer:
    """Uniform within ±1/√size."""
    bound = 1 / math.sqrt(size)
    return lambda key, shape, dtype=float: jax.random.uniform(key, shape, dtype, -bound, bound)


def normal_with(squared_gain: float) -> Initializer:
    """Normal, with the variance 2 gain² / (fan-in + fan-out)."""
    return nn.initializers.variance_scaling(squared_gain, "fan_avg", "normal")


class Linear(nn.Module):
    features: int
    kernel_init: Initializer = normal_with(1)
    bias_init: Initializer = nn.initializers.zeros

    @nn.compact
    def __call__(self, inputs: jax.Array) -> jax.Array:
        kernel = self.param("kernel", self.kernel_init, (inputs.shape[-1], self.features))
        bias = self.param("bias", self.bias_init, (self.features,))
        return kept(self, product(inputs, kernel) + bias)


class Convolution(nn.Module):
    """Over [row, column, channel], with stride 1 and zeros around, so that the size stays."""

    features: int
    side: int = 3

    @nn.compact
    def __call__(self, image: jax.Array) -> jax.Array:
        # Inside a loop, XLA's own convolution is far slower on a CPU than this product.
        (rows, columns, _), shifts = image.shape, range(self.side)
        padded = jnp.pad(image, [((self.side - 1) // 2, self.side // 2)] * 2 + [(0, 0)])
        patches = jnp.dstack(
            [padded[r : r + rows, c : c + columns] for r in shifts for c in shifts]
        )
        uniform = uniform_for(patches.shape[-1])
        kernel = self.param("kernel", uniform, (patches.shape[-1], self.features))
        return patches @ kernel + self.param("bias", uniform, (self.features,))


class MLP(nn.Module):
    """Linear layers of these widths, with a ReLU after each."""

    widths: tuple[int, ...] = (512, 256)

    @nn.compact
    def __call__(self, features: jax.Array) -> jax.Array:
        for index, width in enumerate(self.widths):
            features = nn.relu(Linear(width, normal_with(2), name=f"layer_{index}")(features))
        return features


class GRU(nn.RNNCellBase):
    """PyTorch's form: the reset gate multiplies the recurrent term after its bias is added."""

    features: int = 128

    def setup(self) -> None:
        uniform = uniform_for(self.features)
        self.input = Linear(3 * self.features, uniform, uniform)
        self.recurrent = Linear(3 * self.features, uniform, uniform)

    def __call__(self, carry: jax.Array, inputs: jax.Array) -> tuple[jax.Array, jax.Array]:
        return self.advance(carry, self.prepare(inputs))

    def prepare(self, inputs: jax.Array) -> jax.Array:
        """The work that does not wait for the step before."""
        return self.input(inputs)

    def advance(self, carry: jax.Array, prepared: jax.Array) -> tuple[jax.Array, jax.Array]:
        new, old = (jnp.split(each, 3, axis=-1) for each in (prepared, self.recurrent(carry)))
        reset, update = _sigmoid(new[0] + old[0]), _sigmoid(new[1] + old[1])
        carry = (1 - update) * jnp.tanh(new[2] + reset * old[2]) + update * carry
        return carry, carry

    @nn.nowrap
    def initialize_carry(self, rng: Any, input_shape: tuple[int, ...]) -> jax.Array:
        return jnp.zeros((*input_shape[:-1], self.features))

    @property
    def num_feature_axes(self) -> int:
        return 1


def _sigmoid(logits: jax.Array) -> jax.Array:
    """Quicker on a CPU than JAX's own. A gate does not need its relative precision near zero."""
    return (1 + jnp.tanh(logits / 2)) / 2


class Embedding(nn.Module):
    """A learned vector for each integer below `count`. That of `blank` stays zero."""

    count: int
    features: int = 64
    blank: int | None = None

    @nn.compact
    def __call__(self, indices: jax.Array) -> jax.Array:
        table = self.param("table", nn.initializers.normal(1), (self.count, self.features))
        # An index past the table gives NaN, so that the run is reported as diverged.
        vectors = jnp.take(table, indices.astype(jnp.uint32), axis=0)
        if self.blank is None:
            return vectors
        return jnp.where((indices == self.blank)[..., None], 0, vectors)


class OneHot(nn.Module):
    count: int

    def __call__(self, index: jax.Array) -> jax.Array:
        return nn.one_hot(index, self.count)


class Raw(nn.Module):
    """The numbers as they are."""

    def __call__(self, numbers: jax.Array) -> jax.Array:
        return jnp.asarray(numbers, float)


class Joined(nn.Module):
    """Encodes the entries `keys` of a dict, each with its own encoder."""

    keys: tuple[str, ...]
    encoders: tuple[nn.Module, ...]

    def __call__(self, entries: dict[str, Any]) -> jax.Array:
        pairs = zip(self.keys, self.encoders, strict=True)
        return jnp.concatenate([encode(entries[key]).ravel() for key, encode in pairs])
