"""Telling whether the code behind stored runs has changed."""

import hashlib
from functools import cache
from importlib.metadata import version
from pathlib import Path

import jax

import hindsight_envs
import hindsight_experiments
import hindsight_jax


def program_digest(agent: hindsight_jax.Agent) -> str:
    """For users' own code. It covers every constant that is read, and no comment or layout."""
    episode = jax.jit(lambda key: agent.step(agent.init(key)))
    return hashlib.sha256(episode.lower(jax.random.key(0)).as_text().encode()).hexdigest()


@cache
def own_source() -> dict[str, str]:
    """A new digest under the same version means that someone has edited this project."""
    digest = hashlib.sha256()
    for package in (hindsight_jax, hindsight_envs, hindsight_experiments):
        for source in sorted(Path(str(package.__file__)).parent.rglob("*.py")):
            digest.update(source.read_text(encoding="utf-8").encode())
    return {"version": version("hindsight-jax"), "digest": digest.hexdigest()}
