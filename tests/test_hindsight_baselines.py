"""The tabular baselines that join the two papers, KeyToDoor, and measuring an agent as trained."""

from dataclasses import replace

import jax
import numpy as np
import pytest

import hindsight_jax as hj
import reference
from hindsight_envs import Fork, KeyToDoor, NoisyKeyToDoor
from hindsight_experiments.critics.design import opened
from hindsight_jax.agents.base import Params
from hindsight_jax.baselines import FittedBaseline, OptimalBaseline, PosteriorHistoryBaseline
from hindsight_jax.baselines.base import one_cell
from models import ArrayEnv, Arrays, Remembering, random_model


def slowing(episode):
    return 1 / (1 + episode / 100)


def trained(agent, policy=None, episodes=20_000):
    def train(key):
        state = agent.init(key)
        if policy is not None:
            state = state._replace(params=state.params._replace(policy=policy))
        return jax.lax.scan(lambda state, _: agent.step(state), state, length=episodes)

    state, metrics = jax.jit(train)(jax.random.key(0))
    return state.params, metrics


@pytest.mark.parametrize(
    ("kind", "variance"),
    [(PosteriorHistoryBaseline, 1250), (FittedBaseline, 0), (OptimalBaseline, 0)],
)
def test_learned_variances_at_the_fork(kind, variance, optimised):
    agent = hj.reinforce(Fork(), baseline=kind(slowing), baseline_step_size=0.2)
    # At t = 0 the variance is 5000, whatever the baseline.
    at_the_fork = hj.measure(agent, trained(agent)[0], samples=4000).advantage_variance.value[1]
    assert at_the_fork == pytest.approx(variance, rel=0.1, abs=1)


def test_optimal_learns_the_least_gradient_variance_of_the_bandit(optimised):
    """Arm 0, with probability 0.9, pays z = ±1. Arm 1 pays nothing. Then z is shown."""
    z, arm = np.indices((2, 2))
    steps = {"obs": z, "reward": (2.0 * z - 1) * (arm == 0), "terminated": z >= 0}
    starts = {"prob": 0.5, "obs": 0, "hidden": np.arange(2)}
    params = Arrays(1, 1.0, starts, {k: np.stack([v[..., None]] * 2) for k, v in steps.items()})
    settings = {"step_size": 0, "baseline_step_size": 0.5, "env_params": params}
    agent = hj.reinforce(ArrayEnv(2, 2, 2), "reactive", OptimalBaseline(slowing), **settings)
    learned, _ = trained(agent, np.log([[0.9, 0.1]] * 2).astype("f4"))
    # There are two logits. Without its offset it is `fitted`, which here is `posterior`.
    fitted = learned._replace(
        baseline=learned.baseline._replace(offset=0 * learned.baseline.offset)
    )
    for params, gradient, advantage in ((learned, 0.0081, 0.73), (fitted, 0.0657, 0.09)):
        measured = hj.measure(agent, params, samples=20_000)
        assert measured.gradient_variance.value / 2 == pytest.approx(gradient, rel=0.12)
        assert measured.advantage_mse.value == pytest.approx(advantage, rel=0.12)
        assert measured.posterior_entropy.value == 0


class MostLikelyValue(FittedBaseline):
    def lookup(self, model, step):
        return one_cell(step.obs * model.num_hidden + step.posterior.argmax())

    def table_shape(self, task):
        return task.model.num_observations * task.model.num_hidden, 1


@pytest.mark.slow
def test_measured_intervals_hold_the_bias_and_variance_of_all_paths():
    env, params = random_model(2, "fixed")
    rng, paths = np.random.default_rng(0), reference.paths(env, params)
    theta, table = rng.normal(size=(2, 2)).astype("f4"), 3 * rng.normal(size=(6, 1)).astype("f4")
    posteriors, probs, gradients = reference.posteriors(env, paths), [], []
    for path in paths:
        prob, gradient = path.prob, np.zeros((2, 2))
        returns = reference.returns([move.reward for move in path.moves], params.discount)
        for t, move in enumerate(path.moves):
            pi = reference.action_probs(theta, move.obs, None)
            advantage = returns[t] - table[3 * move.obs + posteriors[path.moves][t].argmax(), 0]
            prob *= pi[move.action]
            gradient[move.obs] += params.discount**t * advantage * (np.eye(2)[move.action] - pi)
        probs.append(prob)
        gradients.append(gradient.ravel())
    mean, exact = np.dot(probs, gradients), reference.exact_gradient(env, params, theta).ravel()
    truth = {
        "gradient_bias": np.linalg.norm(mean - exact),
        "gradient_norm": np.linalg.norm(exact),
        "gradient_variance": np.dot(probs, np.square(gradients - mean)).sum(),
    }
    agent = hj.reinforce(env, "reactive", MostLikelyValue(), env_params=params)
    measured = hj.measure(agent, Params(theta, table), samples=100_000)
    for name, value in truth.items():
        _, low, high, _ = getattr(measured, name)
        assert 0 < low < value < high < 1.5 * value, name
    # If the other action is never drawn, every score has one sign, which would pass for a bias.
    certain = hj.measure(agent, Params(np.float32([[14, 0]] * 2), table), samples=100_000)
    assert certain.gradient_bias.method == certain.gradient_variance.method == "unavailable"
    with pytest.raises(hj.InputError, match="those of one run"):
        hj.measure(agent, Params(theta[None], table[None]))


