"""`hindsight animate`."""

from pathlib import Path

import jax

from hindsight_experiments.animations import animate, check_animation_path
from hindsight_experiments.api import load
from hindsight_experiments.configs import is_folder_of_ours
from hindsight_experiments.names import find_env
from hindsight_experiments.options import Animate
from hindsight_experiments.report import Report
from hindsight_experiments.selections import parse_pairs
from hindsight_jax import InputError, a2c


def run(options: Animate) -> Report:
    check_animation_path(options.file)
    if options.file.exists():
        raise InputError(f"{options.file} exists. Choose another name, or remove it")
    if is_folder_of_ours(Path(options.model)):
        runs = load(options.model, trust_code=options.trust_code)
        total = runs.animate(
            options.file, episode=options.episode, **parse_pairs("--run", options.run)
        )
    elif options.run:
        raise InputError(f"--run is for the folder of a sweep, not for {options.model}")
    else:
        agent = a2c(find_env(options.model), "window-1", "prior")
        # A network whose weights are all zero is uniform.
        shapes = jax.eval_shape(agent.init, jax.random.key(0)).params.policy
        total = animate(
            options.file, agent, jax.tree.map(jax.numpy.zeros_like, shapes), options.episode
        )
    facts = {"files": [str(options.file)], "return": total}
    return Report(facts, notes=[f"Wrote {options.file}, an episode with the return {total:g}."])
