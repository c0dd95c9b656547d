"""`hindsight envs`."""

import inspect

from hindsight_envs import FIXED_SIZE, HeavenHell
from hindsight_experiments.options import Envs
from hindsight_experiments.report import Report, Table


def run(options: Envs) -> Report:
    envs = [
        {
            "name": env.name,
            "observations": env.num_observations,
            "hidden": env.num_hidden,
            "actions": env.num_actions,
            "horizon": env.default_params.max_steps_in_episode,
            "discount": env.default_params.discount,
            "description": str(inspect.getdoc(env)).splitlines()[0],
        }
        for env in (*(make() for make in FIXED_SIZE), HeavenHell(3), HeavenHell(4))
    ]
    table = Table("Environments", list(envs[0]), [list(map(str, env.values())) for env in envs])
    return Report({"envs": envs}, [table], ["HeavenHell-N takes other sizes too."])
