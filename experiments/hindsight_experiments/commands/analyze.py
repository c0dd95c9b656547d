"""`hindsight analyze`."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import jax
import numpy as np

from hindsight_experiments.analysis_views import (
    analysis_notes,
    analysis_tables,
    draw_analysis,
    measurement_table,
)
from hindsight_experiments.api import load
from hindsight_experiments.configs import is_folder_of_ours
from hindsight_experiments.folders import Folder
from hindsight_experiments.names import find_env, find_part, listable, with_hidden_part
from hindsight_experiments.options import Analyze
from hindsight_experiments.report import Report
from hindsight_experiments.runs import RUNS, check_trains
from hindsight_experiments.selections import parse_pairs
from hindsight_experiments.training.stored import stored_training
from hindsight_experiments.training.unfinished import checkpointed_run
from hindsight_jax import (
    POMDP,
    Agent,
    Analysis,
    Estimate,
    FiniteParams,
    InputError,
    Reinforce,
    TableEnv,
    analyze,
    measure,
    preordain,
)
from hindsight_jax.agents.base import Params
from hindsight_jax.analysis.results import Estimator


def run(options: Analyze) -> Report:
    if not is_folder_of_ours(Path(options.model)):
        return _analyzed(options, options.policy, lambda: Report({}), *_untrained(options))
    agent, params, policy_name = _trained(options)
    is_as_trained = (options.horizon, options.discount) == (None, None)

    def measured() -> Report:
        return _measured(options, agent, params) if is_as_trained else Report({})

    if isinstance(agent, Reinforce):
        env_params = agent.env.params_with(options.horizon, options.discount, agent.env_params)
        parts = agent.env, agent.policy, params.policy, env_params
        return _analyzed(options, policy_name, measured, *parts)
    if not is_as_trained:
        raise InputError("a neural agent is measured with its own horizon and discount")
    with Folder.of(options, f"analyze-{Path(options.model).name}") as folder:
        report = measured()
        report.notes.insert(0, f"{agent.env.name}: policy {policy_name}")
        return folder.close(report)


def _measured(options: Analyze, agent: Agent, params: Params) -> Report:
    measured = measure(agent, params, samples=options.samples, seed=options.seed)
    estimates: Any = {k: v for k, v in measured._asdict().items() if k != "samples"}
    facts = {name: _plain(each.value) for name, each in estimates.items()} | {
        "interval": {name: _plain(_interval(each)) for name, each in estimates.items()},
        "samples": measured.samples,
        "learned_hindsight": agent.learns_hindsight,
    }
    report = Report({"as_trained": facts}, [measurement_table(measured, agent.learns_hindsight)])
    if measured.gradient_bias.method == "unavailable":
        report.notes.append(
            "The run's policy is too nearly deterministic for this many episodes to show its own "
            "gradient's variance or bias. Raise --samples, or take an earlier checkpoint."
        )
    return report


def _analyzed(
    options: Analyze,
    policy_name: str,
    measure_run: Callable[[], Report],
    found: POMDP,
    policy: Any,
    theta: Any,
    params: FiniteParams,
) -> Report:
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
        measured = measure_run()
        draw_analysis(analysis, folder.path / "analysis", title)
        tables = [*analysis_tables(analysis), *measured.tables]
        notes = [title, *analysis_notes(analysis, bool(measured.tables)), *measured.notes]
        return folder.close(Report(facts | measured.facts, tables, notes))


def _untrained(options: Analyze) -> tuple[POMDP, Any, Any, FiniteParams]:
    if options.run:
        raise InputError(f"--run is for the folder of a sweep, not for {options.model}")
    env = find_env(options.model, options.layouts, options.episodic, options.discount)
    env = with_hidden_part(env, "analyze")
    return env, find_part(options.policy), None, env.params_with(options.horizon, options.discount)


def _trained(options: Analyze) -> tuple[Agent, Params, str]:
    """The run, and what to call its policy."""
    for flag in ("policy", "episodic", "preordain", "layouts"):
        if getattr(options, flag) != getattr(Analyze, flag):
            raise InputError(f"--{flag} is not for a trained policy. Choose one with --run")
    folder, run = Path(options.model), parse_pairs("--run", options.run)
    name = f"trained in {' '.join([options.model, *options.run])}"
    check_trains(folder)
    if (folder / RUNS).exists():
        runs = load(folder, trust_code=options.trust_code)
        runs.check_not_diverged(**run)
        return runs.agent(**run), runs.params(**run), name
    training = stored_training(folder, {"trust_code": options.trust_code})
    agent, params, done = checkpointed_run(folder, training, run)
    return agent, params, f"{name}, at its checkpoint after {done:,} {training.plan.bins.unit}"


def _by_key(analysis: Analysis, part: Any) -> dict[str, Any]:
    """One part of every estimate, as JSON."""

    def of(estimate: Estimate) -> Any:
        return _plain(part(estimate))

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


def _plain(tree: Any) -> Any:
    return jax.tree.map(lambda leaf: np.asarray(leaf).tolist(), tree)


def _interval(estimate: Estimate) -> Any:
    is_sampled = estimate.method in ("sampled", "approximate")
    return {"low": estimate.low, "high": estimate.high} if is_sampled else None
