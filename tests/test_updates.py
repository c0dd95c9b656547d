"""What one update does, and what many settle on."""

from dataclasses import replace

import jax
import numpy as np
import optax
import pytest

import hindsight_jax as hj
import reference
from hindsight_envs import Fork, ForkPreordained, HeavenHell, Traffic, TrafficMDP
from hindsight_jax.baselines import PosteriorBaseline, TwoTimescaleBaseline
from models import one_observation_model, random_model


def plain_update(name, theta, table, path, beliefs, posterior, discount, alpha):
    """The policy gradient, the new table and the advantages, straight from the formulas."""
    gradient, change, visits = np.zeros_like(theta), np.zeros_like(table), np.zeros_like(table)
    advantages = []
    returns = reference.returns([move.reward for move in path.moves], discount)
    for t, (move, z, g) in enumerate(zip(path.moves, path.hiddens, returns, strict=False)):
        row, shares = {
            "observation": (move.obs, np.ones(1)),
            "prior": (move.obs, beliefs[t]),
            "state": (move.obs * 3 + z, np.ones(1)),
            "observation-state": (move.obs * 3 + z, np.ones(1)),
            "history-state": (move.obs * 3 + z, beliefs[t]),
            "posterior": (move.obs, posterior[t]),
            "posterior-history": (move.obs, np.kron(beliefs[t], posterior[t])),
            "fitted": (move.obs, np.kron(beliefs[t], posterior[t])),
        }[name]
        advantages.append(g - shares @ table[row])
        error = g - table[row] if name == "posterior" else advantages[-1]
        if name == "posterior-history":
            error = np.tile(g - beliefs[t] @ table[row].reshape(3, 3), 3)
        change[row] += shares * error
        visits[row] += shares
        score = np.eye(2)[move.action] - reference.action_probs(theta, move.obs, beliefs[t])
        gradient[move.obs] += discount**t * advantages[-1] * np.outer(beliefs[t], score)
    return gradient, table + change * np.minimum(alpha, 1 / np.maximum(visits, 1e-9)), advantages


@pytest.mark.parametrize(
    ("name", "vectorized"),
    [
        (name, False)
        for name in ("observation", "prior", "state", "history-state", "posterior", "fitted")
    ]
    + [(name, True) for name in ("prior", "observation-state", "posterior", "posterior-history")],
)
def test_one_update_matches_a_plain_loop(name, vectorized):
    env, params = random_model(4, "changing")
    alpha = 0.7  # large enough for the cap to act
    agent = hj.reinforce(
        env, "belief", name, optimizer=optax.sgd, baseline_step_size=alpha, env_params=params
    )
    paths = reference.paths(env, params)
    believed, posteriors = reference.beliefs(env, paths), reference.posteriors(env, paths)
    rng = np.random.default_rng(0)

    @jax.jit
    def play_and_learn(state):
        trajectory = replace(agent.rollout(state).play(), vectorized=vectorized)
        return jax.vmap(trajectory.at)(np.arange(3)), *agent.learn(state, trajectory)

    for seed in range(20):
        state = agent.init(jax.random.key(seed))
        before = jax.tree.map(lambda table: rng.normal(size=table.shape), state.params)
        steps, after, metrics = jax.device_get(play_and_learn(state._replace(params=before)))
        moves = tuple(
            map(reference.Move, *(field[: metrics.length] for field in steps[:5]), strict=True)
        )
        path = reference.Path(None, moves, steps.hidden)
        gradient, table, advantages = plain_update(
            name, *before[:2], path, believed(path), posteriors[moves], params.discount, alpha
        )
        rewards = [move.reward for move in moves]
        expected = [
            sum(rewards),
            reference.returns(rewards, params.discount)[0],
            np.mean(np.square(advantages)),
            np.sum(gradient**2),
        ]
        np.testing.assert_allclose(after.params.policy, before.policy + 0.03 * gradient, atol=1e-5)
        np.testing.assert_allclose(after.params.baseline, table, atol=1e-5)
        np.testing.assert_allclose(metrics[:4], expected, rtol=1e-4, atol=1e-6)


