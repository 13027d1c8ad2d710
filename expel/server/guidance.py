"""The pages about what agents are given: the guidance for a task, the examples, the releases, and the scopes."""

from typing import Annotated, Literal

from fastapi import APIRouter, Form, HTTPException
from starlette.responses import Response

from expel.core.errors import ExpelError
from expel.core.text import estimate_tokens
from expel.server.rendering import PER_PAGE, Number, Page, Visit, offset
from expel.server.scoping import is_confined

router = APIRouter()


@router.get("/recall")
def ask(visit: Visit) -> Response:
    return visit.page("recall", task="", guidance=None)


@router.post("/recall")
def recall(visit: Visit, task: Annotated[str, Form()] = "") -> Response:
    visit.request.state.draft = task = task.replace("\r\n", "\n")
    guidance = visit.experience.recall(task)
    return visit.page("recall", task=task, guidance=guidance, tokens=estimate_tokens(str(guidance)))


@router.get("/examples")
def examples(visit: Visit, excluded: bool = False, unapproved: bool = False, page: Number = 1) -> Response:
    pool, start, most = visit.experience.trajectories, offset(page), PER_PAGE + 1
    if excluded or unapproved:
        found = pool.select(excluded=excluded, unapproved=unapproved, offset=start, limit=most)
    else:
        found = pool.examples(offset=start, limit=most)
    return visit.page("examples", found=Page.of(found, page), excluded=excluded, unapproved=unapproved)


@router.post("/examples/{trajectory_id}/{action}")
def review_example(
    visit: Visit,
    trajectory_id: str,
    action: Literal["approve", "exclude", "include"],
    back: Annotated[str, Form()] = "",
) -> Response:
    [changed] = getattr(visit.experience.trajectories, action)(trajectory_id)
    return visit.back_to(back, notice=changed.retired or f"{action}d", about=changed.id)


@router.get("/releases")
def releases(visit: Visit, old: str = "", new: str = "") -> Response:
    """Only files that this store or scope made are ever opened. By default the newest two are compared."""
    made = {release.path: release for release in visit.serving.releases()}
    newest, before, *_ = [*made, "", ""]
    old, new, changes, problem = old or before, new or newest, None, ""
    if old in made and new in made:
        try:
            changes = visit.serving.compare(made[old], made[new])
        except ExpelError as error:
            problem = str(error)
    return visit.page("releases", made=made, old=old, new=new, changes=changes, problem=problem)


@router.get("/scopes")
def scopes(visit: Visit, q: str = "", page: Number = 1) -> Response:
    if is_confined(visit.request):
        raise HTTPException(404)
    names = [name for name in visit.experience.scopes() if q.strip().casefold() in name.casefold()]
    found = Page.of(names[offset(page) :], page)
    return visit.page("scopes", found=found, q=q, prefix_of=visit.serving.prefix_of, scope=visit.experience.scope)
