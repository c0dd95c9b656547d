"""The agent's updates against the plain version in `plain_a2c`."""

import jax
import numpy as np
import pytest

import hindsight_jax as hj
from hindsight_envs import Shopping
from hindsight_jax.neural.spans import Pace
from plain_a2c import PlainA2C
from small_networks import small

ENV, HORIZON, DISCOUNT = Shopping(2), 5, 0.9
SETTINGS = {
    "step_size": 0.01,
    "baseline_step_size": 0.03,
    "entropy_weight": 0.7,
    "entropy_steps": 30,
    "target_steps": 20,
}


def unpadded(agent, episodes):
    episodes = jax.device_get(episodes)
    for index, length in enumerate(episodes.lengths):
        states = jax.tree.map(lambda leaf: leaf[: length + 1, index], episodes.positions.state)  # noqa: B023
        assert list(states.time) == list(range(length + 1))
        assert states.terminated[-1] or length == HORIZON
        assert not states.terminated[:-1].any()
        yield {
            "obs": states.obs.tolist(),
            "states": ENV.state_index(states.obs, states.hidden).tolist(),
            "actions": episodes.moves.action[:length, index].tolist(),
            "rewards": episodes.moves.reward[:length, index].tolist(),
            "terminated": bool(states.terminated[-1]),
        }


@pytest.mark.parametrize(
    ("policy", "baseline", "td_lambda", "time_limit", "pace"),
    [
        ("recurrent", "history-state", 0.0, "terminal", Pace(tile=4, stride=1)),
        ("recurrent", "state", 1.0, "auto", Pace(tile=16, stride=2)),
        ("recurrent", "prior", 0.6, "bootstrap", Pace(tile=3, stride=1)),
        ("window-2", "history-state", 0.0, "auto", Pace(tile=4, stride=1)),
    ],
)
def test_updates_match_the_plain_version(policy, baseline, td_lambda, time_limit, pace):
    agent = hj.a2c(
        ENV,
        policy,
        baseline,
        networks=small(ENV),
        td_lambda=td_lambda,
        time_limit=time_limit,
        episodes_per_update=3,
        env_params=hj.FiniteParams(HORIZON, DISCOUNT),
        **SETTINGS,
    )
    state = jax.jit(agent.init)(jax.random.key(1))
    first = jax.tree.map(lambda leaf: np.asarray(leaf, float), state.params)
    plain = PlainA2C(
        first.policy,
        first.baseline.weights,
        window=agent.policy.window,
        start_token=ENV.start_token,
        bootstraps=time_limit != "terminal",
        td_lambda=td_lambda,
        discount=DISCOUNT,
        **SETTINGS,
    )

    @jax.jit
    def iterate(state):
        episodes = agent.play(state, pace)
        return episodes, *agent.learn(state, episodes, pace)

    endings = set()
    for _ in range(4):
        episodes, state, metrics = iterate(state)
        played = list(unpadded(agent, episodes))
        endings |= {episode["terminated"] for episode in played}
        advantages, gradient = plain.learn(played)
        ours = {"actor": state.params.policy, "critic": state.params.baseline.weights}
        jax.tree.map(lambda x, y: np.testing.assert_allclose(x, y, atol=2e-5), ours, plain.weights)
        expected = {
            "returns": [sum(each["rewards"]) for each in played],
            "discounted_returns": [np.polyval(each["rewards"][::-1], DISCOUNT) for each in played],
            "advantage_mse": [np.mean(each**2) for each in advantages],
            "squared_gradient_norm": sum(np.sum(leaf**2) for leaf in jax.tree.leaves(gradient)),
            "length": [len(each["actions"]) for each in played],
        }
        for name, values in expected.items():
            np.testing.assert_allclose(getattr(metrics, name), values, rtol=1e-4, atol=1e-5)
    # The episodes reached every branch: both endings, a stale target, and the entropy's floor.
    assert endings == {True, False}
    assert 1 < plain.copies < plain.updates
    assert plain.steps > SETTINGS["entropy_steps"]
