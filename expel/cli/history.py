"""The `insights` commands for the list's versions."""

from collections.abc import Mapping, Sequence
from typing import Annotated

import typer
from rich.console import RenderableType
from rich.text import Text

from expel.cli.command import Call, Output, command
from expel.cli.render import describe, plain, state_of, table
from expel.core.insights import Difference, Revision
from expel.core.reports import ExtractReport
from expel.core.text import plural

app = typer.Typer()
_PANEL = "Versions"
_VERSION = "A version from `expel insights history`"


@command(app, "history", panel=_PANEL)
def history(
    call: Call,
    insight_id: Annotated[
        str | None, typer.Argument(metavar="[ID]", help="Show only the changes to this insight.")
    ] = None,
) -> Output:
    """List every change to the insight list, oldest first, with its version number."""
    revisions = call.experience().insights.history(insight_id)
    return Output(revisions, [history_table(revisions) if revisions else "The insight list has no history yet."])


@command(app, "diff", panel=_PANEL)
def diff(
    call: Call,
    old: Annotated[int | None, typer.Argument(help=f"{_VERSION}. The default is the one before the newest.")] = None,
    new: Annotated[
        int | None, typer.Argument(help="The version to compare it with. The default is the newest.")
    ] = None,
) -> Output:
    """Show how two versions of the insight list differ."""
    insights = call.experience().insights
    old, new = max(0, insights.version - 1) if old is None else old, insights.version if new is None else new
    differences = insights.diff(old, new)
    summary = f"From version {old} to {new}: {plural(len(differences), 'insight')} changed."
    return Output(
        differences, [*(line for difference in differences for line in difference_lines(difference)), summary]
    )


@command(app, "rollback", panel=_PANEL)
def rollback(call: Call, version: Annotated[int, typer.Argument(help=f"{_VERSION}; 0 is the empty list.")]) -> Output:
    """Restore the insight list to an earlier version. The rollback is a new version, so you can undo it."""
    insights = call.experience().insights
    return revised([insights.rollback(version)], len(insights))


@command(app, "undo", panel=_PANEL)
def undo(
    call: Call,
    version: Annotated[int | None, typer.Argument(help=f"{_VERSION}. The default is the last change.")] = None,
) -> Output:
    """Undo the changes that one version made, and keep all later changes."""
    insights = call.experience().insights
    return revised([insights.undo(version)], len(insights))


def revised(revisions: Sequence[Revision], length: int) -> Output:
    counts = ExtractReport.of(revisions, length).model_dump(include={"applied", "rejected", "held"})
    operations, last = [operation for revision in revisions for operation in revision.operations], revisions[-1]
    held = f", {counts['held']} held for review" if counts["held"] else ""
    summary = (
        f"{counts['applied']} applied, {counts['rejected']} rejected{held}. "
        f"The list has {plural(length, 'insight')}, at version {last.version}."
    )
    lines = [*map(describe, operations)] or [plain("No line is an operation." if last.source == "file" else last.note)]
    return Output({**counts, "insights": length, "version": last.version, "operations": operations}, [*lines, summary])


def history_table(revisions: Sequence[Revision], outcomes: Mapping[str, str] | None = None) -> RenderableType:
    """`outcomes` says of each trajectory how it ended."""
    rows = []
    for revision in revisions:
        lines = [*map(describe, revision.operations), *([plain(revision.note, "dim")] if revision.note else [])]
        marks = {name: f" {outcomes[name]}" for name in revision.trajectories if outcomes}
        origins = "\n".join(name[:8] + marks.get(name, "") for name in revision.trajectories[:3])
        more = f"\nand {len(revision.trajectories) - 3} more" if revision.trajectories[3:] else ""
        when = f"{revision.created:%m-%d %H:%M}"
        rows += [(revision.version, when, revision.source, Text("\n").join(lines), origins + more)] if lines else []
    return table((">Version", "UTC", "By", "~Operations", "Trajectories"), rows)


def difference_lines(difference: Difference) -> list[Text]:
    before, after = difference.before, difference.after
    if before and after and before.lesson == after.lesson:
        return [plain(f"~ {after.id} ({state_of(before)} -> {state_of(after)}): {after.described}")]
    sides = (("-", before, "red"), ("+", after, "green"))
    return [plain(f"{sign} {i.id} ({state_of(i)}): {i.described}", colour) for sign, i, colour in sides if i]
