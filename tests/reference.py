"""The truth about an `Arrays` model, by plain loops over every path. It shares no product code."""

from collections import defaultdict
from typing import NamedTuple

import numpy as np

import hindsight_jax as hj


class Move(NamedTuple):
    obs: int
    action: int
    reward: float
    next_obs: int
    terminated: bool


class Path(NamedTuple):
    prob: float  # leaving out the policy's part
    moves: tuple
    hiddens: tuple  # one more than there are moves


def paths(env, params):
    def extend(path, obs):
        if len(path.moves) == params.max_steps_in_episode:
            yield path
            return
        hidden = path.hiddens[-1]
        for action in range(env.num_actions):
            listed = {key: table[obs, hidden, action] for key, table in params.steps.items()}
            for k in np.flatnonzero(listed["prob"]):
                move = Move(obs, action, *(listed[f][k] for f in ("reward", "obs", "terminated")))
                reached = listed["hidden"][k] if "hidden" in listed else hidden
                longer = Path(
                    path.prob * listed["prob"][k], (*path.moves, move), (*path.hiddens, reached)
                )
                yield from [longer] if move.terminated else extend(longer, move.next_obs)

    starts = zip(*(params.starts[key] for key in ("prob", "obs", "hidden")), strict=True)
    return [path for p, obs, z in starts if p > 0 for path in extend(Path(p, (), (z,)), obs)]


def posteriors(env, all_paths):
    """By history, [t, z] Pr(Z_t = z | H)."""
    joint = defaultdict(float)
    for path in all_paths:
        joint[path.moves] += path.prob * np.eye(env.num_hidden)[list(path.hiddens[:-1])]
    return {moves: table / table.sum(axis=1, keepdims=True) for moves, table in joint.items()}


def beliefs(env, all_paths):
    """A function from a path to [t, z] Pr(Z_t = z | what the agent has seen by t)."""

    def seen(path, t):
        before = [m if env.rewards_are_seen else m._replace(reward=0) for m in path.moves[:t]]
        return (path.moves[0].obs, *before)

    joint = defaultdict(float)
    for path in all_paths:
        for t in range(len(path.moves)):
            # Counting one way of going on, the first action throughout, counts each prefix once.
            if not any(move.action for move in path.moves[t:]):
                joint[seen(path, t)] += path.prob * np.eye(env.num_hidden)[path.hiddens[t]]

    def along(path):
        table = np.array([joint[seen(path, t)] for t in range(len(path.moves))])
        return table / table.sum(axis=1, keepdims=True)

    return along


def action_probs(theta, obs, belief):
    weights = np.exp(theta[obs] if theta.ndim == 2 else belief @ theta[obs])
    return weights / weights.sum()


def returns(rewards, discount):
    return [sum(r * discount**k for k, r in enumerate(rewards[t:])) for t in range(len(rewards))]


def exact_gradient(env, params, theta):
    """Of the expected discounted return, by central differences."""
    all_paths = paths(env, params)
    along = beliefs(env, all_paths)
    believed = [along(path) for path in all_paths]
    payoffs = [p.prob * returns([m.reward for m in p.moves], params.discount)[0] for p in all_paths]

    def objective(theta):
        return sum(
            payoff
            * np.prod(
                [action_probs(theta, m.obs, b)[m.action] for m, b in zip(p.moves, bs, strict=True)]
            )
            for p, bs, payoff in zip(all_paths, believed, payoffs, strict=True)
        )

    nudges = 1e-5 * np.eye(theta.size).reshape(-1, *theta.shape)
    slopes = [(objective(theta + nudge) - objective(theta - nudge)) / 2e-5 for nudge in nudges]
    return np.reshape(slopes, theta.shape)


def stack(histories, horizon):
    """Steps [N, T] and lengths [N]. The padding is nonsense on purpose."""
    padding = Move(0, 0, np.nan, 1, True)
    padded = [[*moves, *[padding] * (horizon - len(moves))] for moves in histories]
    fields = (np.array([[m[i] for m in moves] for moves in padded]) for i in range(5))
    return hj.Step(*fields), np.array([len(moves) for moves in histories])
