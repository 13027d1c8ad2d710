"""The `insights` commands for held changes and flagged pairs."""

from typing import Annotated

import typer
from rich.console import RenderableType

from expel.cli.arguments import InsightId
from expel.cli.command import Call, Output, command
from expel.cli.history import revised
from expel.cli.render import plain, table
from expel.core.errors import InputError
from expel.core.insights import Change

app = typer.Typer()
_PANEL = "Review"

_Changes = Annotated[
    list[str] | None, typer.Argument(metavar="[CHANGE]...", help="Ids from `expel insights review`, such as c3.")
]
_All = Annotated[bool, typer.Option("--all", help="Select every change that is held for review.")]


@command(app, "review", panel=_PANEL)
def review(call: Call) -> Output:
    """Show the changes that are waiting for your approval, and insights that may conflict or be duplicates."""
    insights = call.experience().insights
    waiting, flags = insights.waiting(), insights.flags()
    view: list[RenderableType] = []
    if waiting:
        view += [table(("Change", "~Operation", "~Held because"), map(_row, waiting))]
        view += ["Answer with `expel insights approve` or `reject`.", *[""] * bool(flags)]
    for flag in flags:
        view += [plain(f"Likely {flag.kind}", "bold"), *(f"  {i.id}: {i.text}" for i in (flag.first, flag.second))]
    view += ["Resolve each pair with `expel insights edit`, `remove`, `merge` or `dismiss`."] * bool(flags)
    return Output({"changes": waiting, "flags": flags}, view or ["Nothing waits for review."])


@command(app, "approve", panel=_PANEL)
def approve(call: Call, changes: _Changes = None, every: _All = False) -> Output:
    """Apply changes that were held for review. A change that no longer fits the list is rejected, with the reason."""
    return _decide(call, changes, every, approved=True)


@command(app, "reject", panel=_PANEL)
def reject(call: Call, changes: _Changes = None, every: _All = False) -> Output:
    """Reject changes that were held for review. A model cannot propose the same texts again."""
    return _decide(call, changes, every, approved=False)


@command(app, "dismiss", panel=_PANEL)
def dismiss(call: Call, first: InsightId, second: InsightId) -> Output:
    """Dismiss the warning that two insights may conflict or be duplicates."""
    insights = call.experience().insights
    return revised([insights.dismiss(first, second)], len(insights))


def _decide(call: Call, changes: list[str] | None, every: bool, approved: bool) -> Output:
    if bool(changes) == every:
        raise InputError("Name the changes, such as c3, or give --all. See `expel insights review`.")
    insights = call.experience().insights
    if not (chosen := changes or [change.id for change in insights.waiting()]):
        raise InputError("No change waits for review.")
    return revised((insights.approve if approved else insights.reject)(*chosen), len(insights))


def _row(change: Change) -> tuple[object, ...]:
    target = f"\n  on: {change.target.described}" if change.target else ""
    return change.id, f"{change.operation}{target}", change.operation.held
