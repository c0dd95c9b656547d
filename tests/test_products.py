"""The layers' matrix product, against JAX's own."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest

from hindsight_jax.neural.products import product


def gradient(multiply, arrays):
    def loss(inputs, kernel):
        return jnp.sin(jax.vmap(multiply, (0, None))(inputs, kernel)).sum()

    return jax.vmap(jax.grad(loss, (0, 1)))(*arrays)


def forward_over_reverse(multiply, arrays):
    return jax.jvp(lambda arrays: gradient(multiply, arrays), (arrays,), (arrays,))[1]


def reverse_over_reverse(multiply, arrays):
    return jax.vjp(lambda arrays: gradient(multiply, arrays), arrays)[1](arrays)[0]


@pytest.mark.parametrize("rows", [3, 128])
@pytest.mark.parametrize("derivative", [gradient, forward_over_reverse, reverse_over_reverse])
def test_derivatives_are_the_plain_ones_for_few_rows_and_for_many(derivative, rows):
    rng = np.random.default_rng(0)
    arrays = tuple(rng.normal(size=shape).astype("f4") for shape in [(2, rows, 5), (2, 5, 4)])
    both = jax.jit(lambda arrays: [derivative(each, arrays) for each in (product, jnp.matmul)])
    for ours, plain in zip(*both(arrays), strict=True):
        np.testing.assert_allclose(ours, plain, atol=1e-3)
