"""Loops that XLA compiles for a CPU as one kernel.

XLA's CPU runtime dispatches each operation of a loop separately, which costs more than a tabular
step does. It emits a loop whole only if the loop is tiny, or is a call tagged `xla_cpu_small_call`.
We tag the loops that its emitter can handle. The tag changes their speed and nothing else.
"""

from collections.abc import Callable
from typing import Any, TypeVar

import jax
import jax.numpy as jnp
from jax import lax
from jax.experimental.xla_metadata import set_xla_metadata
from jax.extend.core import Jaxpr, jaxprs_in_params

Carry = TypeVar("Carry")

# Notably absent: scatter, sort, cond, matrix products and anything that calls a library.
_EMITTABLE = frozenset(
    """
    abs add add_any and broadcast_in_dim ceil clamp clz concatenate convert_element_type copy cos
    custom_jvp_call custom_vmap_call div dynamic_slice dynamic_update_slice eq exp expm1 floor
    gather ge gt integer_pow iota is_finite jit le log log1p logistic lt lt_to max min mul ne neg
    not optimization_barrier or pad pow random_fold_in random_split random_unwrap random_wrap rem
    reshape rev round rsqrt scan select_n shift_left shift_right_arithmetic shift_right_logical sign
    sin slice split sqrt square squeeze stack stop_gradient sub tanh threefry2x32 transpose unstack
    while xla_metadata_value xor
    """.split()  # noqa: SIM905
)
_REDUCTIONS = frozenset(
    {"argmax", "cumsum", "reduce_and", "reduce_max", "reduce_min", "reduce_or", "reduce_sum"}
)
# XLA hands reductions of this many numbers to a library, which the kernel could not call.
_LIBRARY_REDUCTION_SIZE = 4096


def while_loop(
    goes_on: Callable[[Carry], jax.Array], body: Callable[[Carry], Carry], start: Carry
) -> Carry:
    """`lax.while_loop`, as one kernel where that is possible."""

    def loop(enabled: jax.Array, start: Carry) -> Carry:
        return lax.while_loop(lambda carry: enabled & goes_on(carry), body, start)

    traced = jax.make_jaxpr(loop)(True, start)
    leaves, structure = jax.tree.flatten(start)
    inputs = (list(traced.consts), leaves)

    def run(inputs: Any, enabled: Any = True) -> list[jax.Array]:
        return jax.core.eval_jaxpr(traced.jaxpr, inputs[0], enabled, *inputs[1])

    has_empty_input = any(jnp.size(leaf) == 0 for leaf in jax.tree.leaves(inputs))
    if jax.default_backend() != "cpu" or has_empty_input or not _is_emittable(traced.jaxpr):
        return jax.tree.unflatten(structure, run(inputs))

    @jax.custom_batching.custom_vmap
    def run_tagged(inputs: Any) -> list[jax.Array]:
        # The emitter aborts on a parameter that nothing reads. So XLA may neither fold an input
        # into the call (the first barrier) nor drop one (`_true_after_reading`). The second barrier
        # makes every output come from the call, so that the tag lands on nothing else.
        call = jax.jit(lambda held: lax.optimization_barrier(run(held, _true_after_reading(held))))
        outputs = call(lax.optimization_barrier(inputs))
        return set_xla_metadata(outputs, xla_cpu_small_call="true", inlineable="false")

    @run_tagged.def_vmap
    def run_mapped(size: int, mapped: list[Any], inputs: Any) -> tuple[Any, list[bool]]:
        # vmap turns writes into scatters, so a mapped loop goes without the tag.
        axes = jax.tree.map(lambda is_mapped: 0 if is_mapped else None, tuple(mapped))
        return jax.vmap(run, axes, axis_size=size)(inputs), [True] * len(leaves)

    return jax.tree.unflatten(structure, run_tagged(inputs))


def fori_loop(count: Any, body: Callable[[jax.Array, Carry], Carry], start: Carry) -> Carry:
    """`lax.fori_loop` from 0, as one kernel where that is possible."""
    return while_loop(
        lambda carry: carry[0] < count,
        lambda carry: (carry[0] + 1, body(*carry)),
        (jnp.int32(0), start),
    )[1]


def _is_emittable(jaxpr: Jaxpr) -> bool:
    for equation in jaxpr.eqns:
        name = equation.primitive.name
        if name in _REDUCTIONS:
            if getattr(equation.invars[0].aval, "size", 0) >= _LIBRARY_REDUCTION_SIZE:
                return False
        elif name not in _EMITTABLE:
            return False
        if not all(map(_is_emittable, jaxprs_in_params(equation.params))):
            return False
    return True


def _true_after_reading(inputs: Any) -> jax.Array:
    arrays = [
        jax.random.key_data(leaf) if jnp.issubdtype(leaf.dtype, jax.dtypes.prng_key) else leaf
        for leaf in jax.tree.leaves(inputs)
    ]
    nonzero = sum(((array.ravel()[0] != 0).astype(jnp.int32) for array in arrays), jnp.int32(0))
    return nonzero <= len(arrays)
