"""A network's forward and backward passes over whole episodes, at the cost of their real steps.

The time loops hold only the recurrence. Encoders, heads and every weight's gradient take the steps
in tiles, as large matrix products.
"""

from collections.abc import Callable
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp

from hindsight_jax.neural.network import Network, Seen, Trace, Weights
from hindsight_jax.neural.spans import Span
from hindsight_jax.neural.tape import known
from hindsight_jax.rows import get_row


def trace(network: Network, weights: Weights, span: Span, seen: Seen) -> Trace:
    """Everything before the head."""
    history = weights["history"]
    prepared = span.map(partial(network.read, history), seen)
    if not network.is_recurrent:
        return network.advance(history, None, prepared)[1]
    start = jax.vmap(partial(network.first_carry, history))(get_row(seen, 0))
    return span.scan(partial(network.advance, history), start, prepared)


def outputs(network: Network, weights: Weights, span: Span, seen: Seen, states: Any) -> jax.Array:
    """[time, episode, output], and zero at padding."""
    traces = trace(network, weights, span, seen)
    return span.map(partial(network.respond, weights["head"]), traces, states)


def gradient(
    network: Network,
    weights: Weights,
    span: Span,
    inputs: tuple[Seen, Any, Trace],
    loss: Callable[[jax.Array, Any], jax.Array],
    targets: Any,
) -> Weights:
    """That of Σ loss(output, target) over the real steps. `inputs` are seen, states and traces."""
    seen, states, traces = inputs

    def head_loss(head: Any, features: Any, trace: Trace, state: Any, target: Any) -> jax.Array:
        return loss(network.respond(head, trace._replace(features=features), state), target)

    of_head, of_features = _sum_gradients(
        span, head_loss, weights["head"], traces.features, (traces, states, targets)
    )
    if network.history is None:
        return {"history": {}, "head": of_head}
    history = weights["history"]
    of_carries = _back_through_time(network, history, span, traces, of_features)

    def history_loss(history: Any, _: None, seen: Seen, trace: Trace, cotangents: Any) -> jax.Array:
        """With the gradients of the step's outputs fixed, this has the loss's own gradient."""
        prepared = jax.tree.map(known, trace.prepared, network.read(history, seen))
        moved = network.advance_again(history, trace._replace(prepared=prepared))
        return jax.tree.reduce(jnp.add, jax.tree.map(_inner_product, moved, cotangents))

    of_history, _ = _sum_gradients(
        span, history_loss, history, None, (seen, traces, (of_carries, of_features))
    )
    return {"history": of_history, "head": of_head}


def _back_through_time(
    network: Network, history: Any, span: Span, traces: Trace, of_features: Any
) -> Any:
    """The gradient in the carry that each step passes on."""
    if not network.is_recurrent:
        return None

    def move_back(of_next: Any, step: tuple[Trace, Any]) -> tuple[Any, Any]:
        trace, of_features = step
        _, pull_back = jax.vjp(
            lambda carry: network.advance_again(history, trace._replace(carry=carry)), trace.carry
        )
        return pull_back((of_next, of_features))[0], of_next

    last = jax.tree.map(jnp.zeros_like, get_row(traces.carry, 0))
    return span.scan(move_back, last, (traces, of_features), reverse=True)


def _sum_gradients(
    span: Span, loss: Callable[..., jax.Array], shared: Any, own: Any, rest: tuple[Any, ...]
) -> tuple[Any, Any]:
    """Of Σ loss(shared, own, *rest) over the real steps: in `shared`, and in each step's `own`."""

    def add(total: Any, tile: Any, counts: jax.Array) -> tuple[Any, Any]:
        def tile_loss(shared: Any, own: Any) -> jax.Array:
            return jnp.sum(jax.vmap(partial(loss, shared))(own, *tile[1]), where=counts)

        of_shared, of_own = jax.grad(tile_loss, (0, 1))(shared, tile[0])
        return jax.tree.map(jnp.add, total, of_shared), of_own

    return span.fold(add, jax.tree.map(jnp.zeros_like, shared), (own, rest))


def _inner_product(first: jax.Array, second: jax.Array) -> jax.Array:
    return jnp.sum(first * second)
