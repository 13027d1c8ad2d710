"""The pages about the insight list."""

from collections.abc import Sequence

from fastapi import APIRouter
from starlette.responses import Response

from expel.core.insights import Revision
from expel.insights.exports import Format, render
from expel.insights.provenance import sources
from expel.server.rendering import PER_PAGE, Number, Page, Visit, offset

router = APIRouter()

_FILE_NAMES = {"json": "insights.json", "csv": "insights.csv", "markdown": "insights.md", "block": "AGENTS.md"}


@router.get("/")
def insight_list(visit: Visit) -> Response:
    return visit.page("insights", insights=visit.insights.overview())


@router.get("/insights/{insight_id}")
def insight(visit: Visit, insight_id: str, at: int = 0, page: Number = 1) -> Response:
    """`at` is the version whose trajectories are shown."""
    history = visit.insights.history(insight_id)
    status = next((found for found in visit.insights.overview() if found.id == insight_id), None)
    chosen = _with_evidence(history, at)
    return visit.page(
        "insight",
        insight=status or visit.insights.get(insight_id, removed=True),
        sources=len(sources(history)),
        history=Page.of(history[::-1][offset(page) :], page),
        chosen=chosen,
        trajectories=[visit.experience.trajectories.find(name) for name in (chosen.trajectories if chosen else ())],
    )


@router.get("/rejected")
def rejected(visit: Visit, page: Number = 1) -> Response:
    return visit.page("rejected", candidates=Page.of(visit.insights.rejected()[::-1][offset(page) :], page))


@router.get("/review")
def review(visit: Visit, page: Number = 1) -> Response:
    waiting = visit.insights.waiting()
    page = min(page, max(1, -(-len(waiting) // PER_PAGE)))
    changes = Page.of(waiting[offset(page) :], page)
    return visit.page("review", changes=changes, waiting=len(waiting), flags=visit.insights.flags())


@router.get("/history")
def history(visit: Visit, page: Number = 1) -> Response:
    newest = max(0, visit.version - offset(page))
    count = min(newest, PER_PAGE + 1)
    since = visit.insights.history(after=newest - count)
    return visit.page("history", history=Page.of(since[:count][::-1], page), undone={one.undoes for one in since})


@router.get("/history/{number}")
def version(visit: Visit, number: int) -> Response:
    differences, then = visit.insights.diff(number), visit.serving.list_at(number)
    reordered = not differences and then != list(visit.insights)
    return visit.page("version", number=number, differences=differences, then=then if reordered else ())


@router.get("/export/{form}")
def export(visit: Visit, form: Format) -> Response:
    content = render(visit.insights.overview(), form).encode("utf-8-sig" if form == "csv" else "utf-8")
    attachment = {"Content-Disposition": f'attachment; filename="{_FILE_NAMES[form]}"'}
    return Response(content, media_type="application/octet-stream", headers=attachment)


def _with_evidence(history: Sequence[Revision], version: int) -> Revision | None:
    """The one asked for; or else the first from a failure and a success, which shows the lesson best."""
    backed = [revision for revision in history if revision.trajectories]
    return min(backed, key=lambda r: (r.version != version, not r.applied, len(r.trajectories) != 2), default=None)
