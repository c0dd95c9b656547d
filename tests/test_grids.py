"""Grids over any setting, batches, users' own metrics, and lowering for accelerators."""

import re
from dataclasses import dataclass
from functools import partial

import chex
import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest
from flax import struct

import hindsight_jax as hj
from hindsight_envs import FourGridworld, GoodBad, Traffic
from hindsight_jax.baselines import PosteriorBaseline
from hindsight_jax.batches import bytes_per_run
from hindsight_jax.plan import Plan


@struct.dataclass
class Stakes(hj.FiniteParams):
    prize: float = 1
    best: int = 0


@dataclass(frozen=True)
class Guess(hj.FiniteEnv):
    """The best action pays the prize, with some chance."""

    chance: float = 0.5
    num_actions: int = 2

    num_observations = 1
    num_hidden = 1
    default_params = Stakes(max_steps_in_episode=3)

    def start(self, params):
        return hj.outcomes(obs=0, hidden=0)

    def dynamics(self, obs, hidden, action, params):
        reward = jnp.array([params.prize * (action == params.best), 0])
        return hj.outcomes(prob=[self.chance, 1 - self.chance], obs=0, reward=reward)


@dataclass(frozen=True)
class Shrunk(PosteriorBaseline):
    scale: float = 1.0

    def predict(self, task, weights, step):
        return self.scale * super().predict(task, weights, step)


@dataclass(frozen=True)
class Branching(Guess):
    def dynamics(self, obs, hidden, action, params):
        return hj.outcomes(obs=0, reward=1.0 if self.chance > 0.5 else 0.0)


def test_what_can_be_swept():
    assert set(hj.sweepable(hj.reinforce(Guess(), baseline=Shrunk(), optimizer=optax.sgd))) == {
        *("step_size", "baseline_step_size", "discount"),
        *("env_chance", "env_prize", "env_best", "baseline_scale", "optimizer_momentum"),
    }


@pytest.mark.parametrize("schedule", ["cpu", "accelerator"])
def test_a_point_of_a_grid_equals_the_agent_made_with_those_settings(schedule):
    grid = {
        "env_chance": [0.25, 0.75],
        "env_prize": [2.5, 1],
        "env_best": [0, 1],
        "discount": [0.5, 1],
        "optimizer_b1": [0.9, 0.25],
        "baseline_scale": [0.5, 1],
    }
    agents = [hj.reinforce(Guess(), baseline=each) for each in ("none", Shrunk())]
    without, swept = jax.device_get(
        hj.sweep(agents, seeds=[4], episodes=30, bins=30, schedule=schedule, **grid)
    )
    agent = hj.reinforce(
        Guess(chance=0.75),
        baseline=Shrunk(scale=0.5),
        optimizer=partial(optax.adam, b1=0.25),
        env_params=Stakes(3, discount=0.5, prize=2.5, best=1),
    )
    start = agent.init(jax.random.key(4))
    state, metrics = jax.lax.scan(lambda state, _: agent.step(state), start, length=30)
    found = jax.tree.map(lambda leaf: leaf[1, 0, 1, 0, 1, 0, 0], (swept.params, swept.curves))
    chex.assert_trees_all_close(found, jax.device_get((state.params, metrics)), atol=1e-4)
    for axis in range(len(grid)):
        assert np.diff(swept.final.squared_gradient_norm, axis=axis).any()
    np.testing.assert_array_equal(*np.moveaxis(without.params.policy, 5, 0))


@pytest.mark.parametrize(
    ("grid", "message"),
    [
        ({"chance": [0.1]}, "Did you mean 'env_chance'"),
        ({"optimiser_b1": [0.1]}, "Did you mean 'optimizer_b1'"),
        ({"env_num_actions": [2]}, "unknown setting"),
        ({"horizon": [2, 3]}, "horizon sizes arrays"),
        ({"env_chance": [0.5, 1.5]}, "with env_chance = 1.5: .* negative probability"),
        ({"env_best": [0.5]}, "must be an integer"),
        ({"env_prize": [1, "2"]}, "must be a number within .* not '2'"),
        ({"env_prize": [1e39]}, "must be a number within"),
        ({"env_prize": [[1, 2]]}, "a flat list"),
        ({"discount": [0.9, 99]}, "discount must be a number from 0 to 1"),
        ({"optimizer_b2": [0.9, 1]}, "must be below 1"),
        ({"optimizer_eps": [-1]}, "from 0"),
        ({"env_prize": range(200), "env_chance": np.linspace(0, 1, 200)}, "environment settings"),
        ({"memory": -1}, "memory must be"),
        ({"devices": ["cpu"]}, "devices must be"),
    ],
)
def test_impossible_grids_are_refused(grid, message):
    with pytest.raises(hj.InputError, match=message):
        hj.plan_sweep(hj.reinforce(Guess()), seeds=2, episodes=1, **grid)


