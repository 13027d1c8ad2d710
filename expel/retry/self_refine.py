"""Self-Refine: a model gives feedback on its own output, and rewrites it from all the feedback so far."""

import re
from collections.abc import Sequence
from functools import partial

from expel.core.chat import ask
from expel.core.protocols import Agent, ChatModel, Evaluator, Prompts
from expel.core.records import Attempt, Task, Verdict
from expel.retry.memory import Memory, every_attempt
from expel.retry.reviewing import concluded, shown
from expel.retry.revising import revise
from expel.retry.trials import TrialLoop

_FULL_MARKS = 5


def self_refine(agent: Agent, feedback: Evaluator, revisions: int) -> Agent:
    return partial(revise, TrialLoop(agent, feedback, None, 1 + revisions, Memory(attempts=every_attempt)))


async def own_feedback(
    model: ChatModel, prompts: Prompts, aspects: Sequence[str], task: Task, attempt: Attempt
) -> Verdict:
    """It is done if the model says so in a line of its own, or gives every aspect full marks."""
    system = prompts("feedback_system", aspects=aspects, full_marks=_FULL_MARKS)
    request = ask(system, prompts("feedback", task=task, work=shown(attempt)), tokens=200)
    word, feedback = await concluded(model, request, (await model.reply(request)).text, "done", "revise")
    done = word == "done" and bool(attempt.answer)
    if not any(marks(aspect, feedback) for aspect in aspects):
        return Verdict(success=done, feedback=feedback)
    score = sum(marks(aspect, feedback) for aspect in aspects) / (_FULL_MARKS * len(aspects))
    return Verdict(success=done or score == 1, score=score, feedback=feedback)


def marks(aspect: str, feedback: str) -> float:
    """From the aspect's line, as in `Clarity: 4/5`. One that is missing or off the scale gets none."""
    line = rf"^[\W\d_]*{re.escape(aspect)}(?!\w).*?(?<![\d.])(\d(?:\.\d)?)[* ]*(?:/|out of) *{_FULL_MARKS}(?!\d)"
    found = re.search(line, feedback, re.IGNORECASE | re.MULTILINE)
    return float(found[1]) if found and float(found[1]) <= _FULL_MARKS else 0


def generic_feedback(task: Task, attempt: Attempt) -> Verdict:
    """An ablation: it names no fault and no change."""
    return Verdict(success=False, feedback="This could be better. Improve it.")


def no_feedback(task: Task, attempt: Attempt) -> Verdict:
    return Verdict(success=False)
