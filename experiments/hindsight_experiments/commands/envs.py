"""`hindsight envs`."""

import inspect
from typing import Any

from gymnax.environments import spaces

from hindsight_envs import SIZED
from hindsight_experiments.names import built_in_envs
from hindsight_experiments.options import Envs
from hindsight_experiments.report import Report, Table
from hindsight_jax import Environment


def run(options: Envs) -> Report:
    envs = list(map(_facts, built_in_envs()))
    rows = [["-" if value is None else str(value) for value in env.values()] for env in envs]
    notes = [
        f"{', '.join(f'{family}-N' for family in SIZED)} take other sizes too.",
        "Observations without a count are arrays. Without a hidden count, use --agent a2c or ppo.",
        "Those two also take any id of gymnax, such as CartPole-v1.",
    ]
    return Report({"envs": envs}, [Table("Environments", list(envs[0]), rows)], notes)


def _facts(env: Environment) -> dict[str, Any]:
    params = env.default_params
    seen = env.observation_space(params)
    return {
        "name": env.name,
        "observations": seen.n if isinstance(seen, spaces.Discrete) else None,
        "hidden": getattr(env, "num_hidden", None),
        "actions": env.num_actions,
        "horizon": params.max_steps_in_episode,
        "discount": params.discount,
        "description": str(inspect.getdoc(env)).splitlines()[0],
    }
