"""Tables 3, 4 and 5 of Nota et al., computed by listing every episode of the environments."""

import csv
import time
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from hindsight_envs import Fork, ForkPreordained, Traffic, TrafficMDP
from hindsight_experiments.figures import COLOURS, figure_saved_as
from hindsight_experiments.folders import Folder
from hindsight_experiments.options import Reproduce
from hindsight_experiments.report import Claim, Report, Table, below, untrained_facts
from hindsight_jax import FiniteEnv
from hindsight_jax.listing import list_episodes

BASELINES = {"prior": "v(H_t)", "state": "v(S_t)", "posterior": "u_t(H)"}
_ROUNDING = 1e-9


class Example(NamedTuple):
    source: str
    env: FiniteEnv
    # What the paper states or its figures imply, by column: [episode][t], in the order listed.
    stated: dict[str, list[list[int]]]


_ROADS = [[-1, -1], [1, 1]]
_LATE_NEWS = [[0, -1], [0, 1]]
_PAYOFFS = [[-100, -100], [0, 0], [0, 0], [100, 100]]
_NO_NEWS = [[0, 0]] * 4
EXAMPLES = (
    Example("Table 3", Traffic(), {"return": _ROADS, "posterior": _ROADS, "prior": _LATE_NEWS}),
    Example(
        "Table 4",
        Fork(),
        {
            "return": _PAYOFFS,
            "posterior": [[0, -50], [0, 0], [0, 0], [0, 50]],
            "state": [[0, -50], [0, -50], [0, 50], [0, 50]],
            "prior": _NO_NEWS,
        },
    ),
    Example(
        "Table 5", TrafficMDP(), {"return": _ROADS, "posterior": _LATE_NEWS, "prior": _LATE_NEWS}
    ),
    Example("Section 4.1", ForkPreordained(), {"return": _PAYOFFS, "posterior": _PAYOFFS}),
)


class Computed(NamedTuple):
    example: Example
    prob: np.ndarray  # [episodes]
    paths: list[str]
    values: dict[str, np.ndarray]  # [episodes, t] for the return and each baseline

    def variances(self, baseline: str) -> np.ndarray:
        """[t] Var(G_t − B_t)."""
        advantages = self.values["return"] - self.values[baseline]
        return self.prob @ (advantages - self.prob @ advantages) ** 2


def compute(example: Example) -> Computed:
    listing = list_episodes(example.env)
    steps = listing.steps
    paths = [
        " ".join([*(f"o{o},z{z}" for o, z in zip(obs, hidden, strict=True)), f"o{last}"])
        for obs, hidden, last in zip(steps.obs, steps.hidden, steps.next_obs[:, -1], strict=True)
    ]
    values = {
        "return": np.asarray(steps.return_),
        "prior": listing.prior_values(),
        "state": listing.state_values(),
        "posterior": listing.posterior_values(),
    }
    return Computed(example, listing.prob, paths, values)


def run(options: Reproduce) -> Report:
    with Folder.of(options, "tables") as folder:
        return folder.close(_report(folder.path))


def _report(folder: Path) -> Report:
    began = time.perf_counter()
    examples = [compute(example) for example in EXAMPLES]
    facts = untrained_facts(time.perf_counter() - began) | {
        "values": [row for computed in examples for row in _value_rows(computed)],
        "variances": [row for computed in examples for row in _variance_rows(computed)],
    }
    tables = []
    for key, title in (("values", "Returns and baselines"), ("variances", "Variance of G_t − B_t")):
        rows: Any = facts[key]
        with open(folder / f"{key}.csv", "w", newline="", encoding="utf-8") as file:
            csv.writer(file).writerows([rows[0], *(row.values() for row in rows)])
        cells = [[f"{v:g}" if isinstance(v, float) else str(v) for v in r.values()] for r in rows]
        tables.append(Table(title, list(rows[0]), cells))
    _draw_variances(folder / "variances", examples)
    report = Report(facts, tables)
    report.add_claims(claims(examples))
    return report


def claims(examples: list[Computed]) -> list[Claim]:
    differences = [
        below(
            f"{each.example.source} ({each.example.env.name}): the largest gap from the paper",
            max(
                abs(each.values[key] - stated).max() for key, stated in each.example.stated.items()
            ),
            _ROUNDING,
        )
        for each in examples
    ]
    rise = max(np.diff([each.variances(b) for b in BASELINES], axis=0).max() for each in examples)
    ordering = "Theorem 1: the largest rise in variance from prior to state to posterior"
    return [*differences, below(ordering, rise, _ROUNDING)]


def _value_rows(computed: Computed) -> list[dict[str, Any]]:
    return [
        {
            "source": computed.example.source,
            "env": computed.example.env.name,
            "t": t,
            "episode": path,
            "probability": float(computed.prob[index]),
            **{key: float(values[index, t]) for key, values in computed.values.items()},
        }
        for t in range(computed.values["return"].shape[1])
        for index, path in enumerate(computed.paths)
    ]


def _variance_rows(computed: Computed) -> list[dict[str, Any]]:
    by_time = np.transpose([computed.variances(baseline) for baseline in BASELINES]).tolist()
    return [
        {"env": computed.example.env.name, "t": t, **dict(zip(BASELINES, variances, strict=True))}
        for t, variances in enumerate(by_time)
    ]


def _draw_variances(stem: Path, examples: list[Computed]) -> None:
    with figure_saved_as(stem, height=2.3) as figure:
        for axes, computed in zip(figure.subplots(1, len(examples)), examples, strict=True):
            for place, (baseline, formula) in enumerate(BASELINES.items()):
                variances = computed.variances(baseline)
                times = np.arange(len(variances))
                bars = axes.bar(
                    times + 0.28 * (place - 1),
                    variances,
                    width=0.26,
                    color=COLOURS[baseline],
                    label=f"{baseline}, ${formula}$",
                )
                axes.bar_label(bars, fmt="%g", size=6.5, rotation=90, padding=2)
            axes.set_xticks(times, [f"$t = {t}$" for t in times])
            axes.set(title=f"{computed.example.env.name}\n({computed.example.source})", yticks=[])
            axes.margins(y=0.25)
        figure.axes[0].set_ylabel("Variance of $G_t - B_t$")
        figure.legend(*axes.get_legend_handles_labels(), loc="outside lower center", ncols=3)
