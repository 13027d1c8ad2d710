"""Reads a skill's Python without running it."""

import ast
import builtins
import warnings
from collections.abc import Iterable, Iterator

from expel.core.errors import InputError
from expel.core.skills import Skill
from expel.core.text import one_line
from expel.messages.code import code_in

Function = ast.FunctionDef | ast.AsyncFunctionDef

RESERVED = {"act", "page", "Page", "Locator", *dir(builtins)}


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
    """Of a model's code, the last function that no other calls. The rest are its helpers."""
    source = code_in(reply)
    if not (functions := functions_in(source)):
        raise InputError("The reply holds no function. Give one, in a Python code block.")
    called = {name for function in functions for name in _called(function) - {function.name}}
    return _skill(source, ([f for f in functions if f.name not in called] or functions)[-1], others=[])


def main_function(skill: Skill) -> Function:
    for function in reversed(functions_in(skill.body)):
        if function.name == skill.name:
            return function
    raise InputError(f"The code of {skill.name} defines no function of that name.")


def needs_a_page(skill: Skill) -> bool:
    return skill.kind == "code" and [p.arg for p in main_function(skill).args.args[:1]] == ["page"]


def sends_commands(skill: Skill) -> bool:
    nodes = ast.walk(tree_of(skill.body)) if skill.kind == "code" else ()
    return any(isinstance(node, ast.Name) and node.id == "act" for node in nodes)


def check_arguments(skill: Skill, arguments: Iterable[str]) -> None:
    """Raises `InputError` unless the skill can be called with these, by name."""
    given = main_function(skill).args
    named = [p.arg for p in (*given.args, *given.kwonlyargs)][needs_a_page(skill) :]
    optional = [p.arg for p in given.args[len(given.args) - len(given.defaults) :]]
    optional += [p.arg for p, default in zip(given.kwonlyargs, given.kw_defaults, strict=True) if default]
    for name in (name for name in arguments if name not in named and not (given.kwarg and name.isidentifier())):
        raise InputError(f"{skill.name} has no parameter {name!r:.40}. It takes: {', '.join(named) or 'none'}.")
    for name in (name for name in named if name not in (*optional, *arguments)):
        raise InputError(f"{skill.name} is given no argument {name}, which has no default.")


def free_names(tree: ast.Module) -> tuple[str, ...]:
    """What the code uses and does not define."""
    used, defined = set[str](), set[str]()
    for statement in tree.body:
        own = set(_bound_names(statement))
        used |= {node.id for node in ast.walk(statement) if isinstance(node, ast.Name)} - own
        defined |= {statement.name} if isinstance(statement, Function | ast.ClassDef) else own
    return tuple(sorted(used - defined - RESERVED))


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
    excluded = {other.lineno for other in others}
    body = "\n\n".join(_text_of(node, source) for node in _definitions(source) if node.lineno not in excluded)
    summary = (ast.get_docstring(function) or function.name.replace("_", " ")).partition("\n\n")[0]
    return Skill(name=function.name, kind="code", description=one_line(summary), body=body)


def _definitions(source: str) -> Iterator[ast.stmt]:
    """A call at the top would act each time that the skill is loaded. Below the last function it is only an example."""
    tree = tree_of(source)
    functions = [node for node in tree.body if isinstance(node, Function)]
    acting = {"act", *free_names(tree), *(function.name for function in functions)}
    for node in tree.body:
        if isinstance(node, Function | ast.ClassDef) or not _called(node) & acting:
            yield from [] if isinstance(node, ast.If) and "__name__" in ast.unparse(node.test) else [node]
        elif node.lineno < functions[-1].lineno:
            raise InputError(f"Line {node.lineno} makes a call outside any function. Move it into one.")


def _called(tree: ast.AST) -> set[str]:
    return {n.func.id for n in ast.walk(tree) if isinstance(n, ast.Call) and isinstance(n.func, ast.Name)}


def _text_of(node: ast.stmt, source: str) -> str:
    decorators = "".join(f"@{ast.unparse(decorator)}\n" for decorator in getattr(node, "decorator_list", ()))
    return decorators + str(ast.get_source_segment(source, node))
