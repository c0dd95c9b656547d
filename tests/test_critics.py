"""The neural hindsight critics, on every path of random models, and against closed forms."""

from collections import defaultdict
from functools import cache

import gymnax
import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest
from flax import linen as nn

import hindsight_jax as hj
import reference
import streams
from hindsight_envs import CarFlag, Cleaner, HeavenHell, MemoryFourRooms
from hindsight_jax.baselines.critic import Facts, Sizes, Target
from hindsight_jax.layers import MLP, Embedding
from models import random_arrays, random_model, written_out
from small_networks import randomised, small

HORIZON = 3
HINDSIGHT_CRITICS = [name for name, critic in hj.CRITICS.items() if critic.uses_hindsight]


@cache
def model(kind):
    """The environment, its parameters, and all its paths."""
    if kind == "arrays":
        arrays = random_arrays(4, states=2)
        env = hj.from_arrays(**arrays, horizon=HORIZON, discount=0.9)
        return env, env.default_params, reference.paths(*written_out(arrays))
    env, params = random_model(1, kind)
    return env, params, reference.paths(env, params)


def by_history(paths):
    groups = defaultdict(list)
    for index, path in enumerate(paths):
        groups[path.moves].append(index)
    return groups


def policy_with_memory(moves, t):
    """It leans to the parity of all that it has seen and done."""
    seen = sum(move.obs for move in moves[: t + 1]) + sum(move.action for move in moves[:t])
    return np.roll([0.8, 0.2], seen)


def test_no_weights_bias_any_critic_at_any_cut():
    env, env_params, paths = model("changing")
    histories = [
        paths[members[0]]._replace(prob=sum(paths[i].prob for i in members))
        for members in by_history(paths).values()
    ]
    cuts = np.repeat(np.arange(HORIZON + 1), len(histories))
    blocks = streams.as_blocks(histories * (HORIZON + 1), HORIZON, cuts)
    agents = [
        hj.ppo(env, baseline=name, networks=small(env), env_params=env_params, td_lambda=1)
        for name in HINDSIGHT_CRITICS
    ]
    weights = list(map(randomised, agents))

    def judge(carried, experience):
        posteriors, filtered = agents[0].look_back(weights[0], experience, carried[0])
        found, carries = [posteriors.weights], [filtered]
        for agent, params, carry in zip(agents, weights, carried[1:], strict=True):
            valuation = agent.valuation(params, streams.played(experience, 2), posteriors, carry)
            assessed = valuation.assess(params.baseline.weights)
            found.append(valuation.expected(assessed.returns) - assessed.advantages)
            carries.append(assessed.traces.carry)
        return carries, found

    blank = [np.zeros((len(cuts), size), np.float32) for size in [3] + [5] * len(agents)]
    both = jax.tree.map(lambda *each: jnp.stack(each), *blocks)
    found = jax.jit(lambda both: jax.lax.scan(judge, blank, both)[1])(both)
    q, *baselines = (np.concatenate(np.asarray(each)[:, :-1]) for each in found)
    # A baseline of the most likely z is the control: this check must find it biased.
    baselines.append(3.0 * q.argmax(axis=-1))

    known = [
        reference.posteriors(env, reference.paths(env, env_params.replace(max_steps_in_episode=n)))
        for n in range(1, HORIZON + 1)
    ]
    biases = defaultdict(float)  # by the cut and the history before the action
    for column, (cut, path) in enumerate(zip(cuts, histories * (HORIZON + 1), strict=True)):
        moves = path.moves
        chances = [policy_with_memory(moves, t) for t in range(len(moves))]
        prob = path.prob * np.prod(
            [pi[move.action] for pi, move in zip(chances, moves, strict=True)]
        )
        for t, (pi, move) in enumerate(zip(chances, moves, strict=True)):
            row, seen = HORIZON - cut + t, cut if t < cut else HORIZON
            assert abs(q[row, column] - known[seen - 1][moves[:seen]][t]).max() < 1e-5
            values = np.array([each[row, column] for each in baselines])
            biases[cut, moves[:t], move.obs] += prob * (move.action - pi[1]) * values
    *ours, control = np.abs(list(biases.values())).max(axis=0)
    assert min(each.std() for each in baselines) > 0.1
    assert max(ours) < 1e-6 < 1e-3 < control


