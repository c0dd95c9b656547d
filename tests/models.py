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


def random_arrays(seed, states=3, actions=2, observations=2, ends=True, by_state_left=False):
    """The arguments of `from_arrays`. Some rows are alike, and some rewards depend on all four."""
    rng = np.random.default_rng(seed)

    def distributions(*shape):
        weights = rng.random(shape) * (rng.random(shape) < 0.7)
        weights[..., rng.integers(shape[-1])] += 0.1
        return weights / weights.sum(axis=-1, keepdims=True)

    moves = (actions, states, states)
    start, transitions = distributions(states), distributions(*moves)
    transitions[rng.random(moves[:2]) < 0.3] = start
    rewards = rng.choice([-1.0, 0.0, 2.5], (*moves, observations))
    is_flat = rng.random(moves[:2]) < 0.5
    rewards[is_flat] = rewards[is_flat][:, :1, :1]
    return {
        "start": start,
        "transitions": transitions,
        "observations": distributions(*(moves if by_state_left else moves[:2]), observations),
        "rewards": rewards,
        "terminated": (rng.random(moves) < 0.2) & ends,
    }


def written_out(arrays, horizon=3, discount=0.9, rewards_are_seen=False):
    """The same model with every outcome of every step, for `reference`."""
    actions, states, _, observations = shape = arrays["rewards"].shape
    shown = arrays["observations"].reshape(actions, -1, states, observations)
    fields = {
        "prob": arrays["transitions"][..., None] * shown,
        "obs": np.arange(observations),
        "hidden": np.arange(states)[:, None],
        "reward": arrays["rewards"],
        "terminated": arrays["terminated"][..., None],
    }
    steps = {
        key: np.stack(
            [np.broadcast_to(field, shape).reshape(actions, states, -1).swapaxes(0, 1)]
            * (observations + 1)
        )
        for key, field in fields.items()
    }
    blank = np.full(states, observations)
    starts = {"prob": arrays["start"], "obs": blank, "hidden": np.arange(states)}
    env = ArrayEnv(observations + 1, states, actions, rewards_are_seen)
    return env, Arrays(horizon, discount, starts, steps)


@dataclass(frozen=True)
class Remembering(hj.Policy):
    """It leans to the action numbered by the sum of all observations so far."""

    def init(self, env):
        return jnp.zeros((env.num_observations, env.num_actions))

    def start_memory(self, obs):
        return obs % 2

    def remember(self, memory, action, reward, next_obs):
        return (memory + next_obs) % 2

    def logits(self, row, memory):
        return row + 2 * (jnp.arange(len(row)) == memory)


TIGER = """\
discount: 0.95
values: reward
states: left right
actions: listen open-left open-right
observations: heard-left heard-right
T: * uniform
T: listen identity
O: * uniform
O: listen
0.85 0.15
0.15 0.85
R: * : * : * : * 10
R: listen : * : * : * -1
R: open-left : left : * : * -100
R: open-right : right : * : * -100
"""
