from dataclasses import replace
from functools import partial

import jax
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import hindsight_jax as hj
import reference
from hindsight_jax.filtering import exact_filter
from models import KINDS, ArrayEnv, one_observation_model, random_model
from reference import Move

seeds = st.integers(0, 2**32 - 1)
both_loops = pytest.mark.parametrize("vectorized", [False, True])


@partial(jax.jit, static_argnums=(0, 4))
def smooth_batch(env, params, steps, lengths, vectorized):
    def smooth(arguments):
        trajectory = replace(hj.Trajectory.of(*arguments), vectorized=vectorized)
        posterior = hj.ExactHindsight(env, params).infer(jax.random.key(0), trajectory)
        return jax.vmap(posterior.at)(np.arange(trajectory.capacity)), posterior.possible

    return jax.lax.map(smooth, (steps, lengths))


def smooth(env, params, histories, vectorized=False):
    steps, lengths = reference.stack(histories, params.max_steps_in_episode)
    return jax.device_get(smooth_batch(env, params, steps, lengths, vectorized))


def some_of(items, seed, count=40):
    """Equally many each time, so that one compiled program serves every example."""
    return [items[i] for i in np.random.default_rng(seed).integers(len(items), size=count)]


def assert_smooths_as_enumeration(seed, env, params, vectorized):
    truth = reference.posteriors(env, reference.paths(env, params))
    histories = some_of(list(truth), seed)
    weights, possible = smooth(env, params, histories, vectorized)
    assert possible.all()
    for moves, inferred in zip(histories, weights, strict=True):
        np.testing.assert_allclose(inferred[: len(moves)], truth[moves], atol=2e-6)


@both_loops
@pytest.mark.parametrize("kind", KINDS)
@given(seed=seeds)
def test_smoother_matches_enumeration(kind, vectorized, seed):
    assert_smooths_as_enumeration(seed, *random_model(seed, kind), vectorized)


@pytest.mark.parametrize("kind", KINDS)
def test_smoother_matches_enumeration_with_many_hidden_values(kind):
    assert_smooths_as_enumeration(0, *random_model(0, kind, ArrayEnv(num_hidden=50)), False)


@partial(jax.jit, static_argnums=0)
def filter_batch(env, params, steps):
    filter_ = exact_filter(env, params, env.rewards_are_seen)

    def move(carry, step):
        return filter_.update(carry, step), filter_.belief(carry)

    return jax.vmap(lambda steps: jax.lax.scan(move, filter_.start(steps.obs[0]), steps)[1])(steps)


@pytest.mark.parametrize("rewards_are_seen", [False, True])
@pytest.mark.parametrize("kind", KINDS)
@given(seed=seeds)
def test_filter_matches_enumeration(kind, rewards_are_seen, seed):
    env, params = random_model(seed, kind, ArrayEnv(rewards_are_seen=rewards_are_seen))
    paths = reference.paths(env, params)
    chosen, truth = some_of(paths, seed), reference.beliefs(env, paths)
    steps, _ = reference.stack([path.moves for path in chosen], 3)
    for path, beliefs in zip(chosen, np.asarray(filter_batch(env, params, steps)), strict=True):
        np.testing.assert_allclose(beliefs[: len(path.moves)], truth(path), atol=2e-6)


def paid(*rewards):
    return [Move(0, 0, reward, 0, False) for reward in rewards]


@both_loops
@pytest.mark.parametrize("hidden", [{}, {"hidden": [[0, 0], [1, 1]]}], ids=["fixed", "changing"])
def test_a_value_comes_back_from_odds_below_any_float(hidden, vectorized):
    # 1,000 heads make the second coin 9^-1000 as likely. 1,001 tails then leave it ahead by 9 to 1.
    model = one_observation_model(
        [0.5, 0.5], 2001, prob=[[0.9, 0.1], [0.1, 0.9]], reward=[[1, 0], [1, 0]], **hidden
    )
    weights, possible = smooth(*model, [paid(*[1] * 1000, *[0] * 1001)], vectorized)
    assert possible.all()
    np.testing.assert_allclose(weights[0], np.tile([0.1, 0.9], (2001, 1)), atol=2e-3)


@pytest.mark.parametrize("hidden", [{}, {"hidden": [[0, 0], [1, 1]]}], ids=["fixed", "changing"])
def test_a_chain_of_tiny_probabilities_is_possible(hidden):
    model = one_observation_model(
        [1, 1e-30], 50, prob=[[1, 0], [1, 1e-20]], reward=[[0, 7], [0, 7]], **hidden
    )
    weights, possible = smooth(*model, [paid(*[7] * 50)])
    assert possible.all()
    np.testing.assert_allclose(weights[0], np.tile([0, 1], (50, 1)), atol=1e-6)


def test_elimination_keeps_a_tiny_prior():
    model = one_observation_model([1, 1e-30, 3e-30], 1, prob=[[1]] * 3, reward=[[0], [7], [7]])
    weights, _ = smooth(*model, [paid(7)])
    np.testing.assert_allclose(weights[0, 0], [0, 0.25, 0.75], atol=1e-5)


def test_going_on_is_evidence_too():
    model = one_observation_model(
        [0.5, 0.5], 2, prob=[[0.5, 0.5], [1, 0]], terminated=[[False, True]] * 2
    )
    weights, _ = smooth(*model, [paid(0, 0), [Move(0, 0, 0, 0, True)]])
    np.testing.assert_allclose(weights[:, 0], [[0.2, 0.8], [1, 0]], atol=1e-6)


@both_loops
@pytest.mark.parametrize("kind", KINDS)
def test_an_impossible_history_is_reported(kind, vectorized):
    env, params = random_model(0, kind)
    real = max((path.moves for path in reference.paths(env, params)), key=len)
    forged = [real[0], real[1]._replace(reward=99.0), real[2]]
    weights, possible = smooth(env, params, [real, forged], vectorized)
    assert possible.tolist() == [True, False]
    np.testing.assert_array_equal(weights[1], 0)
