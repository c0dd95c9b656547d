"""`hindsight sweep`."""

from typing import Any

import numpy as np

from hindsight_experiments.folders import Folder
from hindsight_experiments.names import find_agent, find_envs, find_optimizer, find_part, listable
from hindsight_experiments.options import Sweep
from hindsight_experiments.report import Report
from hindsight_experiments.summaries import report_training, save
from hindsight_experiments.training import Trained, Training
from hindsight_jax import (
    POMDP,
    FiniteParams,
    InputError,
    Reinforce,
    evaluate,
    find_difference,
    preordain,
)
from hindsight_jax.analysis.actors import take

DEFAULT_EPISODES = 20_000


def run(options: Sweep) -> Report:
    names = [options.model, *filter(None, [options.hindsight_model])]
    env, *others = envs = find_envs(names, options.layouts, options.episodic, options.discount)
    env_params = env.params_with(options.horizon, options.discount)
    model = others[0] if others else None
    if options.preordain is not None:
        model = preordain(listable(envs[-1], "--preordain"), options.preordain)
    if options.evaluate:
        listable(env, "--evaluate")
    # Found once, so that all agents share them.
    agent, optimizer = find_agent(options.agent), find_optimizer(options.optimizer)

    def make_agent(_: str, policy: str, baseline: str) -> Reinforce:
        return agent(
            env,
            find_part(policy),
            find_part(baseline),
            optimizer=optimizer,
            env_params=env_params,
            hindsight=model,
        )

    unbounded = options.episodes is None and options.steps is None
    episodes = DEFAULT_EPISODES if unbounded else options.episodes
    training = Training(
        make_agent,
        {
            "env": [options.model],
            "policy": options.policy,
            "baseline": options.baseline,
            "step_size": options.step_size,
            "baseline_step_size": options.baseline_step_size,
        },
        seeds=options.seeds,
        episodes=episodes,
        steps=options.steps,
        bins=options.bins,
        schedule=options.schedule,
    )
    notes = [note for other in others for note in _bias_warnings(env, env_params, other)]
    folder = Folder.for_model(options, envs, env_params, episodes=episodes)
    trained = training.run()
    if options.evaluate:
        notes += _add_exact_returns(training, trained)
    save(trained, folder)
    report = report_training(training, trained, options.agent)
    report.notes += notes
    return folder.close(report)


def _bias_warnings(env: POMDP, params: FiniteParams, model: POMDP) -> list[str]:
    try:
        ours, theirs = (listable(each, "comparing") for each in (env, model))
        difference = find_difference(ours, theirs, params=(params, None))
    except InputError as error:
        return [f"The hindsight model was not checked against the simulator: {error}."]
    if difference is None:
        return []
    return [f"Warning: the hindsight model is wrong, so its gradients are biased. {difference}."]


def _add_exact_returns(training: Training, trained: Trained) -> list[str]:
    """Add them to the dataset, or say why not. The training must not be lost either way."""
    diverged = trained.dataset.diverged
    returns = np.full(diverged.shape, np.nan)
    for index in map(tuple, np.argwhere(~diverged.values)):
        place = int(np.ravel_multi_index(index[:3], diverged.shape[:3]))
        agent: Any = training.plan.agents[place]
        params = take(trained.params[training.names[place]].policy, index[3:])
        try:
            found = evaluate(agent.env, agent.policy, params, env_params=agent.env_params)
        except InputError as error:
            return [f"There are no exact returns: {error}."]
        returns[index] = found.expected_return.value
    trained.dataset["exact_discounted_returns"] = diverged.copy(data=returns)
    return []
