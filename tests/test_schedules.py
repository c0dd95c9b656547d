"""Both schedules against each other, and against a plain loop over `agent.step`."""

import itertools

import chex
import jax
import numpy as np
import optax
import pytest

import hindsight_jax as hj
from hindsight_envs import Fork, ForkPreordained, FourGridworld, HeavenHell, Traffic, TrafficMDP
from models import random_model

UPDATES = 10


def plain_loop(agent, seeds):
    def train(seed):
        state = agent.init(jax.random.key(seed))
        state, metrics = jax.lax.scan(lambda state, _: agent.step(state), state, length=UPDATES)
        return state.params, metrics

    return jax.jit(jax.vmap(train))(np.arange(seeds))


def assert_same(result, params, metrics, rounding=0):
    # With one episode a bin, equal lengths and returns mean equal draws.
    np.testing.assert_array_equal(result.curves.length, metrics.length)
    np.testing.assert_allclose(result.curves.returns, metrics.returns, rtol=0, atol=rounding)
    chex.assert_trees_all_close(*jax.device_get((result.params, params)), rtol=1e-5, atol=1e-5)
    for ours, theirs in zip(*map(jax.tree.leaves, (result.curves, metrics)), strict=True):
        np.testing.assert_allclose(ours, theirs, rtol=1e-4, atol=1e-5)


def assert_schedules_agree(agents, seeds=5, rounding=0, **arguments):
    cpu, accelerator = (
        hj.sweep(agents, seeds=seeds, episodes=UPDATES, schedule=schedule, **arguments)
        for schedule in ("cpu", "accelerator")
    )
    for ours, theirs in zip(cpu, accelerator, strict=True):
        assert not ours.diverged.any()
        assert_same(ours, theirs.params, theirs.curves, rounding)
    return cpu


def sgd_agent(env, *choices, **settings):
    return hj.reinforce(env, *choices, optimizer=optax.sgd, step_size=0.01, **settings)


@pytest.mark.parametrize(
    ("env", "first"),
    [(Fork(), 0), pytest.param(FourGridworld(), 1, marks=pytest.mark.slow)],
    ids=["changing", "fixed"],
)
def test_every_baseline_with_one_kind_of_hidden_part(env, first):
    """Each kind gets baselines that read the belief, the true state and the posterior."""
    pairs = zip(itertools.cycle(hj.POLICIES), list(hj.BASELINES)[first::2])
    assert_schedules_agree([sgd_agent(env, *pair) for pair in pairs])


@pytest.mark.slow
def test_the_other_environments():
    envs = [Traffic(), TrafficMDP(), ForkPreordained(), HeavenHell(1)]
    assert_schedules_agree(list(map(sgd_agent, envs)))


def test_more_runs_than_lanes_against_the_plain_loop(monkeypatch):
    monkeypatch.undo()  # with the ticks unrolled, as users have them
    agent = sgd_agent(FourGridworld())
    (result,) = assert_schedules_agree([agent], seeds=200)
    assert_same(result, *plain_loop(agent, 200))


@pytest.mark.parametrize(("kind", "horizon"), [("changing", 23), ("fixed", 170), ("fixed", 1)])
def test_horizons_that_ticks_do_not_divide(kind, horizon):
    env, params = random_model(5, kind, horizon=horizon)
    params.steps["terminated"][..., 1:] = False
    params.steps["terminated"][1] = False
    agent = sgd_agent(env, env_params=params)
    (result,) = assert_schedules_agree([agent])
    assert result.curves.length.max() == horizon
    assert_same(result, *plain_loop(agent, 5))


def test_large_tables_against_the_plain_loop():
    """Their ticks are a kernel of their own, and their logits a matrix product."""
    rng = np.random.default_rng(0)
    moves = rng.dirichlet(np.ones(4), (4, 4))
    env = hj.from_arrays(
        transitions=moves,
        observations=rng.dirichlet(np.ones(2), (4, 4)),
        rewards=rng.normal(size=(4, 4)),
        terminated=rng.random((4, 4)) < 0.3,
        horizon=7,
    )
    agent = hj.reinforce(env, optimizer=optax.sgd)
    step, state = jax.jit(hj.Reinforce.step), agent.init(jax.random.key(2))
    for _ in range(12):
        state, _ = step(agent, state)
    with pytest.MonkeyPatch.context() as patch:
        for module in ("schedules", "policies"):
            patch.setattr(f"hindsight_jax.{module}.LIBRARY_REDUCTION_SIZE", 1)
        swept = hj.sweep(agent, seeds=3, episodes=12)
    assert state.params.policy.any()
    np.testing.assert_allclose(swept.params.policy[2], state.params.policy, atol=1e-5)


@pytest.mark.slow
def test_merged_agents_keep_their_own_optimizers_and_settings():
    env, params = random_model(6, "fixed")
    clipped = lambda size: optax.chain(optax.clip_by_global_norm(0.1), optax.sgd(size, 0.9))  # noqa: E731
    agents = [
        hj.reinforce(env, optimizer=clipped, baseline_step_size=0.1, env_params=params),
        hj.reinforce(env, optimizer=optax.sgd, env_params=params.replace(discount=0.5)),
        hj.reinforce(env, optimizer=optax.sgd, baseline_step_size=0.3, env_params=params),
    ]
    assert hj.plan_sweep(agents, seeds=1, episodes=1, schedule="accelerator").groups == (
        (0, 2),
        (1,),
    )
    assert_schedules_agree(agents, step_size=[0.01, 0.1])
