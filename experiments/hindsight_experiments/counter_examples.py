"""Where the theorems stop: small models on which a baseline misleads, or the usual order fails."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from hindsight_envs import GoodBad, HeavenHell
from hindsight_experiments.report import Claim, above, below
from hindsight_jax import POMDP, Outcome, Policy, analyze, from_function
from hindsight_jax.analysis.api import DEFAULT_BUDGET, fixed_rollout
from hindsight_jax.analysis.exact import Exact
from hindsight_jax.analysis.values import prior_values

ROUNDING = 1e-9

Found = tuple[dict[str, Any], list[Claim]]  # the figures, and the claims made of them


def good_bad() -> Found:
    """The policy takes the good action after a good look. 300 steps stand for the endless task."""
    env = GoodBad()
    with jax.enable_x64(True):
        rollout = fixed_rollout(env, "reactive", 1000 * np.eye(2), horizon=300)
        exact = Exact(env.table(rollout.env_params), rollout, DEFAULT_BUDGET)
        beliefs = exact.problem.layers[0].mass
        state, history = (
            prior_values(beliefs, exact.values[b][0]) for b in ("state", "history-state")
        )
    gap = max(abs(history - [8.5, 4.5]).max(), abs(state - history - [-1 / 6, 1 / 2]).max())
    figures = {
        "V(h = g)": history[0],
        "mean V(s) given h = g": state[0],
        "V(h = b)": history[1],
        "mean V(s) given h = b": state[1],
    }
    stated = "the largest gap from V(g) = 8.5, V(b) = 4.5 and state value biases of −1/6 and 1/2"
    return figures, [below(f"GoodBad: {stated}", gap, ROUNDING)]


def heaven_hell() -> Found:
    """The policy is uniform, except that at the fork it leans to where it believes heaven is."""
    env, fork, east, west = HeavenHell(1), 1, 2, 3
    theta = np.zeros((env.num_observations, env.num_hidden, env.num_actions))
    theta[fork, 0, west] = theta[fork, 1, east] = 2
    analysis = analyze(env, "belief", theta)
    size = np.linalg.norm(analysis.gradient.value)
    biases = {b: analysis.td[b].gradient_bias.value / size for b in ("state", "history-state")}
    what = "HeavenHell-1: the TD gradient's bias, over the gradient's length, with"
    return {f"relative TD bias, {name}": bias for name, bias in biases.items()}, [
        above(f"{what} state", biases["state"], 0.01),
        below(f"{what} history-state", biases["history-state"], ROUNDING),
    ]


@dataclass(frozen=True)
class RepeatTheCue(Policy):
    """It takes the action whose number is the first observation."""

    def init(self, env: POMDP) -> jax.Array:
        return jnp.zeros((env.num_observations, env.num_actions))

    def start_memory(self, obs: jax.Array) -> jax.Array:
        return obs

    def logits(self, row: jax.Array, cue: jax.Array) -> jax.Array:
        return jnp.where(jnp.arange(len(row)) == cue, row, -jnp.inf)


def _after_a_cue(*payoffs: Any) -> dict[str, float]:
    """Var(G_1 − B_1). A cue is shown and then hidden, and the policy's choice at t = 1 repeats it.

    `payoffs[action](z)` lists equally likely rewards, for a hidden z of −1 or 1.
    """

    def step(state: tuple[int, int], action: int) -> Iterator[Outcome]:
        time, z = state
        rewards = payoffs[action](z) if time else [0]
        for reward in rewards:
            yield Outcome(1 / len(rewards), (1, z), obs=2, reward=reward, terminated=time == 1)

    start = [Outcome(1 / 4, (0, z), obs=cue) for z in (-1, 1) for cue in (0, 1)]
    env = from_function(step, start=start, actions=range(2), horizon=2, name="Cue")
    estimators = analyze(env, RepeatTheCue()).monte_carlo
    return {name: each.advantage_variance.value[1] for name, each in estimators.items()}


def memory() -> Found:
    plain = _after_a_cue(lambda z: [0], lambda z: [1])
    # Action 0 is the paper's fork, on which the best values are twice the true ones.
    forked = _after_a_cue(lambda z: [0, 100 * z], lambda z: [60 * z])
    figures = {
        f"cue: {b}": plain[b]
        for b in ("prior", "observation-state", "posterior", "posterior-history")
    }
    figures |= {f"cue and fork: {b}": forked[b] for b in ("posterior", "posterior-history")}

    def exceeds(variances: dict[str, float], worse: str, better: str) -> Claim:
        what = f"With memory, the advantage variance of {worse} less that of {better}"
        return above(what, variances[worse] - variances[better], ROUNDING)

    return figures, [
        exceeds(plain, "observation-state", "prior"),
        exceeds(plain, "posterior", "posterior-history"),
        exceeds(forked, "posterior-history", "posterior"),
    ]


def bandit() -> Found:
    """Arm 0, taken 90% of the time, pays a hidden z of −1 or 1. Arm 1 pays 0. Then z is shown."""
    env = from_function(
        lambda z, arm: [Outcome(1, z, obs=z, reward=z * (arm == 0), terminated=True)],
        start={-1: 0.5, 1: 0.5},
        actions=range(2),
        horizon=1,
        name="Bandit",
    )
    theta = np.tile(np.log([0.9, 0.1]), (env.num_observations, 1))
    estimators = analyze(env, "reactive", theta).monte_carlo
    figures = {
        f"advantage variance, {b}": estimators[b].advantage_variance.value[0]
        for b in ("prior", "posterior")
    }
    # The two logits' gradients are opposite, so each has half of the variance.
    figures |= {
        f"gradient variance in one logit, {b}": estimators[b].gradient_variance.value / 2
        for b in ("prior", "posterior", "optimal")
    }
    gap = abs(np.array(list(figures.values())) - [0.9, 0.09, 0.009, 0.0657, 0.0081]).max()
    stated = (
        "the largest gap from the closed forms, by which posterior cuts the advantage variance "
        "from 0.9 to 0.09 but raises the gradient's from 0.009 to 0.0657, and optimal gives 0.0081,"
    )
    return figures, [below(f"Bandit: {stated}", gap, ROUNDING)]


EXAMPLES = {"GoodBad": good_bad, "HeavenHell-1": heaven_hell, "Memory": memory, "Bandit": bandit}
