"""`hindsight analyze`."""

from typing import Any

import jax
import numpy as np

from hindsight_experiments.analysis_views import analysis_notes, analysis_tables, draw_analysis
from hindsight_experiments.folders import Folder
from hindsight_experiments.names import find_env, find_part, listable
from hindsight_experiments.options import Analyze
from hindsight_experiments.report import Report
from hindsight_jax import Analysis, Estimate, analyze, preordain
from hindsight_jax.analysis.results import Estimator


def run(options: Analyze) -> Report:
    found = env = find_env(options.model, options.layouts, options.episodic, options.discount)
    params = env.params_with(options.horizon, options.discount)
    if options.preordain is not None:
        env = preordain(listable(env, "--preordain"), options.preordain, params)
    analysis = analyze(
        env,
        find_part(options.policy),
        env_params=params,
        budget=options.budget,
        samples=options.samples,
        seed=options.seed,
    )
    folder = Folder.for_model(options, [found], params)
    horizon, discount = params.max_steps_in_episode, float(np.asarray(params.discount))
    title = f"{env.name}: policy {options.policy}, horizon {horizon}, discount {discount:g}"
    draw_analysis(analysis, folder.path / "analysis", title)
    facts = _by_key(analysis, lambda estimate: estimate.value) | {
        "method": _by_key(analysis, lambda estimate: estimate.method),
        "interval": _by_key(analysis, _interval),
        "horizon": horizon,
        "discount": discount,
        "budget": options.budget,
        "samples": analysis.samples,
    }
    return folder.close(
        Report(facts, analysis_tables(analysis), [title, *analysis_notes(analysis)])
    )


def _by_key(analysis: Analysis, part: Any) -> dict[str, Any]:
    """One part of every estimate, as JSON."""

    def of(estimate: Estimate) -> Any:
        return jax.tree.map(lambda leaf: np.asarray(leaf).tolist(), part(estimate))

    def by_measure(estimators: dict[str, Estimator]) -> dict[str, Any]:
        return {
            measure: {name: of(getattr(each, measure)) for name, each in estimators.items()}
            for measure in Estimator._fields
        }

    return {
        "return": of(analysis.expected_return),
        "gradient": of(analysis.gradient),
        "running": of(analysis.running),
        **by_measure(analysis.monte_carlo),
        "td": by_measure(analysis.td),
    }


def _interval(estimate: Estimate) -> Any:
    is_sampled = estimate.method in ("sampled", "approximate")
    return {"low": estimate.low, "high": estimate.high} if is_sampled else None
