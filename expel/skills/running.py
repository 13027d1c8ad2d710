"""Runs code that may call skills, in a text world or on a page."""

import ast
from collections.abc import Awaitable, Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from expel.core.environments import Tab
from expel.core.errors import InputError
from expel.core.programs import Interpreted, Interpreter
from expel.core.records import Step
from expel.core.skills import Skill
from expel.messages.excerpts import shorten
from expel.skills.code import check_arguments, main_function, needs_a_page
from expel.skills.linking import USED, link

_LONGEST_COMMAND = 10_000


@dataclass(frozen=True)
class Outcome:
    error: str | None
    value: str | None = None
    printed: str = ""
    steps: Sequence[Step] = ()
    used: Sequence[str] = ()
    """The skills that were called."""
    blamed: str | None = None
    """The innermost one at the error."""

    def of_callees(self) -> "Outcome":
        """Without the function that was run, for one that is not stored yet and may share a stored one's name."""
        return replace(self, used=[name for name in self.used if name != self.used[0]])

    def __str__(self) -> str:
        said = [
            self.printed.strip(),
            f"Returned: {self.value}" if self.value else "",
            self.error and f"Error: {self.error}",
        ]
        return "\n".join(shorten(line, 500) for line in said if line)


def call_of(skill: Skill, arguments: Mapping[str, Any]) -> str:
    check_arguments(skill, arguments)
    given = [*["page"] * needs_a_page(skill), *(f"{name}={value!r}" for name, value in arguments.items())]
    return "await " * isinstance(main_function(skill), ast.AsyncFunctionDef) + f"{skill.name}({', '.join(given)})"


@dataclass(frozen=True)
class SkillRunner:
    interpreter: Interpreter
    skills: Mapping[str, Skill]
    outcomes: list[Outcome] = field(default_factory=list)
    """Of every run so far, for the library's counts."""

    def having(self, skill: Skill) -> "SkillRunner":
        return replace(self, skills={**self.skills, skill.name: skill})

    async def in_world(self, code: str, act: Callable[[str], Awaitable[str]]) -> Outcome:
        steps: list[Step] = []

        async def recorded(command: str) -> str:
            if not isinstance(command, str) or len(command) > _LONGEST_COMMAND:
                raise ValueError("act takes one command, as text.")
            steps.append(Step(action=command, observation=await act(command)))
            return steps[-1].observation

        return await self._run(code, {"act": recorded}, steps)

    async def on_page(self, code: str, tab: Tab) -> Outcome:
        steps: list[Step] = []

        async def recorded(chain: Sequence[Any], action: str, arguments: Sequence[Any]) -> Any:
            result = await tab.perform(chain, action, arguments)
            path = [_written(selector, given, named) for selector, given, named in chain]
            written = ".".join(["page", *path, _written(action, arguments, {})])
            steps.append(Step(action=written, observation="" if result is None else str(result)))
            return result

        return await self._run(code, {"_browse": recorded}, steps)

    async def _run(self, code: str, functions: Mapping[str, Any], steps: list[Step]) -> Outcome:
        used: list[str] = []

        async def note(name: str) -> None:
            used.append(str(name))

        try:
            program = link(code, self.skills, on_a_page="act" not in functions)
        except InputError as error:
            ran = Interpreted(error=str(error))
        else:
            ran = await self.interpreter.run(program, {**functions, USED: note})
        suspects = [name for name in (ran.frames or used) if name in self.skills and name in used]
        blamed = suspects[-1] if ran.error and suspects else None
        told = ran.error and ran.error + f"\nIn: {blamed}" * bool(blamed)
        self.outcomes.append(Outcome(told, ran.value, ran.printed, steps, used, blamed))
        return self.outcomes[-1]


def _written(method: str, given: Sequence[Any], named: Mapping[str, Any]) -> str:
    return f"{method}({', '.join([*map(repr, given), *(f'{name}={value!r}' for name, value in named.items())])})"
