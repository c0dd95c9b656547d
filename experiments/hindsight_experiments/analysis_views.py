"""An analysis as tables, notes and a figure."""

import os
from pathlib import Path
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator

from hindsight_experiments.figures import COLOURS, PRIVILEGED, figure_saved_as
from hindsight_experiments.report import Report, Table
from hindsight_experiments.terminal import print_tables
from hindsight_jax import Analysis, Estimate, Measurement
from hindsight_jax.analysis.results import Estimator

_MARKS = {"exact": "", "sampled": "*", "approximate": "~", "unavailable": ""}
_ROUNDING = 1e-12  # Below this part of the largest in its column, a number is shown as 0.
_MEANINGS = {
    "sampled": "* Sampled from {samples:,} episodes, with a 95% interval.",
    "approximate": "~ Sampled from {samples:,} episodes, for a baseline that was itself learned "
    "from other samples. The interval leaves out that error, which tends to add variance.",
    "unavailable": "n/a: too costly even to sample. Try a larger budget, or fewer steps.",
}


def analysis_tables(analysis: Analysis) -> list[Table]:
    tables = []
    for title, estimators in _families(analysis).items():
        each = list(estimators.values())
        variances = [one.gradient_variance for one in each]
        firsts = [_at_start(one.advantage_variance) for one in each]
        means = [_over_steps(one.advantage_variance, analysis) for one in each]
        biases = [one.gradient_bias for one in each]
        columns = {
            "advantage variance at t = 0": _cells(firsts, _largest(means)),
            "mean over steps": _cells(means),
            "gradient variance": _cells(variances),
            "gradient bias": _cells(biases, _largest(variances) ** 0.5),
        }
        rows = [list(row) for row in zip(estimators, *columns.values(), strict=True)]
        tables.append(Table(title, ["baseline", *columns], rows))
    return tables


def measurement_table(measured: Measurement, is_learned: bool) -> Table:
    estimates = measured[1:-1]
    rows = [
        [name.replace("_", " "), *(f"{number:.4g}" for number in estimate[:3])]
        for name, estimate in zip(measured._fields[1:-1], estimates, strict=True)
        if estimate.method != "unavailable"
    ]
    what = "baseline and learned hindsight" if is_learned else "baseline"
    title = f"The run's own {what}, from {measured.samples:,} episodes"
    return Table(title, ["measure", "estimate", "95% from", "to"], rows)


def analysis_notes(analysis: Analysis, has_measurement: bool = False) -> list[str]:
    estimators = [*analysis.monte_carlo.values(), *analysis.td.values()]
    methods = {m.method for e in estimators for m in (e.advantage_variance, e.gradient_variance)}
    expected = analysis.expected_return
    text = (
        f"{expected.value:.10g}, exactly" if expected.method == "exact" else _cells([expected])[0]
    )
    notes = [note.format(samples=analysis.samples) for m, note in _MEANINGS.items() if m in methods]
    exactness = "Unmarked figures are exact." if notes else "All figures are exact."
    if has_measurement:
        exactness = f"The run's own figures are sampled. Of the others: {exactness.lower()}"
    return [f"The expected discounted return is {text}.", exactness, *notes]


def print_analysis(analysis: Analysis) -> None:
    print_tables(Report({}, analysis_tables(analysis), analysis_notes(analysis)))


def draw_analysis(analysis: Analysis, stem: str | os.PathLike[str], title: str = "") -> None:
    """Write `stem`.png and `stem`.pdf."""
    with figure_saved_as(Path(stem), height=5.4) as figure:
        rows = zip(
            figure.subplots(2, 3, width_ratios=[2, 1, 1]), _families(analysis).items(), strict=True
        )
        for (by_step, whole, bias), (family, estimators) in rows:
            for name, each in estimators.items():
                _draw_curve(by_step, name, each.advantage_variance)
            by_step.set(title=family, xlabel="Step $t$", ylabel="Advantage variance")
            by_step.set_ylim(0, by_step.get_ylim()[1] * 1.05)
            by_step.xaxis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1))
            variances = {name: each.gradient_variance for name, each in estimators.items()}
            biases = {name: each.gradient_bias for name, each in estimators.items()}
            _draw_bars(whole, variances, 0)
            _draw_bars(bias, biases, _largest(list(variances.values())) ** 0.5)
            whole.set(xlabel="Gradient variance")
            bias.set(xlabel="Gradient bias", yticks=[])
        figure.suptitle(title, parse_math=False, wrap=True)
        caption = "Bands and whiskers are 95% intervals. * sampled; ~ approximate; unmarked exact."
        figure.legend(
            *by_step.get_legend_handles_labels(),
            loc="outside lower center",
            ncols=5,
            title=caption if analysis.samples else "All figures are exact.",
        )


def _families(analysis: Analysis) -> dict[str, dict[str, Estimator]]:
    return {"Monte Carlo": analysis.monte_carlo, "One-step TD": analysis.td}


def _at_start(by_step: Estimate) -> Estimate:
    return by_step.map(lambda values: values[0])


def _over_steps(by_step: Estimate, analysis: Analysis) -> Estimate:
    """Weighted by how many episodes reach each step."""
    if by_step.method == "unavailable":
        return _at_start(by_step)
    known = np.isfinite(by_step.high)
    weights = analysis.running.value[known]
    return by_step.map(lambda values: np.average(values[known], weights=weights))


def _largest(estimates: list[Estimate]) -> float:
    return float(np.nanmax([0, *(each.value for each in estimates)]))


def _rounded(estimates: list[Estimate], scale: float) -> list[Estimate]:
    least = _ROUNDING * max(scale, _largest(estimates))
    return [each.map(lambda x: 0 if abs(x) <= least else x) for each in estimates]


def _cells(estimates: list[Estimate], scale: float = 0) -> list[str]:
    def cell(value: float, low: float, high: float, method: str) -> str:
        if method == "unavailable":
            return "n/a"
        if method == "exact":
            return f"{value:.6g}"
        return f"{value:.4g} ± {max(high - value, value - low):.2g} {_MARKS[method]}"

    return [cell(*each) for each in _rounded(estimates, scale)]


def _draw_curve(axes: Axes, name: str, variance: Estimate) -> None:
    times = np.arange(len(variance.value))
    style: Any = {"linestyle": "dashed", "linewidth": 2} if name in PRIVILEGED else {}
    marker = "." if np.isfinite(variance.value).sum() <= 10 else ""
    label = name + _MARKS[variance.method]
    axes.plot(times, variance.value, color=COLOURS[name], label=label, marker=marker, **style)
    axes.fill_between(
        times, variance.low, variance.high, color=COLOURS[name], alpha=0.2, linewidth=0
    )


def _draw_bars(axes: Axes, estimates: dict[str, Estimate], scale: float) -> None:
    rounded = _rounded(list(estimates.values()), scale)
    value, low, high = np.nan_to_num([each[:3] for each in rounded]).T.astype(float)
    bars = axes.barh(
        list(estimates),
        value,
        xerr=np.abs([value - low, high - value]),
        color=[COLOURS[name] for name in estimates],
        error_kw={"linewidth": 0.6},
    )
    for bar, name in zip(bars, estimates, strict=True):
        bar.set_alpha(0.45 if name in PRIVILEGED else 1)
    labels = [
        "n/a" if e.method == "unavailable" else f"{e.value:.3g}{_MARKS[e.method]}" for e in rounded
    ]
    axes.bar_label(bars, labels, size=6.5, padding=2)
    axes.invert_yaxis()
    axes.set(xlim=(0, 1.5 * high.max() or 1), xticks=[])
