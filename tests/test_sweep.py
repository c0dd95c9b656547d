from dataclasses import dataclass

import chex
import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest

import hindsight_jax as hj
from hindsight_envs import Fork, FourGridworld, Traffic, TrafficMDP
from hindsight_jax.baselines import PosteriorBaseline
from hindsight_jax.logs import Bins, Metrics, Tally, means
from hindsight_jax.runner import Batch
from models import one_observation_model, random_model

SCHEDULES = ["cpu", "accelerator"]


def small_agent(**settings):
    env, params = random_model(7, "fixed", horizon=6)
    return hj.reinforce(env, env_params=params, **settings)


def test_a_run_depends_on_its_seed_and_settings_alone():
    agent = hj.reinforce(FourGridworld())
    crowd = hj.sweep(agent, seeds=range(100, 0, -1), step_size=[0.1, 0.03], episodes=200)
    alone = hj.sweep(agent, seeds=[7], episodes=200)
    assert crowd.dims == ("step_size", "seed")
    assert crowd.coords["seed"][93] == 7
    chex.assert_trees_all_close(
        jax.tree.map(lambda x: np.asarray(x)[1, 93], (crowd.params, crowd.curves)),
        jax.tree.map(lambda x: np.asarray(x)[0], (alone.params, alone.curves)),
        rtol=1e-5,
        atol=1e-5,
    )
    assert len(np.unique(crowd.env_steps)) > 150


def test_grid_axes_come_in_the_order_given():
    grid = {"baseline_step_size": [0.0, 0.1, 0.2], "step_size": [0.1, 0.0]}
    result = hj.sweep(small_agent(), seeds=4, episodes=20, bins=5, **grid)
    assert result.curves.returns.shape == (3, 2, 4, 5)
    policy_moved, baseline_moved = (
        np.asarray(table).reshape(3, 2, -1).any(axis=-1) for table in result.params[:2]
    )
    assert policy_moved.tolist() == [[True, False]] * 3
    assert baseline_moved.tolist() == [[False] * 2, [True] * 2, [True] * 2]


def test_one_trace_serves_any_seeds_settings_and_equal_environment():
    traced = []

    @dataclass(frozen=True)
    class Counting(Traffic):
        def dynamics(self, *arguments):
            traced.append(None)
            return super().dynamics(*arguments)

    def traces_of_a_sweep(seeds, step_sizes, baseline_step_size):
        agent = hj.reinforce(Counting(), baseline_step_size=baseline_step_size)
        traced.clear()
        hj.sweep(agent, seeds=seeds, step_size=step_sizes, episodes=10)
        return len(traced)

    first = traces_of_a_sweep(3, [0.1, 0.2], 0.1)
    assert first > 0
    assert traces_of_a_sweep([4, 5, 9], np.array([1, 0]), 1) == 0
    # A larger grid is a new shape, but costs no more tracing than a small one.
    assert 0 < traces_of_a_sweep(30, np.linspace(0, 1, 10), 0.1) <= first


@pytest.mark.sharded
def test_a_sweep_can_be_jitted_and_mapped():
    agent = small_agent()

    def train(seeds, step_size):
        return hj.sweep(agent.replace(step_size=step_size), seeds=seeds, episodes=20).params

    seeds, step_sizes = jnp.arange(4), jnp.array([0.01, 0.1])
    direct = hj.sweep(agent, seeds=4, step_size=step_sizes, episodes=20).params
    jitted = jax.jit(chex.assert_max_traces(train, n=1))
    one_by_one = jax.tree.map(lambda *x: np.stack(x), *(jitted(seeds, s) for s in step_sizes))
    mapped = jax.vmap(train, (None, 0))(seeds, step_sizes)
    chex.assert_trees_all_close(*jax.device_get((direct, one_by_one, mapped)), atol=1e-5)


def test_an_agent_can_be_made_inside_jit():
    @jax.jit
    def train(step_size):
        return hj.sweep(hj.reinforce(Traffic(), step_size=step_size), seeds=2, episodes=3)

    assert train(0.1).env_steps.tolist() == [6, 6]


