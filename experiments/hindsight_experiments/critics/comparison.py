"""The comparison's command: its tables and its claims."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from hindsight_envs import KeyToDoor
from hindsight_experiments.cell_sweeps import folder_of_cells, joined
from hindsight_experiments.critics import cells, design
from hindsight_experiments.critics.cells import MEASURED_SEEDS, Cell, Trained
from hindsight_experiments.critics.design import LEARNERS, TASKS
from hindsight_experiments.critics.drawing import draw_curves
from hindsight_experiments.critics.thresholds import steps_to, steps_until_most
from hindsight_experiments.options import Reproduce
from hindsight_experiments.report import Claim, Report, Table, above, below
from hindsight_experiments.statistics import mean, standard_error
from hindsight_experiments.summaries import with_error
from hindsight_experiments.terminal import say
from hindsight_jax import InputError

Results = Mapping[Cell, Trained]

_KEY_TO_DOOR = KeyToDoor(10)
_MOST_SEEDS = 0.9
_EXACT = ("posterior", "posterior-history", "fitted", "optimal")


def run(options: Reproduce) -> Report:
    if options.distributed:
        raise InputError("hindsight-critics runs in one process. Split it with --env or --agent")
    if not (chosen := cells.chosen(options)):
        raise InputError(f"{' and '.join(options.agent)} has none of those methods")
    small = design.has_small_networks()
    identity = {"quick": options.quick, "steps": options.steps, "small_networks": small}
    with folder_of_cells(options, "hindsight-critics", identity) as folder:
        results = {}
        for number, cell in enumerate(chosen, start=1):
            say(f"{', '.join(cell[:3])} ({number} of {len(chosen)})")
            results[cell] = cells.train(options, cell, folder.path)
        report = joined({", ".join(cell[:3]): each.reports for cell, each in results.items()})
        rows = report.facts["runs"] = [_row(cell, each) for cell, each in results.items()]
        report.tables += _tables(rows)
        report.add_claims(claims(results))
        draw_curves(folder.path / "curves", {cell: each.curves for cell, each in results.items()})
        report.notes += _notes(chosen)
        return folder.close(report)


def claims(results: Results) -> list[Claim]:
    by_name = {cell[:3]: each for cell, each in results.items()}
    tabular = {
        critic: each
        for (task, agent, critic), each in by_name.items()
        if (task, agent) == (_KEY_TO_DOOR.name, "reinforce")
    }
    found = _sooner_than_prior(tabular) + _share_of_the_reduction(tabular)
    twins = [
        by_name.get(("HeavenHell-3", "a2c", c)) for c in ("history-state", "posterior-history")
    ]
    if twins[0] and twins[1] and twins[0].curves.sizes["seed"] > 1:
        lead = twins[0].curves[:, -1] - twins[1].curves[:, -1]
        what = "history-state's lead over posterior-history, less two standard errors,"
        found.append(
            below(f"HeavenHell-3, a2c: {what}", mean(lead) - 2 * standard_error(lead), 0.15)
        )
    if noisy := by_name.get(("NoisyKeyToDoor-10", "reinforce", "posterior-history")):
        entropy = noisy.measured["final"]["posterior_entropy"][0]
        found.append(above("NoisyKeyToDoor-10: the posterior's entropy in bits", entropy, 0.25))
    return found


def _sooner_than_prior(tabular: dict[str, Trained]) -> list[Claim]:
    if "prior" not in tabular:
        return []
    threshold, budget = TASKS[_KEY_TO_DOOR.name].threshold, float(tabular["prior"].curves.step[-1])
    steps = {
        name: steps_until_most(_MOST_SEEDS, threshold, x.curves) for name, x in tabular.items()
    }
    bound = "a lower bound on " * (steps["prior"] > budget)
    return [
        above(
            f"{_KEY_TO_DOOR.name}, until 90% of seeds open the door 90% of the time: "
            f"{bound}prior's episodes over {name}'s",
            min(steps["prior"], budget) / steps[name],
            5,
        )
        for name in _EXACT
        if name in steps
    ]


def _share_of_the_reduction(tabular: dict[str, Trained]) -> list[Claim]:
    names, found = ("prior", "posterior", "posterior+latent"), []
    for measure in ("advantage_mse", "gradient_variance") * (tabular.keys() >= set(names)):
        prior, exact, learned = (tabular[name].measured["first"][measure][0] for name in names)
        what = f"the share of posterior's cut in {measure.replace('_', ' ')} that +latent keeps"
        share = (prior - learned) / (prior - exact) if prior > exact else np.nan
        found.append(above(f"{_KEY_TO_DOOR.name}, uniform policy: {what}", share, 0.5))
    return found


def _row(cell: Cell, trained: Trained) -> dict[str, Any]:
    task, last = TASKS[cell.task], trained.curves[:, -1]
    return trained.reports[-1].facts["runs"][0] | {
        "steps": cell.steps,
        "metric": task.metric,
        "threshold": task.threshold,
        "last": float(mean(last)),
        "last_se": float(standard_error(last)),
        "seeds_past_threshold": int((trained.curves >= task.threshold).any("step").sum()),
        # JSON has no infinity, so one that is never reached is null.
        "steps_to_threshold": list(map(float, steps_to(task.threshold, trained.curves))),
        "measured": trained.measured,
    }


def _tables(rows: list[dict[str, Any]]) -> list[Table]:
    panels: dict[tuple[str, str], list[dict[str, Any]]] = {}
    for row in rows:
        panels.setdefault((row["env"], row["agent"]), []).append(row)
    tables = []
    for (task, agent), (first, *_) in panels.items():
        metric = first["metric"]
        title = f"{task}, {agent}, n = {first['seeds']}. Variance and bias at the first policy"
        header = ["critic", "step size", f"{metric} in the last bin", "seeds there"]
        header += [f"steps to {first['threshold']:g}", "gradient variance", "bias", "entropy"]
        tables.append(Table(title, header, list(map(_texts, panels[task, agent]))))
    return tables


def _texts(row: dict[str, Any]) -> list[str]:
    median, low, high = (
        f"{steps / 1000:,.0f}k" if np.isfinite(steps) else "never"
        for steps in row["steps_to_threshold"]
    )
    _, variance, bias, entropy = row["measured"]["first"].values()
    return [
        row["baseline"],
        f"{row['step_size']:g}",
        with_error(row, "last", row["seeds"]),
        str(row["seeds_past_threshold"]),
        median if low == "never" else f"{median} ({low} to {high})",
        f"{variance[0]:.3g} ± {variance[2] - variance[0]:.2g}",
        f"{bias[1]:.2g} to {bias[2]:.2g}",
        "" if np.isnan(entropy[0]) else f"{entropy[0]:.2f}",
    ]


def _notes(chosen: list[Cell]) -> list[str]:
    agents = dict.fromkeys(cell.agent for cell in chosen)
    notes = [
        f"{agent} chose among the step sizes {', '.join(map(str, LEARNERS[agent].step_sizes))} on "
        f"{LEARNERS[agent].tuning_seeds} other seeds, by the mean over all of training."
        for agent in agents
    ]
    notes.append(
        "Steps are the median over seeds, in a 95% interval, or in their range under 6 seeds. "
        f"Variance, bias and entropy (in bits) are means over at most {MEASURED_SEEDS} seeds, as "
        "are the ends of their 95% intervals. They are of a critic that has learned while the "
        "policy stayed as it began."
    )
    if "a2c" in agents and design.has_small_networks():
        notes.append(
            "Without an accelerator, a2c has smaller networks: a GRU of 32 and heads of 64."
        )
    return notes
