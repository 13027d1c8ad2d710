"""The pages of trajectories: searching and reading them, giving them verdicts, and deleting them."""

from typing import Annotated, Literal

from fastapi import APIRouter, Form, Query
from starlette.responses import Response

from expel.core.errors import InputError, StaleError
from expel.core.records import Trajectory
from expel.messages import search
from expel.server.rendering import PER_PAGE, Number, Page, Visit, offset

router = APIRouter()

Outcome = Literal["solved", "failed", "waiting"]


@router.get("/trajectories")
def trajectories(visit: Visit, q: str = "", result: Literal["", Outcome] = "", page: Number = 1) -> Response:
    found = visit.experience.trajectories.select(
        success={"solved": True, "failed": False}.get(result),
        waiting=result == "waiting",
        containing=q.strip(),
        newest_first=True,
        offset=offset(page),
        limit=PER_PAGE + 1,
    )
    matches = {one.id: search.match(one.model_dump(mode="json"), q) for one in found} if q.strip() else {}
    return visit.page("trajectories", found=Page.of(found, page), q=q, result=result, matches=matches)


@router.get("/trajectories/{trajectory_id}")
def trajectory(visit: Visit, trajectory_id: str) -> Response:
    pool = visit.experience.trajectories
    found = pool.get(trajectory_id)
    return visit.page("trajectory", trajectory=found, trials=pool.trials(found.id))


@router.get("/label")
def label(visit: Visit, skipped: Annotated[int, Query(ge=0, le=10**9)] = 0) -> Response:
    """The queue of attempts without a verdict. After an undo it shows the attempt whose verdict was taken back."""
    pool, query = visit.experience.trajectories, visit.request.query_params
    again = pool.find(query.get("about", "")) if query.get("notice") == "waiting" else None
    queue = [again] if again and not again.verdict else pool.select(waiting=True, offset=skipped, limit=1)
    return visit.page(
        "label",
        trajectory=queue[0] if queue else None,
        left=visit.serving.waiting(),
        skipped=skipped,
        status=None if queue else visit.experience.status(),
    )


@router.post("/trajectories/{trajectory_id}/verdict")
def give_verdict(
    visit: Visit,
    trajectory_id: str,
    success: Annotated[bool | None, Form()] = None,
    feedback: Annotated[str, Form()] = "",
    was: Annotated[Outcome, Form()] = "waiting",
    back: Annotated[str, Form()] = "",
) -> Response:
    """`was` is the verdict that the page showed."""
    visit.request.state.draft = feedback = feedback.replace("\r\n", "\n")
    if success is None:
        raise InputError("Did it succeed or fail? Press g for good or b for bad, and your reason is saved with it.")
    with visit.insights.as_seen(visit.version):
        _as_shown(visit, trajectory_id, was)
        judged = visit.experience.feedback(trajectory_id, success=success, feedback=feedback)
    notice = judged.outcome if was == "waiting" else "corrected"
    return visit.back_to(back or f"{visit.root}/trajectories/{judged.id}", notice=notice, about=judged.id)


@router.post("/trajectories/{trajectory_id}/verdict/{was}/undo")
def clear_verdict(visit: Visit, trajectory_id: str, was: Outcome, back: Annotated[str, Form()] = "") -> Response:
    with visit.insights.as_seen(visit.version):
        cleared = visit.experience.trajectories.clear_verdict(_as_shown(visit, trajectory_id, was).id)
    return visit.back_to(back, notice="waiting", about=cleared.id)


@router.get("/trajectories/{trajectory_id}/delete")
def ask_before_deleting(visit: Visit, trajectory_id: str) -> Response:
    pool = visit.experience.trajectories
    return visit.page("delete", trajectory=pool.get(trajectory_id), effects=pool.delete(trajectory_id, dry_run=True))


@router.post("/trajectories/{trajectory_id}/delete")
def delete(visit: Visit, trajectory_id: str) -> Response:
    [deleted] = visit.experience.trajectories.delete(trajectory_id).deleted
    return visit.back_to(f"{visit.root}/trajectories", notice="deleted", about=deleted)


def _as_shown(visit: Visit, trajectory_id: str, was: Outcome) -> Trajectory:
    if (stored := visit.experience.trajectories.get(trajectory_id)).outcome != was:
        change = f"was marked as {stored.outcome}" if stored.verdict else "lost its verdict"
        raise StaleError(f"This attempt {change} meanwhile.")
    return stored
