"""The arguments of users' functions."""

import inspect
from annotationlib import Format
from collections.abc import Callable
from typing import Any


def signature(function: Callable[..., Any]) -> inspect.Signature:
    """Annotations stay text, since their names may be imported only for a type checker."""
    return inspect.signature(function, annotation_format=Format.STRING)
