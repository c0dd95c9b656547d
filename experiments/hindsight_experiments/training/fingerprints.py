"""Telling whether a user's own code has changed, by the program that it traces to."""

import hashlib
import json
from pathlib import Path

import jax

import hindsight_jax
from hindsight_experiments.configs import package_versions
from hindsight_jax import Reinforce


def program_digest(agent: Reinforce) -> str:
    """It covers every constant that the code reads, and no comment or layout."""
    episode = jax.jit(lambda key: agent.step(agent.init(key)))
    return hashlib.sha256(episode.lower(jax.random.key(0)).as_text().encode()).hexdigest()


def tracer_digest() -> str:
    """Of everything else that a program depends on. Digests compare only if this is equal."""
    digest = hashlib.sha256(json.dumps([package_versions(), jax.default_backend()]).encode())
    for source in sorted(Path(hindsight_jax.__file__).parent.rglob("*.py")):
        digest.update(source.read_bytes())
    return digest.hexdigest()