@pytest.mark.parametrize("kind", ["changing", "fixed", "arrays"])
def test_posterior_history_is_the_mean_of_history_state_given_the_episode(kind):
    """Its bootstrapped targets too, each given its own z."""
    env, env_params, paths = model(kind)
    settings = {"networks": small(env), "env_params": env_params, "td_lambda": 0.6}
    ours, twin = (
        hj.a2c(env, baseline=b, **settings) for b in ("posterior-history", "history-state")
    )
    params = randomised(ours)
    weights = params.baseline.weights

    def assess(agent, weights):
        experience = streams.as_episodes(paths, HORIZON)
        posteriors, _ = agent.look_back(params, experience)
        valuation = agent.valuation(params, streams.played(experience, 2), posteriors)
        return valuation.assess(weights)[1:3]

    twins = weights | {"head": weights["head"]["each"]}
    found = jax.device_get(jax.jit(lambda: (assess(ours, weights), assess(twin, twins)))())
    (returns, advantages), (twin_returns, twin_advantages) = found
    probs, spread = np.array([path.prob for path in paths]), 0
    for moves, members in by_history(paths).items():
        for t in range(len(moves)):
            mean = np.average(twin_advantages[t, members], weights=probs[members])
            assert abs(advantages[t, members] - mean).max() < 2e-5
            spread = max(spread, np.ptp(twin_advantages[t, members]))
            for z in {paths[i].hiddens[t] for i in members}:
                given = [i for i in members if paths[i].hiddens[t] == z]
                mean = np.average(twin_returns[t, given, 0], weights=probs[given])
                assert abs(returns[t, members[0], z] - mean) < 2e-5
    assert spread > 0.1


def learn_without_the_state(baseline):
    agent = hj.a2c(env := HeavenHell(3), baseline=baseline, networks=small(env))

    def learn(key):
        episodes = agent.play(state := agent.init(key))
        blind = episodes.positions._replace(state=episodes.positions.state.replace(hidden=None))
        return agent.learn(state, episodes._replace(positions=blind))

    jax.eval_shape(learn, jax.random.key(0))


def test_hindsight_never_reads_the_true_state():
    for baseline in ("posterior-history", "two-timescale", "optimal+latent"):
        learn_without_the_state(baseline)
    with pytest.raises(TypeError, match="NoneType"):
        learn_without_the_state("history-state")


def trained_head(name, posteriors, returns, probs, actions=0, policy=(1.0,)):
    """At one history, on these outcomes. Gives each outcome's value and baseline."""
    critic, count = hj.CRITICS[name], len(returns)
    head = critic.head(hj.Networks(state=Embedding(2, 2), critic=MLP(())), Sizes(2, len(policy)))
    posteriors, actions = jnp.array(posteriors, float), np.broadcast_to(actions, count)
    squared_scores = np.sum((np.eye(len(policy))[actions] - policy) ** 2, axis=1)
    targets = Target(np.reshape(returns, (-1, 1)), posteriors, squared_scores, None, actions)

    def beside(posterior, key):
        return critic.head_input(Facts(None, lambda z: z, posterior, jax.random.uniform(key)))

    def outputs(weights, key):
        inputs = jax.vmap(beside)(posteriors, jax.random.split(key, count))
        return jax.vmap(lambda each: head.apply(weights, jnp.ones(1), each))(inputs)

    def loss(weights, key):
        return jax.vmap(critic.loss)(outputs(weights, key), targets) @ jnp.array(probs)

    @jax.jit
    def train(key):
        optimizer = optax.adam(optax.linear_schedule(0.03, 0, 3000))

        def descend(carry, key):
            change, state = optimizer.update(jax.grad(loss)(carry[0], key), carry[1])
            return (optax.apply_updates(carry[0], change), state), None

        first = {"params": head.init(key, jnp.ones(1), beside(posteriors[0], key))["params"]}
        (weights, _), _ = jax.lax.scan(
            descend, (first, optimizer.init(first)), jax.random.split(key, 3000)
        )
        read = critic.values, critic.baseline
        return [jax.vmap(each)(outputs(weights, key), posteriors) for each in read]

    return train(jax.random.key(0))


@pytest.mark.parametrize(
    ("name", "share"),
    [("posterior-history", 0.5), ("two-timescale", 0.5), ("fitted", 1), ("optimal", 1)],
)
def test_what_each_loss_finds_at_the_fork(name, share):
    """There is one action, so `optimal` must be `fitted`."""
    returns = np.array([-1.0, 0, 1])
    _, baselines = trained_head(name, [[1, 0], [0.5, 0.5], [0, 1]], returns, [0.25, 0.5, 0.25])
    np.testing.assert_allclose(baselines, share * returns, atol=0.03)


def test_optimal_is_no_value_function_and_bootstraps_from_one():
    """Arm 0, with probability 0.9, pays z = ±1. Arm 1 pays nothing. Then z is shown."""
    z = np.array([-1, 1, -1, 1])
    values, baselines = trained_head(
        "optimal",
        np.eye(2)[[0, 1, 0, 1]],
        z * [1, 1, 0, 0],
        [0.45, 0.45, 0.05, 0.05],
        actions=[0, 0, 1, 1],
        policy=(0.9, 0.1),
    )
    np.testing.assert_allclose(values[:, 0], 0.9 * z, atol=0.01)
    np.testing.assert_allclose(baselines, 0.1 * z, atol=0.01)


