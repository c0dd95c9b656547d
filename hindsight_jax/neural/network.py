"""An actor or a critic, as three stages on one step.

`read` and `respond` look at that step alone, so whole episodes can go through them at once. Only
`advance` has to wait for the step before.
"""

from dataclasses import dataclass, replace
from functools import partial
from typing import Any, NamedTuple

import flax.linen as nn
import jax
import jax.numpy as jnp
from jax import lax

from hindsight_jax.errors import InputError
from hindsight_jax.layers import Raw
from hindsight_jax.neural.parts import Networks
from hindsight_jax.neural.tape import record, replay
from hindsight_jax.rows import get_row
from hindsight_jax.short_axes import SHORT

Weights = dict[str, Any]  # "history" for `read` and `advance`, "head" for `respond`, and "future"


class Seen(NamedTuple):
    """The input at time t. For a window, the latest of them are stacked, oldest first."""

    time: jax.Array  # negative before the start
    action: jax.Array  # A_{t−1}
    reward: jax.Array  # R_{t−1}
    obs: Any  # O_t


class Trace(NamedTuple):
    """What the forward pass of a step leaves for the backward pass."""

    carry: Any  # before the step
    prepared: Any  # from `read`
    features: Any  # from `advance`
    cell_tape: Any
    head_tape: Any


class _History(nn.Module):
    observation: nn.Module
    action: nn.Module | None
    reward: nn.Module | None
    cell: Any

    def __call__(self, seen: Seen) -> Any:
        return self.advance(self.first_carry(seen), self.prepare(seen))[1]

    def encode(self, seen: Seen) -> jax.Array:
        before = (self.action, seen.action), (self.reward, seen.reward)
        parts = [jnp.where(seen.time > 0, encode(value), 0) for encode, value in before if encode]
        parts.append(jnp.where(seen.time >= 0, self.observation(seen.obs), 0))
        return jnp.concatenate([part.ravel() for part in parts])

    def first_carry(self, seen: Seen) -> Any:
        return self.cell.initialize_carry(jax.random.key(0), self.encode(seen).shape)

    def prepare(self, seen: Seen) -> Any:
        inputs = self.encode(seen)
        return self.cell.prepare(inputs) if self._is_split else inputs

    def advance(self, carry: Any, prepared: Any) -> tuple[Any, Any]:
        return (self.cell.advance if self._is_split else self.cell)(carry, prepared)

    @property
    def _is_split(self) -> bool:
        return hasattr(type(self.cell), "prepare")


class Head(nn.Module):
    state: nn.Module | None
    layers: nn.Module
    output: nn.Module

    @staticmethod
    def of(layers: nn.Module, output: nn.Module, state: Any = None) -> Head:
        state, layers, output = _own(state, layers, output)
        return Head(state, layers, output, parent=None)

    def __call__(self, features: Any, state: Any) -> Any:
        parts = jax.tree.leaves([features, self.state(state) if self.state else None])
        return self.output(self.layers(jnp.concatenate([part.ravel() for part in parts])).ravel())


def _own(*modules: Any) -> list[Any]:
    """Copies, since flax would share the parameters of a module that is given twice."""
    return [module and module.copy(parent=None) for module in modules]


@dataclass(frozen=True)
class Network:
    history: Any  # a `_History`, or None
    head: Any  # a module of the features, and of whatever else it reads
    window: int | None
    future: Network | None = None  # It reads an episode backwards, and adds to the features.

    @classmethod
    def of(cls, parts: Networks, head: Any, window: int | None) -> Network:
        modules = _own(parts.observation, parts.action, parts.reward, parts.cell)
        return cls(_History(*modules, parent=None), head, window)

    def looking_ahead(self, parts: Networks, with_actions: bool) -> Network:
        parts = replace(parts, reward=Raw(), action=parts.action if with_actions else None)
        return replace(self, future=Network.of(parts, None, None))

    @property
    def is_recurrent(self) -> bool:
        return self.history is not None and self.window is None

    def init(self, key: jax.Array, seen: Seen, state: Any, ahead: Any = None) -> Weights:
        """From one step's input, and not a window of them."""
        history_key, head_key = jax.random.split(key)
        features, history = (
            _initialised(self.history, history_key, seen) if self.history else (None, {})
        )
        weights = {"history": history}
        if self.future is not None:
            future_key, head_key = jax.random.split(head_key)
            summary, weights["future"] = _initialised(self.future.history, future_key, ahead)
            features = features, summary
        return weights | {"head": _initialised(self.head, head_key, features, state)[1]}

    def first_carry(self, history: Any, seen: Seen) -> Any:
        return self._apply(history, "first_carry", seen) if self.is_recurrent else None

    def read(self, history: Any, seen: Seen) -> Any:
        if self.history is None:
            return None
        if self.window is None:
            return self._apply(history, "prepare", seen)
        _, outputs = lax.scan(
            lambda carry, prepared: self._apply(history, "advance", carry, prepared),
            self._apply(history, "first_carry", jax.tree.map(lambda each: each[0], seen)),
            jax.vmap(lambda each: self._apply(history, "prepare", each))(seen),
            unroll=self.window <= SHORT,
        )
        return outputs[-1]

    def advance(self, history: Any, carry: Any, prepared: Any) -> tuple[Any, Trace]:
        if not self.is_recurrent:
            return None, Trace(None, prepared, prepared, {}, {})
        (moved, features), tape = record(self.history, history, carry, prepared, method="advance")
        return moved, Trace(carry, prepared, features, tape, {})

    def advance_again(self, history: Any, trace: Trace) -> tuple[Any, Any]:
        """The next carry and the features, for differentiating."""
        if not self.is_recurrent:
            return None, trace.prepared
        inputs = trace.carry, trace.prepared
        return replay(self.history, history, trace.cell_tape, *inputs, method="advance")

    def respond(self, head: Any, trace: Trace, state: Any) -> Any:
        return replay(self.head, head, trace.head_tape, trace.features, state)

    def step(
        self, weights: Weights, carry: Any, seen: Seen, state: Any
    ) -> tuple[Any, jax.Array, Trace]:
        """All three stages: the next carry, the output, and the trace."""
        history = weights["history"]
        carry, trace = self.advance(history, carry, self.read(history, seen))
        output, tape = record(self.head, weights["head"], trace.features, state)
        return carry, output, trace._replace(head_tape=tape)

    def last_trace(self, weights: Weights, seen: Seen) -> Trace:
        """At the last of one episode's steps, which are stacked."""
        history = weights["history"]
        prepared = jax.vmap(partial(self.read, history))(seen)
        start = self.first_carry(history, get_row(seen, 0))
        _, traces = lax.scan(partial(self.advance, history), start, prepared, len(seen.time))
        return get_row(traces, len(seen.time) - 1)

    def _apply(self, history: Any, method: str, *inputs: Any) -> Any:
        return self.history.apply({"params": history}, *inputs, method=method)


def _initialised(module: nn.Module, key: jax.Array, *inputs: Any) -> tuple[Any, Any]:
    # Run by run. Mapped, the orthogonal initialisers of flax's cells can hang XLA on few cores.
    output, variables = jax.custom_batching.sequential_vmap(module.init_with_output)(key, *inputs)
    if others := variables.keys() - {"params", "tape"}:
        raise InputError(f"a network may have params, but no other variables such as {min(others)}")
    return output, variables.get("params", {})
