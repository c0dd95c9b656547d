"""The mean of sampled gradients against the exact gradient, whatever the baseline's weights."""

from functools import cache

import jax
import numpy as np
import optax
import pytest

import hindsight_jax as hj
import reference
from hindsight_jax.baselines import PosteriorBaseline
from hindsight_jax.baselines.base import one_cell
from models import ArrayEnv, random_model

SAMPLES = 500_000
SIMPLE = ("none", "observation", "state", "observation-state", "prior")  # They use no hindsight.
MODELS = {
    "changing": random_model(1, "changing"),
    "fixed": random_model(2, "fixed"),
    "unseen-rewards": random_model(3, "fixed", ArrayEnv(rewards_are_seen=False)),
}


@cache
def truth(model, policy):
    shape = hj.POLICIES[policy].init(MODELS[model][0]).shape
    theta = np.random.default_rng(0).normal(size=shape)
    return theta, reference.exact_gradient(*MODELS[model], theta)


def largest_z_score(model, policy, baseline):
    env, params = MODELS[model]
    theta, exact = truth(model, policy)
    agent = hj.reinforce(env, policy, baseline, optimizer=optax.sgd, step_size=1, env_params=params)
    rng = np.random.default_rng(1)
    blank = agent.baseline.init(agent.task)
    weights = jax.tree.map(lambda table: 3 * rng.normal(size=table.shape).astype("f4"), blank)

    def sample_gradient(key):
        state = agent.init(key)
        state = state._replace(params=state.params._replace(policy=theta, baseline=weights))
        return agent.step(state)[0].params.policy - theta

    keys = jax.random.split(jax.random.key(0), SAMPLES)
    samples = np.asarray(jax.jit(jax.vmap(sample_gradient))(keys), float)
    errors = samples.std(axis=0) / np.sqrt(SAMPLES)
    assert errors.max() < 0.1 * abs(exact).max(), "too noisy to show a bias"
    return np.max(abs(samples.mean(axis=0) - exact) / (errors + 1e-7))


# These models supply no statistic, so `two-timescale` is linear in q, and unbiased too.
@pytest.mark.parametrize(
    ("model", "policy", "baseline"),
    [
        pytest.param("changing", "belief", name, marks=[pytest.mark.slow] * (name in SIMPLE))
        for name in hj.BASELINES
    ]
    + [("fixed", "reactive", name) for name in ("prior", "two-timescale", "posterior", "optimal")],
)
def test_sampled_gradient_is_unbiased(model, policy, baseline):
    assert largest_z_score(model, policy, baseline) < 4


@pytest.mark.parametrize("model", ["fixed", "unseen-rewards"])
def test_posterior_is_unbiased_beside_a_belief_that_does_or_does_not_use_rewards(model):
    assert largest_z_score(model, "belief", "posterior") < 4


class MostLikelyValue(PosteriorBaseline):
    def lookup(self, model, step):
        return one_cell(step.obs * model.num_hidden + step.posterior.argmax())

    def shape(self, model):
        return model.num_observations * model.num_hidden, 1


def test_the_same_check_catches_a_biased_baseline():
    assert largest_z_score("fixed", "reactive", MostLikelyValue()) > 6
