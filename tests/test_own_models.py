"""Models from functions and arrays: their checks, their inference and their training."""

from functools import reduce

import jax
import numpy as np
import optax
import pytest

import hindsight_jax as hj
import reference
from hindsight_jax.filtering import exact_filter
from hindsight_jax.hindsight import run_filter
from models import TIGER, Remembering, random_arrays, written_out
from test_schedules import assert_same, assert_schedules_agree, plain_loop, sgd_agent

SIDES = ("left", "right")


def tiger_step(side, action):
    for heard in SIDES:
        if action == "listen":
            yield hj.Outcome(0.85 if heard == side else 0.15, side, heard, reward=-1)
        else:
            reward = -100 if action == side else 10
            yield from (hj.Outcome(0.25, later, heard, reward) for later in SIDES)


def tiger(step=tiger_step, **changes):
    settings = {"start": dict.fromkeys(SIDES, 0.5), "actions": ["listen", *SIDES]}
    return hj.from_function(step, **settings | changes)


def test_a_function_arrays_and_a_file_give_the_same_tiger(tmp_path):
    even = np.full((2, 2), 0.5)
    from_arrays = hj.from_arrays(
        transitions=[np.eye(2), even, even],
        observations=[[[0.85, 0.15], [0.15, 0.85]], even, even],
        rewards=[[-1, -1], [-100, 10], [10, -100]],
    )
    (path := tmp_path / "tiger.POMDP").write_text(TIGER)
    assert hj.find_difference(tiger(), from_arrays) is None
    assert hj.find_difference(tiger(), hj.read_pomdp(path)) is None
    assert tiger() == tiger() != tiger(discount=0.5)


def as_function(arrays, **settings):
    _, params = written_out(arrays)

    def step(state, action):
        keys = ("prob", "hidden", "obs", "reward", "terminated")
        return map(hj.Outcome, *(params.steps[key][0, state, action] for key in keys), strict=True)

    actions, *_, observations = map(range, arrays["rewards"].shape)
    start = dict(enumerate(arrays["start"]))
    return hj.from_function(
        step, start=start, actions=actions, observations=observations, **settings
    )


@pytest.fixture
def shared_rows(monkeypatch):
    """Small models share equal rows only if made to."""
    monkeypatch.setattr("hindsight_jax.models.factors._FEW_MOVES", -1)


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.usefixtures("shared_rows")
def test_beliefs_and_posteriors_match_the_enumeration(seed):
    arrays = random_arrays(seed, by_state_left=seed == 1)
    if seed == 3:  # The second action resets from every state, and pays by the state.
        arrays["transitions"][1], arrays["terminated"][1] = arrays["start"], False
        arrays["rewards"][1] = np.array([0, 1, 1])[:, None, None]
    env = as_function(arrays) if seed == 2 else hj.from_arrays(**arrays)
    assert env.num_hidden == 3
    listed, params = written_out(arrays)
    paths = reference.paths(listed, params)
    posteriors, beliefs = reference.posteriors(listed, paths), reference.beliefs(listed, paths)
    own = exact_filter(env, env.default_params, env.rewards_are_seen)

    def infer(steps, length):
        trajectory, times = hj.Trajectory.of(steps, length), np.arange(3)
        posterior = hj.ExactHindsight(env).infer(jax.random.key(0), trajectory)
        carries = jax.vmap(run_filter(own, trajectory).at)(times).filtered
        return jax.vmap(posterior.at)(times), jax.vmap(own.belief)(carries)

    found = jax.jit(jax.vmap(infer))(*reference.stack([path.moves for path in paths], 3))
    for path, posterior, belief in zip(paths, *jax.device_get(found), strict=True):
        np.testing.assert_allclose(posterior[: len(path.moves)], posteriors[path.moves], atol=1e-5)
        np.testing.assert_allclose(belief[: len(path.moves)], beliefs(path), atol=1e-5)


