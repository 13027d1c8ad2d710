"""The forms that change the list. Each names the version that its page showed, and returns to that page."""

from collections.abc import Callable
from typing import Annotated, Literal

from fastapi import APIRouter, Depends, Form
from starlette.responses import Response

from expel.core.errors import StaleError
from expel.server.rendering import Visit

router = APIRouter()


class _Submission:
    def __init__(
        self,
        visit: Visit,
        seen: Annotated[int, Form()],
        back: Annotated[str, Form()] = "",
        text: Annotated[str, Form()] = "",
    ) -> None:
        self.insights, self.seen, self.text = visit.insights, seen, text
        self._visit, self._back = visit, back
        visit.request.state.draft = text

    def apply(self, change: Callable[[], object], *insight_ids: str) -> Response:
        with self.insights.as_seen(self.seen, *insight_ids):
            before = self.insights.version
            change()
            made = self.insights.version - before
        if made == 1:
            return self._visit.back_to(self._back, done=before + 1)
        return self._visit.back_to(self._back, settled=made)


Submission = Annotated[_Submission, Depends()]


@router.post("/insights")
def add(form: Submission, pinned: Annotated[bool, Form()] = False) -> Response:
    return form.apply(lambda: form.insights.add(form.text, pinned=pinned))


@router.post("/insights/{insight_id}/{action}")
def change(
    form: Submission, insight_id: str, action: Literal["edit", "upvote", "downvote", "pin", "unpin", "remove"]
) -> Response:
    text = [form.text] if action == "edit" else []
    return form.apply(lambda: getattr(form.insights, action)(insight_id, *text), insight_id)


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
    return form.apply(lambda: getattr(form.insights, action)(*changes.split()))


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
