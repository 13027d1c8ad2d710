"""Reflexion for programming: the model tests its code against assertions that it wrote itself."""

import ast
import random
import re
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass
from functools import partial

from expel.core import scope
from expel.core.chat import ask
from expel.core.guidance import Guidance
from expel.core.programs import Sandbox, completed, parsed
from expel.core.protocols import Agent, ChatModel, Prompts, Reflector
from expel.core.records import Attempt, Task, Verdict
from expel.core.text import cut
from expel.retry.memory import Memory, last_attempt
from expel.retry.revising import revise
from expel.retry.trials import TrialLoop

_MOST_TESTS = 6
_TRIES = 2
_LONGEST_ASSERTION = 12
"""In lines."""


@dataclass(frozen=True)
class SelfTests:
    """The task's hidden tests have no part in this, so the result counts as one try."""

    agent: Agent
    write_tests: Callable[[Task], Awaitable[Sequence[str]]]
    reflector: Reflector | None
    sandbox: Sandbox
    seconds: float
    revisions: int

    async def __call__(self, task: Task, guidance: Guidance) -> Attempt:
        run_tests = partial(self._run, await self.write_tests(task))
        loop = TrialLoop(self.agent, run_tests, self.reflector, 1 + self.revisions, Memory(1, last_attempt))
        return await revise(loop, task, guidance)

    async def _run(self, tests: Sequence[str], task: Task, attempt: Attempt) -> Verdict:
        """Each assertion runs by itself. Having none is no pass."""
        program, lines = completed(task.instruction, str(attempt)), []
        for test in tests:
            error = (await self.sandbox(program, test, seconds=self.seconds)).error
            lines.append(f"Failed: {test}  # {cut(error, 300)}" if error else f"Passed: {test}")
        passed = bool(lines) and all(line.startswith("Passed") for line in lines)
        return Verdict(success=passed, feedback="\n".join(lines) or "There are no tests, so check the code by reading.")


async def write_tests(model: ChatModel, prompts: Prompts, task: Task) -> list[str]:
    """From the task alone."""
    request = ask(prompts("self_tests", most=_MOST_TESTS), task.instruction, tokens=200)
    for _ in range(_TRIES):
        if found := assertions((await model.reply(request)).text):
            return random.Random(str(scope.current().place)).sample(found, min(len(found), _MOST_TESTS))
    return []


async def no_tests(task: Task) -> list[str]:
    return []


def assertions(reply: str) -> list[str]:
    """Those that parse and call something, each once."""
    found = []
    for start in re.finditer(r"^[ \t]*(?:[-*] |\d+[.)] )?`?(?=assert\b)", reply, re.MULTILINE):
        lines = [line.rstrip("` ") for line in reply[start.end() :].split("\n", _LONGEST_ASSERTION)]
        module = next(filter(None, (parsed("\n".join(lines[:n])) for n in range(1, _LONGEST_ASSERTION + 1))), None)
        if module and any(isinstance(node, ast.Call) for node in ast.walk(module.body[0])):
            found.append(ast.unparse(module.body[0]))
    return list(dict.fromkeys(found))
