"""insights recheck: which verified insights still earn their tokens, for example after a change of model."""

from expel.commands.learn import workspace_of
from expel.commands.session import Session
from expel.core.errors import InputError, Stop
from expel.core.protocols import Pool
from expel.core.records import Task
from expel.insights.state import State
from expel.learners.verified.candidates import removal
from expel.learners.verified.recheck import TASKS, Recheck, recheck
from expel.learners.verified.runs import Runs


def fixed_tasks(state: State, pool: Pool) -> dict[str, Task]:
    """By their ids in evidence, those that would be tried."""
    names = (name for insight in state.served() if (found := state.evidence(insight)) for name in found.fixed[:TASKS])
    return {trial.id: trial.task for trial in map(pool.find, names) if trial and trial.retired != "excluded"}


async def recheck_insights(session: Session, *, prune: bool) -> Recheck:
    state = session.log.state()
    if not (tasks := fixed_tasks(state, session.store.pool)):
        raise InputError("No insight has tasks that it fixed. To measure such insights, use `expel insights audit`.")
    workspace, listed = workspace_of(Recheck, list(tasks.values()), session), state.served()
    workspace.services.gathering()  # Bad settings are found before the run is stored.
    try:
        report = Recheck(insights=await recheck(listed, state, tasks, Runs(workspace, 2 * TASKS * len(listed) * 3)))
    except Stop as stop:
        report = Recheck(stopped=str(stop))
    report = report.replace(problems=list(workspace.problems), usage=session.progress.spent)
    idle = {one.id for one in report.insights if one.earns is False and prune and report.complete}
    with session.log.stored.transaction():
        if doomed := [i for i in session.log.current() if i.id in idle and i in listed and not i.pinned]:
            note = f"It fixed nothing in run {workspace.run.id}."
            session.log.revise(lambda state: list(map(removal, doomed)), source="model", note=note)
        return workspace.run.end(report.replace(pruned=[insight.id for insight in doomed]))
