"""A matrix product whose backward pass is quick on a CPU when it has few rows."""

import jax
import jax.numpy as jnp
from jax import lax


def product(inputs: jax.Array, kernel: jax.Array) -> jax.Array:
    """`inputs @ kernel`. Under vmap, the kernel's gradient stays one product for the batch."""
    return _one_value(
        _of_inputs(inputs, lax.stop_gradient(kernel)), lax.stop_gradient(inputs) @ kernel
    )


@jax.custom_jvp
def _one_value(first: jax.Array, second: jax.Array) -> jax.Array:
    """The two are equal, and each carries a part of the derivative."""
    return first


_one_value.defjvp(lambda primals, tangents: (primals[0], tangents[0] + tangents[1]))


@jax.custom_vjp
def _of_inputs(inputs: jax.Array, kernel: jax.Array) -> jax.Array:
    return inputs @ kernel


def _pull_back(kernel: jax.Array, cotangent: jax.Array) -> tuple[jax.Array, None]:
    # The barrier keeps the kernel on the left, where XLA's library need not transpose it.
    flipped = lax.optimization_barrier(jnp.tensordot(kernel, cotangent, (1, -1)))
    return jnp.moveaxis(flipped, 0, -1), None


_of_inputs.defvjp(lambda inputs, kernel: (inputs @ kernel, kernel), _pull_back)
