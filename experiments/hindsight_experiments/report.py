"""What a command has to say, before it is printed or saved."""

import json
import math
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import jax

MOST_ROWS = 200  # of a printed table


class Claim(NamedTuple):
    claim: str  # says what `measured` is, and the bound that it must meet
    measured: float
    holds: bool


def below(what: str, measured: Any, bound: float) -> Claim:
    return Claim(f"{what} is below {bound:g}", float(measured), bool(measured < bound))


def above(what: str, measured: Any, bound: float) -> Claim:
    return Claim(f"{what} is above {bound:g}", float(measured), bool(measured > bound))


class Table(NamedTuple):
    title: str
    header: list[str]
    rows: list[list[str]]


@dataclass
class Report:
    facts: dict[str, Any]  # the JSON object
    tables: list[Table] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)

    def add_claims(self, claims: list[Claim]) -> None:
        self.facts["claims"] = [claim._asdict() for claim in claims]
        rows = [[text, f"{value:.3g}", "yes" if holds else "NO"] for text, value, holds in claims]
        if rows:
            self.tables.append(Table("Claims", ["claim", "measured", "holds"], rows))

    def to_json(self) -> str:
        # JSON has no NaN or infinity.
        facts = jax.tree.map(
            lambda leaf: None if isinstance(leaf, float) and not math.isfinite(leaf) else leaf,
            {**self.facts, "notes": self.notes},
        )
        return json.dumps(facts, indent=2)


def untrained_facts(seconds: float) -> dict[str, Any]:
    """The keys of a training command, for an experiment that trains nothing."""
    return {
        "runs": [],
        "env_steps": 0,
        "compile_seconds": 0.0,
        "run_seconds": seconds,
        "device": describe_devices(jax.local_devices()[:1]),
    }


def describe_devices(devices: Any) -> str:
    return f"{len(devices)} × {devices[0].device_kind}"