def test_a_history_of_ones_own_has_its_rows_and_cannot_see_the_action():
    env, params = random_model(1, "changing")
    baseline = FittedBaseline(history=lambda step: step.memory, num_histories=2)
    agent = hj.reinforce(env, Remembering(), baseline, env_params=params)
    table = trained(agent, episodes=200)[0].baseline
    assert table.shape == (4, 3) and len(np.unique(table)) == 12
    peeking = agent.replace(baseline=replace(baseline, history=lambda step: step.action + 0))
    with pytest.raises(TypeError, match="NoneType"):
        trained(peeking)


@pytest.mark.parametrize("seed", range(5, 9))
def test_what_the_theory_says_of_a_policy_with_memory(seed):
    env, params = random_model(seed, "changing")
    theta = np.random.default_rng(seed).normal(size=(2, 2))
    analysis = hj.analyze(env, Remembering(), theta, env_params=params)

    def is_ordered(family, measure, *names):
        values = [getattr(family[name], measure).value for name in names]
        return np.all(np.diff(values, axis=0) >= -1e-10)

    for family in (analysis.monte_carlo, analysis.td):
        for twins in (("posterior", "observation-state"), ("posterior-history", "history-state")):
            biases = [family[name].gradient_bias.value for name in twins]
            assert biases[0] == pytest.approx(biases[1], abs=1e-10)
            for measure in ("advantage_variance", "step_gradient_variance", "gradient_variance"):
                assert is_ordered(family, measure, *twins)
    whole = analysis.monte_carlo
    chain = "fitted", "posterior-history", "history-state", "prior"
    assert is_ordered(whole, "advantage_variance", *chain)
    assert not is_ordered(whole, "advantage_variance", "prior", "fitted")
    for other in chain:
        assert is_ordered(whole, "step_gradient_variance", "optimal", other)
    assert max(analysis.td[name].gradient_bias.value for name in (*chain, "optimal")) < 1e-10
    assert analysis.td["posterior"].gradient_bias.value > 1e-6


@pytest.mark.parametrize(("env", "apple"), [(KeyToDoor(2), 1), (NoisyKeyToDoor(2), 0.65)])
def test_the_steps_of_key_to_door(env, apple):
    table = env.table(env.default_params)

    def follow(obs, hidden):
        """By action: the chance of each observation, hidden value, reward and ending."""
        _, actions, listed = table.follow(np.array([obs]), np.array([hidden]))
        found = [{} for _ in range(4)]
        for action, prob, *outcome in zip(actions, *listed, strict=True):
            found[action][*outcome] = round(found[action].get((*outcome,), 0) + prob, 6)
        return found

    def only(right, reached, otherwise):
        return [reached if action == right else {otherwise: 1} for action in range(4)]

    def eaten(obs, hidden, usual, other):
        chances = {
            (obs, hidden, usual, False): apple,
            (obs, hidden, other, False): round(1 - apple, 6),
        }
        return {outcome: prob for outcome, prob in chances.items() if prob}

    assert follow(0, 2) == only(0, {(1, 3, 0, False): 1}, (1, 2, 0, False))
    assert follow(1, 1) == only(1, eaten(2, 1, 1, 10), (2, 1, 0, False))
    assert follow(2, 2) == only(1, eaten(3, 2, 10, 1), (3, 2, 0, False))
    assert follow(2, 3) == only(1, eaten(4, 3, 10, 1), (4, 3, 0, False))
    assert follow(3, 0) == [{(5, 0, 0, True): 1}] * 4
    assert follow(4, 1) == only(2, {(5, 1, 1, True): 1}, (5, 1, 0, True))
    assert table.uniform_return(4, 1) == pytest.approx(2 * 5.5 / 4 + 1 / 16)
    policy = hj.POLICIES["belief"]
    assert policy.init(env).shape == (6, 2, 4)
    np.testing.assert_allclose(policy.logits(np.eye(2), np.array([0.1, 0.2, 0.3, 0.4])), [0.3, 0.7])


@pytest.mark.slow
def test_hindsight_opens_the_door_five_times_sooner_than_prior(optimised):
    agents = [
        hj.reinforce(KeyToDoor(10), baseline=name, metrics={"opened": opened})
        for name in ("prior", "posterior-history")
    ]
    results = hj.sweep(agents, seeds=10, episodes=25_000, bins=50, step_size=[0.01, 0.03])
    prior, ours = ((each.curves.own["opened"] >= 0.9).sum(axis=1) >= 9 for each in results)
    assert ours[:, :10].any() and not prior.any()
