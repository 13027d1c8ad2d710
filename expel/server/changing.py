"""The forms that change the list. Each names the version that its page showed, and returns to that page."""

from collections.abc import Callable, Sized
from typing import Annotated, Literal

from fastapi import APIRouter, Depends, Form
from starlette.responses import Response

from expel.core.errors import StaleError
from expel.server.occasions import Occasion
from expel.server.rendering import Version, Visit

router = APIRouter()


class _Submission:
    def __init__(
        self,
        visit: Visit,
        seen: Annotated[int, Form()],
        back: Annotated[str, Form()] = "",
        text: Annotated[str, Form()] = "",
        over: Annotated[int | None, Form()] = None,
    ) -> None:
        """`over` comes from the button that saves a refused draft over the newer text that the page then showed."""
        self.insights, self.seen, self.text = visit.insights, seen if over is None else over, text
        self._visit, self._back = visit, back
        visit.request.state.draft = text

    def apply(self, change: Callable[[], object], *insight_ids: str, stale: Sized = ()) -> Response:
        """The `change` may fill `stale` with what it had to leave out."""
        with self.insights.as_seen(self.seen, *insight_ids):
            before = self.insights.version
            change()
            made = self.insights.version - before
        if stale:
            return self._visit.back_to(self._back, settled=made, stale=len(stale))
        if made == 1:
            return self._visit.back_to(self._back, done=before + 1)
        return self._visit.back_to(self._back, settled=made)


Submission = Annotated[_Submission, Depends()]


@router.post("/insights")
def add(form: Submission, pinned: Annotated[bool, Form()] = False) -> Response:
    return form.apply(lambda: form.insights.add(form.text, pinned=pinned))


@router.post("/insights/{insight_id}/edit")
def edit(form: Submission, insight_id: str, occasion: Occasion) -> Response:
    trigger, part = occasion or (None, None)
    return form.apply(lambda: form.insights.edit(insight_id, form.text, trigger=trigger, part=part), insight_id)


@router.post("/insights/{insight_id}/restore")
def restore(form: Submission, insight_id: str) -> Response:
    return form.apply(lambda: form.insights.restore(insight_id))


@router.post("/insights/{insight_id}/{action}")
def change(
    form: Submission, insight_id: str, action: Literal["upvote", "downvote", "pin", "unpin", "remove"]
) -> Response:
    return form.apply(lambda: getattr(form.insights, action)(insight_id), insight_id)


@router.post("/rejected/{version}/admit")
def admit(form: Submission, version: Version) -> Response:
    edited = [
        o.insight for r in form.insights.history(after=version - 1, limit=1) for o in r.rejected if o.verb == "EDIT"
    ]
    return form.apply(lambda: form.insights.admit(version), *filter(None, edited))


@router.post("/insights/{insight_id}/{action}/{other_id}")
def resolve_pair(
    form: Submission, insight_id: str, action: Literal["merge", "dismiss", "remove"], other_id: str
) -> Response:
    """A pair is settled once. Otherwise two people who each remove one side of a conflict would remove both."""

    def resolve() -> None:
        flagged = [{flag.first.id, flag.second.id} for flag in form.insights.flags()]
        if form.insights.version != form.seen and {insight_id, other_id} not in flagged:
            raise StaleError(f"Already settled: {insight_id} and {other_id} are no longer flagged as a pair.")
        with form.insights.as_seen(form.seen, insight_id, other_id):
            getattr(form.insights, action)(insight_id, *([] if action == "remove" else [other_id]))

    return form.apply(resolve)


@router.post("/review/{action}")
def review(form: Submission, action: Literal["approve", "reject"], changes: Annotated[str, Form()]) -> Response:
    """A change that no longer fits the list is not approved. It keeps waiting, and the page shows it as stale."""
    stale: list[str] = []

    def settle() -> None:
        for name in changes.split():
            if action == "approve" and any(one.id == name and one.stale for one in form.insights.waiting()):
                stale.append(name)
            else:
                getattr(form.insights, action)(name)

    return form.apply(settle, stale=stale)


@router.post("/history/{version}/undo")
def undo(form: Submission, version: int) -> Response:
    return form.apply(lambda: form.insights.undo(version))


@router.post("/history/{version}/rollback")
def rollback(form: Submission, version: int) -> Response:
    def roll_back() -> None:
        if form.insights.version != form.seen and form.insights.diff(form.seen):
            raise StaleError("The list has changed since this page was loaded.")
        form.insights.rollback(version)

    return form.apply(roll_back)
