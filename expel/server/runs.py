"""The pages of runs, down to the attempts that an evaluation compared."""

from functools import partial
from itertools import zip_longest
from typing import Annotated

from fastapi import APIRouter, Path
from starlette.responses import Response

from expel.commands.report import result_of
from expel.core.errors import NotFound
from expel.core.insights import Change, Insight, Lesson
from expel.core.reports import Run, RunAttempt
from expel.evidence.comparison import Comparison, changed_tasks, with_classes
from expel.insights.state import State
from expel.insights.votes import alike
from expel.server.changing import Submission
from expel.server.rendering import PER_PAGE, Number, Page, Visit, offset

router = APIRouter()

RunId = Annotated[int, Path(ge=0, le=10**9)]


@router.get("/runs")
def runs(visit: Visit, page: Number = 1) -> Response:
    found = visit.experience.runs(offset=offset(page), limit=PER_PAGE + 1)
    return visit.page("runs", runs=Page.of([(run, result_of(run)) for run in found], page))


@router.get("/runs/{run_id}")
def run(visit: Visit, run_id: RunId, arm: str = "") -> Response:
    """`arm` is the one whose fixed and broken tasks are listed."""
    result, changes = result_of(found := _run(visit, run_id)), None
    if isinstance(result, Comparison) and (attempts := visit.experience.attempts(run_id)):
        result = with_classes(attempts, result)
        changes = changed_tasks(attempts, result, arm := _arm(result, arm))
        if arm == [*result.arms][-1] and len(changes) < len(result.fixed + result.broken):
            changes = [*result.fixed, *result.broken]  # An earlier release deleted attempts along with their examples.
    return visit.page(
        "run", run=found, result=result, arm=arm, changes=changes, fate=partial(_fate, visit.serving.state())
    )


@router.post("/runs/{run_id}/causes/{cause}/propose")
def propose(form: Submission, visit: Visit, run_id: RunId, cause: int) -> Response:
    return form.apply(lambda: visit.serving.propose(run_id, cause))


@router.get("/runs/{run_id}/attempts")
def attempts(visit: Visit, run_id: RunId, task: str, arm: str = "") -> Response:
    """One task's attempts in the first arm and in another, side by side."""
    result, kept = result_of(found := _run(visit, run_id)), visit.experience.attempts(run_id, task)
    if not (isinstance(result, Comparison) and kept):
        raise NotFound(f"Run {run_id} compared no attempts at a task {task!r:.80}.")
    arms = next(iter(result.arms)), _arm(result, arm)
    pairs = list(zip_longest(*([one for one in kept if one.arm == name] for name in arms)))
    told = [(_only_in(one, other), _only_in(other, one)) for one, other in pairs]
    return visit.page("attempts", run=found, result=result, task=task, arms=arms, pairs=pairs, told=told)


def _fate(state: State, fix: Lesson) -> tuple[Insight | None, Change | None]:
    """The insight that already says it, and the change that waits to."""
    return state.duplicate_of(fix), next((one for one in state.waiting if alike(one.operation, fix)), None)


def _run(visit: Visit, run_id: int) -> Run:
    for found in visit.experience.runs(run_id=run_id):
        return found
    raise NotFound(f"There is no run {run_id}.")


def _arm(result: Comparison, name: str) -> str:
    if name and name not in result.arms:
        raise NotFound(f"This run has no arm {name!r:.80}.")
    return name or [*result.arms][-1]


def _only_in(one: RunAttempt | None, other: RunAttempt | None) -> str | None:
    """The paragraphs of one attempt's guidance that the other's lacks; of the list, its lines. None if not kept."""
    if not (one and other and one.told and other.told):
        return None
    theirs = {_unnumbered(line) for line in other.told.lessons.splitlines()}
    lessons = "\n".join(line for line in one.told.lessons.splitlines() if _unnumbered(line) not in theirs)
    rest = [part for part in one.told.rest.split("\n\n") if part not in other.told.rest]
    return "\n\n".join([lessons, *rest]).strip()


def _unnumbered(line: str) -> str:
    return line.lstrip("0123456789")