@pytest.mark.usefixtures("shared_rows")
def test_many_pools_of_equal_rows_match_dense_smoothing():
    """With this many states, sums by group are scatters, which a CPU's kernel has as loops."""
    rng, states, length = np.random.default_rng(0), 40, 6
    moves = rng.dirichlet(np.full(states, 0.3), (3, states))
    moves[0], moves[1, 5:12] = moves[0, rng.integers(25, size=states)], moves[1, 30]
    shown, first = rng.dirichlet(np.ones(3), (3, states)), rng.dirichlet(np.ones(states))
    env = hj.from_arrays(transitions=moves, observations=shown, rewards=[[0]], start=first)
    actions, seen = np.arange(length) % 3, rng.integers(3, size=length)
    links = [
        moves[action] * shown[action, :, obs] for action, obs in zip(actions, seen, strict=True)
    ]
    alphas = [reduce(np.matmul, links[:time], first) for time in range(length)]
    joint = np.array([alphas[t] * reduce(np.matmul, links[t:]).sum(axis=1) for t in range(length)])
    steps = hj.Step(np.r_[3, seen[:-1]], actions, np.zeros(length), seen, np.zeros(length, bool))
    infer = jax.jit(lambda steps: hj.ExactHindsight(env).infer(None, hj.Trajectory.of(steps)))
    np.testing.assert_allclose(infer(steps).weights, joint / joint[0].sum(), atol=1e-6)


def test_gymnax_steps_follow_the_arrays():
    arrays = random_arrays(0, states=7, observations=3, ends=False)
    env, count = hj.from_arrays(**arrays), 200_000

    def step(key):
        keys = jax.random.split(key)
        _, state = env.reset(keys[0], env.default_params)
        obs, reached, reward, *_ = env.step(keys[1], state, 1, env.default_params)
        return (state.hidden, reached.hidden, obs), reward

    drawn, rewards = jax.device_get(
        jax.jit(jax.vmap(step))(jax.random.split(jax.random.key(0), count))
    )
    counts = np.zeros((7, 7, 3))
    np.add.at(counts, drawn, 1)
    prob = np.einsum(
        "s,sn,no->sno", arrays["start"], arrays["transitions"][1], arrays["observations"][1]
    )
    assert np.all(abs(counts - count * prob) <= 4.5 * np.sqrt(count * prob))
    np.testing.assert_array_equal(rewards, arrays["rewards"][1][drawn])


@pytest.mark.usefixtures("shared_rows")
@pytest.mark.slow
def test_a_memory_and_a_belief_on_both_schedules():
    env = hj.from_arrays(**random_arrays(5), horizon=12)
    agents = [sgd_agent(env, Remembering()), sgd_agent(env, "belief", "state")]
    assert_same(assert_schedules_agree(agents)[0], *plain_loop(agents[0], 5))


@pytest.mark.slow
def test_every_kind_of_baseline_learns_on_a_table():
    env = hj.from_arrays(**random_arrays(5), horizon=3)
    names = ("none", "prior", "state", "two-timescale", "optimal")
    agents = [hj.reinforce(env, "reactive", name, step_size=0) for name in names]
    results = hj.sweep(agents, seeds=3, episodes=4000)
    unaided, *aided = (each.final.advantage_mse.mean() for each in results)
    assert max(aided) < 0.9 * unaided


def test_the_sampled_gradient_of_a_policy_with_memory_is_the_exact_one():
    env = hj.from_arrays(**random_arrays(6), horizon=4, discount=0.9)
    agent = hj.reinforce(env, Remembering(), optimizer=optax.sgd, step_size=1)
    keys = jax.random.split(jax.random.key(0), 200_000)
    samples = np.asarray(
        jax.jit(jax.vmap(lambda key: agent.step(agent.init(key))[0].params.policy))(keys), float
    )
    analysis = hj.analyze(env, Remembering())
    np.testing.assert_allclose(samples.mean(axis=0), analysis.gradient.value, atol=0.01)
    # The baseline's table starts at zero.
    variance = analysis.monte_carlo["none"].gradient_variance.value
    assert samples.var(axis=0).sum() == pytest.approx(variance, rel=0.03)


