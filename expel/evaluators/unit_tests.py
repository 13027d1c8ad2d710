"""Runs an answer's code against the task's hidden tests, which are its expected answer."""

import ast

from expel.core.programs import Language, Sandbox
from expel.core.records import Attempt, Task, Verdict
from expel.messages.code import parsed

_Definition = ast.FunctionDef | ast.AsyncFunctionDef | ast.ClassDef


async def unit_tests(language: Language, sandbox: Sandbox, seconds: float, task: Task, attempt: Attempt) -> Verdict:
    """The feedback never quotes a test."""
    if not attempt.answer:
        return Verdict(success=False, feedback="The attempt ended without code.")
    ran = await sandbox(language.completed(task.instruction, attempt.answer), "\n".join(task.answers), seconds=seconds)
    if ran.error is None:
        return Verdict(success=True)
    kind = ran.error.partition(":")[0]
    return Verdict(success=False, feedback=f"A hidden test failed ({kind})." if ran.check_failed else ran.error)


def can_fail(tests: str) -> bool:
    """Whether they reach an assertion. Tests that define a `check`, and never call it, would pass any code."""
    module = parsed(tests)
    statements = module.body if module else []
    unused = {node.name: node for node in statements if isinstance(node, _Definition) and not _is_a_test(node)}
    reached = [node for node in statements if node not in unused.values()]
    for statement in reached:
        reached += [unused.pop(n.id) for n in ast.walk(statement) if isinstance(n, ast.Name) and n.id in unused]
    return any(_asserts(node) for statement in reached for node in ast.walk(statement))


def _is_a_test(node: _Definition) -> bool:
    if isinstance(node, ast.ClassDef):
        return node.name.startswith("Test") or any("TestCase" in ast.unparse(base) for base in node.bases)
    return node.name.startswith("test") and not node.args.args


def _asserts(node: ast.AST) -> bool:
    if isinstance(node, ast.Assert):
        return not (isinstance(node.test, ast.Constant) and node.test.value)
    return isinstance(node, ast.Raise) or (isinstance(node, ast.Call) and "assert" in ast.unparse(node.func).lower())
