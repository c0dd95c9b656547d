"""Output folders. One that holds other results is never written to."""

import itertools
import json
import re
from collections.abc import Sequence
from dataclasses import asdict
from importlib.metadata import version
from pathlib import Path
from typing import Any

import numpy as np

from hindsight_experiments.options import Analyze, Reproduce, Sweep
from hindsight_experiments.report import Report
from hindsight_jax import POMDP, FiniteParams, InputError, TableEnv

FORMAT_VERSION = 1

_CONFIG, _SUMMARY = "config.json", "summary.json"
_LONGEST_NAME = 60
_ONLY_IF_SET = ("episodic", "preordain", "evaluate")


class Folder:
    """Choose it before the work starts, so that a refusal costs nothing."""

    def __init__(
        self, options: Sweep | Analyze | Reproduce, default_name: str, **settings: Any
    ) -> None:
        flags = {
            name: value
            for name, value in asdict(options).items()
            if name not in ("out", "json", "layouts") and (value or name not in _ONLY_IF_SET)
        }
        self.config = json.dumps({"format_version": FORMAT_VERSION, **flags, **settings}, indent=2)
        self.path = self._first_usable(default_name) if options.out is None else options.out
        if not self._is_usable(self.path):
            raise InputError(
                f"{self.path} holds other files than this command's results. "
                "Choose another --out, or remove it"
            )
        self.path.mkdir(parents=True, exist_ok=True)
        (self.path / _CONFIG).write_text(self.config, encoding="utf-8")

    @classmethod
    def for_model(
        cls, options: Sweep | Analyze, envs: Sequence[POMDP], params: FiniteParams, **settings: Any
    ) -> "Folder":
        """Contents count, not only names, so that an edited file does not replace older results."""
        if digests := [env.digest for env in envs if isinstance(env, TableEnv)]:
            settings["model_digests"] = digests
        name = re.sub(r"[^\w.-]", "-", Path(options.model).name)[:_LONGEST_NAME]
        return cls(
            options,
            f"{type(options).__name__.lower()}-{name}",
            **settings,
            horizon=params.max_steps_in_episode,
            discount=float(np.asarray(params.discount)),
            layouts=getattr(envs[0], "layouts", None),
        )

    def close(self, report: Report) -> Report:
        """Save the summary, which marks the results as whole."""
        packages = ("hindsight-jax", "jax", "jaxlib", "optax", "gymnax")
        report.facts |= {"out": str(self.path), "versions": {p: version(p) for p in packages}}
        (self.path / _SUMMARY).write_text(report.to_json(), encoding="utf-8")
        report.notes.append(f"Wrote {self.path}")
        return report

    def _first_usable(self, name: str) -> Path:
        numbered = (name if number == 1 else f"{name}-{number}" for number in itertools.count(1))
        return next(filter(self._is_usable, (Path("results", each) for each in numbered)))

    def _is_usable(self, path: Path) -> bool:
        if not path.is_dir():
            return not path.exists()
        config = path / _CONFIG
        names = {file.name for file in path.iterdir()}
        if _CONFIG not in names:
            return not names
        stored = config.read_text(encoding="utf-8", errors="replace")
        # A command that failed or was interrupted leaves only its configuration.
        return stored == self.config or (names == {_CONFIG} and '"format_version"' in stored)
