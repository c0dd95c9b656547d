"""A whole sweep: from its checked settings to its folder and its report."""

import numpy as np

from hindsight_experiments.names import find_function, listable
from hindsight_experiments.report import Report
from hindsight_experiments.runs import NOT_TABULAR, Runs
from hindsight_experiments.summaries import report_training
from hindsight_experiments.training.settings import Settings
from hindsight_experiments.training.study import Study
from hindsight_jax import InputError, Reinforce, find_difference
from hindsight_jax.settings import environment_points, with_settings

_EXACT = "exact_discounted_returns"


def run_sweep(settings: Settings) -> tuple[Runs, Report]:
    study = Study(settings)
    if settings.evaluate:
        for agent in study.training.agents.values():
            listable(agent.env, "--evaluate")
            if not isinstance(agent, Reinforce):
                raise InputError(NOT_TABULAR)
    callback = settings.callback and find_function(settings.callback)
    notes = _bias_warnings(study)
    with study.folder() as folder:
        runs = study.training.run(folder, callback=callback)
        if folder.config.get("evaluate"):
            notes += _add_exact_returns(runs)
        report = report_training(study.training, runs)
        report.notes += notes
        return runs, folder.close(report)


def _bias_warnings(study: Study) -> list[str]:
    if study.hindsight_model is None:
        return []
    notes = []
    for label, agent in {name[0]: agent for name, agent in study.training.agents.items()}.items():
        for point in environment_points(agent, study.settings.grid):
            tuned = with_settings(agent, **point)
            where = ", ".join([label, *(f"{name} = {value}" for name, value in point.items())])
            try:
                models = (
                    listable(each, "comparing") for each in (tuned.env, study.hindsight_model)
                )
                difference = find_difference(*models, params=(tuned.env_params, None))
            except InputError as error:
                notes.append(f"The hindsight model was not checked against {where}: {error}.")
                break
            if difference is not None:
                wrong = f"the hindsight model is wrong for {where}, so its gradients are biased"
                notes.append(f"Warning: {wrong}. {difference}.")
                break
    return notes


def _add_exact_returns(runs: Runs) -> list[str]:
    """Add those that the dataset lacks, or say why not. The training is saved either way."""
    dataset, diverged = runs.dataset, runs.dataset.diverged
    returns = np.array(dataset.get(_EXACT, np.full(diverged.shape, np.nan)))
    for place in np.argwhere(np.isnan(returns) & ~diverged.values):
        run = {
            str(dim): dataset[dim].values[i] for dim, i in zip(diverged.dims, place, strict=True)
        }
        try:
            returns[tuple(place)] = runs.evaluate(**run).expected_return.value
        except InputError as error:
            runs.dataset = dataset.drop_vars(_EXACT, errors="ignore")
            return [f"There are no exact returns: {error}."]
    dataset[_EXACT] = diverged.copy(data=returns)
    runs.save(with_tables=False)
    return []
