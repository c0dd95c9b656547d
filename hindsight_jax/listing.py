"""Every episode of a small model, with its probability, in float64."""

from typing import Any, NamedTuple

import jax
import numpy as np

from hindsight_jax.environment import FiniteParams
from hindsight_jax.errors import InputError
from hindsight_jax.finite import FiniteEnv
from hindsight_jax.hindsight import ExactHindsight
from hindsight_jax.step_outcomes import Outcomes
from hindsight_jax.tabulating import tabulate
from hindsight_jax.trajectory import Step, Trajectory

MAX_EPISODES = 1_000_000


class Listing(NamedTuple):
    """N episodes of a reactive policy. Those that differ only in the hidden part count apart."""

    prob: np.ndarray  # [N]
    running: np.ndarray  # [N, T] whether the episode has a step t
    steps: Step  # NumPy arrays [N, T, ...], with times and returns

    def conditional_mean(self, values: np.ndarray, *given: Any) -> np.ndarray:
        """[N] E[values | given], for arrays that have a row per episode."""
        _, group = np.unique(np.column_stack(given), axis=0, return_inverse=True)
        return (np.bincount(group, self.prob * values) / np.bincount(group, self.prob))[group]

    def history(self, time: int) -> tuple[Any, ...]:
        """H_t, and whether the episode is still running."""
        steps, before = self.steps, np.s_[:, :time]
        return (
            steps.obs[:, 0],
            steps.action[before],
            steps.reward[before],
            steps.next_obs[before],
            self.running[:, : time + 1],
        )

    def whole_history(self) -> tuple[Any, ...]:
        return (*self.history(self.running.shape[1]), self.steps.terminated)

    def prior_values(self) -> np.ndarray:
        """[N, T] v(H_t) = E[G_t | H_t]."""
        returns = enumerate(self.steps.return_.T)
        return np.column_stack([self.conditional_mean(g, *self.history(t)) for t, g in returns])

    def state_values(self) -> np.ndarray:
        """[N, T] v_t(S_t) = E[G_t | O_t, Z_t]."""
        fields = (self.steps.return_, self.running, self.steps.obs, self.steps.hidden)
        by_time = zip(*(field.T for field in fields), strict=True)
        return np.column_stack([self.conditional_mean(*at_time) for at_time in by_time])

    def posterior_values(self) -> np.ndarray:
        """[N, T] u_t(H) = E[v_t(S_t) | H]."""
        whole = self.whole_history()
        return np.column_stack([self.conditional_mean(v, *whole) for v in self.state_values().T])

    def smoothed(self, model: FiniteEnv) -> Listing:
        """With the exact posterior of each step."""

        def infer(steps: Step, length: jax.Array) -> jax.Array:
            posterior = ExactHindsight(model).infer(jax.random.key(0), Trajectory.of(steps, length))
            return jax.vmap(posterior.at)(steps.time)

        with jax.enable_x64(True):
            posteriors = jax.jit(jax.vmap(infer))(self.steps, self.running.sum(axis=1))
        return self._replace(steps=self.steps._replace(posterior=np.asarray(posteriors)))


def list_episodes(
    env: FiniteEnv, horizon: int | None = None, action_probs: np.ndarray | None = None
) -> Listing:
    """`action_probs` is [O, A], and uniform by default."""
    params = env.params_with(horizon, None)
    if action_probs is None:
        action_probs = np.full((env.num_observations, env.num_actions), 1 / env.num_actions)
    with jax.enable_x64(True):
        prob, steps = _grow(env, params, action_probs)
    running = np.cumsum(steps.terminated, axis=1) - steps.terminated == 0
    times = np.arange(running.shape[1])
    discounting = np.tril(float(np.asarray(params.discount)) ** abs(times[:, None] - times))
    returns = np.asarray(steps.reward) @ discounting
    steps = steps._replace(time=np.broadcast_to(times, running.shape), return_=returns)
    return Listing(prob, running, steps)


def _grow(
    env: FiniteEnv, params: FiniteParams, action_probs: np.ndarray
) -> tuple[np.ndarray, Step]:
    """Extend all episodes by every action and outcome, a step at a time. Padding is zero."""
    start, table = tabulate(env, params)
    table = table._replace(prob=_merge_repeats(table))
    prob, obs, hidden = (field[start.prob > 0] for field in (start.prob, start.obs, start.hidden))
    over = np.zeros(len(prob), bool)
    history: list[Step] = []
    while len(history) < params.max_steps_in_episode and not over.all():
        branches = table.prob[obs, hidden] * action_probs[obs, :, None]
        branches[over] = 0
        branches[over, 0, 0] = 1
        chosen: Any = np.nonzero(branches)
        parent, action, outcome = chosen
        if len(parent) > MAX_EPISODES:
            raise InputError(f"{env.name} has more than {MAX_EPISODES:,} episodes to list")
        prob, over = prob[parent] * branches[parent, action, outcome], over[parent]
        case = (obs[parent], hidden[parent], action, outcome)
        step = Step(
            obs=obs[parent],
            action=action.astype(np.int32),
            reward=table.reward[case],
            next_obs=table.obs[case],
            terminated=table.terminated[case],
            hidden=hidden[parent],
        )
        history = jax.tree.map(lambda field: field[parent], history)  # noqa: B023
        history.append(jax.tree.map(lambda field: field * ~over, step))  # noqa: B023
        obs, hidden = step.next_obs, table.hidden[case]
        over = over | step.terminated
    return prob, jax.tree.map(lambda *fields: np.stack(fields, axis=1), *history)


def _merge_repeats(listed: Outcomes) -> np.ndarray:
    """The probabilities, with those of an outcome listed twice moved to its first place."""
    fields = jax.tree.leaves(listed._replace(prob=None))
    same = np.all([field[..., :, None] == field[..., None, :] for field in fields], axis=0)
    is_first = same.argmax(axis=-1) == np.arange(same.shape[-1])
    return is_first * np.sum(same * np.asarray(listed.prob)[..., None, :], axis=-1)
