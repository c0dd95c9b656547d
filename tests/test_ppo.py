"""The ppo agent against the plain version in `plain_ppo`, and the faults known from other PPOs."""

import copy
import itertools
from dataclasses import dataclass
from functools import cache

import chex
import gymnax
import jax
import numpy as np
import optax
import pytest
from flax import struct
from gymnax.environments import spaces
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

import hindsight_jax as hj
from hindsight_envs import Shopping
from hindsight_jax.actions import Gaussian
from hindsight_jax.layers import GRU, MLP
from hindsight_jax.logs import Bins, Metrics, Tally
from hindsight_jax.neural.spans import Pace
from plain_ppo import PlainPPO, episodes_in
from small_networks import randomised, small

ENV, HORIZON, DISCOUNT = Shopping(2), 5, 0.9
SETTINGS = {
    "step_size": 0.3,
    "baseline_step_size": 0.1,
    "entropy_weight": 0.05,
    "td_lambda": 0.7,
    "clip_range": 0.1,
    "max_gradient_norm": 0.8,
    "value_weight": 0.6,
}
AGENT = hj.ppo(
    ENV,
    baseline="history-state",
    networks=small(ENV),
    optimizer=optax.sgd,
    env_params=hj.FiniteParams(HORIZON, DISCOUNT),
    **{"num_envs": 2, "rollout_steps": 7, "epochs": 2, "minibatches": 2} | SETTINGS,
)


@jax.jit
def iterate(agent, state):
    playing, rollout = agent.play(state, Pace(tile=1, stride=1, block_tile=3))  # several tiles
    return rollout, *agent.learn(state, playing, rollout)


@cache
def first_state(shared_trunk=False):
    agent = AGENT.replace(shared_trunk=shared_trunk)
    state, params = jax.jit(agent.init)(jax.random.key(0)), randomised(agent)
    # A policy that buys often, so that some episodes end before the limit.
    policy = jax.tree.map(lambda leaf: leaf / 2, params.policy)
    policy["head"]["output"]["bias"][-1] = 1
    return state._replace(params=params._replace(policy=policy))


def with_settings(**settings):
    return AGENT.replace(**jax.tree.map(np.float32, settings))


def plain_version(state):
    actor, (critic, _), _ = jax.tree.map(lambda leaf: np.asarray(leaf, float), state.params)
    return PlainPPO(actor, critic, start_token=ENV.start_token, discount=DISCOUNT, **SETTINGS)


def steps_of(rollout):
    experience = jax.device_get(rollout.played.experience)
    now, after = experience.state, experience.next_state
    fields = {
        **{"time": now.time, "obs": now.obs, "state": ENV.state_index(now.obs, now.hidden)},
        **{"next_obs": after.obs, "next_state": ENV.state_index(after.obs, after.hidden)},
        **{"terminated": after.terminated, "action": experience.next.action},
        **{"reward": experience.next.reward, "logits": rollout.played.moves.logits},
    }
    fields = jax.device_get(fields)
    return [
        [{key: each[t, column] for key, each in fields.items()} for t in np.flatnonzero(is_step)]
        for column, is_step in enumerate(experience.steps.is_real.T)
    ]


@pytest.mark.parametrize("shared_trunk", [False, True])
def test_an_update_matches_the_plain_version(shared_trunk):
    first = first_state(True) if shared_trunk else first_state()
    assert bool(first.params.baseline.weights["history"]) != shared_trunk
    rollout, state, _ = iterate(AGENT.replace(shared_trunk=shared_trunk), first)
    columns, start = steps_of(rollout), plain_version(first)
    start.assess(columns, float(state.params.baseline.unit))
    ours, gaps = {"actor": state.params.policy, "critic": state.params.baseline.weights}, []
    # Each epoch takes the two environments in an order of its own.
    for first, second in itertools.product([(0, 1), (1, 0)], repeat=2):
        ratios = (plain := copy.deepcopy(start)).learn(columns, first + second)
        assert abs(ratios - 1).max() > SETTINGS["clip_range"]
        misses = jax.tree.map(lambda x, y: abs(np.asarray(x) - y).max(), ours, plain.weights)
        gaps.append(max(jax.tree.leaves(misses)))
    assert sorted(gaps)[0] < 1e-5 < 1e-3 < sorted(gaps)[1]