def test_a_setting_that_python_branches_on_is_refused():
    with pytest.raises(hj.InputError, match="env_chance cannot be swept"):
        hj.plan_sweep(hj.reinforce(Branching()), seeds=2, episodes=1, env_chance=[0.2, 0.8])


@pytest.mark.sharded
def test_batches_and_devices_change_no_bit():
    agent, arguments = hj.reinforce(GoodBad()), {"seeds": 7, "step_size": [0.1, 0.01], "steps": 900}
    split, whole = {"memory": 1e-5}, {"devices": jax.devices()[:1]}
    assert [hj.plan_sweep(agent, **arguments, **each).batch for each in (split, whole)] == [9, 14]
    results = [hj.sweep(agent, **arguments, **each) for each in (split, whole)]
    chex.assert_trees_all_equal(*jax.device_get(results))


def test_memory_depends_on_neither_the_runs_nor_their_length():
    def bytes_held(**size):
        plan = hj.plan_sweep(hj.reinforce(FourGridworld()), **size)
        return sum(leaf.size * 4 for leaf in jax.tree.leaves(jax.eval_shape(Plan.start, plan)))

    assert bytes_held(seeds=100_000, episodes=100) == bytes_held(seeds=100_000, episodes=10**9)
    assert bytes_held(seeds=1_000_000, episodes=100) < 2**27


def test_the_estimate_of_memory_covers_what_the_compiler_asks_for():
    arguments = {"seeds": 64, "episodes": 100, "schedule": "accelerator"}
    plan = hj.plan_sweep(hj.reinforce(GoodBad()), **arguments, devices=jax.devices()[:1])
    program = jax.jit(Plan.advance).lower(plan, jax.eval_shape(Plan.start, plan), 0, 0)
    sizes = program.compile().memory_analysis()
    needed = sizes.argument_size_in_bytes + sizes.temp_size_in_bytes + sizes.output_size_in_bytes
    assert needed < 64 * bytes_per_run(plan) < 4 * needed


@pytest.mark.parametrize("schedule", ["cpu", "accelerator"])
def test_own_metrics_are_binned_like_the_others(schedule):
    metrics = {
        "paid": lambda episode, _: episode.sum(lambda step: step.reward > 0),
        "is_bad": lambda episode, _: episode.at(0).hidden,
        "lean": lambda _, params: params.policy[0, 0],
        "undefined": lambda *_: jnp.nan,
    }
    agent = hj.reinforce(GoodBad(), "reactive", env_params=hj.FiniteParams(9), metrics=metrics)
    result = hj.sweep(agent, seeds=3, episodes=400, bins=4, schedule=schedule)
    np.testing.assert_allclose(result.curves.own["paid"], result.curves.returns)
    np.testing.assert_allclose(result.final.own["paid"], result.final.returns)
    assert result.curves.own["is_bad"].mean() == pytest.approx(0.5, abs=0.06)
    assert (result.curves.own["lean"][:, -1] > result.curves.own["lean"][:, 0] + 0.5).all()
    assert not result.diverged.any()


@pytest.mark.parametrize(
    ("metrics", "message"),
    [
        ({"returns": max}, "a new Python identifier"),
        ({"a/b": max}, "a new Python identifier"),
        ([max], "a dict from names to functions"),
        ({"table": lambda _, params: params.policy}, "must be one number"),
    ],
)
def test_bad_metrics_are_refused(metrics, message):
    with pytest.raises(hj.InputError, match=message):
        hj.sweep(hj.reinforce(Traffic(), metrics=metrics), seeds=1, episodes=1)


@pytest.mark.sharded
def test_a_sharded_sweep_in_batches_lowers_for_tpu_and_cuda_without_callbacks():
    def calls_out(metrics):
        agents = [
            hj.reinforce(FourGridworld(), *choice, metrics=metrics)
            for choice in (("belief", "posterior"), ("reactive", "two-timescale"))
        ]

        def train(seeds, step_size):
            size = {"seeds": seeds, "episodes": 10, "memory": 1e-4}
            return hj.sweep(agents, **size, step_size=step_size, schedule="accelerator")

        program = jax.jit(lambda *arguments: jax.tree.leaves(train(*arguments)))
        exported = jax.export.export(program, platforms=["tpu", "cuda"])(jnp.arange(6), jnp.ones(2))
        assert (exported.platforms, exported.nr_devices) == (("tpu", "cuda"), 3)
        return re.findall(
            r"@\w*callback|stablehlo\.(?:send|recv|[a-z]+feed)", exported.mlir_module()
        )

    assert calls_out(None) == []
    # A callback would not get that far.
    on_host = partial(jax.pure_callback, np.float32, jax.ShapeDtypeStruct((), np.float32))
    with pytest.raises((NotImplementedError, ValueError), match=r"callback|multi-platform"):
        calls_out({"slow": lambda episode, _: on_host(episode.length, vmap_method="expand_dims")})
