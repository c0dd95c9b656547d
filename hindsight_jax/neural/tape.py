"""Reusing the matrix products of a forward pass when it is differentiated later.

A layer passes its product through `kept`. `record` collects those, and `replay` puts them back, so
that XLA drops the products and computes only their derivatives. Other layers are recomputed.
"""

from typing import Any

import flax.linen as nn
import jax

_TAPE = "tape"


def kept(layer: nn.Module, value: jax.Array) -> jax.Array:
    if layer.sow(_TAPE, "output", value):
        return value
    recorded = layer.get_variable(_TAPE, "output", ())
    # A layer that is called twice cannot tell which call this is.
    return known(recorded[0], value) if len(recorded) == 1 else value


def record(module: nn.Module, params: Any, *inputs: Any, **options: Any) -> tuple[Any, Any]:
    """The module's output and its tape."""
    output, written = module.apply({"params": params}, *inputs, mutable=_TAPE, **options)
    return output, written.get(_TAPE, {})


def replay(module: nn.Module, params: Any, tape: Any, *inputs: Any, **options: Any) -> Any:
    """The module's output. With an empty tape, all of it is computed."""
    return module.apply({"params": params, _TAPE: tape}, *inputs, **options)


@jax.custom_jvp
def known(value: jax.Array, computed: jax.Array) -> jax.Array:
    """`value`, with the derivatives of `computed`, which must equal it."""
    return value


known.defjvp(lambda primals, tangents: (primals[0], tangents[1]))
