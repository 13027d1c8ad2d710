"""The forms that change the list. Each names the version that its page showed, and returns to that page."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Annotated, Literal

from fastapi import APIRouter, Depends, Form
from starlette.responses import RedirectResponse, Response

from expel.core.errors import StaleError
from expel.server.rendering import Visit, local

router = APIRouter()


class _Submission:
    def __init__(
        self,
        visit: Visit,
        seen: Annotated[int, Form()],
        back: Annotated[str, Form()] = "/",
        text: Annotated[str, Form()] = "",
    ) -> None:
        self.insights, self.seen, self.text = visit.insights, seen, text
        self._back, self._made = local(back), range(0)
        visit.request.state.draft = text

    @contextmanager
    def changing(self, *insight_ids: str) -> Iterator[None]:
        with self.insights.as_seen(self.seen, *insight_ids):
            before = self.insights.version
            yield
            self._made = range(before + 1, self.insights.version + 1)

    def redirect(self) -> Response:
        done = f"done={self._made[0]}" if len(self._made) == 1 else f"settled={len(self._made)}"
        return RedirectResponse(f"{self._back}{'&' if '?' in self._back else '?'}{done}", 303)


Submission = Annotated[_Submission, Depends()]


@router.post("/insights")
def add(form: Submission, pinned: Annotated[bool, Form()] = False) -> Response:
    with form.changing():
        form.insights.add(form.text, pinned=pinned)
    return form.redirect()


@router.post("/insights/{insight_id}/{action}")
def change(
    form: Submission, insight_id: str, action: Literal["edit", "upvote", "downvote", "pin", "unpin", "remove"]
) -> Response:
    with form.changing(insight_id):
        getattr(form.insights, action)(insight_id, *([form.text] if action == "edit" else []))
    return form.redirect()


@router.post("/insights/{insight_id}/{action}/{other_id}")
def settle_pair(form: Submission, insight_id: str, action: Literal["merge", "dismiss"], other_id: str) -> Response:
    with form.changing(insight_id, other_id):
        getattr(form.insights, action)(insight_id, other_id)
    return form.redirect()


@router.post("/review/{action}")
def settle(form: Submission, action: Literal["approve", "reject"], changes: Annotated[str, Form()]) -> Response:
    with form.changing():
        getattr(form.insights, action)(*changes.split())
    return form.redirect()


@router.post("/history/{version}/undo")
def undo(form: Submission, version: int) -> Response:
    with form.changing():
        form.insights.undo(version)
    return form.redirect()


@router.post("/history/{version}/rollback")
def rollback(form: Submission, version: int) -> Response:
    with form.changing():
        if form.insights.version != form.seen and form.insights.diff(form.seen):
            raise StaleError("The list has changed since this page was loaded.")
        form.insights.rollback(version)
    return form.redirect()
