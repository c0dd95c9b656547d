"""One update of PPO as its specification reads, on episodes that are each read from their start."""

import jax
import numpy as np

from plain_a2c import gradient_of, lambda_return, outputs


def episodes_in(column):
    """From one environment's steps, each a dict. The last episode may be unfinished."""
    episodes = []
    for step in column:
        if step["time"] == 0:
            episodes.append({"obs": [step["obs"]], "states": [step["state"]], "steps": []})
        episode = episodes[-1]
        episode["obs"].append(step["next_obs"])
        episode["states"].append(step["next_state"])
        episode["steps"].append(step)
    for episode in episodes:
        episode |= {
            f"{key}s": [step[key] for step in episode["steps"]] for key in ("action", "reward")
        }
    return episodes


def repeated(weights, copies):
    return jax.tree.map(lambda leaf: np.repeat(leaf[None], copies, axis=0), weights)


class PlainPPO:
    """A critic without a history of its own reads the actor's."""

    def __init__(self, actor, critic, **settings):
        self.weights = {"actor": actor, "critic": critic}
        vars(self).update(settings)

    def outputs(self, name, episode, weights=None):
        weights = weights or repeated(self.weights[name], 1)
        if not weights["history"]:
            copies = len(weights["head"]["output"]["bias"])
            weights = weights | {"history": repeated(self.weights["actor"]["history"], copies)}
        return outputs(weights, episode, None, self.start_token)

    def log_probs(self, episode, weights=None):
        return [x - np.log(np.exp(x).sum(axis=0)) for x in self.outputs("actor", episode, weights)]

    def assess(self, columns, unit):
        """Adds to each step that has none yet its return, advantage and log probability."""
        for episode in (episode for column in columns for episode in episodes_in(column)):
            values = [value.item() for value in self.outputs("critic", episode)]
            values[-1] *= not episode["steps"][-1]["terminated"]
            rewards, log_probs = np.array(episode["rewards"]) / unit, self.log_probs(episode)
            for t, step in enumerate(episode["steps"]):
                if "return" not in step:
                    step["return"] = lambda_return(
                        rewards, values, t, self.discount, self.td_lambda
                    )
                    step["advantage"] = step["return"] - values[t]
                    step["error"] = (unit * step["advantage"]) ** 2
                    step["log_prob"] = log_probs[t][step["action"]].item()

    def learn(self, columns, order):
        """A step of plain gradient descent on each of these columns in turn. Gives the ratios."""
        scale = np.sqrt(np.mean([step["advantage"] ** 2 for column in columns for step in column]))
        ratios = []
        for column in (columns[index] for index in order):
            episodes = episodes_in(column)

            def actor_gain(weights, episodes=episodes):
                gain = 0
                for episode in episodes:
                    for step, log_probs in zip(
                        episode["steps"], self.log_probs(episode, weights), strict=False
                    ):
                        ratio = np.exp(log_probs[step["action"]] - step["log_prob"])
                        ratios.append(ratio[0].real)
                        gained = np.sign(step["advantage"]) * (ratios[-1] - 1)
                        gain += (gained < self.clip_range) * ratio * step["advantage"] / scale
                        gain -= self.entropy_weight * np.sum(np.exp(log_probs) * log_probs, axis=0)
                if not self.weights["critic"]["history"]:
                    critic = repeated(self.weights["critic"], len(gain))
                    gain += self.value_weight * critic_gain(
                        critic | {"history": weights["history"]}
                    )
                return gain

            def critic_gain(weights, episodes=episodes):
                return -sum(
                    (value[0] - step["return"]) ** 2
                    for episode in episodes
                    for step, value in zip(
                        episode["steps"], self.outputs("critic", episode, weights), strict=False
                    )
                )

            self.weights = {
                "actor": self.ascended("actor", actor_gain, self.step_size, len(column)),
                "critic": self.ascended(
                    "critic", critic_gain, self.baseline_step_size, len(column)
                ),
            }
        return np.array(ratios)

    def ascended(self, name, gain, rate, count):
        gradient = gradient_of(lambda weights: gain(weights) / count, self.weights[name])
        norm = np.sqrt(sum(np.sum(leaf**2) for leaf in jax.tree.leaves(gradient)))
        rate *= min(1, self.max_gradient_norm / norm)
        return jax.tree.map(lambda w, g: w + rate * g, self.weights[name], gradient)
