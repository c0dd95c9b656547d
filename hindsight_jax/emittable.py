"""A traced loop in the operations that XLA's CPU compiler can emit as one kernel."""

from collections.abc import Callable
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
from jax import lax
from jax.extend.core import ClosedJaxpr, Jaxpr, JaxprEqn

from hindsight_jax.rows import get_row, set_row

# Notably absent: sort, cond, matrix products and anything that calls a library.
_AS_THEY_ARE = frozenset(
    """
    abs add add_any and broadcast_in_dim ceil clamp clz concatenate convert_element_type copy cos
    custom_jvp_call custom_vmap_call div dynamic_slice dynamic_update_slice eq exp expm1 floor
    gather ge gt integer_pow iota is_finite jit le log log1p logistic lt lt_to max min mul ne neg
    not optimization_barrier or pad pow random_fold_in random_split random_unwrap random_wrap
    rem reshape rev round rsqrt scan select_n shift_left shift_right_arithmetic shift_right_logical
    sign sin slice split sqrt square squeeze stack stop_gradient sub tanh threefry2x32 transpose
    unstack while xla_metadata_value xor
    """.split()  # noqa: SIM905
)
_REDUCTIONS = frozenset(
    {"argmax", "cumsum", "reduce_and", "reduce_max", "reduce_min", "reduce_or", "reduce_sum"}
)
# XLA hands reductions of this many numbers to a library, which the kernel could not call.
LIBRARY_REDUCTION_SIZE = 4096
_SCATTERS = {"scatter-add": lax.add, "scatter-max": lax.max}


class NotEmittableError(Exception):
    pass


def emittable(jaxpr: Jaxpr) -> Jaxpr:
    """One that computes the same, or else a `NotEmittableError`."""
    equations = list(map(_equation, jaxpr.eqns))
    is_same = all(new is old for new, old in zip(equations, jaxpr.eqns, strict=True))
    return jaxpr if is_same else jaxpr.replace(eqns=equations)


def _equation(equation: JaxprEqn) -> JaxprEqn:
    name, params = equation.primitive.name, equation.params
    if name in _AS_THEY_ARE:
        changed = {key: new for key, old in params.items() if (new := _param(old)) is not old}
        return equation.replace(params=params | changed) if changed else equation
    first: Any = equation.invars[0].aval if equation.invars else None
    if name in _REDUCTIONS and first.size < LIBRARY_REDUCTION_SIZE:
        return equation
    if name in _SCATTERS and not params["dimension_numbers"].update_window_dims:
        return _replaced(equation, partial(_scatter, _SCATTERS[name], params))
    raise NotEmittableError(name)


def _param(value: Any) -> Any:
    if isinstance(value, Jaxpr):
        return emittable(value)
    if isinstance(value, ClosedJaxpr) and (inner := emittable(value.jaxpr)) is not value.jaxpr:
        return value.replace(jaxpr=inner)
    return value


def _replaced(equation: JaxprEqn, function: Callable[..., jax.Array]) -> JaxprEqn:
    (call,) = jax.make_jaxpr(jax.jit(function))(*(each.aval for each in equation.invars)).eqns
    return call.replace(invars=equation.invars, outvars=equation.outvars)


def _scatter(
    combine: Any, params: Any, array: jax.Array, indices: jax.Array, updates: jax.Array
) -> jax.Array:
    """Of single numbers, one by one. The matching gather says where each goes."""
    numbers = params["dimension_numbers"]
    places = lax.gather(
        jnp.arange(array.size, dtype=jnp.int32).reshape(array.shape),
        indices,
        lax.GatherDimensionNumbers(*numbers),
        (1,) * array.ndim,
        mode=params["mode"],
        fill_value=array.size,
    )

    def put(flat: jax.Array, update: tuple[jax.Array, jax.Array]) -> tuple[jax.Array, None]:
        place, value = update
        return set_row(flat, place, to=combine(get_row(flat, place), value)), None

    with_spare = jnp.pad(array.ravel(), (0, 1))  # for updates that are out of bounds
    flat, _ = lax.scan(put, with_spare, (places.ravel(), updates.ravel()))
    return flat[:-1].reshape(array.shape)
