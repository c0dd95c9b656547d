"""The command line and the experiments, and from Python: `train`, `load`, `plot` and others."""

import importlib
from typing import Any

_HOMES = {
    "Runs": "runs",
    "load": "api",
    "plot": "plots.api",
    "repeat": "api",
    "resume": "api",
    "train": "api",
}


def __getattr__(name: str) -> Any:
    # They import JAX, which `hindsight --help` must not wait for.
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(importlib.import_module(f"{__name__}.{_HOMES[name]}"), name)
