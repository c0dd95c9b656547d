"""Hindsight: q_t(z) = Pr(Z_t = z | H), inferred from a whole episode."""

from dataclasses import replace
from typing import NamedTuple, Protocol

import jax
import jax.numpy as jnp
from flax import struct

from hindsight_jax.filtering import Filter, exact_filter, log_sum, recentre
from hindsight_jax.finite import FiniteEnv, FiniteParams
from hindsight_jax.rows import get_row
from hindsight_jax.trajectory import Step, Trajectory


class Posterior(NamedTuple):
    weights: jax.Array  # [T, Z], or [Z] if it is the same at every step
    possible: jax.Array  # False if the model cannot produce the episode; the weights are then 0

    def at(self, time: jax.Array) -> jax.Array:
        return self.weights if self.weights.ndim == 1 else get_row(self.weights, time)


class Hindsight(Protocol):
    """A pytree that turns a trajectory into weights over the hidden values of `model`."""

    @property
    def model(self) -> FiniteEnv: ...

    def infer(self, key: jax.Array, trajectory: Trajectory) -> Posterior: ...


@struct.dataclass
class ExactHindsight:
    """Exact smoothing. Observations, rewards and the episode's ending or not are all evidence."""

    model: FiniteEnv = struct.field(pytree_node=False)
    params: FiniteParams | None = None  # the model's defaults, if None

    @property
    def model_params(self) -> FiniteParams:
        return self.model.default_params if self.params is None else self.params

    def infer(self, key: jax.Array, trajectory: Trajectory) -> Posterior:
        filter_ = exact_filter(self.model, self.model_params, uses_rewards=True)
        last, carries = trajectory.scan(
            lambda carry, step: (filter_.update(carry, step), carry),
            filter_.start(trajectory.at(jnp.int32(0)).obs),
        )
        filtered = trajectory.with_field("filtered", lambda time: get_row(carries, time))
        return smooth(filter_, replace(filtered, final_belief=filter_.belief(last)))


def smooth(filter_: Filter, trajectory: Trajectory) -> Posterior:
    """The posterior, for a trajectory that the filter has already been run along.

    q_t(z) ∝ α_t(z) β_t(z), with α_t(z) = Pr(z | H_t) and β_t(z) = Pr(steps from t on | z).
    A fixed hidden part needs no backward pass: q_t is the belief after the last step.
    """
    possible = trajectory.final_belief.sum() > 0
    if filter_.model.hidden_is_fixed(filter_.params):
        return Posterior(trajectory.final_belief, possible)

    def look_back(later_log_beta: jax.Array, step: Step) -> tuple[jax.Array, jax.Array]:
        log_alpha, (log_probs, next_hidden) = step.filtered, filter_.weigh(step)
        log_beta = log_sum(log_probs + later_log_beta[next_hidden])
        # Values that the past rules out must not set the scale of the others.
        log_beta = recentre(jnp.where(log_alpha > -jnp.inf, log_beta, -jnp.inf))
        return log_beta, filter_.belief(recentre(log_alpha + log_beta))

    _, weights = trajectory.scan(look_back, jnp.zeros_like(trajectory.final_belief), reverse=True)
    return Posterior(weights, possible)
