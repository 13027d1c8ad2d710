"""The `insights` commands that read and change the list."""

import sys
from pathlib import Path
from typing import Annotated

import typer
from rich.text import Text

from expel.cli.arguments import Force, InsightId
from expel.cli.command import Call, Output, command
from expel.cli.evidence import COLOURS
from expel.cli.history import history_table, revised
from expel.cli.render import brief, plain, state_of, table
from expel.core.guidance import left_out_note
from expel.core.insights import Insight
from expel.core.text import plural
from expel.insights.exports import Format, render
from expel.insights.provenance import sources
from expel.insights.status import EvidenceReport, InsightStatus
from expel.io.text import read_text
from expel.settings.options import WRITING, takes

app = typer.Typer(no_args_is_help=True, help="Read, measure and change the insight list. Every change is logged.")

Wording = Annotated[str, typer.Argument(metavar="TEXT", help="The insight, in a sentence or two.")]
_WITH_BUDGET = takes("store", "scope", "insight_tokens")


@command(app, "list", _WITH_BUDGET)
def list_insights(call: Call) -> Output:
    """List the insights in prompt order, pinned first and then by count, with their effects and flags."""
    insights = call.experience().insights
    listed, waiting = insights.overview(), len(insights.waiting())
    rows = [(n, i.id, i.count, with_remarks(i)) for n, i in enumerate(listed, 1)]
    empty = "The list is empty. Run `expel learn`, or write an insight with `expel insights add`."
    notes = [f"Version {insights.version}."] if rows else []
    notes += left_out_note([insight.id for insight in listed if insight.left_out])
    notes += [f"Held for review: {plural(waiting, 'change')}."] if waiting else []
    notes += ["See `expel insights review`."] if waiting or any(insight.flags for insight in listed) else []
    return Output(listed, [table((">#", "Id", ">Count", "~Insight"), rows) if rows else empty, " ".join(notes)])


@command(app, "show", _WITH_BUDGET)
def show(call: Call, insight_id: InsightId) -> Output:
    """Show an insight, even a removed one, with every operation on it and the trajectories behind each."""
    experience = call.experience()
    insights, pool = experience.insights, experience.trajectories
    history = insights.history(insight_id)
    status = next((insight for insight in insights.overview() if insight.id == insight_id), None)
    insight = status or insights.get(insight_id, removed=True)
    found = {name: pool.find(name) for revision in history for name in revision.trajectories}
    outcomes = {name: trajectory.outcome if trajectory else "deleted" for name, trajectory in found.items()}
    origins = [revision.version for revision in sources(history)]
    details = {"sources": origins, "history": history}
    details |= {
        key: [t for t in outcomes if outcomes[t] == outcome]
        for key, outcome in (("failed", "failed"), ("succeeded", "solved"))
    }
    view = [_line(insight), *(_remarks(status) if status else ()), f"From {plural(len(origins), 'source')}.", ""]
    view += _evidence_view(status.evidence) if status and status.evidence else []
    return Output(insight.model_dump() | details, [*view, history_table(history, outcomes)])


@command(app, "rejected")
def rejected(call: Call) -> Output:
    """List the candidates that the verified learner turned down, each with the reason."""
    found = call.experience().insights.rejected()
    rows = [(one.version, f"{one.verb}: {one.text}", one.reason) for one in found]
    return Output(
        found, [table((">Version", "~Candidate", "~Rejected because"), rows) if rows else "No candidate was rejected."]
    )


@command(app, "add", WRITING)
def add(
    call: Call,
    text: Wording,
    pinned: Annotated[bool, typer.Option("--pinned", "--pin", help="Put it first, safe from the model.")] = False,
) -> Output:
    """Add an insight of your own, with count 2."""
    return _changed(call.experience(create=True).insights.add(text, pinned=pinned))


@command(app, "edit", WRITING)
def edit(call: Call, insight_id: InsightId, text: Wording) -> Output:
    """Replace an insight's text. It keeps its id, and gains a vote."""
    return _changed(call.experience().insights.edit(insight_id, text))


@command(app, "upvote")
def upvote(call: Call, insight_id: InsightId) -> Output:
    """Raise an insight's count by 1."""
    return _changed(call.experience().insights.upvote(insight_id))


@command(app, "downvote")
def downvote(call: Call, insight_id: InsightId) -> Output:
    """Lower an insight's count by 1. At 0 it leaves the list."""
    return _changed(call.experience().insights.downvote(insight_id))


