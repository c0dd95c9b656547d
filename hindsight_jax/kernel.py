"""Loops that XLA compiles for a CPU as one kernel.

XLA's CPU runtime dispatches each operation of a loop separately, which costs more than a tabular
step does. It emits a loop whole only if the loop is tiny, or is a call tagged `xla_cpu_small_call`.
We tag the loops that its emitter can handle. The tag changes their speed and nothing else.
"""

import functools
from collections.abc import Callable
from contextlib import suppress
from typing import Any

import jax
import jax.numpy as jnp
from jax import lax
from jax.experimental.xla_metadata import set_xla_metadata
from jax.extend.core import Jaxpr

from hindsight_jax.emittable import NotEmittableError, emittable


def while_loop[Carry](
    goes_on: Callable[[Carry], jax.Array], body: Callable[[Carry], Carry], start: Carry
) -> Carry:
    """`lax.while_loop`, as one kernel where that is possible."""

    def loop(enabled: jax.Array, start: Carry) -> Carry:
        return lax.while_loop(lambda carry: enabled & goes_on(carry), body, start)

    traced = jax.make_jaxpr(loop)(True, start)
    leaves, structure = jax.tree.flatten(start)
    inputs = (list(traced.consts), leaves)

    def run(inputs: Any, enabled: Any = True, jaxpr: Jaxpr = traced.jaxpr) -> list[jax.Array]:
        return jax.core.eval_jaxpr(jaxpr, inputs[0], enabled, *inputs[1])

    has_empty_input = any(jnp.size(leaf) == 0 for leaf in jax.tree.leaves(inputs))
    whole = None
    if jax.default_backend() == "cpu" and not has_empty_input:
        with suppress(NotEmittableError):
            whole = emittable(traced.jaxpr)
    if whole is None:
        return jax.tree.unflatten(structure, run(inputs))

    @jax.custom_batching.custom_vmap
    def run_tagged(inputs: Any) -> list[jax.Array]:
        # The emitter aborts on a parameter that nothing reads. So XLA may neither fold an input
        # into the call (the first barrier) nor drop one (`_true_after_reading`). The second barrier
        # makes every output come from the call, so that the tag lands on nothing else.
        call = jax.jit(
            lambda held: lax.optimization_barrier(run(held, _true_after_reading(held), whole))
        )
        outputs = call(lax.optimization_barrier(inputs))
        return set_xla_metadata(outputs, xla_cpu_small_call="true", inlineable="false")

    @run_tagged.def_vmap
    def run_mapped(size: int, mapped: list[Any], inputs: Any) -> tuple[Any, list[bool]]:
        # vmap turns writes into scatters, so a mapped loop goes without the tag.
        axes = jax.tree.map(lambda is_mapped: 0 if is_mapped else None, tuple(mapped))
        return jax.vmap(run, axes, axis_size=size)(inputs), [True] * len(leaves)

    return jax.tree.unflatten(structure, run_tagged(inputs))


def fori_loop[Carry](count: Any, body: Callable[[jax.Array, Carry], Carry], start: Carry) -> Carry:
    """`lax.fori_loop` from 0, as one kernel where that is possible."""
    return while_loop(
        lambda carry: carry[0] < count,
        lambda carry: (carry[0] + 1, body(*carry)),
        (jnp.int32(0), start),
    )[1]


def _true_after_reading(inputs: Any) -> jax.Array:
    arrays = [
        jax.random.key_data(leaf) if jnp.issubdtype(leaf.dtype, jax.dtypes.prng_key) else leaf
        for leaf in jax.tree.leaves(inputs)
    ]
    firsts = [_is_first_nonzero(array) for array in arrays]
    return functools.reduce(lax.add, firsts) <= len(arrays)


@jax.jit  # Many inputs have one shape, and then share a trace.
def _is_first_nonzero(array: jax.Array) -> jax.Array:
    return (array.ravel()[0] != 0).astype(jnp.int32)
