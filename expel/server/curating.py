"""The pages about the insight list."""

from collections.abc import Sequence
from typing import Annotated

from fastapi import APIRouter, Form
from starlette.responses import Response

from expel.core.errors import NotFound
from expel.core.insights import Lesson, Revision, Trigger
from expel.insights.exports import Format, render
from expel.insights.provenance import sources
from expel.insights.votes import unworkable
from expel.server.occasions import Occasion
from expel.server.rendering import PER_PAGE, Number, Page, Version, Visit, offset

router = APIRouter()

_FILE_NAMES = {"json": "insights.json", "csv": "insights.csv", "markdown": "insights.md", "block": "AGENTS.md"}


@router.get("/")
def insight_list(visit: Visit) -> Response:
    return visit.page("insights", insights=visit.insights.overview())


@router.get("/insights/{insight_id}")
def insight(visit: Visit, insight_id: str, at: int = 0, page: Number = 1) -> Response:
    """`at` is the version whose trajectories are shown."""
    history = visit.insights.history(insight_id)
    shown, wordings = visit.insights.status(insight_id), visit.serving.state().tested(insight_id)
    wording = next((one for one in wordings if one.lesson == (shown.earlier or shown).lesson), None)
    chosen = _with_evidence(history, at)
    return visit.page(
        "insight",
        insight=shown,
        tested=wording and next(r.version for r in history[::-1] if wording in r.operations),
        sources=len(sources(history)),
        history=Page.of(history[::-1][offset(page) :], page),
        chosen=chosen,
        cites=[*dict.fromkeys(cite for r in history[::-1] for o in r.operations for cite in o.cites)][:PER_PAGE],
        trajectories=[visit.experience.trajectories.find(name) for name in (chosen.trajectories if chosen else ())],
    )


@router.post("/preview")
def preview(visit: Visit, occasion: Occasion, text: Annotated[str, Form()] = "") -> Response:
    """Where the trigger in an editor would fire. Nothing is changed."""
    trigger, part = occasion or (Trigger(), "")
    fault = unworkable(Lesson(text=text, trigger=trigger or None))
    return visit.page(
        "preview", fault=fault, firing=visit.serving.preview(trigger, part) if trigger and not fault else None
    )


@router.get("/history/{number}/tasks/{trajectory_id}")
def tested_task(visit: Visit, number: Version, trajectory_id: str) -> Response:
    """A training task that this version's change fixed or broke, without and with the change."""
    for revision in visit.insights.history(after=number - 1, limit=1):
        for operation in revision.operations:
            if (evidence := operation.evidence) and trajectory_id in (*evidence.fixed, *evidence.broken):
                first, fixed = visit.experience.trajectories.get(trajectory_id), trajectory_id in evidence.fixed
                pair = visit.serving.contrast(_tested_at(visit, revision), first, fixed=fixed)
                return visit.page(
                    "contrast", operation=operation, revision=revision, first=first, fixed=fixed, pair=pair
                )
    raise NotFound(f"Version {number} neither fixed nor broke such a task.")


@router.get("/rejected")
def rejected(visit: Visit, page: Number = 1) -> Response:
    """An older log does not name the insight that a candidate repeats. The learner took the nearest one."""
    found = Page.of(visit.insights.rejected()[::-1][offset(page) :], page)
    nearest = visit.serving.nearest_insights([one.text for one in found.items if one.repeats and not one.about])
    return visit.page("rejected", candidates=found, nearest=nearest)


@router.get("/review")
def review(visit: Visit, page: Number = 1) -> Response:
    waiting = visit.insights.waiting()
    page = min(page, max(1, -(-len(waiting) // PER_PAGE)))
    changes = Page.of(waiting[offset(page) :], page)
    doubted = [insight for insight in visit.insights.overview() if insight.doubted]
    return visit.page("review", changes=changes, waiting=len(waiting), flags=visit.insights.flags(), doubted=doubted)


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
    served = [insight for insight in visit.insights.overview() if not insight.suspended]
    content = render(served, form).encode("utf-8-sig" if form == "csv" else "utf-8")
    attachment = {"Content-Disposition": f'attachment; filename="{_FILE_NAMES[form]}"'}
    return Response(content, media_type="application/octet-stream", headers=attachment)


def _tested_at(visit: Visit, revision: Revision) -> int:
    """A change that a person approved, or added anyway, was tested when the learner first logged it."""
    evidence = revision.operations[0].evidence
    earlier = () if revision.tested else visit.insights.history(limit=revision.version)
    return next((r.version for r in earlier if r.tested and r.operations[0].evidence == evidence), revision.version)


def _with_evidence(history: Sequence[Revision], version: int) -> Revision | None:
    """The one asked for; or else the first from a failure and a success, which shows the lesson best."""
    backed = [revision for revision in history if revision.trajectories]
    return min(backed, key=lambda r: (r.version != version, not r.applied, len(r.trajectories) != 2), default=None)