def test_episodes_go_on_across_rollouts_and_end_as_they_should():
    """The plain version knows of no resets: it reads every episode from its own start."""
    agent, plain = with_settings(step_size=0, baseline_step_size=0), plain_version(first_state())
    state, columns, logged = first_state(), [[], []], [[], []]
    for _ in range(8):
        rollout, state, metrics = iterate(agent, state)
        metrics = jax.device_get(metrics)
        for index, steps in enumerate(steps_of(rollout)):
            columns[index] += steps
            ends = [row for row in np.flatnonzero(metrics.length) if row % 2 == index]
            logged[index] += [
                [each[row] for each in (*metrics[:3], metrics.length)] for row in ends
            ]
        plain.assess(columns, float(state.params.baseline.unit))
    endings, unfinished = set(), 0
    for column, found in zip(columns, logged, strict=True):
        expected = []
        for episode in episodes_in(column):
            steps, rewards = episode["steps"], episode["rewards"]
            assert [step["time"] for step in steps] == list(range(len(steps)))
            logits = np.squeeze(plain.outputs("actor", episode)[:-1], -1)
            np.testing.assert_allclose([step["logits"] for step in steps], logits, atol=1e-5)
            if steps[-1]["terminated"] or len(steps) == HORIZON:
                endings.add(bool(steps[-1]["terminated"]))
                error = np.mean([step["error"] for step in steps])
                expected.append(
                    [sum(rewards), np.polyval(rewards[::-1], DISCOUNT), error, len(steps)]
                )
            else:
                unfinished += len(steps)
        np.testing.assert_allclose(found, expected, rtol=1e-4, atol=1e-4)
    assert endings == {True, False}
    assert agent.unfinished_steps(state) == unfinished > 0
    assert state.progress[1] + unfinished == sum(map(len, columns))


def test_the_first_ratio_is_one_in_the_middle_of_episodes():
    """Were it not, a narrow clip would take away part of the gradient."""
    state = iterate(AGENT, first_state())[1]
    assert state.playing.position.seen.time.any()
    narrow, wide = (
        iterate(with_settings(step_size=0, clip_range=clip), state)[2]
        .squared_gradient_norm[0]
        .item()
        for clip in (1e-5, 10)
    )
    assert narrow == pytest.approx(wide, rel=1e-6) and wide > 0.01


@pytest.mark.parametrize(
    ("policy", "baseline"), [("recurrent", "state"), ("window-2", "counterfactual")]
)
def test_any_critic_can_share_the_trunk(policy, baseline):
    agent = hj.ppo(ENV, policy, baseline, networks=small(ENV), shared_trunk=True)
    state = jax.eval_shape(agent.init, jax.random.key(0))
    assert not state.params.baseline.weights["history"]
    assert jax.eval_shape(agent.step, state)[0] == state


def test_counters_neither_overflow_nor_stall():
    late = first_state()._replace(
        number=np.uint32(2**31 - 3), progress=np.int32([2**31 - 2, 2**30])
    )
    _, state, metrics = iterate(AGENT, late)
    assert int(state.number) == 2**31 + 11
    assert state.progress.tolist() == [2**31 - 1, 2**30 + metrics.length.sum()]


def test_step_sizes_fall_to_their_floor_over_the_budget():
    halfway = first_state()._replace(progress=np.int32([0, 500]))
    falling = with_settings(step_size_floor=0.2).for_run_of(Bins(1000, "steps", 1))
    lower = with_settings(step_size=0.6 * 0.3, baseline_step_size=0.6 * 0.1)
    weights = [iterate(agent, halfway)[1].params for agent in (falling, lower)]
    chex.assert_trees_all_close(*jax.device_get(weights), atol=1e-6)


def test_a_step_reuses_no_key_and_keeps_its_types():
    env = gymnax.make("Pendulum-v1")[0]
    with jax.debug_key_reuse(True), jax.enable_x64(True):
        agent = hj.ppo(env, "window-2", "two-timescale+latent")
        state = jax.eval_shape(agent.init, jax.random.key(0))
        # Weak types count too, since one that changed would compile the step again.
        assert jax.eval_shape(agent.step, state)[0] == state


def test_memory_does_not_grow_with_the_length_of_training():
    short, long = (hj.plan_sweep(AGENT, seeds=1, steps=steps) for steps in (10**4, 10**9))
    shapes = [jax.tree.leaves(jax.eval_shape(plan.start)) for plan in (short, long)]
    assert shapes[0] == shapes[1]


