"""Experiments made of cells, each an ordinary sweep in a folder of its own."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict
from pathlib import Path
from typing import Any

from hindsight_experiments.configs import Config
from hindsight_experiments.folders import Folder
from hindsight_experiments.options import Reproduce, Running
from hindsight_experiments.process import drop_compiled_programs
from hindsight_experiments.report import Report
from hindsight_experiments.runs import Runs
from hindsight_experiments.training.settings import checked
from hindsight_experiments.training.sweeping import run_sweep


def folder_of_cells(options: Reproduce, name: str, identity: Config) -> Folder:
    """Which cells it holds is no part of its identity, so that later commands can add to it."""
    config = {"name": name, "cells": True, **identity, "schedule": options.schedule}
    return Folder(config, options.out, name + "-quick" * options.quick, options.trust_code)


def sweep_in(path: Path, settings: Mapping[str, Any], options: Reproduce) -> tuple[Runs, Report]:
    drop_compiled_programs()
    running = {name: getattr(options, name) for name in asdict(Running()) if name != "distributed"}
    return run_sweep(checked(settings, running, {"out": path, "schedule": options.schedule}))


def joined(reports: Mapping[str, Sequence[Report]]) -> Report:
    """The totals and the warnings of each cell's reports, by the cell's name."""
    facts = [report.facts for each in reports.values() for report in each]
    totals = ("env_steps", "compile_seconds", "run_seconds")
    warned: dict[str, dict[str, None]] = {}
    for cell, each in reports.items():
        for note in (note for report in each for note in report.notes):
            if note.startswith("Warning: "):
                warned.setdefault(note, {})[cell] = None
    return Report(
        {key: sum(each[key] for each in facts) for key in totals}
        | {"device": ", ".join(dict.fromkeys(each["device"] for each in facts))},
        notes=[f"{note} ({'; '.join(cells)})" for note, cells in warned.items()],
    )