def test_where_only_rewards_tell_the_policy_stays_at_chance_and_the_posterior_is_certain(tmp_path):
    (path := tmp_path / "guess.POMDP").write_text(
        "discount: 1 states: 2 actions: 2 observations: 1 T: * identity O: * uniform "
        "R: 0 : 0 : * : * 1 R: 1 : 1 : * : * 1"
    )
    env = hj.read_pomdp(path, horizon=10)
    result = jax.device_get(hj.sweep(hj.reinforce(env), seeds=8, episodes=4000))
    assert result.final.returns.mean() == pytest.approx(5, abs=0.5)
    assert hj.evaluate(
        env, "belief", result.params.policy[0]
    ).expected_return.value == pytest.approx(5)
    steps = hj.Step(*np.array([[1], [0], [0], [0], [0]]))  # Action 0 pays nothing.
    posterior = hj.ExactHindsight(env).infer(jax.random.key(0), hj.Trajectory.of(steps))
    assert posterior.at(0).tolist() == [0, 1]


@pytest.mark.parametrize(
    ("given", "message"),
    [
        ([hj.Outcome(0.9, "left", "left")], "sum to 0.9, not 1"),
        ([], "sum to 0, not 1"),
        (None, "must give a list"),
        (hj.Outcome(1, "left", "left"), "must give a list"),
        ([(1, "left", "left")], "not a hj.Outcome"),
        ([hj.Outcome(-1, "left", "left"), hj.Outcome(2, "left", "left")], "probability is not"),
        ([hj.Outcome(1, ["left"], "left")], "cannot be hashed"),
        ([hj.Outcome(1, "left", "left", np.nan)], "reward is not"),
        ([hj.Outcome(1, "left", "left", 0, "no")], "neither true nor false"),
        ([hj.Outcome(1, "left", "growl")], "not among `observations`"),
    ],
)
def test_a_faulty_function_is_refused_with_the_state_and_action(given, message):
    def step(side, action):
        return given if (side, action) == ("right", "listen") else tiger_step(side, action)

    with pytest.raises(hj.InputError, match=f"state 'right' with action 'listen'.*{message}"):
        tiger(step, observations=SIDES)


def test_a_functions_own_error_gets_the_state_and_action():
    with pytest.raises(KeyError, match="state 'right' with action 'listen'"):
        tiger(lambda side, action: {"left": tiger_step}[side](side, action))


def test_a_function_with_endless_states_is_refused(monkeypatch):
    monkeypatch.setattr("hindsight_jax.models.table_env.MAX_LABELS", 100)
    with pytest.raises(hj.InputError, match="number of states"):
        hj.from_function(lambda n, _: [hj.Outcome(1, n + 1, 0)], start={0: 1}, actions=[0])


@pytest.mark.parametrize(
    ("name", "value", "message"),
    [
        ("transitions", 0.5, "transitions, action 1, state 2, does not sum to 1"),
        (
            "transitions",
            np.nan,
            "transitions, action 1, state 2, next state 0, is not a probability",
        ),
        ("observations", -1, "observations, action 1, next state 2, observation 0, is not a"),
        (
            "rewards",
            np.inf,
            "rewards, action 1, state 2, next state 0, observation 0, is not within",
        ),
    ],
)
def test_faulty_arrays_are_refused_with_the_state_and_action(name, value, message):
    arrays = random_arrays(0)
    arrays[name][1, 2] = value
    with pytest.raises(hj.InputError, match=message):
        hj.from_arrays(**arrays)


@pytest.mark.parametrize("name", ["start", "transitions", "observations", "rewards", "terminated"])
def test_arrays_with_their_axes_in_another_order_are_refused(name):
    arrays = random_arrays(0)
    arrays[name] = arrays[name].swapaxes(0, 1) if name != "start" else [1, 0]
    with pytest.raises(hj.InputError, match=f"{name} must"):
        hj.from_arrays(**arrays)
