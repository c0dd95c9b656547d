"""Reading a sweep's settings from a TOML file."""

import re
import tomllib
import unicodedata
from pathlib import Path
from typing import Any

from hindsight_experiments.files import read_text
from hindsight_experiments.names import is_file
from hindsight_jax import InputError

MAX_BYTES = 2**20

_HINT = 'Write keys like step_size, text in "straight quotes", numbers like 0.01, and true or false'


def models_or_file(model: Any) -> dict[str, Any]:
    """The settings that stand in the place of the models: those of a file, or the models alone."""
    models = model if isinstance(model, list | tuple) else [model]
    files = [each for each in models if isinstance(each, str | Path) and _is_toml(each)]
    if files and len(models) > 1:
        raise InputError(f"{files[0]} names the models itself, so it must stand alone")
    return read_settings(Path(files[0])) if files else {"model": model}


def _is_toml(name: str | Path) -> bool:
    return Path(name).suffix.lower() == ".toml"


def read_settings(path: Path) -> dict[str, Any]:
    """Paths in the file are relative to it."""
    if path.stat().st_size > MAX_BYTES:
        raise InputError(f"{path} is over the limit of {MAX_BYTES:,} bytes for settings")
    text = read_text(path)
    try:
        settings = _tidied_keys(_trimmed(tomllib.loads(text)))
    except tomllib.TOMLDecodeError as error:
        raise InputError(f"{path} is not TOML: {error}{_show_line(text, str(error))}") from None
    except InputError as error:
        raise InputError(f"{path}: {error}") from None
    for key in settings.keys() & {"layouts", "out"}:
        if isinstance(settings[key], str):
            settings[key] = path.parent / Path(settings[key]).expanduser()
    if "hindsight_model" in settings:
        settings["hindsight_model"] = _located(settings["hindsight_model"], path.parent)
    if "model" in settings:
        settings["model"] = _located_models(settings["model"], path.parent)
    return settings


def _trimmed(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _trimmed(each) for key, each in value.items()}
    if isinstance(value, list):
        return list(map(_trimmed, value))
    if isinstance(value, str) and re.search(r"[\x00-\x1f]", value.strip(" ")):
        raise InputError(f"{value!r} has a control character. Put a \\ inside 'single quotes'")
    return value.strip() if isinstance(value, str) else value


def _tidied_keys(table: dict[str, Any]) -> dict[str, Any]:
    tidied = {}
    for key, value in table.items():
        name = re.sub(r"[\s-]+", "_", key.strip())
        part, _, field = name.partition("_")
        # A field of the user's own keeps its case.
        is_own = part.lower() in ("env", "policy", "baseline") and field.lower() != "step_size"
        name = f"{part.lower()}_{field}" if is_own and field else name.lower()
        if name in tidied:
            raise InputError(f"{name} is given twice")
        tidied[name] = _tidied_keys(value) if name == "grid" and isinstance(value, dict) else value
    return tidied


def _located_models(models: Any, folder: Path) -> Any:
    """By the labels that were typed, so that the results do not depend on the current folder."""
    if not isinstance(models, dict):
        names = models if isinstance(models, list) else [models]
        if not all(isinstance(name, str) for name in names) or len(set(names)) < len(names):
            return models  # to be refused with the other settings
        models = dict(zip(names, names, strict=True))
    return {label: _located(name, folder) for label, name in models.items()}


def _located(name: Any, folder: Path) -> Any:
    if isinstance(name, str) and is_file(name, folder):
        return folder / Path(name).expanduser()
    return name


def _show_line(text: str, message: str) -> str:
    found = re.search(r"at line (\d+), column (\d+)", message)
    if not found:
        return f". {_HINT}"
    line = text.split("\n")[int(found[1]) - 1]
    character = line[int(found[2]) - 1 : int(found[2])]
    is_plain = character.isascii() and character.isprintable()
    named = "" if is_plain else f", at a {unicodedata.name(character, 'control character').lower()}"
    return f"{named}: {line[:200]!r}. {_HINT}"
