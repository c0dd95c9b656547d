"""q_t(z) from a network that reads the episode both ways, trained on the simulator's state."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import jax
import jax.numpy as jnp
from flax import struct
from jax.typing import ArrayLike

from hindsight_jax.environment import Environment, FiniteParams
from hindsight_jax.errors import InputError, check_count, check_range
from hindsight_jax.layers import GRU, MLP, Linear, Raw
from hindsight_jax.learned.base import LatentSizes, LearnedHindsight, Learning
from hindsight_jax.neural.experience import Experience
from hindsight_jax.neural.network import Head, Network
from hindsight_jax.neural.parts import Networks
from hindsight_jax.neural.posteriors import Marginals
from hindsight_jax.neural.reader import Reader

MAX_LABELS = 2**16
_SMALL = Networks(cell=GRU(32), critic=MLP((64,)))


@dataclass(frozen=True)
class _Own:
    """Unlike the method itself, it is equal for equal environments."""

    env: Environment

    def __call__(self, state: Any) -> jax.Array:
        return self.env.label(state)


class Amortised(LearnedHindsight):
    """Build it with `amortised_hindsight`."""

    label: Any = struct.field(pytree_node=False)
    num_labels: Any = struct.field(pytree_node=False)
    networks: Networks = struct.field(pytree_node=False)

    def for_task(self, env: Environment, params: FiniteParams) -> Amortised:
        label, count = (self.label, self.num_labels) if self.label else (_Own(env), env.num_labels)
        if count is None:
            raise InputError(
                f"amortised hindsight predicts a label of the state, and {env.name} has none. Give "
                "one, as hindsight=hj.amortised_hindsight(label, num_labels), or use +latent"
            )
        # Hindsight sees rewards, even where the agent may not.
        networks = replace(self.networks, reward=None).completed(env, params, needs_state=False)
        return self.replace(
            model=LatentSizes.of(env, "amortised", check_count("num_labels", count, MAX_LABELS)),
            label=label,
            networks=replace(networks, reward=self.networks.reward or Raw()),
        )

    def first_weights(self, key: jax.Array, experience: Experience, units: Any) -> Any:
        return self._reader(experience, units, None).init(key)

    def infer(self, params: Any, experience: Experience, carried: Any) -> tuple[Marginals, Any]:
        reader = self._reader(experience, params.units, carried)
        traces = reader.trace(params.weights, experience.rows)
        weights = jax.nn.softmax(reader.outputs(params.weights, experience.rows, traces))
        return Marginals.of(weights), traces.carry

    def gradient(
        self, params: Learning, experience: Experience, posteriors: Any, carried: Any
    ) -> Any:
        def loss(logits: jax.Array, state: Any) -> jax.Array:
            label = jnp.asarray(self.label(state))
            if label.shape or jnp.issubdtype(label.dtype, jnp.floating):
                raise InputError(
                    f"a label must be one integer, not {label.dtype}{list(label.shape)}"
                )
            # A label out of range gives NaN, so that the run is reported as diverged.
            is_known = jnp.where((label >= 0) & (label < len(logits)), 1, jnp.nan)
            return -is_known * jax.nn.log_softmax(logits)[label.astype(jnp.int32)]

        reader = self._reader(experience, params.units, carried)
        return reader.gradient(params.weights, experience.rows, loss, experience.state)

    def _reader(self, experience: Experience, unit: jax.Array, carried: Any) -> Reader:
        parts = self.networks
        head = Head.of(parts.critic, Linear(self.model.num_hidden))
        network = Network.of(parts, head, None).looking_ahead(parts, with_actions=True)
        seen = experience.now._replace(reward=experience.now.reward / unit)
        return Reader(network, seen, None, experience.ahead(unit), carried)


def amortised_hindsight(
    label: Callable[[Any], ArrayLike] | None = None,
    num_labels: int | None = None,
    *,
    networks: Networks | None = None,
    step_size: ArrayLike = 1e-3,
) -> Amortised:
    """Hindsight from a network that learns to tell a label of the simulator's state.

    Args:
        label: A function from the environment's state to an integer. By default, its own `label`.
        num_labels: How many values that takes.
        networks: Your own encoders, cell and `critic` layers, for this network alone.
        step_size: Its Adam's.
    """
    check_range("the step_size of hindsight", step_size)
    if (label is None) != (num_labels is None) or not (label is None or callable(label)):
        raise InputError("give both label, a function of the state, and num_labels, or neither")
    given = replace(_SMALL, **Networks.checked(networks).given)
    return Amortised(step_size, None, label, num_labels, given)
