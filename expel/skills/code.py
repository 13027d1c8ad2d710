"""Reads a skill's Python without running it."""

import ast
import builtins
import inspect
import warnings
from collections.abc import Iterator

from expel.core.errors import InputError
from expel.core.programs import code_in
from expel.core.skills import Skill
from expel.core.text import one_line

Function = ast.FunctionDef | ast.AsyncFunctionDef

RESERVED = {"act", "page", "Page", "Locator", *dir(builtins)}
_DEFINITIONS = (
    ast.FunctionDef,
    ast.AsyncFunctionDef,
    ast.ClassDef,
    ast.Import,
    ast.ImportFrom,
    ast.Assign,
    ast.AnnAssign,
)


def tree_of(source: str) -> ast.Module:
    try:
        with warnings.catch_warnings(action="ignore"):
            return ast.parse(source)
    except SyntaxError as error:
        raise InputError(
            f"SyntaxError: {error.msg} (line {error.lineno}: {(error.text or '').strip():.120})"
        ) from error
    except (ValueError, RecursionError, MemoryError) as error:
        raise InputError("The code cannot be parsed.") from error


def functions_in(source: str) -> list[Function]:
    return [node for node in tree_of(source).body if isinstance(node, Function)]


def skills_in(source: str) -> list[Skill]:
    """Each public function with a docstring. All else in the file is a helper of each."""
    chosen = [f for f in functions_in(source) if ast.get_docstring(f) and not f.name.startswith("_")]
    if not chosen:
        raise InputError("It holds no function with a docstring. The docstring says when to use the skill.")
    return [_skill(source, function, others=[f for f in chosen if f is not function]) for function in chosen]


def skill_in(reply: str) -> Skill:
    """The last function of a model's code, with what stands before it as its helpers."""
    source = code_in(reply)
    if not (functions := functions_in(source)):
        raise InputError("The reply holds no function. Give one, in a Python code block.")
    return _skill(source, functions[-1], others=[])


def main_function(skill: Skill) -> Function:
    for function in reversed(functions_in(skill.body)):
        if function.name == skill.name:
            return function
    raise InputError(f"The code of {skill.name} defines no function of that name.")


def needs_a_page(skill: Skill) -> bool:
    return skill.kind == "code" and [p.arg for p in main_function(skill).args.args[:1]] == ["page"]


def required_parameters(function: Function) -> list[str]:
    given = function.args
    by_place = [*given.posonlyargs, *given.args]
    by_name = (p for p, default in zip(given.kwonlyargs, given.kw_defaults, strict=True) if default is None)
    return [p.arg for p in (*by_place[: len(by_place) - len(given.defaults)], *by_name)]


def free_names(tree: ast.AST) -> tuple[str, ...]:
    """What the code uses and does not define."""
    used = (node.id for node in ast.walk(tree) if isinstance(node, ast.Name))
    return tuple(sorted(set(used) - set(_bound_names(tree)) - RESERVED))


def shape(source: str) -> str:
    """The same for code that differs only in its own names, docstrings, comments and layout."""
    tree = tree_of(source)
    numbers = {name: f"_{number}" for number, name in enumerate(dict.fromkeys(_bound_names(tree)))}
    for node in ast.walk(tree):
        if isinstance(node, Function) and ast.get_docstring(node) is not None:
            node.body = node.body[1:]
        for field in ("id", "arg", "name"):
            if not isinstance(node, ast.alias | ast.keyword) and getattr(node, field, None) in numbers:
                setattr(node, field, numbers[getattr(node, field)])
    return ast.dump(tree)


def _bound_names(tree: ast.AST) -> Iterator[str]:
    for node in ast.walk(tree):
        if isinstance(node, ast.Name) and not isinstance(node.ctx, ast.Load):
            yield node.id
        elif isinstance(node, ast.arg):
            yield node.arg
        elif isinstance(node, ast.alias):
            yield node.asname or node.name.partition(".")[0]
        elif isinstance(node, Function | ast.ClassDef | ast.ExceptHandler) and node.name:
            yield node.name


def _skill(source: str, function: Function, others: list[Function]) -> Skill:
    """Only definitions are kept: a call at the top would act each time that the skill is loaded."""
    lines, apart = source.replace("\r\n", "\n").split("\n"), {other.lineno for other in others}
    kept = [node for node in tree_of(source).body if _defines(node) and node.lineno not in apart]
    starts = (min(part.lineno for part in (node, *getattr(node, "decorator_list", ()))) for node in kept)
    pieces = ("\n".join(lines[start - 1 : node.end_lineno]) for start, node in zip(starts, kept, strict=True))
    body = "\n\n".join(dict.fromkeys(pieces))
    summary = inspect.cleandoc(ast.get_docstring(function) or function.name.replace("_", " ")).partition("\n\n")[0]
    return Skill(name=function.name, kind="code", description=one_line(summary), body=body)


def _defines(node: ast.stmt) -> bool:
    acts = isinstance(node, ast.Assign | ast.AnnAssign) and {"act", *free_names(node)} & {
        call.func.id for call in ast.walk(node) if isinstance(call, ast.Call) and isinstance(call.func, ast.Name)
    }
    return isinstance(node, _DEFINITIONS) and not acts
