from dataclasses import replace

import gymnax
import jax
import numpy as np
import pytest

import hindsight_jax as hj
from hindsight_envs import Fork, ForkPreordained, FourGridworld, HeavenHell, Traffic, TrafficMDP
from hindsight_jax.listing import list_episodes
from hindsight_jax.tabulating import tabulate
from models import random_model

NAMES = [
    "Traffic",
    "TrafficMDP",
    "Fork",
    "ForkPreordained",
    "FourGridworld",
    "HeavenHell-3",
    "GoodBad",
]


@pytest.mark.parametrize("name", NAMES)
def test_the_gymnax_interface(name):
    env, params = gymnax.make(name)
    assert env.name == name
    assert env == gymnax.make(name)[0]
    env.check(params)

    def move(state, key):
        action_key, step_key = jax.random.split(key)
        action = env.action_space(params).sample(action_key)
        obs, moved, reward, terminated, truncated, _ = env.step(step_key, state, action, params)
        valid = env.observation_space(params).contains(obs) & env.state_space(params).contains(
            moved
        )
        return moved, (
            valid & (env.get_obs(moved) == obs),
            reward,
            terminated | truncated,
            moved.time,
        )

    _, state = env.reset(jax.random.key(0), params)
    _, (valid, reward, done, time) = jax.lax.scan(
        move, state, jax.random.split(jax.random.key(1), 3000)
    )
    assert valid.all()
    assert reward.dtype == np.float32
    assert reward.min() < reward.max()
    np.testing.assert_array_equal(done, time == 0)


def test_a_time_limit_truncates_and_does_not_terminate():
    env, params = gymnax.make("FourGridworld")
    params, key = params.replace(max_steps_in_episode=1), jax.random.key(0)
    _, _, _, terminated, truncated, _ = env.step(key, env.reset(key, params)[1], 0, params)
    assert (terminated, truncated) == (False, True)


def test_gymnax_steps_follow_the_listed_probabilities():
    env, params = gymnax.make("Fork")

    def payoff(key):
        keys = jax.random.split(key, 3)
        state = env.step(keys[1], env.reset(keys[0], params)[1], 0, params)[1]
        return env.step(keys[2], state, 0, params)[2]

    values, counts = np.unique(
        jax.vmap(payoff)(jax.random.split(jax.random.key(0), 40_000)), return_counts=True
    )
    assert values.tolist() == [-100, 0, 100]
    np.testing.assert_allclose(counts / 40_000, [0.25, 0.5, 0.25], atol=0.01)


def value_with_full_sight(env, choose):
    start, table = tabulate(env, env.default_params)
    values = np.zeros((env.num_observations, env.num_hidden))
    for _ in range(100):
        later = env.default_params.discount * values[table.obs, table.hidden] * ~table.terminated
        values = choose((table.prob * (table.reward + later)).sum(axis=-1), axis=-1)
    return start.prob @ values[start.obs, start.hidden]


def test_gridworld_values():
    assert value_with_full_sight(FourGridworld(), np.max) == pytest.approx(12.5)
    assert value_with_full_sight(FourGridworld(), np.mean) == pytest.approx(-1.4490284, abs=1e-6)


def walk(env, hidden, actions):
    start, table = tabulate(env, env.default_params)
    obs, steps = start.obs[hidden], []
    for action in actions:
        case = (obs, hidden, action, 0)
        obs = table.obs[case]
        steps.append((obs, table.reward[case], table.terminated[case]))
    return map(list, zip(*steps, strict=True))


def test_gridworlds_of_different_sizes_and_starts():
    env = FourGridworld("prize 2.5\nSx#G\n....\n\nprize -1\nG\n.\nS")
    up, down, left, right = range(4)
    obs, rewards, ends = walk(env, 0, [left, right, up, right, down, down, right, right, up])
    assert obs == [0, 1, 1, 1, 5, 5, 6, 7, 3]
    assert rewards == [0, -5, 0, 0, 0, 0, 0, 0, 2.5]
    assert ends == [False] * 8 + [True]
    assert list(walk(env, 1, [right, up, up])) == [[8, 4, 0], [0, 0, -1], [False, False, True]]


