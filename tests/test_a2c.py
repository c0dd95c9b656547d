"""The a2c agent: its networks, what it learns, and how it is swept."""

from dataclasses import dataclass

import chex
import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest
from flax import struct
from gymnax.environments import spaces

import hindsight_jax as hj
from hindsight_envs import CarFlag, Cleaner, GoodBad, HeavenHell, MemoryFourRooms, Shopping
from hindsight_jax.layers import GRU, MLP, Convolution, Embedding
from hindsight_jax.neural.reader import Reader, Traces
from hindsight_jax.neural.spans import Pace, Span
from small_networks import small


def shapes(env, *choices):
    return jax.eval_shape(hj.a2c(env, *choices).init, jax.random.key(0)).params


def count(tree):
    return sum(leaf.size for leaf in jax.tree.leaves(tree))


@pytest.mark.parametrize(
    ("env", "size"),
    [(HeavenHell(3), 298_756), (Cleaner(), 278_288), (MemoryFourRooms(num_actions=6), 81_572)],
)
def test_actors_have_the_specified_size(env, size):
    assert count(shapes(env, "recurrent", "prior").policy) == size


@pytest.mark.parametrize(
    ("baseline", "size"), [("prior", 197_633), ("history-state", 230_401), ("state", 164_865)]
)
def test_critics_heads_have_the_specified_size(baseline, size):
    weights = shapes(HeavenHell(3), "recurrent", baseline).baseline.weights
    assert count([weights["head"]["layers"], weights["head"]["output"]]) == size
    assert bool(weights["history"]) == (baseline != "state")
    assert ("state" in weights["head"]) == (baseline != "prior")


@pytest.mark.parametrize(
    ("env", "features"),
    [(CarFlag(), 3), (Cleaner(), 845), (MemoryFourRooms(7), 3145), (MemoryFourRooms(9), 5193)],
)
def test_states_have_the_specified_features(env, features):
    head = shapes(env, "recurrent", "state").baseline.weights["head"]
    assert len(head["layers"]["layer_0"]["kernel"]) == features


def test_initial_values_have_the_specified_spread():
    actor = jax.jit(lambda key: hj.a2c(Shopping(5)).init(key).params.policy)(jax.random.key(0))
    history, head = jax.device_get((actor["history"], actor["head"]))
    deviations = [
        (history["observation"]["table"], 1),
        (head["layers"]["layer_0"]["kernel"], (4 / (128 + 512)) ** 0.5),
        (head["layers"]["layer_1"]["kernel"], (4 / (512 + 256)) ** 0.5),
        (head["output"]["kernel"], (2 / (256 + 6)) ** 0.5),
        *((leaf, (3 * 128) ** -0.5) for leaf in jax.tree.leaves(history["cell"])),
    ]
    for values, expected in deviations:
        assert values.std() == pytest.approx(expected, rel=3 / values.size**0.5)
    assert max(abs(leaf).max() for leaf in jax.tree.leaves(history["cell"])) <= 128**-0.5
    assert not head["output"]["bias"].any()


def test_convolution_matches_flax():
    rng = np.random.default_rng(0)
    image, kernel, bias = (rng.normal(size=shape) for shape in [(4, 5, 2), (3, 3, 2, 6), 6])
    ours = jax.jit(Convolution(6).apply)(
        {"params": {"kernel": kernel.reshape(-1, 6), "bias": bias}}, image
    )
    theirs = jax.jit(nn.Conv(6, (3, 3)).apply)({"params": {"kernel": kernel, "bias": bias}}, image)
    np.testing.assert_allclose(ours, theirs, atol=1e-5)


class Twice(nn.Module):
    """It calls a layer twice, which the tape must not confuse."""

    @nn.compact
    def __call__(self, features):
        layer = MLP((4,))
        return layer(layer(nn.Dense(4)(features)) - 0.1)


