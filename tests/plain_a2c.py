"""One iteration of A2C as its specification reads: an episode and a step at a time, in float64.

It shares nothing with the agent but the weights. Gradients come from complex steps, and not from
autodiff: every array has a leading axis, with one entry for each weight that is nudged.
"""

import jax
import numpy as np


def linear(layer, x):
    return (x[:, None] @ layer["kernel"])[:, 0] + layer["bias"]


def gru(cell, h, x):
    (xr, xz, xn), (hr, hz, hn) = (
        np.split(linear(cell[name], value), 3, axis=1)
        for name, value in (("input", x), ("recurrent", h))
    )
    r, z = 1 / (1 + np.exp(-xr - hr)), 1 / (1 + np.exp(-xz - hz))
    return (1 - z) * np.tanh(xn + r * hn) + z * h


def outputs(weights, episode, window, start_token):
    """At every time, the one after the last action included."""
    history, head = weights["history"], weights["head"]
    inputs, found = [], []
    h = zero = np.zeros(history["cell"]["recurrent"]["kernel"].shape[:2]) if history else None
    for t, (obs, state) in enumerate(zip(episode["obs"], episode["states"], strict=True)):
        features = []
        if history:
            action = history["action"]["table"][:, episode["actions"][t - 1]] * (t > 0)
            seen = history["observation"]["table"][:, obs] * (obs != start_token)
            inputs.append(np.hstack([action, seen]))
            if window is None:
                h = gru(history["cell"], h, inputs[-1])
            else:
                h = zero
                for x in ([0 * inputs[0]] * window + inputs)[-window:]:
                    h = gru(history["cell"], h, x)
            features.append(h)
        if "state" in head:
            features.append(head["state"]["table"][:, state])
        x = np.hstack(features)
        for name in sorted(head["layers"]):
            x = linear(head["layers"][name], x)
            x = x * (x.real > 0)
        found.append(linear(head["output"], x).T)
    return found


def lambda_return(rewards, values, t, discount, td_lambda):
    """The weighted mean of the n-step returns."""
    left = len(rewards) - t

    def n_step(n):
        return sum(discount**k * rewards[t + k] for k in range(n)) + discount**n * values[t + n]

    shorter = sum((1 - td_lambda) * td_lambda ** (n - 1) * n_step(n) for n in range(1, left))
    return shorter + td_lambda ** (left - 1) * n_step(left)


def gradient_of(loss, weights):
    """f(w + iε) = f(w) + iε f′(w), with no difference to round."""
    leaves, tree = jax.tree.flatten(weights)
    ends = np.cumsum([leaf.size for leaf in leaves])

    def as_tree(flat):
        parts = zip(np.split(flat, ends[:-1], axis=-1), leaves, strict=True)
        return tree.unflatten([part.reshape(flat.shape[:-1] + like.shape) for part, like in parts])

    flat = np.concatenate([leaf.ravel() for leaf in leaves])
    return as_tree(loss(as_tree(flat + 1e-30j * np.eye(len(flat)))).imag / 1e-30)


class PlainA2C:
    def __init__(self, actor, critic, **settings):
        self.weights = {"actor": actor, "critic": critic}
        self.moments = {
            name: [jax.tree.map(np.zeros_like, weights)] * 2
            for name, weights in self.weights.items()
        }
        self.updates, self.steps, self.copied_at, self.copies = 0, 0, None, 0
        vars(self).update(settings)

    def outputs(self, weights, episode):
        return outputs(weights, episode, self.window, self.start_token)

    def values_and_returns(self, critic, episode):
        critic = jax.tree.map(lambda leaf: leaf[None], critic)
        values = [value.item() for value in self.outputs(critic, episode)]
        if episode["terminated"] or not self.bootstraps:
            values[-1] = 0.0
        rewards = episode["rewards"]
        times = range(len(rewards))
        returns = [lambda_return(rewards, values, t, self.discount, self.td_lambda) for t in times]
        return np.array(values[:-1]), np.array(returns)

    def learn(self, episodes):
        """Returns each episode's advantages, and the actor's gradient."""
        self.updates += 1
        self.steps += sum(len(episode["actions"]) for episode in episodes)
        elapsed = [0, self.entropy_steps]
        weight = np.interp(self.steps, elapsed, [self.entropy_weight, self.entropy_weight / 10])
        if self.copied_at is None or self.steps - self.copied_at >= self.target_steps:
            self.target, self.copied_at = self.weights["critic"], self.steps
            self.copies += 1
        targets = [self.values_and_returns(self.target, episode)[1] for episode in episodes]

        def critic_loss(critic):
            return sum(
                (value[0] - target) ** 2
                for episode, wanted in zip(episodes, targets, strict=True)
                for value, target in zip(self.outputs(critic, episode), wanted, strict=False)
            ) / len(episodes)

        self.adam("critic", critic_loss, self.baseline_step_size)
        pairs = [self.values_and_returns(self.weights["critic"], episode) for episode in episodes]
        advantages = [returns - values for values, returns in pairs]

        def actor_loss(actor):
            loss = 0.0
            for episode, advantage in zip(episodes, advantages, strict=True):
                for t, logits in enumerate(self.outputs(actor, episode)[:-1]):
                    probs = np.exp(logits) / np.exp(logits).sum(axis=0)
                    loss -= self.discount**t * advantage[t] * np.log(probs[episode["actions"][t]])
                    loss += weight * np.sum(probs * np.log(probs), axis=0)
            return loss / len(episodes)

        return advantages, self.adam("actor", actor_loss, self.step_size)

    def adam(self, name, loss, rate):
        gradient = gradient_of(loss, self.weights[name])
        first, second = self.moments[name]
        first = jax.tree.map(lambda m, g: 0.9 * m + 0.1 * g, first, gradient)
        second = jax.tree.map(lambda v, g: 0.999 * v + 0.001 * g**2, second, gradient)

        def moved(w, m, v):
            m, v = m / (1 - 0.9**self.updates), v / (1 - 0.999**self.updates)
            return w - rate * m / (np.sqrt(v) + 1e-4)

        self.weights[name] = jax.tree.map(moved, self.weights[name], first, second)
        self.moments[name] = [first, second]
        return gradient
