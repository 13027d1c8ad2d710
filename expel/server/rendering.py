"""What all pages share: templates, the frame around them, and paging."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Annotated, Generic, TypeVar
from urllib.parse import urlencode

from fastapi import Depends, Query, Request
from starlette.responses import HTMLResponse, JSONResponse, Response

from expel.core.insights import Revision
from expel.core.text import well_formed
from expel.evidence.charts import templates
from expel.experience import Experience
from expel.server.scoping import experience_of

T = TypeVar("T")

PER_PAGE = 50
TEMPLATES = templates("expel.server")

Number = Annotated[int, Query(ge=1, le=10**9)]


@dataclass(frozen=True)
class Page(Generic[T]):
    items: Sequence[T]
    number: int
    more: bool

    @classmethod
    def of(cls, found: Sequence[T], number: int) -> "Page[T]":
        """`found` starts where the page does. If it runs past the page's end, there is a next one."""
        return cls(found[:PER_PAGE], number, len(found) > PER_PAGE)


def offset(page: int) -> int:
    return (page - 1) * PER_PAGE


class _Visit:
    def __init__(self, request: Request) -> None:
        self.request = request
        self.experience: Experience = experience_of(request)
        self.insights = self.experience.insights
        self.version = self.insights.version
        """Read before all that the page shows, so that a change in between counts as unseen."""

    def link(self, **changes: object) -> str:
        """This page's address, with other values in its query."""
        query = {**self.request.query_params, "done": None, "settled": None, **changes}
        return f"{self.request.scope['path']}?{urlencode({k: v for k, v in query.items() if v})}".rstrip("?")

    def page(self, template: str, **values: object) -> HTMLResponse:
        to_review = len(self.insights.waiting()) + len(self.insights.flags())
        frame = {"link": self.link, "version": self.version, "store": self.experience.folder, "to_review": to_review}
        return bare_page(
            template, 200, **frame, done=self._done(), settled=self.request.query_params.get("settled", ""), **values
        )

    def _done(self) -> Revision | None:
        """The change that led here, which the page offers to undo."""
        version = self.request.query_params.get("done", "")
        if not re.fullmatch(r"[1-9][0-9]{0,8}", version):
            return None
        return next(iter(self.insights.history(after=int(version) - 1, limit=1)), None)


Visit = Annotated[_Visit, Depends()]


def bare_page(template: str, status: int, **values: object) -> HTMLResponse:
    return HTMLResponse(TEMPLATES.get_template(f"{template}.html").render(values), status)


def is_for_a_program(request: Request) -> bool:
    return str(request.scope["path"]).startswith(("/api/", "/v1/", "/openapi.json"))


def refusal(request: Request, status: int, message: str) -> Response:
    """For a program, JSON in the form of OpenAI's errors. A page repeats any typed text, so that nothing is lost."""
    if is_for_a_program(request):
        return JSONResponse({"error": {"message": well_formed(message), "type": "expel_error"}}, status)
    return bare_page("error", status, message=message, draft=getattr(request.state, "draft", ""))


def local(address: str) -> str:
    """Only an address on this server is worth returning to."""
    return address if re.fullmatch(r"/(?![/\\])[!-~]*", address) else "/"