def test_each_counterfactual_loss_moves_only_its_own_part():
    critic, rng = hj.CRITICS["counterfactual"], np.random.default_rng(0)
    head = critic.head(hj.Networks(critic=MLP(())), Sizes(1, 3))
    past, future, logits = rng.normal(size=(3, 3)).astype("f4")
    shapes = {
        "params": jax.eval_shape(head.init, jax.random.key(0), (past, future), None)["params"]
    }
    weights = jax.tree.map(lambda leaf: rng.normal(size=leaf.shape).astype("f4"), shapes)

    def ours(weights, future):
        output = head.apply(weights, (past, future), None)
        return critic.loss(output, Target(np.array([2.0]), None, None, logits, 1))

    def linear(weights, name, future):
        layer = weights["params"][name]["output"]
        return jnp.concatenate([past, future]) @ layer["kernel"] + layer["bias"]

    def guess(weights, future):
        return nn.log_softmax(logits + linear(weights, "classifier", future))

    def for_future(future):
        divergence = nn.softmax(logits) @ (nn.log_softmax(logits) - guess(weights, future))
        return (2 - linear(weights, "baseline", future)[0]) ** 2 + critic.penalty * divergence

    @jax.jit
    def gradients():
        of_weights, of_future = jax.grad(ours, (0, 1))(weights, future)
        plain = jax.grad(lambda weights: -guess(weights, future)[1])(weights)
        classifiers = (each["params"]["classifier"] for each in (of_weights, plain))
        return list(zip(classifiers, (of_future, jax.grad(for_future)(future)), strict=True))

    jax.tree.map(lambda x, y: np.testing.assert_allclose(x, y, atol=1e-4), *gradients())


def sampler(env, shape):
    return hj.SampledHindsight(env, lambda key, steps, length: jnp.zeros(shape, int))


def test_other_hindsight_and_other_tasks_can_be_traced():
    env = HeavenHell(1)
    agents = [
        hj.a2c(env, baseline="fitted", hindsight=sampler(env, ())),
        hj.a2c(env, baseline="fitted", hindsight=sampler(env, 100), time_limit="terminal"),
        hj.ppo(CarFlag(), "window-2", "posterior-history"),
        hj.a2c(MemoryFourRooms(5), baseline="two-timescale+amortised"),
        hj.ppo(env, baseline="counterfactual"),
    ]
    for agent in agents:
        state = jax.eval_shape(agent.init, jax.random.key(0))
        assert jax.eval_shape(agent.step, state)[0] == state
    assert [agent.learns_hindsight for agent in agents] == [False] * 3 + [True] * 2


def traced(agent):
    return jax.eval_shape(lambda key: agent.step(agent.init(key)), jax.random.key(0))


ENV, PENDULUM = HeavenHell(1), gymnax.make("Pendulum-v1")[0]


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (
            lambda: hj.a2c(Cleaner(), baseline="fitted"),
            r"unlike Cleaner. Use .*history-state.*latent",
        ),
        (lambda: hj.ppo(MemoryFourRooms(), baseline="fitted"), r"or \+amortised"),
        (lambda: hj.ppo(PENDULUM, baseline="fitted+amortised"), "Pendulum-v1 has none"),
        (lambda: hj.ppo(PENDULUM, baseline="counterfactual"), "continuous. Use history-state"),
        (lambda: hj.ppo(ENV, baseline="posterior"), "Use posterior-history"),
        (lambda: hj.ppo(ENV, baseline="fitted", hindsight=sampler(ENV, ())), "or the agent a2c"),
        (lambda: traced(hj.a2c(ENV, baseline="fitted", hindsight=sampler(ENV, 100))), "terminal"),
        (lambda: hj.a2c(ENV, baseline="prior+latent"), "takes no hindsight to learn"),
        (lambda: hj.a2c(ENV, baseline="fitted+learned"), "unknown hindsight"),
        (lambda: hj.a2c(ENV, baseline="fitted+latent-0"), "number of latent values"),
        (lambda: hj.a2c(ENV, baseline="fitted+latent", hindsight=ENV), "names its hindsight"),
        (lambda: hj.reinforce(ENV, baseline="counterfactual"), "Use the agent a2c or ppo"),
        (lambda: hj.reinforce(PENDULUM), "Pendulum-v1.*Use the agent a2c or ppo"),
        (lambda: hj.amortised_hindsight(num_labels=2), "give both"),
    ],
)
def test_pairings_that_cannot_work_are_refused_with_advice(make, message):
    with pytest.raises(hj.InputError, match=message):
        make()
