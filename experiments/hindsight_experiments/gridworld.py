"""Figure 4 of Nota et al.: six REINFORCE agents on the four-gridworld."""

import itertools
from pathlib import Path
from typing import Any

import numpy as np
import optax
import xarray as xr
from matplotlib.lines import Line2D
from matplotlib.ticker import StrMethodFormatter

from hindsight_envs import FourGridworld
from hindsight_experiments.figures import COLOURS, figure_saved_as, plot_mean
from hindsight_experiments.folders import Folder
from hindsight_experiments.names import find_env
from hindsight_experiments.options import Reproduce
from hindsight_experiments.report import Claim, Report, above, below
from hindsight_experiments.statistics import mean
from hindsight_experiments.summaries import report_training
from hindsight_experiments.training.named import Training
from hindsight_experiments.world_pictures import draw_worlds
from hindsight_jax import Reinforce, reinforce

POLICIES: dict[str, Any] = {"reactive": (0, (3, 1.5)), "belief": "solid"}  # with their line styles
# With their line widths: the prior's return would hide behind the posterior's.
BASELINES = {"observation": 1.1, "prior": 1.9, "posterior": 0.9}
STEP_SIZES: dict[str, Any] = {"step_size": 0.01, "baseline_step_size": 0.02}
EPISODES_PER_BIN = 100

# Final returns and advantage errors from an independent simulation of our layouts, over 20 seeds.
_REFERENCE = xr.Dataset(
    {
        "final_returns": (("policy", "baseline"), [[10.0, 10.0, 10.1], [12.4, 12.5, 12.5]]),
        "final_advantage_mse": (("policy", "baseline"), [[27, 17, 2.6], [30, 17, 0.09]]),
    },
    {"policy": list(POLICIES), "baseline": list(BASELINES)},
)


def make_agent(env: Any, policy: str, baseline: str) -> Reinforce:
    return reinforce(env, policy, baseline, optimizer=optax.sgd, **STEP_SIZES)


def training_for(options: Reproduce) -> Training:
    env = find_env("FourGridworld", options.layouts)
    seeds, episodes = (32, 4_000) if options.quick else (300, 20_000)
    return Training(
        lambda _, policy, baseline: make_agent(env, policy, baseline),
        {
            "env": [env.name],
            "policy": list(POLICIES),
            "baseline": list(BASELINES),
            **{name: [size] for name, size in STEP_SIZES.items()},
        },
        options,
        seeds=seeds if options.seeds is None else options.seeds,
        episodes=episodes,
        bins=episodes // EPISODES_PER_BIN,
        schedule=options.schedule,
    )


def run(options: Reproduce) -> Report:
    training = training_for(options)
    env, name = training.plan.agents[0].env, "gridworld-quick" if options.quick else "gridworld"
    assert isinstance(env, FourGridworld)
    ours = options.layouts is None
    provenance = (
        "The layouts and step sizes are ours, not the paper's."
        if ours
        else "The layouts were supplied by the user; the step sizes are ours, not the paper's."
    )
    with Folder.of(options, name, **training.size, layouts=env.layouts) as folder:
        runs = training.run(folder)
        data = runs.dataset.squeeze(["env", "step_size", "baseline_step_size"])
        _draw_curves(folder.path / "figure4", data, provenance)
        draw_worlds(folder.path / "worlds", env.worlds, provenance)

        report = report_training(training, runs)
        compared = ours and not options.quick
        report.add_claims(paper_claims(data) + (reference_claims(data) if compared else []))
        report.notes.insert(0, provenance)
        return folder.close(report)


def paper_claims(data: xr.Dataset) -> list[Claim]:
    errors, returns = mean(data.final_advantage_mse), mean(data.final_returns)
    claims = [
        below(
            f"{policy} policy: the ratio of {better}'s advantage error to {worse}'s",
            errors.loc[policy, better] / errors.loc[policy, worse],
            bound,
        )
        # The paper finds the posterior's error drastically lower, which we read as under half.
        for policy in POLICIES
        for better, worse, bound in (("posterior", "prior", 0.5), ("prior", "observation", 1))
    ]
    level = abs(returns.loc["belief", "posterior"] - returns.loc["belief", "prior"])
    lead = returns.loc["belief"].min() - returns.loc["reactive"].max()
    return [
        *claims,
        below("belief policy: the gap in return between posterior and prior", level, 0.3),
        above("the lead in return of the worst belief agent over the best reactive one", lead, 0),
    ]


def reference_claims(data: xr.Dataset) -> list[Claim]:
    gaps = abs(mean(data.final_returns) - _REFERENCE.final_returns)
    ratios = mean(data.final_advantage_mse) / _REFERENCE.final_advantage_mse
    factors = np.maximum(ratios.values, 1 / ratios.values)
    return [
        below("the largest gap in return from an independent simulation", gaps.values.max(), 0.3),
        below("the largest factor in advantage error from that simulation", factors.max(), 2),
    ]


def _draw_curves(stem: Path, data: xr.Dataset, provenance: str) -> None:
    with figure_saved_as(stem, height=2.9) as figure:
        returns, errors = figure.subplots(1, 2)
        for (policy, style), baseline in itertools.product(POLICIES.items(), BASELINES):
            agent = data.sel(policy=policy, baseline=baseline)
            line = {"color": COLOURS[baseline], "linestyle": style}
            plot_mean(returns, agent.returns, linewidth=BASELINES[baseline], **line)
            plot_mean(errors, agent.advantage_mse, **line)
        returns.set(ylabel="Return")
        errors.set(ylabel="Advantage error, mean $(G_t - B_t)^2$", yscale="log")
        for axes in (returns, errors):
            axes.set(xlabel="Episode", xlim=(0, int(data.episode[-1])))
            axes.locator_params(axis="x", nbins=4)
            axes.xaxis.set_major_formatter(StrMethodFormatter("{x:,.0f}"))
        keys = [Line2D([], [], color=COLOURS[b], label=f"{b} baseline") for b in BASELINES]
        keys += [
            Line2D([], [], color="0.2", linestyle=style, label=f"{policy} policy")
            for policy, style in POLICIES.items()
        ]
        figure.legend(handles=keys, loc="outside upper center", ncols=len(keys), columnspacing=1.2)
        diverged = int(data.diverged.sum())
        figure.supxlabel(
            f"Mean and standard error over {data.sizes['seed']} seeds, in bins of "
            f"{EPISODES_PER_BIN} episodes. {provenance}"
            + (f" {diverged} runs diverged." if diverged else ""),
            color="0.35",
            wrap=True,
        )