@pytest.mark.parametrize("schedule", SCHEDULES)
@pytest.mark.sharded
def test_chunks_and_devices_change_nothing(schedule):
    arguments = {"seeds": 7, "episodes": 53, "bins": 7, "schedule": schedule}
    plan = hj.plan_sweep(small_agent(), **arguments)
    assert len(plan.devices) == 3
    reported = []
    runner = hj.Runner(plan.replace(devices=plan.devices[:1]), reported.append)
    for until in (1, 8, 9, 30):
        runner.run_to(until)
    chunked, whole = jax.device_get((runner.finish()[0], hj.sweep(small_agent(), **arguments)))
    chex.assert_trees_all_close(chunked, whole, rtol=1e-6, atol=1e-6)
    assert reported == [1, 8, 9, 30, 53]


def test_bins_and_finals_are_means_of_the_episodes():
    each = hj.sweep(small_agent(), seeds=2, episodes=53)
    binned = hj.sweep(small_agent(), seeds=2, episodes=53, bins=7)
    assert binned.bins.ends.tolist() == [7, 15, 22, 30, 37, 45, 53]
    metrics = map(jax.tree.leaves, (each.curves, binned.curves, binned.final))
    for values, curve, final in zip(*metrics, strict=True):
        parts = np.split(np.asarray(values), binned.bins.ends[:-1], axis=1)
        np.testing.assert_allclose(curve.T, [part.mean(axis=1) for part in parts], atol=1e-5)
        np.testing.assert_allclose(final, values[:, -3:].mean(axis=1), atol=1e-5)
    np.testing.assert_array_equal(binned.env_steps, each.curves.length.sum(axis=1))


@pytest.mark.parametrize("schedule", SCHEDULES)
def test_a_budget_in_steps_ends_with_the_episode_that_reaches_it(schedule):
    each = hj.sweep(small_agent(), seeds=2, episodes=200, bins=200)
    result = hj.sweep(small_agent(), seeds=2, steps=200, bins=4, schedule=schedule)
    for seed in range(2):
        lengths, returns = np.array([each.curves.length[seed], each.curves.returns[seed]])
        ends = np.cumsum(lengths)
        begins = ends - lengths
        assert result.env_steps[seed] == ends[begins < 200][-1]
        expected = [returns[begins // 50 == index].mean() for index in range(4)]
        np.testing.assert_allclose(result.curves.returns[seed], expected, atol=1e-5)
        final = returns[(ends > 190) & (begins < 200)].mean()
        assert result.final.returns[seed] == pytest.approx(final, abs=1e-5)


def test_sums_stay_exact_where_float32_would_stall():
    count, metrics = 3_000_000, Metrics(0.1, 0.1, 0.1, 0.1, 1001, False)
    bins = Bins(count, "episodes", 1)
    tally = jax.lax.fori_loop(0, count, lambda _, tally: bins.record(tally, metrics), Tally.blank())
    assert means(tally.in_bin).returns == pytest.approx(0.1, rel=1e-6)
    assert np.asarray(tally.in_bin, np.int64)[:, 4].sum() == 1001 * count > 2**31


@dataclass(frozen=True)
class NeverClear(Traffic):
    def start(self, params):
        return hj.outcomes(obs=0, hidden=0)


@pytest.mark.sharded
def test_a_model_that_cannot_explain_an_episode_stops_the_sweep():
    agent = hj.reinforce(TrafficMDP(), hindsight=NeverClear())
    with pytest.raises(hj.ImpossibleHistoryError, match=r"TrafficMDP produced .* NeverClear"):
        hj.sweep(agent, seeds=2, episodes=20)
    with pytest.raises(hj.ImpossibleHistoryError):
        hj.Runner(hj.plan_sweep(agent, seeds=2, episodes=20)).finish()
    result = jax.jit(lambda: hj.sweep(agent, seeds=2, episodes=20))()
    assert np.isnan(result.final.returns).all()
    assert 0.2 < result.curves.impossible.mean() < 0.8


def test_a_diverged_run_is_flagged_and_spoils_no_other():
    result = hj.sweep(small_agent(optimizer=optax.sgd), seeds=3, step_size=[3e38, 0.1], episodes=50)
    assert result.diverged[0].any()
    assert not result.diverged[1].any()


def test_the_users_own_hindsight_fills_the_same_slot():
    @jax.tree_util.register_static
    class ReadsTheRoad:
        model = Traffic()

        def infer(self, key, trajectory):
            assert trajectory.at(0).hidden is None
            return hj.Posterior(jax.nn.one_hot(trajectory.at(0).next_obs - 1, 2), jnp.bool_(True))

    agents = [hj.reinforce(TrafficMDP(), hindsight=h) for h in (ReadsTheRoad(), Traffic())]
    own, exact = hj.sweep(agents, seeds=2, episodes=50)
    chex.assert_trees_all_close(*jax.device_get((own.params, exact.params)), atol=1e-6)


def test_float64_and_key_reuse_checks_are_supported():
    env, params = one_observation_model([0.5, 0.5], 3, prob=[[1.0]] * 2, reward=[[0.1], [0.2]])
    with jax.enable_x64(True), jax.debug_key_reuse(True):
        agent = hj.reinforce(env, baseline="two-timescale", env_params=params)
        for schedule in SCHEDULES:
            result = hj.sweep(agent, seeds=4, episodes=10, schedule=schedule)
            assert set(np.round(np.ravel(result.curves.returns), 12)) == {0.3, 0.6}


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"stepsize": [0.1]}, "Did you mean 'step_size'"),
        ({"step_size": [0.1, -1]}, "step_size must be a number from 0"),
        ({"step_size": [float("nan")]}, "step_size must be a number from 0"),
        ({"step_size": []}, "at least one number"),
        ({"seeds": 0}, "seeds must be from 1"),
        ({"seeds": 10**12}, "seeds must be from 1"),
        ({"seeds": range(10**12)}, "seeds must be from 1"),
        ({"seeds": []}, "seeds must be from 1"),
        ({"seeds": [1, 1]}, "seeds must differ"),
        ({"seeds": [0.5]}, "list of integers"),
        ({"seeds": [0, 2**32]}, "a seed must be from 0"),
        ({"episodes": 1e3}, "episodes must be an integer"),
        ({"episodes": 2**31}, "episodes must be from 1"),
        ({"steps": 10}, "either episodes or steps"),
        ({"schedule": "gpu"}, "unknown schedule"),
        ({"seeds": 10**6, "episodes": 1000, "bins": 1000}, "GiB"),
    ],
)
def test_bad_sweeps_are_refused(arguments, message):
    with pytest.raises(hj.InputError, match=message):
        hj.sweep(hj.reinforce(Traffic()), **{"seeds": 2, "episodes": 10, **arguments})


