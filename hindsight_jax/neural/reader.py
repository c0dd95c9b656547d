"""A network on one batch of experience: its outputs, and the gradient of a loss on them."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

import jax

from hindsight_jax.neural import passes
from hindsight_jax.neural.blocks import Layout
from hindsight_jax.neural.network import Network, Seen, Trace, Weights
from hindsight_jax.rows import get_row


class Traces(NamedTuple):
    past: Trace
    future: Any = None  # of the network that reads each episode from its end, in that order

    @property
    def carry(self) -> Any:
        """At a block's last row, which is the next block's first."""
        return jax.tree.map(lambda leaf: leaf[-1], self.past.carry)


@dataclass(frozen=True)
class Reader:
    """Arrays are by [time, column]."""

    network: Network
    seen: Seen
    states: Any = None  # what the head reads beside the features
    ahead: Any = None  # an `Ahead`, which only a network with a `future` reads
    carried: Any = None  # [column] the carry of episodes that began in an earlier block

    def init(self, key: jax.Array) -> Weights:
        """`seen` must hold no windows."""
        inputs = self.seen, self.states, self.ahead and self.ahead.seen
        return self.network.init(key, *get_row(inputs, 0, 0))

    def trace(self, weights: Weights, rows: Layout, past: Trace | None = None) -> Traces:
        """`past` is that of another network with the same history, if there is one."""
        if past is None:
            past = passes.trace(self.network, weights["history"], rows, self.seen, self.carried)
        if self.network.future is None:
            return Traces(past)
        return Traces(past, passes.trace(self.network.future, weights["future"], *self._backwards))

    def outputs(self, weights: Weights, rows: Layout, traces: Traces) -> Any:
        """Zero at padding."""
        respond = partial(self.network.respond, weights["head"])
        return rows.map(respond, self._joined(traces), self.states)

    def gradient(
        self,
        weights: Weights,
        rows: Layout,
        loss: Callable[[Any, Any], jax.Array],
        targets: Any,
        traces: Traces | None = None,
    ) -> Weights:
        """That of Σ loss(output, target) over the rows. Any traces must be of these weights."""
        traces = traces or self.trace(weights, rows)
        gradient, of_features = self.gradient_to_features(weights, rows, loss, targets, traces)
        return gradient | {"history": self.history_gradient(weights, rows, traces, of_features)}

    def gradient_to_features(
        self,
        weights: Weights,
        rows: Layout,
        loss: Callable[[Any, Any], jax.Array],
        targets: Any,
        traces: Traces,
    ) -> tuple[Weights, Any]:
        """In all weights but the history's, and in the features that those give."""
        network = self.network
        of_head, of_past = passes.head_gradient(
            network, weights["head"], rows, (self._joined(traces), self.states, targets), loss
        )
        gradient = {"head": of_head}
        if network.future is not None:
            of_past, of_future = of_past
            gradient["future"] = passes.history_gradient(
                network.future,
                weights["future"],
                *self._backwards,
                traces.future,
                self.ahead.steps.flip(of_future),
            )
        return gradient, of_past

    def history_gradient(
        self, weights: Weights, rows: Layout, traces: Traces, of_features: Any
    ) -> Any:
        return passes.history_gradient(
            self.network, weights["history"], rows, self.seen, traces.past, of_features
        )

    @property
    def _backwards(self) -> tuple[Layout, Seen]:
        steps, seen = self.ahead
        return steps.reversed(), steps.flip(seen)

    def _joined(self, traces: Traces) -> Trace:
        past, future = traces
        if future is None:
            return past
        summaries = self.ahead.steps.reversed().flip(future.features)
        return past._replace(features=(past.features, summaries))
