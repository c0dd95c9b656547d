"""Comparing with an earlier result."""

import json
from pathlib import Path
from typing import Any

from hindsight_experiments.bench.cases import Labels
from hindsight_experiments.bench.scaling import Case
from hindsight_experiments.configs import SUMMARY
from hindsight_jax import InputError

_RATES = ("steps_per_second", "slowest", "fastest")
_SETTING = {"device": "hardware", "versions": "package versions"}


class Earlier:
    """From a folder of `hindsight bench`, or a file with its JSON."""

    def __init__(self, path: Path) -> None:
        self._path = path
        try:
            facts = json.loads((path / SUMMARY if path.is_dir() else path).read_bytes())
            self._rates = {_key(case): [float(case[k]) for k in _RATES] for case in facts["cases"]}
            self._setting = {key: facts[key] for key in _SETTING}
        except ValueError, LookupError, TypeError:
            raise InputError(f"{path} is not a result of `hindsight bench`") from None
        if not all(rate > 0 for rates in self._rates.values() for rate in rates):
            raise InputError(f"{path} has a speed that is not above zero")

    def compare(self, facts: dict[str, Any]) -> list[str]:
        """Give each case its `earlier`, and say what else differs."""
        for case in facts["cases"]:
            rates = self._rates.get(_key(case))
            case["earlier"] = rates and _against(case, *rates)
        missing = sum(case["earlier"] is None for case in facts["cases"])
        changed = [name for key, name in _SETTING.items() if self._setting[key] != facts[key]]
        notes = [f"A change from {self._path} is marked where the two ranges do not meet."]
        notes += [f"It lacks {missing} of these cases."] * bool(missing)
        return notes + [f"Warning: it differs in its {' and '.join(changed)}."] * bool(changed)


def _key(case: Case) -> tuple[Any, ...]:
    return tuple(case[name] for name in (*Labels._fields, "runs"))


def _against(case: Case, median: float, slowest: float, fastest: float) -> dict[str, Any]:
    change = (
        "faster" if case["slowest"] > fastest else "slower" if case["fastest"] < slowest else None
    )
    return {
        "steps_per_second": median,
        "ratio": case["steps_per_second"] / median,
        "change": change,
    }