class Scaled(PosteriorBaseline):
    """The equality that it inherits ignores the scale."""

    def __init__(self, scale):
        super().__init__()
        self.scale = scale


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"baseline": Scaled(2)}, "every setting as a field"),
        ({"baseline": "Posterior"}, "Did you mean 'posterior'"),
        ({"policy": hj.Policy}, "a name or a Policy instance"),
        ({"optimizer": optax.adam(0.1)}, "function of the step size"),
        ({"step_size": [0.1, 0.2]}, r"pass step_size=\[...\] to sweep"),
        ({"hindsight": "Traffic"}, "a FiniteEnv or a Hindsight"),
        ({"hindsight": Fork()}, "5 observations"),
        ({"env_params": hj.FiniteParams(0)}, "horizon must be from 1"),
        ({"env_params": hj.FiniteParams(discount=1.5)}, "discount must be"),
    ],
)
def test_bad_agents_are_refused(arguments, message):
    with pytest.raises(hj.InputError, match=message):
        hj.reinforce(Traffic(), **arguments)


def test_a_hindsight_model_is_checked_with_the_parameters_given():
    env, params = random_model(0, "changing")
    _, faulty = random_model(0, "changing")
    faulty.steps["prob"][1, 2, 0] = 0.01
    with pytest.raises(hj.InputError, match="do not sum to 1"):
        hj.reinforce(env, env_params=params, hindsight=hj.ExactHindsight(env, faulty))


COLLECTIVES = ("all-reduce", "all-gather", "all-to-all", "collective-permute")


@pytest.mark.sharded
def test_no_device_waits_long_for_another(monkeypatch):
    """XLA aborts after a minute of that. A chunk has no waits, and a whole sweep short ones."""
    agent, size = hj.reinforce(Traffic()), {"seeds": 5, "episodes": 30}
    batch = Batch(hj.plan_sweep(agent, **size))
    assert len(batch.plan.devices) == 3
    assert not [name for name in COLLECTIVES for each in batch.programs if name in each.as_text()]
    batch.begin(range(5))
    batch.advance(30)
    monkeypatch.setattr("hindsight_jax.sweeps._stretch", lambda *_: 7)
    in_stretches = hj.sweep(agent, **size)
    np.testing.assert_array_equal(in_stretches.curves.returns, batch.results()[0].curves.returns)
    np.testing.assert_array_equal(in_stretches.params.policy, batch.results()[0].params.policy)
