"""CRITIC: verify an answer with a tool, write a critique, and correct the answer from it."""

import re
from collections.abc import Awaitable, Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from numbers import Real
from typing import Any

from expel.core.calling import call
from expel.core.chat import Request, ask
from expel.core.errors import Stop, UnknownScale
from expel.core.programs import Sandbox
from expel.core.protocols import Agent, ChatModel, Evaluator, Prompts
from expel.core.records import Attempt, Task, Verdict
from expel.core.text import canonical, cut, one_line
from expel.messages.code import code_in, code_of_action
from expel.messages.coercion import as_verdict
from expel.messages.formats import as_text
from expel.retry.memory import Memory, Trials, best_attempt
from expel.retry.reviewing import concluded, shown
from expel.retry.revising import revise
from expel.retry.trials import TrialLoop

SEARCHES = 7
_SNIPPET_CHARACTERS, _QUERY_CHARACTERS = 400, 300
_QUERY = re.compile(
    r"(?:^[\W_]*(?:Action[\W_]*)?|(?<=[.:] ))Search(?:\[(.+)\][^\w\n]*|: +(.+))$", re.IGNORECASE | re.MULTILINE
)

Search = Callable[[str], Awaitable[Sequence[str]]]


def critic(
    agent: Agent, critique: Evaluator, revisions: int, earlier: Callable[[Trials], Trials] = best_attempt
) -> Agent:
    return partial(revise, TrialLoop(agent, critique, None, 1 + revisions, Memory(attempts=earlier), _converged))


def _converged(rounds: Trials) -> bool:
    """Two corrections in a row have left the answer as it was. The reasoning may differ."""
    answers = [canonical(trial.answer or "") for trial in rounds[-3:]]
    return len(answers) == 3 and len(set(answers)) == 1 and bool(answers[0])


@dataclass(frozen=True)
class Critiques:
    """The ways to verify. With its tool bound, each is an evaluator that needs no expected answer."""

    model: ChatModel
    prompts: Prompts

    async def by_search(self, search: Search, task: Task, attempt: Attempt) -> Verdict:
        """The first query is the task itself, so that no verdict rests on memory or on the answer's own premise.

        The model asks the others. Each gets the best result that has not been seen yet. The feedback leaves the
        queries out, or the agent would imitate them.
        """
        seen: set[str] = set()

        async def evidence_for(query: str) -> str:
            snippet = next((found for found in await search(query) if found not in seen), "Nothing new was found.")
            seen.add(snippet)
            return f"Evidence: {cut(one_line(snippet), _SNIPPET_CHARACTERS)}"

        go_on = partial(self.prompts, "critique_evidence", answer=cut(one_line(attempt.answer or ""), 200))
        notes = [await evidence_for(one_line(task.instruction)[:_QUERY_CHARACTERS])]
        system, case = self.prompts("critique_system", searches=SEARCHES - 1), self._case(task, attempt)
        request = ask(system, f"{case}\n\n{go_on(evidence=notes[0], last=False)}", tokens=200)
        request = request.replace(stop=("\nEvidence:",))
        for left in reversed(range(SEARCHES)):
            reply = (await self.model.reply(request)).text
            if not (left and (query := _QUERY.search(reply))):
                break
            notes.append(await evidence_for(query[1] or query[2]))
            request = request.continued(reply[: query.end()], go_on(evidence=notes[-1], last=left == 1))
        return await self._verdict(request, reply, attempt, *notes)

    async def by_interpreter(self, sandbox: Sandbox, seconds: float, task: Task, attempt: Attempt) -> Verdict:
        """A program that the agent has run already shows its result. One that fails never holds."""
        if _program(attempt) is not None:
            return await self._critique(task, attempt)
        ran = await sandbox(code_in(str(attempt)), seconds=seconds)
        verdict = await self._critique(task, attempt, str(ran), "The interpreter")
        return verdict.replace(success=False, score=0) if ran.error else verdict

    async def by_function(self, tool: Callable[[str], Any], task: Task, attempt: Attempt) -> Verdict:
        """The tool reads the answer. If it gives a score or a verdict in place of text, that is the critique."""
        result = await call(tool, str(attempt))
        if isinstance(result, Verdict | Real):
            try:
                verdict = as_verdict(result)
            except UnknownScale as error:
                raise Stop(f"The --critic-tool gave {result}. Return a score from 0 to 1, or a Verdict.") from error
            return verdict.replace(feedback=verdict.feedback or f"A tool scored it {verdict.score:g}.")
        return await self._critique(task, attempt, as_text(result), "A tool")

    async def unaided(self, task: Task, attempt: Attempt) -> Verdict:
        """An ablation: the model supplies its own evidence."""
        return await self._critique(task, _unrun(attempt))

    async def _critique(self, task: Task, attempt: Attempt, result: str | None = None, tool: str = "") -> Verdict:
        case = f"{self._case(task, attempt, result)}\n\nVerify it briefly, in the form that you were given."
        request = ask(self.prompts("critique_system", searches=0), case, tokens=200)
        evidence = [f"{tool}: {result}"] if tool else []
        return await self._verdict(request, (await self.model.reply(request)).text, attempt, *evidence)

    async def _verdict(self, request: Request, reply: str, attempt: Attempt, *evidence: str) -> Verdict:
        word, critique = await concluded(self.model, request, reply, "correct", "incorrect")
        feedback = "\n".join([*evidence, critique]).strip()
        return Verdict(success=word == "correct" and bool(attempt.answer), feedback=feedback)

    def _case(self, task: Task, attempt: Attempt, result: str | None = None) -> str:
        return self.prompts("critique", task=task, work=shown(attempt), result=result)


async def oracle(
    critique: Evaluator, truth: Evaluator, tasks: Mapping[str, Task], task: Task, attempt: Attempt
) -> Verdict:
    """Corrects only answers that are known to be wrong. That takes the expected answers, so it is an upper bound.

    `tasks` has them, by id.
    """
    if as_verdict(await call(truth, tasks[task.id], attempt)).success:
        return Verdict(success=True, feedback="Oracle: the answer is right.")
    verdict = as_verdict(await call(critique, task, attempt))
    return Verdict(success=False, feedback=f"{verdict.feedback}\nOracle: the answer is wrong.".strip())


def best_unrun(rounds: Trials) -> Trials:
    return [trial.replace(attempt=_unrun(trial.attempt)) for trial in best_attempt(rounds)]


def _unrun(attempt: Attempt) -> Attempt:
    """A program without what the interpreter made of it."""
    return attempt if (program := _program(attempt)) is None else Attempt(answer=program)


def _program(attempt: Attempt) -> str | None:
    return code_of_action(attempt.steps[-1].action) if attempt.steps else None
