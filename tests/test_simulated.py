"""Simulators with continuous observations and rewards, against sums over every hidden path."""

import itertools
from dataclasses import dataclass, replace

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax.scipy.stats import norm
from scipy import stats

import hindsight_jax as hj
from test_schedules import assert_schedules_agree, sgd_agent


@dataclass(frozen=True)
class Signal(hj.SimulatedEnv):
    """A noisy look at a side that may flip. Naming the side pays 1 on average, and else −1."""

    flip: float = 0.0
    stated_noise: float = 1.0

    num_observations = num_hidden = num_actions = 2
    default_params = hj.FiniteParams(4, 0.9)

    def obs_index(self, obs):
        return obs > 0.5

    def begin(self, key, params):
        side = jax.random.bernoulli(key, 0.3)
        return side + jax.random.normal(jax.random.fold_in(key, 1)), side

    def simulate(self, key, obs, hidden, action, params):
        noise = jax.random.normal(key, (2,))
        later = hidden ^ jax.random.bernoulli(jax.random.fold_in(key, 1), self.flip)
        reward = jnp.where(action == hidden, 1, -1) + 2 * noise[1]
        return hj.Transition(later + noise[0], reward, hidden=later if self.flip else None)

    def start_log_prob(self, obs, hidden, params):
        return jnp.log(jnp.where(hidden, 0.3, 0.7)) + norm.logpdf(obs, hidden)

    def log_likelihood(self, obs, hidden, action, after, params):
        return (
            jnp.log(jnp.where(after.hidden == hidden, 1 - self.flip, self.flip))
            + norm.logpdf(after.obs, after.hidden, self.stated_noise)
            + norm.logpdf(after.reward, jnp.where(action == hidden, 1, -1), 2)
        )


@pytest.mark.parametrize("flip", [0.0, 0.2])
def test_the_posterior_is_the_sum_over_hidden_paths(flip):
    rng = np.random.default_rng(0)
    readings, rewards, actions = rng.normal(size=5), rng.normal(size=4), rng.integers(2, size=4)
    joint = np.zeros((4, 2))
    for path in map(np.array, itertools.product(range(2), repeat=5)):
        weight = [0.7, 0.3][path[0]] * np.prod(np.where(np.diff(path), flip, 1 - flip))
        weight *= np.prod(stats.norm.pdf(readings, path))
        weight *= np.prod(stats.norm.pdf(rewards, np.where(actions == path[:-1], 1, -1), 2))
        joint[range(4), path[:-1]] += weight
    obs = 1 * (readings > 0.5)
    steps = hj.Step(
        obs[:-1],
        actions,
        rewards,
        obs[1:],
        np.zeros(4, bool),
        reading=readings[:-1],
        next_reading=readings[1:],
    )
    posterior = hj.ExactHindsight(Signal(flip)).infer(jax.random.key(0), hj.Trajectory.of(steps))
    np.testing.assert_allclose(
        [posterior.at(t) for t in range(4)], joint / joint.sum(axis=1, keepdims=True), atol=1e-5
    )


def test_the_gymnax_interface():
    env, key = Signal(), jax.random.key(0)
    obs, state = env.reset(key, env.default_params)
    later, *_ = env.step(key, state, 1, env.default_params)
    assert obs.dtype == np.float32
    assert env.observation_space().contains(later)


@pytest.mark.slow
def test_both_schedules_agree():
    agents = [sgd_agent(Signal(0.2)), sgd_agent(Signal(0.2), "reactive", "prior")]
    # The schedules add continuous rewards in different orders.
    assert_schedules_agree(agents, rounding=2e-6)


@dataclass(frozen=True)
class WithoutLikelihood(Signal):
    log_likelihood = hj.SimulatedEnv.log_likelihood


def sample_side(key, steps, length):
    real = jnp.arange(len(steps.reward)) < length
    evidence = steps.next_reading - 0.5 + steps.reward * (2 * steps.action - 1) / 2
    log_odds = jnp.log(3 / 7) + steps.reading[0] - 0.5 + jnp.sum(evidence, where=real)
    return jax.random.bernoulli(key, jax.nn.sigmoid(log_odds))


def test_a_sampler_stands_in_for_the_likelihood():
    env = WithoutLikelihood()
    with pytest.raises(hj.InputError, match="has no log_likelihood"):
        hj.sweep(hj.reinforce(env, "reactive"), seeds=1, episodes=1)
    agents = [
        hj.reinforce(Signal(), "reactive"),
        hj.reinforce(env, "reactive", hindsight=hj.SampledHindsight(env, sample_side, 200)),
    ]
    exact, sampled = hj.sweep(agents, seeds=3, episodes=300, step_size=[0.0])
    np.testing.assert_array_equal(exact.curves.returns, sampled.curves.returns)
    assert abs(exact.params.baseline).max() > 0.2
    np.testing.assert_allclose(sampled.params.baseline, exact.params.baseline, atol=0.05)


def test_a_sampler_of_values_out_of_range_is_caught():
    hindsight = hj.SampledHindsight(Signal(), lambda key, steps, length: 2)
    with pytest.raises(hj.ImpossibleHistoryError):
        hj.sweep(hj.reinforce(Signal(), "reactive", hindsight=hindsight), seeds=1, episodes=2)


def test_the_analysis_is_sampled_and_holds_the_closed_forms():
    analysis = hj.analyze(Signal(), samples=4000)
    assert analysis.expected_return.method == "sampled"
    assert analysis.expected_return.low < 0 < analysis.expected_return.high
    # Under the uniform policy, rewards are independent, with mean 0 and variance 1 + 4.
    truth = 5 * np.cumsum(0.81 ** np.arange(4))[::-1]
    for name in ("none", "prior", "posterior-history"):
        np.testing.assert_allclose(
            analysis.monte_carlo[name].advantage_variance.value, truth, rtol=0.12
        )


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (
            lambda after: after._replace(hidden=2),
            "action [01], gives a hidden value outside 0 to 1",
        ),
        (
            lambda after: after._replace(reward=jnp.nan),
            "action [01], gives a reward that is not finite",
        ),
        (lambda after: after._replace(reward=jnp.ones(2)), "reward of Faulty must be one number"),
        (lambda after: after._replace(obs=1), r"observes float32\[\], but its simulate int32\[\]"),
        (tuple, "must return a hj.Transition"),
    ],
)
def test_a_faulty_simulator_is_refused(change, message):
    @dataclass(frozen=True)
    class Faulty(WithoutLikelihood):
        def simulate(self, *arguments):
            return change(super().simulate(*arguments))

    with pytest.raises(hj.InputError, match=message):
        hj.reinforce(Faulty())


def test_a_likelihood_that_disagrees_with_the_simulator_is_refused():
    with pytest.raises(hj.InputError, match="disagree with its simulator"):
        hj.reinforce(replace(Signal(0.2), stated_noise=0.5))
