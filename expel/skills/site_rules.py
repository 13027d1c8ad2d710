"""SkillWeaver's static checks on a function for a website."""

import ast
import re
from collections.abc import Iterator, Mapping

from expel.core.programs import Interpreter
from expel.core.skills import Skill
from expel.skills import code
from expel.skills.linking import reached, with_page_api

_SIMPLE_TYPE = re.compile(r"(?:str|int|float|bool|list(?:\[(?:str|int|float|bool)\])?)(?: \| None)?")
_OTHER_SELECTORS = {"locator", "get_by_text", "get_by_label", "get_by_placeholder", "query_selector"}
_INTERACTIONS = {"goto", "click", "fill", "check", "uncheck", "select_option", "press", "hover"}


def interactions(skill: Skill) -> int:
    return sum(method in _INTERACTIONS for method in _methods(code.tree_of(skill.body)))


async def violations(skill: Skill, library: Mapping[str, Skill], checker: Interpreter, *, one_page: bool) -> list[str]:
    """On a site of `one_page` there is nowhere to navigate, and controls may have no role."""
    if found := list(_by_reading(skill, one_page)):
        return found
    callees = [one for one in reached(skill.calls, library) if one.name != skill.name]
    tree = code.tree_of("\n".join(one.body for one in (*callees, skill)))
    for function in (node for node in tree.body if isinstance(node, code.Function) and node.args.args):
        function.args.args[0].annotation = ast.Name("Locator") if function.args.args[0].arg == "page" else None
    host = "from typing import Any\ndef _browse(*given: Any) -> Any: ...\n"
    return await checker.faults(host + with_page_api(tree, [*callees, skill]))


def _by_reading(skill: Skill, one_page: bool) -> Iterator[str]:
    tree, function = code.tree_of(skill.body), code.main_function(skill)
    methods, kinds = set(_methods(function)), set(map(type, ast.walk(tree)))
    parameters = [*function.args.args[1:], *function.args.kwonlyargs]
    broken = {
        "Give only async functions, with no imports or other statements.": any(
            not isinstance(node, ast.AsyncFunctionDef) for node in tree.body
        ),
        "The first parameter must be page.": not code.needs_a_page(skill),
        "It needs a docstring, on the line below def.": not ast.get_docstring(function),
        "It needs a body that uses the page.": not (methods or skill.calls),
        "It must go to its page itself, with page.goto.": not (one_page or "goto" in methods or skill.calls),
        "It may not use try: an error must show.": bool(kinds & {ast.Try, ast.TryStar}),
        "It may not use while.": ast.While in kinds,
        "Find elements with get_by_role alone.": not one_page and bool(set(_methods(tree)) & _OTHER_SELECTORS),
        "It may not take *args or **kwargs.": bool(function.args.vararg or function.args.kwarg),
    }
    yield from filter(broken.__getitem__, broken)
    for parameter in parameters:
        if not (parameter.annotation and _SIMPLE_TYPE.fullmatch(ast.unparse(parameter.annotation))):
            yield f"Annotate {parameter.arg} as str, int, float, bool or a list."
        if re.fullmatch(r"(?:\w+_)?ids?", parameter.arg):
            yield f"{parameter.arg} is an internal id. Take what a person sees on the page."


def fixed_values(skill: Skill, task: str) -> list[str]:
    """The task's own values, where the function has them built in: those that it types in, or that the task quotes."""
    found = []
    for call in (node for node in ast.walk(code.tree_of(skill.body)) if isinstance(node, ast.Call)):
        enters = getattr(call.func, "attr", "") in ("fill", "select_option")
        given = (*call.args, *(keyword.value for keyword in call.keywords))
        texts = [one.value for one in given if isinstance(one, ast.Constant) and isinstance(one.value, str)]
        found += [text for text in texts if text and (f'"{text}"' in task or (enters and text in task))]
    return [f'"{text:.60}" belongs to this one task. Make it a parameter.' for text in dict.fromkeys(found)]


def _methods(tree: ast.AST) -> list[str]:
    calls = (node.func for node in ast.walk(tree) if isinstance(node, ast.Call))
    return [called.attr for called in calls if isinstance(called, ast.Attribute)]
