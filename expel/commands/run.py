"""run: one attempt with the guidance that `recall` gives."""

from uuid import uuid4

from expel.commands.session import Session
from expel.core.calling import in_thread
from expel.core.guidance import Guidance
from expel.core.records import Attempt, Task
from expel.core.reports import Report
from expel.factories.guidance import served
from expel.factories.methods import agent_of
from expel.journal import scope
from expel.retry.trials import act


class RunReport(Report):
    attempt: Attempt = Attempt()
    guidance: Guidance

    @property
    def answer(self) -> str | None:
        return self.attempt.answer

    def __str__(self) -> str:
        unanswered = "(no answer)" if self.attempt.reward is None else f"Reward: {self.attempt.reward:g}"
        return "\n".join(self.troubles()) or self.answer or unanswered


async def run(task: Task, session: Session) -> RunReport:
    agent, attempts = agent_of(session.factory, [task]), list[Attempt]()
    session.warn_if_new()
    guidance = await in_thread(served(session.store, session.log, session.settings).guidance, task)

    async def attempt(task: Task) -> None:
        attempts.append(await act(agent, task, guidance))

    with scope.at("run", uuid4().hex):
        outcome = await session.progress.start("run")([task], attempt)
    if stored := session.library.by_name():  # A release's skills may not be among them.
        followed = (skill.name for skill in guidance.skills if attempts and skill.kind == "instructions")
        session.library.used(name for name in followed if name in stored)
        session.library.count(session.factory.outcomes)
    report = RunReport(attempt=attempts[0] if attempts else Attempt(), guidance=guidance, usage=session.progress.usage)
    return outcome.noted_in(report, lambda task: task.id)
