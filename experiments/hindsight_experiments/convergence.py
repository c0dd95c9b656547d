"""Theorems 6 and 7 of Nota et al.: both learning rules reach the exact posterior value."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import optax
import xarray as xr

from hindsight_envs import Fork, Traffic
from hindsight_experiments.figures import COLOURS, figure_saved_as, plot_mean
from hindsight_experiments.folders import Folder
from hindsight_experiments.options import Reproduce
from hindsight_experiments.report import Claim, Report, above, below
from hindsight_experiments.runs import Runs, write_netcdf
from hindsight_experiments.statistics import mean
from hindsight_experiments.summaries import report_training
from hindsight_experiments.training.named import Training
from hindsight_jax import FiniteEnv, FiniteParams, Outcomes, outcomes, reinforce
from hindsight_jax.baselines import PosteriorBaseline, TwoTimescaleBaseline
from hindsight_jax.listing import Listing, list_episodes


@dataclass(frozen=True)
class NoisyCoin(FiniteEnv):
    """A coin that turns over with chance 0.2, and is misread with chance 0.3.

    Each reading pays 1 or −1, so no history ever settles which side was up.
    """

    num_observations = 2
    num_hidden = 2
    num_actions = 1

    @property
    def default_params(self) -> FiniteParams:
        return FiniteParams(max_steps_in_episode=5)

    def start(self, params: FiniteParams) -> Outcomes:
        return outcomes(obs=0, hidden=[0, 1], prob=0.5)

    def dynamics(
        self, obs: jax.Array, hidden: jax.Array, action: jax.Array, params: FiniteParams
    ) -> Outcomes:
        turns, misread = jnp.array([0, 0, 1, 1]), jnp.array([0, 1, 0, 1])
        seen = hidden ^ turns ^ misread
        return outcomes(
            prob=jnp.where(turns, 0.2, 0.8) * jnp.where(misread, 0.3, 0.7),
            obs=seen,
            hidden=hidden ^ turns,
            reward=2.0 * seen - 1,
        )


def _slow(episode: jax.Array) -> jax.Array:
    return (1 + episode / 20) ** -0.9


def _fast(episode: jax.Array) -> jax.Array:
    # Powers in (0.5, 1] meet the theorems' conditions, and this one being lower gives α / β → 0.
    return (1 + episode / 20) ** -0.7


ENVS = {env.name: env for env in (Traffic(), Fork(), NoisyCoin())}
RULES = {
    "posterior": PosteriorBaseline(schedule=_slow, by_time=True),
    "two-timescale": TwoTimescaleBaseline(slow=_slow, fast=_fast, by_time=True),
}
_THEOREMS = {"posterior": "Theorem 6, eq. 14", "two-timescale": "Theorem 7, eqs. 15 and 16"}
_POINTS_PER_DECADE = 5


def training_for(options: Reproduce) -> Training:
    seeds, episodes = (8, 10**5) if options.quick else (32, 10**6)
    return Training(
        lambda env, policy, rule: reinforce(ENVS[env], policy, RULES[rule], optimizer=optax.sgd),
        {
            "env": list(ENVS),
            "policy": ["reactive"],
            "baseline": list(RULES),
            "step_size": [0.0],  # The theorems are about a fixed policy.
            "baseline_step_size": [0.2],
        },
        options,
        seeds=seeds if options.seeds is None else options.seeds,
        episodes=episodes,
        schedule=options.schedule,
    )


def run(options: Reproduce) -> Report:
    training = training_for(options)
    decades = round(np.log10(training.plan.bins.budget))
    stops = np.unique(np.logspace(0, decades, decades * _POINTS_PER_DECADE + 1).round().astype(int))
    name = "convergence-quick" if options.quick else "convergence"
    with Folder.of(options, name, **training.size) as folder:
        runs = training.run(folder, snapshots_at=stops.tolist())
        data = _measure(training, runs, stops)
        write_netcdf(data, folder.path / "errors.nc")
        report = report_training(training, runs)
        _draw(folder.path / "convergence", data, int(runs.dataset.diverged.sum()))
        report.tables.clear()  # The policy does not learn, so its returns are beside the point.
        report.add_claims(claims(data))
        return folder.close(report)


def relative_errors(agent: Any, listing: Listing, weights: Any) -> np.ndarray:
    """For each of the stacked weights, the RMS of û_t(H) − u_t(H) over that of u_t(H).

    Means are over the steps of all listed episodes, by their probability.
    """
    steps = jax.tree.map(lambda field: field[listing.running], listing.steps)
    exact = listing.posterior_values()[listing.running]
    shares = (listing.prob[:, None] * listing.running)[listing.running]

    def predict(weights: Any) -> jax.Array:
        return jax.vmap(lambda step: agent.baseline.predict(agent.task, weights, step))(steps)

    learned = np.asarray(jax.jit(jax.vmap(predict))(weights), float)
    return np.sqrt((learned - exact) ** 2 @ shares / (exact**2 @ shares))


def _entropy(listing: Listing) -> float:
    """The mean entropy of q_t, in bits."""
    posterior = listing.steps.posterior
    bits = -np.sum(posterior * np.log2(np.where(posterior > 0, posterior, 1)), axis=-1)
    return float(np.average(bits, weights=listing.prob[:, None] * listing.running)) + 0.0


def _measure(training: Training, runs: Runs, stops: np.ndarray) -> xr.Dataset:
    listings = {name: list_episodes(env).smoothed(env) for name, env in ENVS.items()}
    errors = []
    for name, agent in training.agents.items():
        snapshots = [runs.all_params(name, stop).baseline for stop in range(len(stops))]
        weights = jax.tree.map(lambda *at: np.concatenate([w[0, 0] for w in at]), *snapshots)
        errors.append(relative_errors(agent, listings[name[0]], weights))
    shape = (len(ENVS), len(RULES), len(stops), -1)
    return xr.Dataset(
        {
            "relative_error": (("env", "baseline", "episode", "seed"), np.reshape(errors, shape)),
            "posterior_entropy": ("env", [_entropy(listing) for listing in listings.values()]),
        },
        {
            "env": list(ENVS),
            "baseline": list(RULES),
            "episode": stops,
            "seed": runs.dataset.seed,
        },
    )


def claims(data: xr.Dataset) -> list[Claim]:
    errors = mean(data.relative_error)
    last, earlier = errors.isel(episode=-1), errors.sel(episode=data.episode[-1] // 100)
    uncertain = data.posterior_entropy.drop_sel(env="Traffic")
    return [
        *(
            below(f"{theorem}, on {env}: the final relative error", last.loc[env, rule], 0.1)
            for rule, theorem in _THEOREMS.items()
            for env in ENVS
        ),
        # A rule that settled on a slightly wrong value would pass the first claims, but not this.
        below(
            "where the posterior stays uncertain, the largest ratio of a final error to that "
            "at 1% of the episodes",
            (last / earlier).sel(env=uncertain.env).values.max(),
            0.5,
        ),
        above("the least mean entropy of those posteriors, in bits,", uncertain.values.min(), 0.1),
    ]


def _draw(stem: Path, data: xr.Dataset, diverged: int) -> None:
    with figure_saved_as(stem, height=2.6) as figure:
        for axes, env in zip(figure.subplots(1, len(ENVS)), ENVS, strict=True):
            for (rule, theorem), style in zip(_THEOREMS.items(), ("solid", "dashed"), strict=True):
                errors = data.relative_error.sel(env=env, baseline=rule)
                label = f"{rule} ({theorem})"
                plot_mean(axes, errors, color=COLOURS[rule], linestyle=style, label=label)
            entropy = float(data.posterior_entropy.loc[env])
            title = f"{env}\nposterior entropy {entropy:.2f} bits"
            axes.set(title=title, xlabel="Episode", xscale="log", yscale="log")
        figure.axes[0].set_ylabel(r"Relative RMS error of $\hat u_t(H)$")
        figure.legend(*axes.get_legend_handles_labels(), loc="outside upper center", ncols=2)
        figure.supxlabel(
            f"Fixed policy. Mean and standard error over {data.sizes['seed']} seeds. "
            "On Traffic the error stops where an update is too small to change a float32."
            + (f" {diverged} runs diverged." if diverged else ""),
            color="0.35",
        )
