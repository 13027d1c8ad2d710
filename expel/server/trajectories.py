"""The pages of trajectories: searching and reading them, giving them verdicts, and deleting them."""

from typing import Annotated, Literal

from fastapi import APIRouter, Form, Query
from starlette.responses import Response

from expel.core.errors import InputError
from expel.messages import search
from expel.server.rendering import COUNTED, PER_PAGE, Number, Page, Visit, offset

router = APIRouter()

Outcome = Literal["solved", "failed", "waiting"]
Field = Annotated[str, Form()]


@router.get("/trajectories")
def trajectories(
    visit: Visit, q: str = "", result: Literal["", Outcome] = "", shared: bool = False, page: Number = 1
) -> Response:
    """With `shared`, the long system prompts and lists of tools are searched too."""
    found, count = visit.serving.newest(
        offset(page),
        PER_PAGE + 1,
        COUNTED + 1,
        success={"solved": True, "failed": False}.get(result),
        waiting=result == "waiting",
        containing=q.strip(),
        in_shared_texts=shared,
    )
    matches = {one.id: search.match(one.model_dump(mode="json"), q) for one in found} if q.strip() else {}
    asked: dict[str, object] = {
        "q": q,
        "result": result,
        "shared": shared,
        "in_shared": visit.serving.in_shared_texts(q),
    }
    asked["diagnosis"] = visit.serving.last_diagnosis()
    return visit.page("trajectories", found=Page.of(found, page), count=count, matches=matches, **asked)


@router.get("/trajectories/{trajectory_id}")
def trajectory(visit: Visit, trajectory_id: str) -> Response:
    pool = visit.experience.trajectories
    found = pool.get(trajectory_id)
    return visit.page("trajectory", trajectory=found, trials=pool.trials(found.id))


@router.get("/label")
def label(visit: Visit, skipped: Annotated[int, Query(ge=0, le=10**9)] = 0) -> Response:
    """The queue of attempts without a verdict. After an undo it shows the attempt whose verdict was taken back.

    At its end it sums up the store, unless that is so large that counting would be slow.
    """
    pool, query = visit.experience.trajectories, visit.request.query_params
    again = pool.find(query.get("about", "")) if query.get("notice") == "waiting" else None
    queue = [again] if again and not again.verdict else pool.select(waiting=True, offset=skipped, limit=1)
    return visit.page(
        "label",
        trajectory=queue[0] if queue else None,
        left=visit.serving.count(waiting=True),
        skipped=skipped,
        status=None if queue or visit.serving.count(COUNTED + 1) > COUNTED else visit.experience.status(),
    )


@router.post("/trajectories/{trajectory_id}/verdict")
def give_verdict(
    visit: Visit,
    trajectory_id: str,
    success: Annotated[bool | None, Form()] = None,
    feedback: Field = "",
    was: Annotated[Outcome, Form()] = "waiting",
    stamp: Field = "",
    back: Field = "",
) -> Response:
    """`was` is the verdict that the page showed."""
    visit.request.state.draft = feedback = feedback.replace("\r\n", "\n")
    if success is None:
        raise InputError("Did it succeed or fail? Press g for good or b for bad, and your reason is saved with it.")
    with visit.as_shown(trajectory_id, stamp, was) as before:
        judged = visit.experience.feedback(before.id, success=success, feedback=feedback)
    notice = "confirmed" if judged.verdict == before.verdict else "corrected" if before.verdict else judged.outcome
    return visit.tell(back or f"{visit.root}/trajectories/{judged.id}", notice, judged)


@router.post("/trajectories/{trajectory_id}/verdict/{given}/undo")
def undo_verdict(
    visit: Visit,
    trajectory_id: str,
    given: Literal["solved", "failed", "corrected"],
    stamp: Field = "",
    back: Field = "",
) -> Response:
    pool, corrected = visit.experience.trajectories, given == "corrected"
    with visit.as_shown(trajectory_id, stamp, "" if corrected else given) as shown:
        changed = pool.restore_verdict(shown.id) if corrected else pool.clear_verdict(shown.id)
    return visit.tell(back, "restored" if corrected else "waiting", changed)


@router.get("/trajectories/{trajectory_id}/delete")
def ask_before_deleting(visit: Visit, trajectory_id: str) -> Response:
    pool = visit.experience.trajectories
    return visit.page("delete", trajectory=pool.get(trajectory_id), effects=pool.delete(trajectory_id, dry_run=True))


@router.post("/trajectories/{trajectory_id}/delete")
def delete(visit: Visit, trajectory_id: str, stamp: Field = "") -> Response:
    with visit.as_shown(trajectory_id, stamp) as shown:
        name = shown.id  # Deleting compacts the file, which cannot be done inside a transaction.
    visit.experience.trajectories.delete(name)
    return visit.back_to(f"{visit.root}/trajectories", notice="deleted", about=name)
