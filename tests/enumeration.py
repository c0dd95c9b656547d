"""Every measure of an analysis, from a list of all paths. It shares no product code."""

from collections import defaultdict

import numpy as np

import reference


def logits_and_features(policy, theta, path, t, belief):
    """The logits, and what θ[o] is multiplied by in them."""
    row = theta[path.moves[t].obs]
    if policy == "belief":
        return belief @ row, belief
    if policy == "reactive":
        return row, 1.0
    memory = sum(move.obs for move in path.moves[: t + 1]) % 2
    return row + 2 * (np.arange(len(row)) == memory), 1.0


def analyze(env, params, policy, theta, state_of=lambda obs, hidden: (obs, hidden)):
    paths, horizon = reference.paths(env, params), params.max_steps_in_episode
    posteriors, beliefs = reference.posteriors(env, paths), reference.beliefs(env, paths)
    shape = (len(paths), horizon)
    prob = np.array([path.prob for path in paths])
    running, (rewards, returns, norms) = np.zeros(shape, bool), np.zeros((3, *shape))
    scores, q = np.zeros((*shape, *theta.shape)), np.zeros((*shape, env.num_hidden))
    for i, path in enumerate(paths):
        real = np.s_[i, : len(path.moves)]
        running[real], q[real] = True, posteriors[path.moves]
        rewards[real] = [move.reward for move in path.moves]
        returns[real] = reference.returns(rewards[real], params.discount)
        for t, (move, belief) in enumerate(zip(path.moves, beliefs(path), strict=True)):
            logits, features = logits_and_features(policy, theta, path, t, belief)
            pi = np.exp(logits) / np.exp(logits).sum()
            psi = np.eye(len(pi))[move.action] - pi
            prob[i] *= pi[move.action]
            norms[i, t], scores[i, t, move.obs] = psi @ psi, np.multiply.outer(features, psi)

    def groups(key):
        members = defaultdict(list)
        for i, t in np.argwhere(running):
            members[t, key(paths[i], t)].append(i)
        return [(rows, t) for (t, _), rows in members.items()]

    def mean_given(key, values=returns):
        means = np.zeros(shape)
        for rows, t in groups(key):
            means[rows, t] = np.average(values[rows, t], weights=prob[rows])
        return means

    def history(path, t):
        return path.moves[:t], path.moves[t].obs

    def fit(weights):
        fitted = np.zeros(shape)
        for rows, t in groups(history):
            root = np.sqrt(prob[rows] * weights[rows, t])
            b = np.linalg.lstsq(q[rows, t] * root[:, None], returns[rows, t] * root, rcond=1e-9)[0]
            fitted[rows, t] = q[rows, t] @ b
        return fitted

    values = {
        "none": np.zeros(shape),
        "observation": mean_given(lambda p, t: p.moves[t].obs),
        "prior": mean_given(history),
        "state": mean_given(lambda p, t: state_of(p.moves[t].obs, p.hiddens[t])),
        "observation-state": mean_given(lambda p, t: (p.moves[t].obs, p.hiddens[t])),
        "history-state": mean_given(lambda p, t: (history(p, t), p.hiddens[t])),
        "fitted": fit(np.ones(shape)),
        "optimal": fit(norms),
    }
    values["posterior"] = mean_given(lambda p, t: p.moves, values["observation-state"])
    values["posterior-history"] = mean_given(lambda p, t: p.moves, values["history-state"])

    scores = scores.reshape(*shape, -1)
    discounting = params.discount ** np.arange(horizon)
    gradient = np.einsum("i,t,it,itp->p", prob, discounting, returns, scores)

    def variance(samples, weights):
        centred = (samples - np.average(samples, axis=0, weights=weights)).reshape(len(samples), -1)
        return np.average(np.sum(centred**2, axis=1), weights=weights)

    def measures(advantages):
        terms = advantages[..., None] * scores
        whole = np.einsum("t,itp->ip", discounting, terms)
        weights = prob[:, None] * running
        return {
            "advantage_variance": [
                variance(advantages[:, t], weights[:, t]) for t in range(horizon)
            ],
            "step_gradient_variance": [
                variance(terms[:, t], weights[:, t]) for t in range(horizon)
            ],
            "gradient_variance": variance(whole, prob),
            "gradient_bias": np.linalg.norm(prob @ whole - gradient),
        }

    def target(name):
        later = values["posterior-history" if name == "optimal" else name][:, 1:]
        return rewards + params.discount * np.pad(later, [(0, 0), (0, 1)])

    return {
        "expected_return": prob @ returns[:, 0],
        "gradient": gradient.reshape(theta.shape),
        "running": prob @ running,
        "monte_carlo": {name: measures(returns - own) for name, own in values.items()},
        "td": {name: measures(target(name) - own) for name, own in values.items()},
    }