def test_own_modules_get_the_gradient_of_plain_autodiff():
    encoder = nn.Sequential([nn.Embed(8, 3), nn.tanh])
    networks = hj.Networks(
        observation=encoder,
        action=encoder,
        reward=hj.layers.Raw(),
        cell=nn.LSTMCell(3),
        actor=Twice(),
        critic=MLP(()),
    )
    agent = hj.a2c(
        HeavenHell(1), "recurrent", "prior", networks=networks, env_params=hj.FiniteParams(12)
    )
    pace, weighting = Pace(tile=5, stride=1), jnp.array([1.0, -2.0, 0.5, 0.0])

    def gradients(key):
        state = agent.init(key)
        (_, seen), moves, lengths, *_ = agent.play(state, pace)
        span = Span(lengths, len(moves.action), pace)

        def loss(logits, _):
            return jnp.sin(logits @ weighting)

        def plain_loss(weights):
            def step(carry, seen):
                carry, logits, _ = agent.actor.step(weights, carry, seen, None)
                return carry, loss(logits, None)

            start = (jnp.zeros((2, 3)),) * 2
            return jnp.sum(jax.lax.scan(jax.vmap(step), start, seen)[1] * span.is_real)

        weights = state.params.policy
        ours = Reader(agent.actor, seen).gradient(weights, span, loss, None, Traces(moves.trace))
        return ours, jax.grad(plain_loss)(weights), lengths

    # Mapped, so that the cell's orthogonal initialisers are too.
    ours, plain, lengths = jax.jit(jax.vmap(gradients))(jax.random.split(jax.random.key(0), 3))
    assert len(np.unique(lengths)) > 2
    assert {"observation", "action"} <= ours["history"].keys()
    assert all(np.abs(leaf).max() > 1e-5 for leaf in jax.tree.leaves(plain))
    chex.assert_trees_all_close(*jax.device_get((ours, plain)), rtol=1e-4, atol=1e-6)


@pytest.mark.sharded
def test_schedules_chunks_and_grids_agree_with_a_plain_loop():
    def first_reward(episode, params):
        return episode.at(0).return_ + episode.sum(lambda step: step.action_probs.sum())

    env = Shopping(2)
    agent = hj.a2c(
        env,
        networks=small(env),
        target_steps=15,
        env_params=hj.FiniteParams(6, 0.9),
        metrics={"own": first_reward},
    )
    # The last update goes one episode past the budget.
    arguments = {"seeds": 2, "episodes": 7, "td_lambda": [0, 0.7]}
    runner = hj.Runner(hj.plan_sweep(agent, **arguments))
    for until in (1, 2, 5):
        runner.run_to(until)
    together = hj.sweep(agent, schedule="accelerator", devices=jax.devices()[:1], **arguments)
    (chunked,), together = jax.device_get((runner.finish(), together))
    chex.assert_trees_all_close(chunked, together, rtol=1e-3, atol=2e-5)

    @jax.jit
    def plain_loop(agent):
        start = agent.init(jax.random.key(1))
        return jax.lax.scan(lambda state, _: agent.step(state), start, length=4)

    state, metrics = jax.device_get(plain_loop(agent.replace(td_lambda=0.7, entropy_steps=7 * 6)))
    ours = jax.tree.map(lambda leaf: leaf[1, 1], (chunked.params, chunked.curves))
    binned = jax.tree.map(lambda each: np.append(each[:3], each[3].mean()), metrics)
    chex.assert_trees_all_close(ours, (state.params, binned), rtol=1e-4, atol=1e-6)
    assert chunked.env_steps[1, 1] == metrics.length.sum() == state.steps
    expected = metrics.discounted_returns + metrics.length
    np.testing.assert_allclose(metrics.own["own"], expected, atol=1e-5)


def test_critics_learn_the_values_of_good_bad_past_the_time_limit():
    """A uniform policy earns 1/2 a step, so it is worth 1 at the discount 1/2, whatever the time.

    Had the limit been terminal, the three steps would be worth 7/8, 3/4 and 1/2.
    """
    env = GoodBad()
    agent = hj.a2c(
        env,
        baseline="state",
        networks=small(env),
        optimizer=optax.sgd,
        step_size=0,
        baseline_step_size=0.004,
        target_steps=300,
        episodes_per_update=16,
        env_params=hj.FiniteParams(3, 0.5),
    )

    @jax.jit
    def trained_value(agent):
        state = agent.init(jax.random.key(0))
        uniform = jax.tree.map(jnp.zeros_like, state.params.policy)
        state = state._replace(params=state.params._replace(policy=uniform))
        state = jax.lax.fori_loop(0, 600, lambda _, state: agent.step(state)[0], state)
        states, actions, _, _ = agent.episode(uniform, jax.random.key(1))
        history = jax.tree.map(lambda leaf: leaf[:2], states), actions[:1]
        return agent.value(state.params, *history), agent.action_probs(state.params, *history)

    value, probs = trained_value(agent)
    assert value == pytest.approx(1, abs=0.06)
    np.testing.assert_allclose(probs, 0.5)
    # Without a discount the horizon is part of the task: the steps are worth 3/2, 1 and 1/2.
    value, _ = trained_value(agent.replace(env_params=hj.FiniteParams(3, 1.0)))
    assert value == pytest.approx(1.5, abs=0.15)