@command(app, "remove")
def remove(call: Call, insight_id: InsightId) -> Output:
    """Take an insight off the list. Its history stays, and no model can bring it back."""
    return _changed(call.experience().insights.remove(insight_id))


@command(app, "pin")
def pin(call: Call, insight_id: InsightId) -> Output:
    """Put an insight first, where a model can neither edit nor downvote it."""
    return _changed(call.experience().insights.pin(insight_id))


@command(app, "unpin")
def unpin(call: Call, insight_id: InsightId) -> Output:
    """Leave a pinned insight to the votes again."""
    return _changed(call.experience().insights.unpin(insight_id))


@command(app, "merge", WRITING)
def merge(
    call: Call,
    keep: Annotated[str, typer.Argument(help="The id of the insight that stays.")],
    other: Annotated[str, typer.Argument(help="The id of the one that says the same.")],
) -> Output:
    """Fold one insight into another, which gains its count and its history."""
    return _changed(call.experience().insights.merge(keep, other))


@command(app, "apply", takes("store", "scope", "redact", "insight_cap", "constant_downvote", "review"))
def apply(call: Call, file: Annotated[Path, typer.Argument(help="Operation lines, or - for stdin.")]) -> Output:
    """Apply operation lines exactly as if a model had written them.

    At most four count: `ADD: text`, `EDIT 2: text`, `UPVOTE 1`, `DOWNVOTE 3`. Numbers are those under # in
    `expel insights list`.
    """
    lines = sys.stdin.read() if str(file) == "-" else read_text(file)
    insights = call.experience(create=True).insights
    return revised([insights.apply(lines)], len(insights))


@command(app, "import", WRITING)
def import_list(call: Call, file: Annotated[Path, typer.Argument(help="A JSON, CSV or Markdown list.")]) -> Output:
    """Append insights from a file. JSON such as `[{"text": "...", "count": 3}]` keeps counts and order."""
    insights = call.experience(create=True).insights
    return revised([insights.import_file(file)], len(insights))


@command(app, "export", _WITH_BUDGET)
def export(
    call: Call,
    file: Annotated[Path | None, typer.Argument(help="Its name gives the format. By default, JSON on stdout.")] = None,
    form: Annotated[Format | None, typer.Option("--format", help="Whatever the file's name.")] = None,
    force: Force = False,
) -> Output:
    """Write the list as JSON, CSV or Markdown, or into an agent's instruction file.

    In AGENTS.md or CLAUDE.md the list stands in a marked block. A later export updates that, and leaves the rest.

    Example: `expel insights export AGENTS.md`
    """
    insights = call.experience().insights
    listed = insights.overview()
    if file is None:
        return Output(listed, [render(listed, form or "json").rstrip("\n")])
    written = insights.export_file(file, form, replace=force)
    left_out = left_out_note([insight.id for insight in listed if insight.left_out and written < len(listed)])
    return Output(listed, [f"Wrote {plural(written, 'insight')} to {file}.", *left_out])


def _evidence_view(evidence: EvidenceReport) -> list[str]:
    lines = []
    for title, tasks in (("It fixed:", evidence.fixed_tasks), ("It broke:", evidence.broken_tasks)):
        lines += (
            [title, *(f"  {brief(task.id, 12)}  {brief(task.instruction, 100)}" for task in tasks)] if tasks else []
        )
    return [*lines, "These training tasks chose the insight, so they are no test of it.", ""]


def _line(insight: Insight) -> str:
    return f"{insight.id} ({state_of(insight)}): {insight.text}"


def _changed(insight: Insight) -> Output:
    return Output(insight, [_line(insight)])


def _remarks(insight: InsightStatus) -> list[Text]:
    effect = insight.effect
    measured = [plain(effect, "dim" if effect.stale else COLOURS[effect.verdict])] if effect else []
    warnings = [*insight.flags, *(["left out of prompts"] if insight.left_out else [])]
    tried = [plain(insight.evidence, "dim")] if insight.evidence else []
    return tried + measured + [plain(warning, "yellow") for warning in warnings]


def with_remarks(insight: InsightStatus) -> Text:
    return Text("\n  ").join(
        [plain(f"(pinned) {insight.text}" if insight.pinned else insight.text), *_remarks(insight)]
    )
