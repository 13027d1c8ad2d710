"""Finds a user's function from `module:function` or `file.py:function`."""

import importlib
import importlib.util
import inspect
import sys
from collections.abc import Callable, Sequence
from operator import attrgetter
from pathlib import Path
from types import ModuleType
from typing import Any

from expel.core.calling import takes_tools
from expel.core.errors import InputError, describe
from expel.core.text import digest
from expel.journal.identity import name_of
from expel.settings.schema import Part


def resolve(part: Part, role: str, parameters: Sequence[str] = (), built_in: Sequence[str] = ()) -> Callable[..., Any]:
    """Checks now that the function takes `parameters`, rather than once for every task."""
    function: Callable[..., Any] = load(part, role, built_in)
    named = {"tools": None} if role == "agent" and takes_tools(function) else {}
    try:
        signature = inspect.signature(function)
        (signature.bind if parameters else signature.bind_partial)(*parameters, **named)
    except TypeError as error:
        name = part if isinstance(part, str) else name_of(part)
        problem = f"The {role} {name} must be a function of ({', '.join(parameters) or '...'})."
        raise InputError(problem + " A third parameter must be named tools." * (role == "agent")) from error
    except ValueError:
        pass  # Some functions written in C show no signature.
    return function


def load(reference: Any, role: str, built_in: Sequence[str]) -> Any:
    """What a name stands for. Anything else is the thing itself."""
    if not isinstance(reference, str):
        return reference
    where, _, name = reference.rpartition(":")
    if not where or not name:
        forms = ", ".join([*built_in, "module:function or file.py:function"])
        raise InputError(f"There is no {role} {reference!r}. Use {forms}.")
    try:
        module = _import_file(Path(where).resolve()) if where.endswith(".py") else _import_module(where)
        function: Callable[..., Any] = attrgetter(name)(module)
    except (Exception, SystemExit) as error:
        raise InputError(f"Cannot load the {role} {reference}. {describe(error)}") from error
    return function


def _import_module(name: str) -> ModuleType:
    _make_importable(Path.cwd())
    return importlib.import_module(name)


def _import_file(path: Path) -> ModuleType:
    """A file runs once, however many of its functions are used."""
    name = f"{path.stem}_{digest(str(path))[:6]}"
    if name not in sys.modules:
        spec = importlib.util.spec_from_file_location(name, path)
        assert spec is not None
        assert spec.loader is not None
        _make_importable(path.parent)
        sys.modules[name] = importlib.util.module_from_spec(spec)
        try:
            spec.loader.exec_module(sys.modules[name])
        except BaseException:
            del sys.modules[name]
            raise
    return sys.modules[name]


def _make_importable(folder: Path) -> None:
    if str(folder) not in sys.path:
        sys.path.append(str(folder))
