"""A folder's `config.json`, and whether two of them describe the same work."""

import json
import os
from importlib.metadata import version
from pathlib import Path
from typing import Any

from hindsight_jax import InputError

FORMAT_VERSION = 1
CONFIG, SUMMARY = "config.json", "summary.json"

Config = dict[str, Any]

# They are recorded, but change no run.
_REMARKS = {"evaluate", "trained_with", "objects", "programs", "source"}
_PACKAGES = ("hindsight-jax", "jax", "jaxlib", "optax", "gymnax", "flax", "numpy")


def package_versions() -> dict[str, str]:
    return {package: version(package) for package in _PACKAGES}


def read_config(folder: Path) -> Config:
    try:
        config = json.loads((folder / CONFIG).read_bytes())
        stored_version = int(config["format_version"])
    except FileNotFoundError, NotADirectoryError, ValueError, LookupError, TypeError:
        raise InputError(f"{folder} is not a folder that hindsight wrote") from None
    if stored_version > FORMAT_VERSION:
        raise InputError(
            f"{folder} has format version {stored_version}, from a later hindsight-jax"
        )
    return config


def is_folder_of_ours(path: Path) -> bool:
    return os.path.isfile(path / CONFIG)


def is_of_training(config: Config) -> bool:
    return "episodes" in config


def _seeds_of(config: Config) -> list[int]:
    seeds = config["seeds"]
    return list(range(seeds)) if isinstance(seeds, int) else seeds


def difference(stored: Config, ours: Config, trust_code: bool = False) -> str | None:
    """Why `ours` is not the stored work, or None. Training may have gained seeds at the end."""
    for key in {**ours, **stored}:
        theirs = stored.get(key)
        if key == "seeds" and (is_of_training(ours) or "cells" in ours) and theirs:
            is_same = _seeds_of(stored) == _seeds_of(ours)[: len(_seeds_of(stored))]
        else:
            is_same = key in _REMARKS or _in_order(theirs) == _in_order(ours.get(key))
        if not is_same and key == "model_digests":
            return "its model has changed since"
        if not is_same:
            return f"its {key} is {_short(theirs)}, not {_short(ours.get(key))}"
    reason = None if trust_code else _change_of_code(stored, ours)
    return reason and f"{reason} (if it computes the same as it did, add --trust-code)"


def _change_of_code(stored: Config, ours: Config) -> str | None:
    if stored.get("programs") != ours.get("programs"):
        return "your own code has changed since, or other versions or hardware trace it otherwise"
    # A release keeps what stored runs mean. An edit to a checkout may not.
    then, now = stored.get("source"), ours.get("source")
    if then and now and then["version"] == now["version"] and then != now:
        return "the source of hindsight-jax has been edited since"
    return None


def _in_order(value: Any) -> Any:
    """Checkpoints know agents by their place, so the order of their labels counts."""
    return list(value.items()) if isinstance(value, dict) else value


def _short(value: Any) -> str:
    text = json.dumps(value, ensure_ascii=False)
    return text if len(text) <= 60 else f"{text[:57]}..."
