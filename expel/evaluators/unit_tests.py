"""Runs an answer's code against the task's hidden tests, which are its expected answer."""

import ast
from dataclasses import dataclass

from expel.core.programs import Sandbox, completed, parsed
from expel.core.records import Attempt, Task, Verdict


@dataclass(frozen=True)
class UnitTests:
    """The feedback never quotes a test."""

    sandbox: Sandbox
    seconds: float

    async def __call__(self, task: Task, attempt: Attempt) -> Verdict:
        if not attempt.answer:
            return Verdict(success=False, feedback="The attempt ended without code.")
        ran = await self.sandbox(completed(task.instruction, attempt.answer), task.expected, seconds=self.seconds)
        if ran.error is None:
            return Verdict(success=True)
        kind = ran.error.partition(":")[0]
        return Verdict(success=False, feedback=f"A hidden test failed ({kind})." if ran.check_failed else ran.error)


def can_fail(tests: str) -> bool:
    """Tests that only define a `check`, and never call it, would pass any code."""
    module = parsed(tests)
    return any(map(_runs, module.body if module else ()))


def _runs(statement: ast.stmt) -> bool:
    if isinstance(statement, ast.FunctionDef):
        return statement.name.startswith("test") and not statement.args.args
    if isinstance(statement, ast.ClassDef):
        return "test" in statement.name.lower()
    if isinstance(statement, ast.If) and "__name__" in ast.unparse(statement.test):
        return False
    calls = isinstance(statement, ast.Expr) and isinstance(statement.value, ast.Call)
    return calls or any(isinstance(node, ast.Assert | ast.Raise) for node in ast.walk(statement))