@pytest.mark.parametrize("n", [1, 3, 4])
@pytest.mark.parametrize("side", [0, 1])
def test_heaven_and_hell_by_way_of_the_priest(n, side):
    env, (north, south, east, west) = HeavenHell(n), range(4)
    assert (env.num_states, env.num_observations) == (8 * n + 4, 4 * n + 4)
    to_fork = [south, *[east] * n, north, *[west] * n, *[north] * (n + 2)]
    for turn, exit_cell in ((west, 2 * n), (east, 3 * n)):
        obs, rewards, ends = walk(env, side, [*to_fork, *[turn] * n, south])
        assert obs[n] == obs[n + 1] == 4 * n + 1 + side
        assert obs[len(to_fork) - 1] == n
        assert obs[-2] == exit_cell
        assert rewards[-1] == (1 if (turn == east) == side else -1)
        assert not any(rewards[:-1] + ends[:-1])
        assert ends[-1]
    cells = [*range(4 * n + 2), 4 * n + 1, 0]
    states = env.state_index(np.arange(env.num_observations), side)
    assert states.tolist() == [side * (4 * n + 2) + cell for cell in cells]


@pytest.mark.parametrize(
    ("env", "time", "variances"),
    [
        (Traffic(), 0, [1, 0, 0]),
        (TrafficMDP(), 0, [1, 1, 1]),
        (Fork(), 0, [5000, 5000, 5000]),
        (Fork(), 1, [5000, 2500, 1250]),
        (ForkPreordained(), 0, [5000, 0, 0]),
        (ForkPreordained(), 1, [5000, 0, 0]),
    ],
)
def test_advantage_variances_of_prior_state_and_posterior(env, time, variances):
    listing = list_episodes(env)
    assert listing.prob.sum() == pytest.approx(1)
    baselines = (listing.prior_values(), listing.state_values(), listing.posterior_values())
    for values, variance in zip(baselines, variances, strict=True):
        advantages = (listing.steps.return_ - values)[:, time]
        assert np.cov(advantages, aweights=listing.prob, ddof=0) == pytest.approx(variance)
    assert not jax.config.jax_enable_x64


class ShortHeavenHell(HeavenHell):
    default_params = hj.FiniteParams(4, 0.99)


class ShortGridworld(FourGridworld):
    default_params = hj.FiniteParams(4)


@pytest.mark.parametrize(
    "env",
    [Traffic(), TrafficMDP(), Fork(), ForkPreordained(), ShortHeavenHell(1), ShortGridworld()],
)
def test_statistics_are_sufficient_and_the_smoother_agrees_with_the_listing(env):
    listing = list_episodes(env).smoothed(env)
    steps = jax.tree.map(lambda field: field[listing.running], listing.steps)
    statistics = np.asarray(jax.vmap(env.statistic)(steps.posterior))
    assert statistics.max() < env.num_statistics
    keys = np.column_stack([steps.obs, statistics])
    with_posteriors = np.column_stack([keys, steps.posterior.round(9)])
    assert len(np.unique(keys, axis=0)) == len(np.unique(with_posteriors, axis=0))
    whole = (*listing.history(4), listing.steps.terminated)
    counted = listing.conditional_mean(listing.steps.hidden[:, 1] == 0, *whole)
    np.testing.assert_allclose(listing.steps.posterior[:, 1, 0], counted, atol=1e-9)


@pytest.mark.parametrize(
    ("field", "value", "message"),
    [
        ("prob", 0.01, "do not sum to 1"),
        ("prob", np.nan, "do not sum to 1"),
        ("prob", [1.5, -0.5, 0], "negative probability"),
        ("obs", 2, "observation outside 0 to 1"),
        ("hidden", -1, "hidden value outside 0 to 2"),
        ("reward", np.inf, "not finite"),
    ],
)
def test_a_faulty_model_is_refused_with_the_state_and_action(field, value, message):
    env, params = random_model(0, "changing")
    params.steps[field][1, 2, 0] = value
    with pytest.raises(
        hj.InputError, match=f"observation 1, hidden value 2 and action 0.*{message}"
    ):
        hj.reinforce(env, env_params=params)


def test_faults_count_only_where_they_can_be_reached():
    env, params = random_model(0, "fixed")
    params.steps["prob"][:, 2] = 0
    hj.reinforce(env, env_params=replace(params, starts={"obs": 0, "hidden": 1}))
    with pytest.raises(hj.InputError, match="hidden value 2"):
        hj.reinforce(env, env_params=replace(params, starts={"obs": 0, "hidden": 2}))
    with pytest.raises(hj.InputError, match="start must give the hidden part"):
        hj.reinforce(env, env_params=replace(params, starts={"obs": 0}))


def test_a_start_without_the_hidden_part_is_named_wherever_it_is_read():
    env, params = random_model(0, "fixed")
    params = replace(params, starts={"obs": 0})
    trajectory = hj.Trajectory.of(hj.Step(*np.zeros((5, 1), int)))
    with pytest.raises(hj.InputError, match="start must give the hidden part"):
        env.reset(jax.random.key(0), params)
    with pytest.raises(hj.InputError, match="start must give the hidden part"):
        hj.ExactHindsight(env, params).infer(jax.random.key(0), trajectory)
