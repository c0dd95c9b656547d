"""`hindsight analyze`."""

from pathlib import Path
from typing import Any

import jax
import numpy as np

from hindsight_experiments.analysis_views import analysis_notes, analysis_tables, draw_analysis
from hindsight_experiments.api import load
from hindsight_experiments.configs import is_folder_of_ours
from hindsight_experiments.folders import Folder
from hindsight_experiments.names import find_env, find_part, listable, with_hidden_part
from hindsight_experiments.options import Analyze
from hindsight_experiments.report import Report
from hindsight_experiments.selections import parse_pairs
from hindsight_jax import (
    POMDP,
    Analysis,
    Estimate,
    FiniteParams,
    InputError,
    TableEnv,
    analyze,
    preordain,
)
from hindsight_jax.analysis.results import Estimator


def run(options: Analyze) -> Report:
    is_trained = is_folder_of_ours(Path(options.model))
    found, policy, theta, params = (_trained if is_trained else _untrained)(options)
    env = found
    if options.preordain is not None:
        env = preordain(listable(env, "--preordain"), options.preordain, params)
    analysis = analyze(
        env,
        policy,
        theta,
        env_params=params,
        budget=options.budget,
        samples=options.samples,
        seed=options.seed,
    )
    horizon, discount = params.max_steps_in_episode, float(np.asarray(params.discount))
    policy_name = (
        f"trained in {' '.join([options.model, *options.run])}" if is_trained else options.policy
    )
    title = f"{env.name}: policy {policy_name}, horizon {horizon}, discount {discount:g}"
    facts = _by_key(analysis, lambda estimate: estimate.value) | {
        "method": _by_key(analysis, lambda estimate: estimate.method),
        "interval": _by_key(analysis, _interval),
        "horizon": horizon,
        "discount": discount,
        "budget": options.budget,
        "samples": analysis.samples,
    }
    # Contents count, not only names, so that an edited file does not replace older results.
    contents = {
        "horizon": horizon,
        "discount": discount,
        "layouts": getattr(found, "layouts", None),
    }
    if isinstance(found, TableEnv):
        contents["model_digests"] = [found.digest]
    with Folder.of(options, f"analyze-{Path(options.model).name}", **contents) as folder:
        draw_analysis(analysis, folder.path / "analysis", title)
        notes = [title, *analysis_notes(analysis)]
        return folder.close(Report(facts, analysis_tables(analysis), notes))


def _untrained(options: Analyze) -> tuple[POMDP, Any, Any, FiniteParams]:
    if options.run:
        raise InputError(f"--run is for the folder of a sweep, not for {options.model}")
    env = find_env(options.model, options.layouts, options.episodic, options.discount)
    env = with_hidden_part(env, "analyze")
    return env, find_part(options.policy), None, env.params_with(options.horizon, options.discount)


def _trained(options: Analyze) -> tuple[POMDP, Any, Any, FiniteParams]:
    for flag in ("policy", "episodic", "preordain", "layouts"):
        if getattr(options, flag) != getattr(Analyze, flag):
            raise InputError(f"--{flag} is not for a trained policy. Choose one with --run")
    runs, run = (
        load(options.model, trust_code=options.trust_code),
        parse_pairs("--run", options.run),
    )
    agent, theta = runs.tabular_agent(**run), runs.policy_params(**run)
    params = agent.env.params_with(options.horizon, options.discount, agent.env_params)
    return agent.env, agent.policy, theta, params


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
