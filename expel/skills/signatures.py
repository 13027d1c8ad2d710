"""A code skill as an action with a Python signature. That is read from the code's tree, so none of it runs here."""

import ast
from collections.abc import Mapping
from inspect import Parameter
from typing import Any

from expel.agents.actions import Action
from expel.agents.replies import Turn
from expel.core.records import is_plain_json
from expel.core.skills import Skill
from expel.skills.code import main_function, needs_a_page
from expel.skills.running import call_of

_TYPES: dict[str, Any] = {kind.__name__: kind for kind in (str, int, float, bool, list, dict)}
_UNKNOWN = str | int | float | bool
"""Some providers refuse a parameter that has no type at all."""


def skill_action(skill: Skill, name: str) -> Action:
    """An argument that equals its default is not passed, so None can stand for a default that has to be computed."""
    function = main_function(skill)
    given = function.args
    defaults = [*[None] * len(given.args), *given.defaults][len(given.defaults) :]
    listed = [
        *(_parameter(one, default) for one, default in zip(given.args, defaults, strict=True)),
        *(
            _parameter(one, default).replace(kind=Parameter.KEYWORD_ONLY)
            for one, default in zip(given.kwonlyargs, given.kw_defaults, strict=True)
        ),
    ]
    parameters = {parameter.name: parameter for parameter in listed[needs_a_page(skill) :]}

    def written(arguments: Mapping[str, Any]) -> Turn:
        passed = {key: value for key, value in arguments.items() if repr(value) != repr(parameters[key].default)}
        for key in (key for key, value in passed.items() if _literal(repr(value)) is None and value is not None):
            raise TypeError(f"The argument {key} of {name} must be plain data, such as text, a number or a list.")
        return Turn("", "", call_of(skill, passed))

    return Action(name, ast.get_docstring(function) or skill.description, list(parameters.values()), written)


def _parameter(argument: ast.arg, default: ast.expr | None) -> Parameter:
    kind = _type(argument.annotation)
    if default is None:
        return Parameter(argument.arg, Parameter.POSITIONAL_OR_KEYWORD, annotation=kind or _UNKNOWN)
    value = value if is_plain_json(value := _literal(default)) else None
    kind = (kind or _UNKNOWN) | None if value is None else kind or type(value)
    return Parameter(argument.arg, Parameter.POSITIONAL_OR_KEYWORD, default=value, annotation=kind)


def _type(annotation: ast.expr | None) -> Any:
    """None for all but the types of JSON, their lists and their unions."""
    match annotation:
        case ast.Name(name):
            return _TYPES.get(name)
        case ast.Constant(None):
            return type(None)
        case ast.Subscript(ast.Name("list" | "List"), item):
            return _TYPES["list"][_type(item) or _UNKNOWN]
        case ast.Subscript(ast.Name("dict" | "Dict")):
            return dict
        case ast.Subscript(ast.Name("Optional"), inner):
            return (_type(inner) or _UNKNOWN) | None
        case ast.BinOp(left, ast.BitOr(), right):
            return (_type(left) or _UNKNOWN) | (_type(right) or _UNKNOWN)
    return None


def _literal(source: ast.expr | str) -> Any:
    try:
        return ast.literal_eval(source)
    except (ValueError, TypeError, SyntaxError, RecursionError, MemoryError):
        return None
