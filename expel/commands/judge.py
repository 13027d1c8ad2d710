"""trajectories judge, and check-judge."""

from collections.abc import Sequence

from expel.commands.session import Session
from expel.core.records import Trajectory
from expel.evidence.agreement import Agreement, measure
from expel.factories.evaluators import evaluator, grader
from expel.factories.tasks import sample
from expel.journal import scope
from expel.pool.recording import judge_waiting
from expel.pool.reports import JudgeReport
from expel.retry import memory


async def judge(session: Session) -> JudgeReport:
    store, settings = session.store, session.settings
    waiting = store.pool.select(waiting=True, limit=settings.limit)
    judge = evaluator(session.factory, [trajectory.task for trajectory in waiting], recorded=True)
    with scope.at("judge", settings.seed):
        runner = session.progress.start("judge", settings.concurrency)
        report = await judge_waiting(waiting, judge, store.pool, store.log, runner, grader(settings).of)
    return report.replace(usage=session.progress.usage)


async def check_judge(trajectories: Sequence[Trajectory], session: Session, *, blind: bool) -> Agreement:
    known = [memory.blind(trial) if blind else trial for trial in sample(trajectories, session.settings)]
    judge = evaluator(session.factory, [trial.task for trial in known], recorded=True, for_a_person=True)
    runner = session.progress.start("judge", session.settings.concurrency)
    return await session.judging("check-judge", measure(known, judge, runner))
