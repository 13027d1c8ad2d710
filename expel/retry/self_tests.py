"""Reflexion for programming: the model tests its code against assertions that it wrote itself."""

import ast
import random
import re
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass
from functools import partial

from expel.core.chat import ask
from expel.core.guidance import Guidance
from expel.core.programs import Language, Sandbox
from expel.core.protocols import Agent, ChatModel, Prompts, Reflector
from expel.core.records import Attempt, Task, Verdict
from expel.core.text import cut
from expel.journal import scope
from expel.messages.code import LINE_START, LONGEST_ASSERTION, parsed
from expel.retry.memory import Memory, last_attempt
from expel.retry.revising import revise
from expel.retry.trials import TrialLoop

_MOST_TESTS = 6
_TRIES = 2


@dataclass(frozen=True)
class SelfTests:
    """The task's hidden tests have no part in this, so the result counts as one try."""

    agent: Agent
    write_tests: Callable[[Task], Awaitable[Sequence[str]]]
    reflector: Reflector | None
    language: Language
    sandbox: Sandbox
    seconds: float
    revisions: int

    async def __call__(self, task: Task, guidance: Guidance) -> Attempt:
        run_tests = partial(self._run, await self.write_tests(task))
        loop = TrialLoop(self.agent, run_tests, self.reflector, 1 + self.revisions, Memory(1, last_attempt))
        return await revise(loop, task, guidance)

    async def _run(self, tests: Sequence[str], task: Task, attempt: Attempt) -> Verdict:
        """Each assertion runs by itself. Having none is no pass."""
        program, lines = self.language.completed(task.instruction, str(attempt)), []
        for test in tests:
            ran = await self.sandbox(program, test, seconds=self.seconds)
            if not (ran.compiled or ran.check_failed):
                return Verdict(success=False, feedback=ran.error or "")
            why = ran.error and f"{self.language.comment} {cut(ran.error, 300)}"
            lines.append(f"Failed: {test}  {why}" if why else f"Passed: {test}")
        passed = bool(lines) and all(line.startswith("Passed") for line in lines)
        return Verdict(success=passed, feedback="\n".join(lines) or "There are no tests, so check the code by reading.")


async def write_tests(
    model: ChatModel, prompts: Prompts, language: Language, sandbox: Sandbox, task: Task
) -> list[str]:
    """From the task alone."""
    request = ask(prompts("self_tests", most=_MOST_TESTS, language=language.name), task.instruction, tokens=200)
    stub = language.unwritten(task.instruction)
    for _ in range(_TRIES):
        found = language.assertions((await model.reply(request)).text)
        drawn = random.Random(str(scope.current().place)).sample(found, min(len(found), _MOST_TESTS))
        if kept := [test for test in drawn if not stub or await _fits(sandbox, stub, test)]:
            return kept
    return []


async def _fits(sandbox: Sandbox, stub: str, test: str) -> bool:
    """A test with the wrong types would fail every right answer, and draw the model away from the signature."""
    ran = await sandbox(stub, test, seconds=1)
    return ran.compiled or not ran.check_failed


async def no_tests(task: Task) -> list[str]:
    return []


def assertions(reply: str) -> list[str]:
    """Those that parse and call something, each once."""
    found = []
    for start in re.finditer(rf"{LINE_START}(?=assert\b)", reply, re.MULTILINE):
        lines = [line.rstrip("` ") for line in reply[start.end() :].split("\n", LONGEST_ASSERTION)]
        module = next(filter(None, (parsed("\n".join(lines[:n])) for n in range(1, LONGEST_ASSERTION + 1))), None)
        if module and any(isinstance(node, ast.Call) for node in ast.walk(module.body[0])):
            found.append(ast.unparse(module.body[0]))
    return list(dict.fromkeys(found))
