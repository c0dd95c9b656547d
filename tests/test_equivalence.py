"""Theorem 4's check, against the probabilities of listed histories; and preordained models."""

from collections import defaultdict

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import hindsight_jax as hj
import reference
from hindsight_envs import Fork, ForkPreordained, GoodBad, HeavenHell, Traffic, TrafficMDP
from models import random_arrays, random_model, written_out


def history_probs(arrays, horizon):
    probs = defaultdict(float)
    for path in reference.paths(*written_out(arrays, horizon)):
        probs[tuple(hj.equivalence.Event(*move[1:]) for move in path.moves)] += path.prob
    return probs


@given(st.integers(0, 10**6), st.sampled_from(["transitions", "observations", "rewards"]))
def test_the_history_shown_is_a_shortest_one_whose_probabilities_differ(seed, changed):
    ours = random_arrays(seed)
    theirs = ours | {changed: ours[changed].copy()}
    theirs[changed][1, 2] = random_arrays(seed + 1)[changed][1, 2]
    difference = hj.find_difference(hj.from_arrays(**ours), hj.from_arrays(**theirs), 3)
    agreeing = 3 if difference is None else len(difference.history) - 2
    if agreeing:
        assert history_probs(ours, agreeing) == pytest.approx(
            history_probs(theirs, agreeing), rel=1e-4
        )
    if difference is not None:
        _, *events = difference.history
        for arrays, stated in zip((ours, theirs), difference.probabilities, strict=True):
            before = history_probs(arrays, agreeing)[tuple(events[:-1])] if agreeing else 1
            assert history_probs(arrays, agreeing + 1)[tuple(events)] == pytest.approx(
                before * stated
            )
        assert difference.probabilities[0] != difference.probabilities[1]


@given(st.integers(0, 10**6))
def test_renumbering_the_states_changes_nothing(seed):
    arrays, order = random_arrays(seed, states=5), np.random.default_rng(seed).permutation(5)
    moved = {
        name: arrays[name][:, order][:, :, order]
        for name in ("transitions", "rewards", "terminated")
    }
    moved |= {"start": arrays["start"][order], "observations": arrays["observations"][:, order]}
    assert hj.find_difference(hj.from_arrays(**arrays), hj.from_arrays(**moved)) is None


def test_a_difference_counts_only_within_the_horizon():
    def corridor(prize):
        step = lambda cell, _: [hj.Outcome(1, min(cell + 1, 40), 0, prize * (cell == 40))]  # noqa: E731
        return hj.from_function(step, start={0: 1}, actions=["on"], name=f"Prize {prize}")

    assert hj.find_difference(corridor(1), corridor(2), 40) is None
    message = str(hj.find_difference(corridor(1), corridor(2), 41))
    assert message.endswith("[action on: reward 1, observation 0] is 1 in Prize 1 and 0 in Prize 2")


def test_the_papers_pairs():
    assert hj.find_difference(TrafficMDP(), Traffic()) is None
    assert hj.find_difference(Fork(), ForkPreordained()) is None
    assert len(hj.find_difference(HeavenHell(1), HeavenHell(2)).history) == 1
    with pytest.raises(hj.InputError, match="actions"):
        hj.find_difference(Fork(), GoodBad())


@pytest.mark.parametrize(
    ("env", "params", "steps"),
    [
        (GoodBad(), None, 3),
        (HeavenHell(1), None, None),
        (*random_model(0, "changing"), 1),
        (hj.from_arrays(**random_arrays(1)), None, 1),
    ],
)
def test_preordaining_changes_no_historys_probability(env, params, steps):
    assert hj.find_difference(env, hj.preordain(env, steps, params), params=(params, None)) is None


def test_preordaining_lets_hindsight_help_in_an_mdp():
    env = TrafficMDP()
    variances = [
        hj.analyze(model).monte_carlo["posterior"].advantage_variance.value[0]
        for model in (env, hj.preordain(env))
    ]
    assert variances == pytest.approx([1, 0])
    agents = [hj.reinforce(env, hindsight=model) for model in (None, hj.preordain(env))]
    own, helped = (each.final.advantage_mse for each in hj.sweep(agents, seeds=3, episodes=3000))
    assert helped.max() < 1e-3 < 0.4 < own.min()


def test_too_much_luck_is_refused():
    with pytest.raises(hj.InputError, match="2 kinds of luck"):
        hj.preordain(GoodBad(), 50)
