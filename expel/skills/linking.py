"""Makes one program of a piece of code and all the skills that it reaches."""

import ast
import re
from collections.abc import Iterable, Mapping
from functools import cache
from pathlib import Path

from expel.core.skills import Skill
from expel.skills.code import Function, free_names, main_function, tree_of

USED = "_used"
"""The host function that each skill calls first."""


@cache
def page_api() -> str:
    return Path(__file__).with_name("page_api.txt").read_text(encoding="utf-8")


def reached(names: Iterable[str], skills: Mapping[str, Skill]) -> list[Skill]:
    found: dict[str, Skill] = {}
    waiting = list(names)
    while waiting:
        if (name := waiting.pop()) in skills and name not in found:
            found[name] = skills[name]
            waiting += skills[name].calls
    return list(found.values())


def link(code: str, skills: Mapping[str, Skill], *, on_a_page: bool) -> str:
    tree = tree_of(code)
    used = reached(free_names(tree), skills)
    tree.body[:0] = [statement for skill in used for statement in _enclosed(skill)]
    return with_page_api(tree, used) if on_a_page else ast.unparse(ast.fix_missing_locations(tree))


def with_page_api(tree: ast.Module, skills: Iterable[Skill]) -> str:
    coroutines = {skill.name for skill in skills if isinstance(main_function(skill), ast.AsyncFunctionDef)}
    adapted = _ForMonty({*re.findall(r"async def (\w+)", page_api()), *coroutines}).visit(tree)
    return f"{page_api()}\n{ast.unparse(ast.fix_missing_locations(adapted))}"


def _enclosed(skill: Skill) -> list[ast.stmt]:
    """Inside a function of its own, so that two skills' helpers can share a name."""
    body = [node for node in _Nested().visit(tree_of(skill.body)).body if not _imports_playwright(node)]
    *_, main = (node for node in body if isinstance(node, Function) and node.name == skill.name)
    main.body[:0] = ast.parse(f"{USED}({skill.name!r})").body
    maker, making = ast.parse(f"def _load():\n    return {skill.name}\n{skill.name} = _load()").body
    assert isinstance(maker, ast.FunctionDef)
    maker.body[:0] = body
    return [maker, making]


def _imports_playwright(node: ast.stmt) -> bool:
    return isinstance(node, ast.ImportFrom) and (node.module or "").startswith(("playwright", "__future__"))


class _Nested(ast.NodeTransformer):
    def visit_Global(self, node: ast.Global) -> ast.AST:
        return ast.Nonlocal(node.names)


class _ForMonty(ast.NodeTransformer):
    """Monty has no properties. And an action without its `await` would silently do nothing."""

    def __init__(self, coroutines: set[str]) -> None:
        self._coroutines = coroutines

    def visit_Attribute(self, node: ast.Attribute) -> ast.AST:
        self.generic_visit(node)
        method, given = {"first": ("nth", [0]), "last": ("nth", [-1]), "url": ("address", [])}.get(node.attr, ("", []))
        if not (method and isinstance(node.ctx, ast.Load)):
            return node
        return ast.Call(ast.Attribute(node.value, method, ast.Load()), [ast.Constant(value) for value in given], [])

    def visit_Expr(self, node: ast.Expr) -> ast.AST:
        self.generic_visit(node)
        called = node.value.func if isinstance(node.value, ast.Call) else None
        name = called.attr if isinstance(called, ast.Attribute) else getattr(called, "id", None)
        return ast.Expr(ast.Await(node.value)) if name in self._coroutines else node
