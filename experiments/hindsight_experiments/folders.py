"""Output folders. One that holds other results, or is in use, is never written to."""

import itertools
import json
import re
import shutil
from collections.abc import Mapping
from dataclasses import asdict
from pathlib import Path
from typing import Any

import filelock

from hindsight_experiments.configs import (
    CONFIG,
    FORMAT_VERSION,
    SUMMARY,
    Config,
    difference,
    is_of_training,
    package_versions,
    read_config,
)
from hindsight_experiments.files import UNFINISHED, replace_with
from hindsight_experiments.fingerprints import own_source
from hindsight_experiments.hosts import from_leader, is_leader
from hindsight_experiments.options import Analyze, Reproduce, Running
from hindsight_experiments.report import Report
from hindsight_jax import InputError

INPUTS = "inputs"

_LOCK = ".lock"
_LONGEST_NAME = 60
_NOT_SETTINGS = {"out", "json", "layouts", *asdict(Running())}
_ONLY_IF_SET = ("episodic", "preordain", "run", "env", "agent", "method", "steps")


class Folder:
    """A context that holds the folder. Enter it before the work, so a refusal costs nothing.

    `inputs` are files to keep a copy of, by their place in the folder.
    """

    def __init__(
        self,
        config: Config,
        out: Path | None,
        default_name: str,
        trust_code: bool = False,
        inputs: Mapping[str, Path] | None = None,
    ) -> None:
        self.config = json.loads(json.dumps({"format_version": FORMAT_VERSION, **config}))
        if is_of_training(config):
            self.config["source"] = own_source()
        self._out, self._trust_code, self._inputs = out, trust_code, inputs or {}
        self._default_name = re.sub(r"[^\w.-]", "-", default_name)[:_LONGEST_NAME]

    @classmethod
    def of(cls, options: Analyze | Reproduce, default_name: str, **settings: Any) -> Folder:
        flags = {
            name: value
            for name, value in asdict(options).items()
            if name not in _NOT_SETTINGS and (value or name not in _ONLY_IF_SET)
        }
        return cls(flags | settings, options.out, default_name, options.trust_code)

    def __enter__(self) -> Folder:
        self.path = Path(from_leader(lambda: str(self._claim())))
        return self

    def __exit__(self, *_: object) -> None:
        if is_leader():
            if self._was_empty and _contents(self.path) <= {CONFIG, INPUTS}:
                # Nothing came of the command, so a corrected one may have the folder.
                shutil.rmtree(self.path / INPUTS, ignore_errors=True)
                (self.path / CONFIG).unlink(missing_ok=True)
            self._lock.release()

    def record(self, **remarks: Any) -> None:
        self.config |= remarks
        replace_with(self.path / CONFIG, json.dumps(self.config, indent=2).encode())

    def close(self, report: Report) -> Report:
        """Save the summary, which marks the results as whole."""
        report.facts["out"] = str(self.path)
        report.facts.setdefault("versions", package_versions())
        replace_with(self.path / SUMMARY, report.to_json().encode())
        report.notes.append(f"Wrote {self.path}")
        return report

    def _claim(self) -> Path:
        if self._out is not None:
            if (obstacle := self._take(self._out)) is not None:
                raise InputError(f"{self._out} {obstacle}. Choose another --out, or remove it")
            return self._out
        # Ours may lie beyond a number whose folder has been removed. The latest is the likeliest.
        configs = Path("results").glob(f"{self._default_name}*/{CONFIG}")
        latest_first = sorted(configs, key=lambda config: -config.stat().st_mtime)
        numbered = re.compile(rf"{re.escape(self._default_name)}(-\d+)?")
        used = [config.parent for config in latest_first if numbered.fullmatch(config.parent.name)]
        names = (self._default_name + f"-{n}" * (n > 1) for n in itertools.count(1))
        candidates = itertools.chain(used, (Path("results", name) for name in names))
        return next(path for path in candidates if self._take(path) is None)

    def _take(self, path: Path) -> str | None:
        """Lock the folder and mark it as ours, or say what is in the way."""
        if obstacle := self._obstacle(path):
            return obstacle
        path.mkdir(parents=True, exist_ok=True)
        self._lock = filelock.FileLock(path / _LOCK, blocking=False)
        try:
            self._lock.acquire()
        except filelock.Timeout:
            if self._out is None and (self._obstacle(path) or not _contents(path)):
                return "is in use"
            raise InputError(f"{path} is in use by another process") from None
        try:
            # Another process may have been and gone since we looked.
            if obstacle := self._obstacle(path):
                self._lock.release()
            else:
                self._mark(path)
        except BaseException:
            self._lock.release()
            raise
        return obstacle

    def _mark(self, path: Path) -> None:
        self.path, self._was_empty = path, not _contents(path)
        stored = {} if self._was_empty else read_config(path)
        self.record(**{key: stored[key] for key in ("trained_with", "evaluate") if key in stored})
        for place, source in self._inputs.items():
            (path / place).parent.mkdir(parents=True, exist_ok=True)
            replace_with(path / place, source.read_bytes())

    def _obstacle(self, path: Path) -> str | None:
        if path.exists() and not path.is_dir():
            return "is not a folder"
        if not path.exists() or not _contents(path):
            return None
        try:
            reason = difference(read_config(path), self.config, self._trust_code)
        except InputError:
            return "holds other files than this command's results"
        return reason and f"holds other results: {reason}"


def _contents(path: Path) -> set[str]:
    return {file.name for file in path.iterdir()} - {_LOCK, CONFIG + UNFINISHED}
