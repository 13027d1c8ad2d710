"""Tells users' functions apart, and an edited one from what it was."""

import inspect
from functools import partial
from typing import Any


def name_of(function: object) -> str:
    named = _definition(function)
    return f"{getattr(named, '__module__', 'builtins')}:{named.__qualname__}"


def source_of(function: object) -> str:
    try:
        return inspect.getsource(_definition(function))
    except (OSError, TypeError, SyntaxError):
        return name_of(function)


def file_source_of(function: object) -> str:
    """The whole file around a function, since a fix often lands in a helper."""
    try:
        return "".join(inspect.findsource(_definition(function))[0])
    except (OSError, TypeError, SyntaxError):
        return source_of(function)


def _definition(function: object) -> Any:
    inner = function.func if isinstance(function, partial) else function
    return inner if hasattr(inner, "__qualname__") else type(inner)