def test_repeated_visits_settle_on_the_true_value():
    # Each step pays 1 and ends the episode with chance 0.2. Updating visit by visit settles lower.
    env, params = one_observation_model(
        [1.0], 100, prob=[[0.8, 0.2]], reward=[[1, 1]], terminated=[[False, True]]
    )
    agent = hj.reinforce(env, "reactive", env_params=params, baseline_step_size=0.002)
    values = hj.sweep(agent, seeds=200, episodes=2000).params.baseline
    assert values.mean() == pytest.approx(5, abs=0.1)


def test_a_cell_visited_many_times_does_not_overshoot():
    env, params = one_observation_model([1.0], 100, prob=[[1.0]], reward=[[1]])
    agent = hj.reinforce(env, "reactive", env_params=params, baseline_step_size=0.5)
    state, _ = jax.jit(hj.Reinforce.step)(agent, agent.init(jax.random.key(0)))
    assert state.params.baseline.item() == pytest.approx(np.mean(range(1, 101)))


def test_values_by_time_are_exact_under_a_time_limit():
    env, params = one_observation_model([1.0], 4, prob=[[1.0]], reward=[[1]])
    rules = [PosteriorBaseline(by_time=True), TwoTimescaleBaseline(by_time=True)]
    agents = [hj.reinforce(env, "reactive", rule, env_params=params) for rule in rules]
    for result in hj.sweep(agents, seeds=1, episodes=1000):
        for table in jax.tree.leaves(result.params.baseline):
            np.testing.assert_allclose(table.ravel(), [4, 3, 2, 1], atol=1e-3)


def test_the_two_timescales_follow_their_own_schedules():
    rule = TwoTimescaleBaseline(slow=lambda i: 1 / (1 + i), fast=lambda i: 3 / (1 + i))
    env, params = one_observation_model([1.0], 1, prob=[[1.0]], reward=[[8]])
    agent = hj.reinforce(env, "reactive", rule, env_params=params, baseline_step_size=0.25)
    v, u = hj.sweep(agent, seeds=1, episodes=2).params.baseline
    assert v.item() == pytest.approx(2 + 0.125 * (8 - 2))
    assert u.item() == pytest.approx(0.375 * 2)


@pytest.mark.slow
def test_learned_baselines_reach_the_variances_of_the_fork(optimised):
    baselines = {"prior": 5000, "state": 3750, "posterior": 3125, "two-timescale": 3125}
    agents = [hj.reinforce(Fork(), "reactive", name) for name in baselines]
    results = hj.sweep(agents, seeds=32, episodes=20_000, baseline_step_size=[0.002])
    # Each is the mean of the variances at t = 0 and t = 1.
    errors = [result.final.advantage_mse.mean() for result in results]
    np.testing.assert_allclose(errors, list(baselines.values()), rtol=0.02)


@pytest.mark.parametrize(
    ("env", "model", "alone"), [(TrafficMDP(), Traffic(), 0.5), (Fork(), ForkPreordained(), 3125)]
)
def test_a_model_with_more_hidden_removes_the_simulators_variance(env, model, alone):
    agents = [hj.reinforce(env), hj.reinforce(env, hindsight=model)]
    own, borrowed = hj.sweep(agents, seeds=32, episodes=4000)
    assert own.final.advantage_mse.mean() == pytest.approx(alone, rel=0.05)
    assert borrowed.final.advantage_mse.max() < 1e-4 * alone


@pytest.mark.slow
def test_the_defaults_learn_heaven_and_hell_with_a_belief_but_not_without():
    agents = [hj.reinforce(HeavenHell(1), policy) for policy in ("belief", "reactive")]
    belief, reactive = hj.sweep(agents, seeds=16, episodes=5000)
    assert belief.final.returns.mean() > 0.9
    # Without memory, the best is to leave the priest only when a fixed exit is heaven.
    assert reactive.final.returns.mean() < 0.55


def test_only_privileged_baselines_see_the_hidden_part():
    seen = {}

    class Spy(PosteriorBaseline):
        def lookup(self, model, step):
            seen[self.uses_true_state] = step.hidden is not None
            return super().lookup(model, step)

    class PrivilegedSpy(Spy):
        uses_true_state = True

    for spy in (Spy(), PrivilegedSpy()):
        agent = hj.reinforce(Fork(), baseline=spy)
        jax.eval_shape(hj.Reinforce.step, agent, agent.init(jax.random.key(0)))
    assert seen == {False: False, True: True}
