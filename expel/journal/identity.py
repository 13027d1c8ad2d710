"""Tells users' functions apart, and an edited one from what it was, by their names and their source."""

import ast
import inspect
import re
from functools import lru_cache, partial
from pathlib import PurePath
from typing import Any

from expel.core.text import digest

_PLAIN = str | int | float | PurePath | None


def name_of(function: object) -> str:
    named = _definition(function)
    return f"{getattr(named, '__module__', 'builtins')}:{named.__qualname__}"


def identity_of(function: object) -> str:
    """A digest of its name, its source, and the plain arguments of a `partial`.

    The source includes what it names in its file, since a fix often lands in a helper. Values that exist only while a
    program runs, such as an object's attributes, are no part of it.
    """
    bound = [*enumerate(function.args), *sorted(function.keywords.items())] if isinstance(function, partial) else []
    plain = [(name, str(value)) for name, value in bound if isinstance(value, _PLAIN)]
    definition = _definition(function)
    try:
        source = _with_helpers(inspect.getsource(definition), "".join(inspect.findsource(definition)[0]))
    except (OSError, TypeError, SyntaxError):
        source = ""
    if (code := getattr(definition, "__code__", None)) and (code.co_name == "<lambda>" or not source):
        # A lambda shares its line with others, and a function from the interactive prompt has no source.
        source += repr([code.co_code, code.co_names, [one for one in code.co_consts if isinstance(one, _PLAIN)]])
    return digest(name_of(function), source, plain)


def _definition(function: object) -> Any:
    inner = function.func if isinstance(function, partial) else function
    return inner if hasattr(inner, "__qualname__") else type(inner)


@lru_cache(64)
def _with_helpers(source: str, file: str) -> str:
    defined, texts = dict[str, str](), [source]
    for node in ast.parse(file).body:
        for target in getattr(node, "targets", [getattr(node, "target", node)]):
            defined[getattr(target, "name", getattr(target, "id", ""))] = ast.unparse(node)
    for text in texts:
        texts += [defined.pop(word) for word in re.findall(r"\w+", text) if word in defined]
    return "\n".join(texts)
