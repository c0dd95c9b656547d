"""The errors that users are meant to see, and the checks that raise them."""

import dataclasses
import difflib
import operator
from collections.abc import Collection, Hashable, Mapping
from functools import cached_property
from typing import Any

import jax
import numpy as np


class InputError(ValueError):
    """A setting or a file that cannot be used. The message names the cause."""


class ImpossibleHistoryError(InputError):
    """The simulator produced an episode to which the hindsight model gives no probability."""


def check_name(kind: str, name: str, known: Collection[str]) -> None:
    if name not in known:
        by_folded_name = {option.casefold(): option for option in known}
        close = difflib.get_close_matches(name.casefold(), by_folded_name, n=1)
        hint = f" Did you mean {by_folded_name[close[0]]!r}?" if close else ""
        raise InputError(f"unknown {kind} {name!r}.{hint} Choose from: {', '.join(known)}")


def check_count(name: str, value: Any, most: int, least: int = 1) -> int:
    try:
        count = operator.index(value)
    except TypeError:
        raise InputError(f"{name} must be an integer, not {value!r}") from None
    if not least <= count <= most:
        raise InputError(f"{name} must be from {least} to {most:,}, not {count}")
    return count


def check_range(name: str, values: Any, most: float = float(np.finfo(np.float32).max)) -> None:
    """Require numbers from 0 to `most`. Traced values cannot be checked."""
    if not is_traced(values):
        for value in np.ravel(values).tolist():
            if not isinstance(value, int | float) or not 0 <= value <= most:
                raise InputError(f"{name} must be a number from 0 to {most:.2g}, not {value!r}")


def check_comparable(part: Any) -> None:
    """Compiled programs are looked up by equality, so it must tell different parts apart."""
    kind = type(part)
    ignored = set()
    if dataclasses.is_dataclass(part):
        compared = {field.name for field in dataclasses.fields(part) if field.compare}
        cached = {n for n in vars(part) if isinstance(getattr(kind, n, None), cached_property)}
        ignored = vars(part).keys() - compared - cached
    if ignored or not isinstance(part, Hashable):
        raise InputError(
            f"{kind.__name__} must be a @dataclass(frozen=True) with every setting as a field, "
            "or it could be given the compiled program of one with other settings"
        )


def find_part(kind: str, choice: Any, known: Mapping[str, Any], base: type) -> Any:
    """A policy or a baseline, given by name or as an object."""
    if isinstance(choice, str):
        check_name(kind, choice, known)
        return known[choice]
    if not isinstance(choice, base):
        raise InputError(f"{kind} must be a name or a {base.__name__} instance, not {choice!r}")
    check_comparable(choice)
    return choice


def is_traced(tree: Any) -> bool:
    return any(isinstance(leaf, jax.core.Tracer) for leaf in jax.tree.leaves(tree))
