"""`hindsight sweep`."""

import re

from hindsight_experiments.folders import Folder
from hindsight_experiments.names import find_agent, find_env, find_optimizer, find_part
from hindsight_experiments.options import Sweep
from hindsight_experiments.report import Report
from hindsight_experiments.summaries import report_training, save
from hindsight_experiments.training import Training
from hindsight_jax import Reinforce

DEFAULT_EPISODES = 5000


def run(options: Sweep) -> Report:
    env = find_env(options.model, options.layouts)
    changes = {"max_steps_in_episode": options.horizon, "discount": options.discount}
    env_params = env.default_params.replace(**{k: v for k, v in changes.items() if v is not None})
    model = None if options.hindsight_model is None else find_env(options.hindsight_model)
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
    folder = Folder(
        options,
        "sweep-" + re.sub(r"[^\w.-]", "-", options.model),
        episodes=episodes,
        horizon=env_params.max_steps_in_episode,
        discount=float(env_params.discount),
        layouts=getattr(env, "layouts", None),
    )
    trained = training.run()
    save(trained, folder)
    return folder.close(report_training(training, trained, options.agent))
