"""The pages about what agents are given: the guidance for a task, the examples, the releases, and the scopes."""

from functools import cache
from itertools import islice
from typing import Annotated, Literal

from fastapi import APIRouter, Form, HTTPException
from starlette.responses import Response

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
    if excluded or unapproved:
        select = visit.experience.trajectories.select
        found = Page.of(select(excluded=excluded, unapproved=unapproved, offset=offset(page), limit=PER_PAGE + 1), page)
    else:
        shown, more = visit.serving.examples(offset(page), PER_PAGE)
        found = Page(shown, page, more)
    return visit.page("examples", found=found, excluded=excluded, unapproved=unapproved)


@router.post("/examples/{trajectory_id}/{action}")
def review_example(
    visit: Visit,
    trajectory_id: str,
    action: Literal["approve", "exclude", "include"],
    stamp: Annotated[str, Form()] = "",
    back: Annotated[str, Form()] = "",
) -> Response:
    with visit.as_shown(trajectory_id, stamp) as shown:
        [changed] = getattr(visit.experience.trajectories, action)(shown.id)
    return visit.tell(
        back, changed.retired or ("included" if action == "approve" and not changed.recorded else f"{action}d"), changed
    )


@router.get("/releases")
def releases(visit: Visit, old: str = "", new: str = "") -> Response:
    """Only what this store or scope made is shown. By default the newest two that still exist are compared."""
    made = {release.path: release for release in visit.serving.releases()}
    located = cache(lambda path: visit.serving.located(made[path]))
    newest, before, *_ = [*islice(filter(located, () if old and new else made), 2), "", ""]
    old, new = old or before, new or newest
    checked = list(made)[: [*made, ""].index(before)] if not visit.request.query_params.get("old") else []
    found = {path: located(path) for path in (*checked, old, new) if path in made}
    first, second = found.get(old), found.get(new)
    changes = visit.serving.compare(first, second) if first and second else None
    return visit.page("releases", made=made, old=old, new=new, changes=changes, found=found)


@router.get("/scopes")
def scopes(visit: Visit, q: str = "", page: Number = 1) -> Response:
    if is_confined(visit.request):
        raise HTTPException(404)
    names = [name for name in visit.experience.scopes() if q.strip().casefold() in name.casefold()]
    found = Page.of(names[offset(page) :], page)
    return visit.page("scopes", found=found, q=q, prefix_of=visit.serving.prefix_of, scope=visit.experience.scope)