@struct.dataclass
class CueState:
    time: jax.Array
    cue: jax.Array
    terminated: jax.Array


@struct.dataclass
class CueParams(hj.FiniteParams):
    prize: float = 1.0


@dataclass(frozen=True)
class Cue(hj.Environment):
    """The third action must repeat what the first observation showed."""

    num_actions = 2

    def draw_start(self, chance, params):
        return CueState(0, jax.random.randint(chance, (), 0, 2), False)

    def draw_step(self, chance, state, action, params):
        is_last = state.time == 2
        reward = params.prize * (is_last & (action == state.cue))
        return CueState(state.time + 1, state.cue, is_last), reward

    def get_obs(self, state, params=None, key=None):
        return jnp.where(state.time == 0, 2.0 * state.cue - 1, 0)

    def observation_space(self, params=None):
        return spaces.Box(-1, 1, ())


@pytest.mark.parametrize(("policy", "best"), [("window-3", 1), ("window-2", 0.5)])
@pytest.mark.slow
def test_defaults_learn_what_the_memory_allows_at_any_scale_of_rewards(policy, best):
    networks = hj.Networks(cell=GRU(8), actor=MLP((16,)), critic=MLP((16,)))
    agent = hj.a2c(
        Cue(), policy, "prior", networks=networks, step_size=0.01, env_params=CueParams(3, 0.99)
    )
    prizes = np.array([1e-4, 1, 1e4])
    result = hj.sweep(agent, seeds=1, episodes=3000, bins=4, env_prize=prizes)
    np.testing.assert_allclose(result.curves.returns[:, 0, -1] / prizes, best, atol=0.06)


@pytest.mark.parametrize("env", [Shopping(2), CarFlag()], ids=["integers", "arrays"])
def test_a_step_keeps_its_types_in_float64(env):
    with jax.enable_x64(True):
        agent = hj.a2c(env, "window-2")
        state = jax.eval_shape(agent.init, jax.random.key(0))
        chex.assert_trees_all_equal_shapes_and_dtypes(jax.eval_shape(agent.step, state)[0], state)
    assert {leaf.dtype for leaf in jax.tree.leaves(state.params)} == {np.dtype(float)}


def test_an_index_past_its_table_is_no_number():
    table = {"params": {"table": np.ones((3, 1))}}
    vectors = jax.jit(Embedding(3, 1, blank=0).apply)(table, np.array([-1, 0, 2, 3]))
    np.testing.assert_array_equal(vectors[:, 0], [np.nan, 0, 1, np.nan])


def sweep_of(env=None, **settings):
    return hj.sweep(hj.a2c(env or HeavenHell(1), **settings), seeds=1, steps=10)


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: sweep_of(policy="belief"), "recurrent, or window-K"),
        (lambda: sweep_of(policy="window-0"), "K of window-K"),
        (lambda: sweep_of(baseline="posterior"), "Use posterior-history"),
        (lambda: sweep_of(td_lambda=1.5), "td_lambda must be a number from 0 to 1"),
        (lambda: sweep_of(entropy_weight=-1), "entropy_weight"),
        (lambda: sweep_of(episodes_per_update=0), "episodes_per_update"),
        (lambda: sweep_of(episodes_per_update=40_000), "episodes of one update take"),
        (lambda: sweep_of(time_limit="truncate"), "unknown time_limit"),
        (lambda: sweep_of(networks=GRU()), "must be a hindsight_jax.Networks"),
        (lambda: sweep_of(Cue()), "needs `privileged`"),
        (lambda: hj.Networks(cell=MLP()), "RNNCellBase"),
        (lambda: sweep_of(networks=hj.Networks(actor=nn.BatchNorm(False))), "batch_stats"),
        (lambda: hj.sweep(hj.a2c(GoodBad()), seeds=1, steps=1, td_lambda=[2]), "from 0 to 1"),
        (lambda: hj.reinforce(Cleaner()), "Use the agent a2c"),
    ],
)
def test_bad_settings_are_refused(make, message):
    with pytest.raises(hj.InputError, match=message):
        make()
