"""Exact values for a policy that sees only O_t. They need no graph, so they suit large models."""

import numpy as np

from hindsight_jax.analysis.actors import as_parameters, ask, check_policy, choices
from hindsight_jax.analysis.budget import Budget
from hindsight_jax.analysis.results import Estimate, Evaluation
from hindsight_jax.ragged import sum_by
from hindsight_jax.rollout import Rollout
from hindsight_jax.table import Table


class Reactive:
    """`mass` is Pr(O_t, Z_t), and `mean` is E[G_t | O_t, Z_t]. Both are [T, O, Z]."""

    def __init__(self, table: Table, rollout: Rollout, budget: int) -> None:
        env, horizon = rollout.env, rollout.env_params.max_steps_in_episode
        shape = (env.num_observations, env.num_hidden)
        discount = float(np.asarray(rollout.env_params.discount))
        Budget(budget).spend(stored=(horizon + 2 * env.num_actions) * np.prod(shape))
        obs = np.arange(env.num_observations, dtype=np.int32)
        probs, scores = ask(choices, rollout, obs, None, None)
        check_policy(probs, scores, obs)
        rewards, going_on = table.as_matrices(*shape)
        rows = np.broadcast_to(table.row_of, (*shape, env.num_actions))

        self.mass, self.mean = np.zeros((2, horizon, *shape))
        np.add.at(self.mass[0], (table.starts.obs, table.starts.hidden), table.starts.prob)
        for time in range(1, horizon):
            chosen = self.mass[time - 1, ..., None] * probs[:, None]
            by_row = sum_by(rows.ravel(), chosen.ravel(), going_on.shape[0])
            self.mass[time] = (by_row @ going_on).reshape(shape)

        later, by_choice = np.zeros(shape), np.zeros_like(probs)
        for time in reversed(range(horizon)):
            action_values = rewards + discount * (going_on @ later.ravel())[rows]
            later = self.mean[time] = np.einsum("oza,oa->oz", action_values, probs)
            advantages = action_values - later[..., None]
            by_choice += discount**time * np.einsum("oz,oza->oa", self.mass[time], advantages)
        self.gradient = np.einsum("oa,oap->op", probs * by_choice, scores)
        self.evaluation = Evaluation(
            Estimate.exact(float(np.vdot(self.mass[0], self.mean[0]))),
            Estimate.exact(as_parameters(rollout, self.gradient)),
            Estimate.exact(self.mass.sum(axis=(1, 2))),
        )
