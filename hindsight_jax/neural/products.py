"""A matrix product whose backward pass is quick on a CPU when it has few rows."""

import jax
import jax.numpy as jnp
from jax import lax

_MANY_ROWS = 128  # From here on, transposing the rows costs more than transposing the kernel.

Arrays = tuple[jax.Array, ...]


def product(inputs: jax.Array, kernel: jax.Array) -> jax.Array:
    """`inputs @ kernel`. Under vmap, the kernel's gradient stays one product for the batch."""
    return _also_by_kernel(_by_inputs(inputs, kernel), inputs, kernel)


@jax.custom_jvp
def _also_by_kernel(value: jax.Array, inputs: jax.Array, kernel: jax.Array) -> jax.Array:
    """`value`, with the part of its derivative that `_by_inputs` leaves out."""
    return value


@_also_by_kernel.defjvp
def _add_kernel_tangent(primals: Arrays, tangents: Arrays) -> tuple[jax.Array, jax.Array]:
    return primals[0], tangents[0] + primals[1] @ tangents[2]


@jax.custom_vjp
def _by_inputs(inputs: jax.Array, kernel: jax.Array) -> jax.Array:
    return inputs @ kernel


def _for_many_rows(kernel: jax.Array, cotangent: jax.Array) -> jax.Array:
    return cotangent @ kernel.T


def _for_few_rows(kernel: jax.Array, cotangent: jax.Array) -> jax.Array:
    # The barrier keeps the kernel on the left, where XLA's library need not transpose it.
    flipped = lax.optimization_barrier(jnp.tensordot(kernel, cotangent, (1, -1)))
    return jnp.moveaxis(flipped, 0, -1)


_for_any_rows = jax.custom_batching.custom_vmap(_for_few_rows)


@_for_any_rows.def_vmap
def _choose(rows: int, mapped: list[bool], *arguments: jax.Array) -> tuple[jax.Array, bool]:
    way = _for_few_rows if rows < _MANY_ROWS else _for_many_rows
    return jax.vmap(way, [0 if each else None for each in mapped])(*arguments), True


# A custom vmap has no reverse mode, which second derivatives need.
_pull_back = jax.custom_jvp(_for_any_rows.__call__)
_pull_back.defjvp(lambda primals, tangents: jax.jvp(_for_many_rows, primals, tangents))

_by_inputs.defvjp(
    lambda inputs, kernel: (inputs @ kernel, kernel),
    lambda kernel, cotangent: (_pull_back(kernel, cotangent), None),
)