@cache
def recorders(unit):
    bins = Bins(60, unit, 6)
    return jax.jit(bins.record), jax.jit(bins.record_all)


@given(
    st.sampled_from(["episodes", "steps"]), st.lists(st.integers(0, 10), min_size=72, max_size=72)
)
def test_recording_many_episodes_is_recording_each(unit, lengths):
    record, record_all = recorders(unit)
    lengths = np.int32(lengths)
    metrics = Metrics(*np.float32(np.arange(4)[:, None] + np.arange(72)), lengths, lengths == 3)
    tally = ours = Tally.blank()
    binned, all_binned = np.zeros((2, 6, *tally.in_bin.shape), "f4")
    for index in np.flatnonzero(lengths):
        tally = record(tally, jax.tree.map(lambda each: each[index], metrics))  # noqa: B023
        binned[tally.bin] = tally.in_bin
    for part in np.split(np.arange(72), 3):
        ours, all_binned = record_all(ours, all_binned, jax.tree.map(lambda x: x[part], metrics))  # noqa: B023
    chex.assert_trees_all_equal(*jax.device_get(((ours, all_binned), (tally, binned))))


def test_continuous_actions_are_normal_and_clipped_only_as_applied():
    actions = Gaussian((2,), (0.0, -np.inf), (4.0, np.inf))
    outputs = np.array([[0.5, -1.0], np.log([0.5, 2.0])], "f4")

    def draw(key):
        action = actions.draw(outputs, key)
        return action, actions.applied(action), actions.log_prob(outputs, action)

    drawn, applied, log_probs = jax.device_get(
        jax.jit(jax.vmap(draw))(jax.random.split(jax.random.key(0), 5000))
    )
    normal = stats.norm([0.5, -1], [0.5, 2])
    assert stats.kstest(normal.cdf(drawn).ravel(), "uniform").pvalue > 0.01
    np.testing.assert_allclose(log_probs, normal.logpdf(drawn).sum(axis=1), atol=1e-4)
    np.testing.assert_allclose(
        applied, np.c_[np.clip(2 + 2 * drawn[:, 0], 0, 4), drawn[:, 1]], atol=1e-6
    )
    assert actions.entropy(outputs) == pytest.approx(normal.entropy().sum(), rel=1e-5)


@struct.dataclass
class Target:
    time: jax.Array
    place: jax.Array
    terminated: jax.Array


@struct.dataclass
class Stakes(hj.FiniteParams):
    scale: float = 1.0


@dataclass(frozen=True)
class Aim(hj.Environment):
    """One throw, at 13 or 17. A first, random policy misses by about 3.6."""

    num_actions = 1

    def draw_start(self, chance, params):
        return Target(0, jax.random.rademacher(chance, (), float), False)

    def draw_step(self, chance, state, action, params):
        miss = abs(action[0] - 15 - 2 * state.place)
        return Target(state.time + 1, state.place, True), -params.scale * miss

    def get_obs(self, state, params=None, key=None):
        return state.place

    def observation_space(self, params=None):
        return spaces.Box(-1, 1, ())

    def action_space(self, params=None):
        return spaces.Box(10, 20, (1,))


@pytest.mark.slow
def test_continuous_actions_are_learned_at_any_scale_of_rewards():
    networks = hj.Networks(cell=GRU(4), actor=MLP((8,)), critic=MLP((8,)))
    agent = hj.ppo(Aim(), networks=networks, step_size=0.01, rollout_steps=32, env_params=Stakes(1))
    scales = np.array([1e-4, 1, 1e4])
    result = hj.sweep(agent, seeds=1, steps=15_000, env_scale=scales)
    misses = -result.curves.returns[:, 0] / scales[:, None]
    assert misses[:, 0].min() > 3 and misses[:, -1].max() < 0.6


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"num_envs": 6}, r"minibatches \(4\) must divide num_envs \(6\)"),
        ({"num_envs": 2**20}, "num_envs must be from"),
        ({"rollout_steps": 0}, "rollout_steps"),
        ({"epochs": 1.5}, "epochs must be an integer"),
        ({"step_size_floor": 2}, "from 0 to 1"),
        ({"max_gradient_norm": 0}, "would stop learning"),
        ({"policy": "belief"}, "recurrent, or window-K"),
    ],
)
def test_bad_settings_are_refused(settings, message):
    with pytest.raises(hj.InputError, match=message):
        hj.ppo(ENV, **settings)
