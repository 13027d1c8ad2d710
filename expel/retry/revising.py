"""The trial loop inside one attempt. The agent checks its own work, and never learns the true verdict."""

from dataclasses import replace

from expel.core.guidance import Guidance
from expel.core.records import Attempt, Draft, Task
from expel.journal import scope
from expel.retry.memory import best_attempt
from expel.retry.trials import TrialLoop, act


async def revise(loop: TrialLoop, task: Task, guidance: Guidance) -> Attempt:
    """Gives the best round by its own check, with a record of all.

    The first draft is made where the agent alone would make it, so the journal gives both the same one.
    """
    first = [await act(loop.agent, task, guidance)]

    async def agent(task: Task, told: Guidance) -> Attempt:
        return first.pop() if first else await act(loop.agent, task, told)

    with scope.at("revise"):
        rounds = await replace(loop, agent=agent).run(task, guidance)
    drafts = [
        Draft(answer=one.answer, feedback=one.verdict.feedback, score=one.score, reflection=one.reflection)
        for one in rounds
        if one.verdict
    ]
    return best_attempt(rounds)[0].attempt.replace(drafts=drafts)
