"""What the two kinds of learned hindsight share: their parameters, and how those move."""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import optax
from flax import struct
from jax.typing import ArrayLike

from hindsight_jax.environment import Environment, FiniteParams
from hindsight_jax.neural.experience import Experience
from hindsight_jax.neural.inference import Inference
from hindsight_jax.rows import masked, or_one


class Learning(NamedTuple):
    weights: Any
    largest: Any  # the greatest magnitudes so far, of whatever `scaled` gives
    optimizer_state: optax.OptState

    @property
    def units(self) -> Any:
        return jax.tree.map(or_one, self.largest)


class LatentSizes(NamedTuple):
    """What a tabular baseline asks of a hindsight model."""

    name: str
    num_observations: int | None
    num_hidden: int
    num_statistics: None = None

    @classmethod
    def of(cls, env: Environment, name: str, num_hidden: int) -> LatentSizes:
        return cls(name, getattr(env, "num_observations", None), num_hidden)


class LearnedHindsight(Inference):
    step_size: ArrayLike
    model: Any = struct.field(pytree_node=False)  # `LatentSizes`, once it has an environment

    def for_task(self, env: Environment, params: FiniteParams) -> LearnedHindsight:
        """With its networks and sizes."""
        raise NotImplementedError

    def first_weights(self, key: jax.Array, experience: Experience, units: Any) -> Any:
        raise NotImplementedError

    def scaled(self, experience: Experience) -> Any:
        """The numbers that are divided by their largest so far, so that any scale will do."""
        return experience.next.reward

    def gradient(
        self, params: Learning, experience: Experience, posteriors: Any, carried: Any
    ) -> Any:
        """That of its loss, summed over the rows."""
        raise NotImplementedError

    def init(self, key: jax.Array, experience: Experience) -> Learning:
        largest = jax.tree.map(lambda leaf: jnp.zeros(leaf.shape[2:]), self.scaled(experience))
        weights = self.first_weights(key, experience, jax.tree.map(or_one, largest))
        return Learning(weights, largest, self._optimizer.init(weights))

    def learn(self, params: Any, experience: Experience, posteriors: Any, carried: Any) -> Learning:
        is_step = experience.steps.is_real
        largest = jax.tree.map(
            lambda old, new: jnp.maximum(old, jnp.abs(new).max(axis=(0, 1))),
            params.largest,
            masked(is_step, self.scaled(experience)),
        )
        gradient = self.gradient(params._replace(largest=largest), experience, posteriors, carried)
        change, state = self._optimizer.update(gradient, params.optimizer_state)
        return Learning(optax.apply_updates(params.weights, change), largest, state)

    @property
    def _optimizer(self) -> optax.GradientTransformation:
        # Clipping would discount surprises, and so make the posterior overconfident.
        return optax.adam(self.step_size)
