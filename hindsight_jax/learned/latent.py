"""A latent-state model of histories, fitted by maximum likelihood and smoothed exactly.

    Π_t Pr(O_{t+1}, R_t, end | O_t, Z_t, A_t) Pr(Z_{t+1} | O_t, Z_t, A_t), with Z_0 uniform

Likelihood does not say when luck is drawn, and hindsight gains most if that is early. A Z_0 that
stays uniform keeps it so.

Z need not resemble the simulator's state. If the model gives histories their true probabilities,
hindsight in it is unbiased (Theorem 4 of Nota et al.).
"""

from typing import Any, NamedTuple

import flax.linen as nn
import jax
import jax.numpy as jnp
from flax import struct
from gymnax.environments import spaces
from jax.flatten_util import ravel_pytree
from jax.scipy.stats import norm
from jax.typing import ArrayLike

from hindsight_jax.environment import Environment, FiniteParams
from hindsight_jax.errors import check_count, check_range
from hindsight_jax.layers import MLP, Embedding, Linear
from hindsight_jax.learned.base import LatentSizes, LearnedHindsight, Learning
from hindsight_jax.neural.experience import Experience
from hindsight_jax.neural.passes import sum_gradients
from hindsight_jax.neural.posteriors import Smoothed, smooth_rows
from hindsight_jax.rows import get_row

MAX_LATENT_VALUES = 256
_WIDTH = 32
# Of a density, as shares of the largest value seen. A narrow one for rewards makes gradients too
# noisy, and differences that are small beside the largest reward hold little variance.
_LEAST_SPREADS = {"next_observation": 0.02, "reward": 0.25}
_OWN_SHARE = 0.3  # of a prediction, beside the part that all latent values have in common
_PERSISTENCE = 5.0  # the first logit of keeping Z, without which nothing links distant steps
_MOVES_GAIN = 2.0  # Until the moves are learned, effects of actions pass for luck.


class _Transitions(NamedTuple):
    """Evidence in which any hidden value can follow any other."""

    log_probs: jax.Array  # [Z_t, Z_{t+1}]

    def forward(self, log_alpha: jax.Array) -> jax.Array:
        return jax.nn.logsumexp(log_alpha[:, None] + self.log_probs, axis=0)

    def backward(self, log_beta: jax.Array) -> jax.Array:
        return jax.nn.logsumexp(self.log_probs + log_beta, axis=1)


class _Step(NamedTuple):
    """Numbers are scaled, and an observation that is no index is flat."""

    obs: jax.Array
    action: jax.Array
    reward: jax.Array
    next_obs: jax.Array
    terminated: jax.Array


class _Model(nn.Module):
    num_hidden: int
    num_observations: int | None  # None if they are continuous, as with the actions
    num_actions: int | None

    @nn.compact
    def __call__(self, step: _Step) -> _Transitions:
        count = self.num_hidden
        obs, action = (
            Embedding(size, _WIDTH, name=name)(value) if size else value.ravel()
            for name, size, value in (
                ("observation", self.num_observations, step.obs),
                ("action", self.num_actions, step.action),
            )
        )
        features = MLP((2 * _WIDTH,), name="layers")(jnp.concatenate([obs, action]))

        def by_hidden(name: str, size: int) -> jax.Array:
            # What one value learns, all do. Otherwise the first to fit well takes every episode.
            shared, own = jnp.split(Linear((1 + count) * size, name=name)(features), [size])
            return shared + _OWN_SHARE * own.reshape(count, size)

        def log_density(name: str, values: jax.Array) -> jax.Array:
            means, spreads = jnp.split(by_hidden(name, 2 * values.size), 2, axis=1)
            spreads = _LEAST_SPREADS[name] + nn.softplus(spreads)
            return norm.logpdf(values, means, spreads).sum(axis=1)

        if self.num_observations:
            logits = by_hidden("next_observation", self.num_observations)
            shown = jnp.sum(nn.log_softmax(logits) * nn.one_hot(step.next_obs, len(logits.T)), 1)
        else:
            shown = log_density("next_observation", step.next_obs - step.obs)
        ending = nn.log_sigmoid(jnp.where(step.terminated, 1, -1) * by_hidden("end", 1)[:, 0])
        emitted = shown + ending + log_density("reward", step.reward)
        moves = _MOVES_GAIN * by_hidden("next_hidden", count) + _PERSISTENCE * jnp.eye(count)
        return _Transitions(emitted[:, None] + nn.log_softmax(moves))


class Latent(LearnedHindsight):
    """Build it with `latent_hindsight`."""

    num_hidden: int = struct.field(pytree_node=False)
    module: Any = struct.field(pytree_node=False)

    def for_task(self, env: Environment, params: FiniteParams) -> Latent:
        counts = [
            int(space.n) if isinstance(space, spaces.Discrete) else None
            for space in (env.observation_space(params), env.action_space(params))
        ]
        return self.replace(
            model=LatentSizes.of(env, f"latent-{self.num_hidden}", self.num_hidden),
            module=_Model(self.num_hidden, *counts, parent=None),
        )

    def scaled(self, experience: Experience) -> Any:
        is_index = self.module.num_observations
        return experience.next.reward, None if is_index else _flat(experience.next.obs)

    def first_weights(self, key: jax.Array, experience: Experience, units: Any) -> Any:
        return self.module.init(key, get_row(self._steps(experience, units), 0, 0))["params"]

    def infer(self, params: Any, experience: Experience, carried: Any) -> tuple[Smoothed, Any]:
        evidence = experience.steps.map(
            lambda step: self.module.apply({"params": params.weights}, step),
            self._steps(experience, params.units),
        )
        return smooth_rows(experience, jnp.zeros(evidence.log_probs.shape[:-1]), evidence, carried)

    def gradient(
        self, params: Learning, experience: Experience, posteriors: Any, carried: Any
    ) -> Any:
        """By Fisher's identity, the log-likelihood's is the posterior mean of the joint's."""

        def loss(weights: Any, _: None, step: _Step, known: Smoothed) -> jax.Array:
            evidence: Any = self.module.apply({"params": weights}, step)
            return -jnp.sum(known.weights * evidence.backward(known.later_log_beta))

        rows = self._steps(experience, params.units), posteriors
        return sum_gradients(experience.steps, loss, params.weights, None, rows)[0]

    def _steps(self, experience: Experience, units: Any) -> _Step:
        (reward_unit, obs_units), after = units, experience.next
        obs, next_obs = (
            each if obs_units is None else _flat(each) / obs_units
            for each in (experience.now.obs, after.obs)
        )
        ended = experience.next_state.terminated
        return _Step(obs, after.action, after.reward / reward_unit, next_obs, ended)


def latent_hindsight(num_hidden: int = 8, step_size: ArrayLike = 1e-3) -> Latent:
    """Hindsight in a model with this many latent values, learned from the histories alone."""
    check_range("the step_size of hindsight", step_size)
    count = check_count("the number of latent values", num_hidden, MAX_LATENT_VALUES)
    return Latent(step_size=step_size, model=None, num_hidden=count, module=None)


def _flat(observations: Any) -> jax.Array:
    return jax.vmap(jax.vmap(lambda obs: ravel_pytree(obs)[0].astype(float)))(observations)
