"""Models given as arrays, random or by hand."""

from dataclasses import dataclass

import jax.numpy as jnp
import numpy as np
from flax import struct

import hindsight_jax as hj


@struct.dataclass
class Arrays(hj.FiniteParams):
    starts: dict = None  # prob, obs and hidden, each [K]
    steps: dict = None  # the arguments of `outcomes`, each [obs, hidden, action, K]


@dataclass(frozen=True)
class ArrayEnv(hj.FiniteEnv):
    num_observations: int = 2
    num_hidden: int = 3
    num_actions: int = 2
    rewards_are_seen: bool = True

    def start(self, params):
        return hj.outcomes(**params.starts)

    def dynamics(self, obs, hidden, action, params):
        case = (obs, hidden, action)
        return hj.outcomes(**{key: jnp.asarray(table)[case] for key, table in params.steps.items()})


KINDS = ("changing", "fixed", "deterministic")


def random_model(seed, kind, env=ArrayEnv(), horizon=3, discount=0.9):
    """Few distinct rewards and observations, so that the posterior stays uncertain."""
    rng = np.random.default_rng(seed)
    sizes = (env.num_observations, env.num_hidden, env.num_actions)
    shape = (*sizes, 1 if kind == "deterministic" else 3)

    def probabilities(shape):
        weights = rng.random(shape) * (rng.random(shape) < 0.8)
        weights[..., 0] += 0.1
        return weights / weights.sum(axis=-1, keepdims=True)

    steps = {
        "prob": probabilities(shape),
        "obs": rng.integers(sizes[0], size=shape),
        "reward": rng.choice([-1.0, 2.5], size=shape),
        "terminated": rng.random(shape) < 0.2,
    }
    if kind == "changing":
        steps["hidden"] = rng.integers(sizes[1], size=shape)
    obs, hidden = np.indices(sizes[:2]).reshape(2, -1)
    starts = {"prob": probabilities(obs.shape), "obs": obs, "hidden": hidden}
    return env, Arrays(horizon, discount, starts, steps)


def one_observation_model(prior, horizon, **steps):
    """One observation and one action. Each of `steps` is [hidden, K]."""
    steps = {key: np.array(value)[None, :, None] for key, value in steps.items()}
    steps["obs"] = np.zeros_like(steps["prob"], int)
    starts = {"prob": np.array(prior), "obs": 0, "hidden": np.arange(len(prior))}
    return ArrayEnv(1, len(prior), 1), Arrays(horizon, 1.0, starts, steps)
