"""Loops tagged as one kernel: the tag is there where it can be, and absent where it cannot."""

import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest

import hindsight_jax as hj
from hindsight_envs import FourGridworld
from hindsight_jax import kernel
from hindsight_jax.plan import Plan


def tagged_calls(function, *arguments):
    return jax.jit(function).lower(*arguments).as_text().count("xla_cpu_small_call")


def segment_sums(terms, groups):
    return jax.ops.segment_sum(terms, groups, len(terms))


@pytest.mark.parametrize(
    ("body", "size", "is_tagged"),
    [
        (lambda x: x / x.sum(), 4095, True),
        (lambda x: x / x.sum(), 4096, False),
        (lambda x: jnp.cumsum(x) / x.max(), 300, True),
        (lambda x: x.at[jnp.array([0, 2, 2, 8, -1])].add(x[:5]), 8, True),
        (lambda x: x.at[jnp.array([7, 2, 9])].max(x[:3] + 1, mode="clip"), 8, True),
        (
            lambda x: jax.vmap(segment_sums)(x.reshape(2, 4), jnp.eye(2, 4, dtype=int)).ravel(),
            8,
            True,
        ),
        (lambda x: x.reshape(4, 2).at[jnp.array([0, 2])].add(1).ravel(), 8, False),
        (jnp.sort, 8, False),
        (lambda x: x + 1, 0, False),
    ],
)
def test_a_loop_gives_the_same_with_or_without_the_tag(body, size, is_tagged):
    def loop(fori, x, unread):
        return fori(3, lambda _, carry: (body(carry[0]), 0 * unread), (x, unread))[0]

    x = jnp.linspace(2, 1, size)
    ours = lambda x: loop(kernel.fori_loop, x, jnp.int32(1))  # noqa: E731
    plain = loop(lambda *arguments: jax.lax.fori_loop(0, *arguments), x, jnp.int32(1))
    assert tagged_calls(ours, x) == is_tagged
    np.testing.assert_allclose(jax.jit(ours)(x), plain, rtol=1e-5)
    np.testing.assert_allclose(jax.vmap(ours)(jnp.stack([x, x]))[1], plain, rtol=1e-5)


@pytest.mark.parametrize("baseline", hj.BASELINES)
def test_the_whole_cpu_schedule_is_one_kernel(baseline, monkeypatch):
    # One operation that the emitter lacks would cost a factor of three, and change no result.
    monkeypatch.setattr(kernel, "NotEmittableError", ())  # It is then not caught.
    plan = hj.plan_sweep(hj.reinforce(FourGridworld(), baseline=baseline), seeds=100, episodes=7)
    assert tagged_calls(lambda plan: plan.advance(Plan.start(plan), 100, 7), plan)


@pytest.mark.parametrize(
    "optimizer",
    [
        optax.adafactor,
        lambda size: optax.apply_if_finite(optax.rmsprop(size), 3),
        lambda size: optax.MultiSteps(optax.sgd(size), 2).gradient_transformation(),
        lambda size: optax.adamw(lambda count: size / (1 + count)),
    ],
)
def test_any_optimizer_trains_as_in_a_plain_loop(optimizer):
    params = hj.FiniteParams(max_steps_in_episode=6)
    env = FourGridworld("prize 3 prize 1\nS.G SxG")
    agent = hj.reinforce(env, optimizer=optimizer, env_params=params)
    state, step = agent.init(jax.random.key(0)), jax.jit(hj.Reinforce.step)
    for _ in range(10):
        state, _ = step(agent, state)
    assert state.params.policy.any()
    swept = hj.sweep(agent, seeds=1, episodes=10).params.policy[0]
    np.testing.assert_allclose(swept, state.params.policy, atol=1e-5)
