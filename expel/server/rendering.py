"""What all pages share: templates, the frame around them, and paging."""

import re
import shlex
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import accumulate
from typing import Annotated, Generic, TypeVar
from urllib.parse import quote, urlencode

from fastapi import Depends, Path, Query, Request
from starlette.responses import HTMLResponse, JSONResponse, RedirectResponse, Response

from expel.core.errors import StaleError
from expel.core.insights import Revision
from expel.core.records import Attempt, Trajectory
from expel.core.text import digest, well_formed
from expel.evidence.charts import templates
from expel.experience import Experience
from expel.insights.status import flags
from expel.messages.formats import as_text
from expel.messages.search import readable
from expel.server.scoping import experience_of, is_confined, prefix_of

T = TypeVar("T")

PER_PAGE = 50
COUNTED = 1000
"""Counting stops here, so that a large store is quick."""
TEMPLATES = templates("expel.server")
_OUTCOMES = ("done", "settled", "stale", "notice", "about", "stamp")
"""The parts of a query that tell what a form did."""

Number = Annotated[int, Query(ge=1, le=10**9)]
Version = Annotated[int, Path(ge=1, le=10**9)]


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


def stamp(trajectory: Trajectory) -> str:
    """Its version. It changes when a conversation goes on, and with every decision about it."""
    decisions = trajectory.verdict, trajectory.earlier_verdicts, trajectory.retired, trajectory.unapproved
    return digest(trajectory.transcript(), repr(decisions))


def _step_ends(attempt: Attempt) -> dict[int, int]:
    """For each step's index, how many of the attempt's lines there are up to its end."""
    return dict(enumerate(accumulate(sum(map(bool, s.texts[: 1 if s.finishes else 3])) for s in attempt.steps)))


def _arrivals(attempt: Attempt) -> dict[int, list[str]]:
    """The ids of the insights that arrived, by the number of the line that they follow. 0 is an unknown place."""
    ends, found = _step_ends(attempt), dict[int, list[str]]()
    for arrival in attempt.arrivals:
        found.setdefault(0 if arrival.step is None else ends.get(arrival.step, 0), []).append(arrival.insight)
    return found


def _counted(count: int) -> str:
    return f"{COUNTED:,}+" if count > COUNTED else f"{count:,}"


TEMPLATES.filters |= {
    "readable": readable,
    "as_text": as_text,
    "stamp": stamp,
    "arrivals": _arrivals,
    "step_ends": _step_ends,
    "counted": _counted,
}


class _Visit:
    def __init__(self, request: Request) -> None:
        self.request = request
        self.experience: Experience = experience_of(request)
        self.serving, self.insights = self.experience._serving, self.experience.insights
        self.root = prefix_of(request)
        """How every address of these pages begins."""
        self.version = self.insights.version
        """Read before all that the page shows, so that a change in between counts as unseen."""

    def link(self, **changes: object) -> str:
        """This page's address, with other values in its query."""
        query = {**self.request.query_params, **dict.fromkeys(_OUTCOMES), **changes}
        path = self.root + quote(self.request.scope["path"])
        return f"{path}?{urlencode({name: value for name, value in query.items() if value})}".rstrip("?")

    def command(self, words: str, *more: str, model: bool = False) -> str:
        """A command that works on what these pages show. `words` must need no quotes."""
        options = [*more, *self.serving.model_options * model, *self.serving.store_options]
        return f"expel {words} {shlex.join(options)}"

    def back_to(self, address: str, **outcome: object) -> Response:
        """The reply to a form. The page at `address` says what came of it."""
        address = local(address, self.root + "/")
        return RedirectResponse(f"{address}{'&' if '?' in address else '?'}{urlencode(outcome)}", 303)

    @contextmanager
    def as_shown(self, trajectory_id: str, shown: str, outcome: str = "") -> Iterator[Trajectory]:
        """Raises `StaleError` unless it has the stamp and the outcome that a form names. Inside, nobody else writes."""
        with self.insights.as_seen(self.version):
            stored = self.experience.trajectories.get(trajectory_id)
            if outcome not in ("", stored.outcome):
                change = f"was marked as {stored.outcome}" if stored.verdict else "lost its verdict"
                raise StaleError(f"This attempt {change} meanwhile.")
            if shown not in ("", stamp(stored)):
                raise StaleError("This attempt has changed meanwhile.")
            yield stored

    def tell(self, address: str, notice: str, changed: Trajectory) -> Response:
        """The reply to a form that changed a trajectory."""
        return self.back_to(address, notice=notice, about=changed.id, stamp=stamp(changed))

    def page(self, template: str, **values: object) -> HTMLResponse:
        state, unapproved = self.serving.state(), self.serving.count(COUNTED + 1, unapproved=True)
        doubted = sum(insight.id in state.flagged or insight.id in state.suspended for insight in state.insights)
        frame = {
            "state": state,
            "is_stored": self.serving.is_stored,
            "find": self.experience.trajectories.find,
            "to_approve": unapproved,
            "root": self.root,
            "link": self.link,
            "command": self.command,
            "version": self.version,
            "store": self.experience.scope or self.experience.folder.name,
            "switches_scope": not is_confined(self.request),
            "release": self.serving.release,
            "scoped": bool(self.experience.scope),
            "to_review": len(state.waiting) + len(flags(state)) + doubted + unapproved,
            "outcome": {name: self.request.query_params.get(name, "") for name in _OUTCOMES},
            "done": (done := self._done()),
            "gone": done and self._gone(done),
        }
        return bare_page(template, 200, **frame, **values)

    def _done(self) -> Revision | None:
        """The change that led here, unless it has been undone since."""
        version = self.request.query_params.get("done", "")
        if not re.fullmatch(r"[1-9][0-9]{0,8}", version):
            return None
        found = self.insights.history(after=int(version) - 1)
        return None if not found or any(later.undoes == int(version) for later in found) else found[0]

    def _gone(self, done: Revision) -> bool:
        """Whether a downvote took its insight off the list."""
        downvoted = {operation.insight for operation in done.applied if operation.verb == "DOWNVOTE"}
        return bool(downvoted - {insight.id for insight in self.insights})


Visit = Annotated[_Visit, Depends()]


def bare_page(template: str, status: int, /, **values: object) -> HTMLResponse:
    return HTMLResponse(TEMPLATES.get_template(f"{template}.html").render(values), status)


def is_for_a_program(request: Request) -> bool:
    return str(request.scope["path"]).startswith(("/api/", "/v1/", "/openapi.json"))


def refusal(request: Request, status: int, message: str) -> Response:
    """For a program, JSON in the form of OpenAI's errors. A page repeats any typed text, so that nothing is lost."""
    if is_for_a_program(request):
        return JSONResponse({"error": {"message": well_formed(message), "type": "expel_error"}}, status)
    draft = getattr(request.state, "draft", "")
    return bare_page("error", status, message=message, draft=draft, root=prefix_of(request))


def local(address: str, otherwise: str = "/") -> str:
    """Only an address on this server is worth returning to."""
    return address if re.fullmatch(r"/(?![/\\])[!-~]*", address) else otherwise
