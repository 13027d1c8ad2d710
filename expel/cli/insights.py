"""The `insights` commands."""

import sys
from collections.abc import Sequence
from pathlib import Path
from typing import Annotated

import typer
from rich.console import RenderableType

from expel.cli.command import Call, Output, command
from expel.cli.render import plain, table
from expel.core.errors import InputError
from expel.core.insights import Insight, Operation, Revision
from expel.core.text import plural
from expel.learning.insight_files import as_json, as_markdown
from expel.tasks.rows import read_text

app = typer.Typer(no_args_is_help=True, help="Read and change the insight list. Every change is logged.")

Id = Annotated[str, typer.Argument(metavar="ID", help="An id from `expel insights list`, such as i3.")]
Wording = Annotated[str, typer.Argument(metavar="TEXT", help="The insight, in a sentence or two.")]


@command(app, "list")
def list_insights(call: Call) -> Output:
    """List the insights in prompt order: pinned first, then by count."""
    insights = list(call.experience().insights)
    rows = [(n, i.id, i.count, f"(pinned) {i.text}" if i.pinned else i.text) for n, i in enumerate(insights, 1)]
    empty = "The list is empty. Run `expel learn`, or write an insight with `expel insights add`."
    return Output(insights, [table((">#", "Id", ">Count", "~Insight"), rows) if rows else empty])


@command(app, "show")
def show(call: Call, insight_id: Id) -> Output:
    """Show an insight, even a removed one, with every operation on it and the trajectories behind each."""
    insights = call.experience().insights
    history = insights.history(insight_id)
    texts = [o.text for revision in history for o in revision.applied if o.verb in ("ADD", "EDIT")]
    insight = next((i for i in insights if i.id == insight_id), Insight(id=insight_id, text=texts[-1], count=0))
    return Output({**insight.model_dump(), "history": history}, [_line(insight), "", _history_table(history)])


@command(app, "history")
def history(call: Call) -> Output:
    """List every operation, applied or rejected, oldest first."""
    revisions = call.experience().insights.history()
    return Output(revisions, [_history_table(revisions) if revisions else "Nothing has happened to the list yet."])


@command(app, "add")
def add(
    call: Call,
    text: Wording,
    pinned: Annotated[bool, typer.Option("--pinned", "--pin", help="Put it first, safe from the model.")] = False,
) -> Output:
    """Add an insight of your own, with count 2."""
    return _changed(call.experience(create=True).insights.add(text, pinned=pinned))


@command(app, "edit")
def edit(call: Call, insight_id: Id, text: Wording) -> Output:
    """Replace an insight's text. It keeps its id, and gains a vote."""
    return _changed(call.experience().insights.edit(insight_id, text))


@command(app, "upvote")
def upvote(call: Call, insight_id: Id) -> Output:
    """Raise an insight's count by 1."""
    return _changed(call.experience().insights.upvote(insight_id))


@command(app, "downvote")
def downvote(call: Call, insight_id: Id) -> Output:
    """Lower an insight's count by 1. At 0 it leaves the list."""
    return _changed(call.experience().insights.downvote(insight_id))


@command(app, "remove")
def remove(call: Call, insight_id: Id) -> Output:
    """Take an insight off the list. Its history stays."""
    return _changed(call.experience().insights.remove(insight_id))


@command(app, "pin")
def pin(call: Call, insight_id: Id) -> Output:
    """Put an insight first, where a model can neither edit nor downvote it."""
    return _changed(call.experience().insights.pin(insight_id))


@command(app, "unpin")
def unpin(call: Call, insight_id: Id) -> Output:
    """Leave a pinned insight to the votes again."""
    return _changed(call.experience().insights.unpin(insight_id))


@command(app, "apply", ("store", "insight_cap", "constant_downvote"))
def apply(call: Call, file: Annotated[Path, typer.Argument(help="Operation lines, or - for stdin.")]) -> Output:
    """Apply operation lines exactly as if a model had written them.

    At most four count: `ADD: text`, `EDIT 2: text`, `UPVOTE 1`, `DOWNVOTE 3`. Numbers are those under # in
    `expel insights list`.
    """
    lines = sys.stdin.read() if str(file) == "-" else read_text(file)
    insights = call.experience(create=True).insights
    return _revised(insights.apply(lines), len(insights))


@command(app, "import")
def import_list(call: Call, file: Annotated[Path, typer.Argument(help="A JSON or Markdown list.")]) -> Output:
    """Append insights from a file. JSON such as `[{"text": "...", "count": 3}]` keeps counts and order."""
    insights = call.experience(create=True).insights
    return _revised(insights.import_file(file), len(insights))


@command(app, "export")
def export(
    call: Call,
    file: Annotated[Path | None, typer.Argument(help="A new .json or .md file. By default, stdout.")] = None,
    markdown: Annotated[bool, typer.Option("--markdown", help="A Markdown list, whatever the name.")] = False,
    force: Annotated[bool, typer.Option("--force", help="Replace the file if it exists.")] = False,
) -> Output:
    """Write the list as JSON, which `import` reads back whole, or as Markdown."""
    insights = list(call.experience().insights)
    if file and not markdown and file.suffix.lower() not in (".json", ".md"):
        raise InputError(f"{file}: the name must end in .json or .md.")
    text = (as_markdown if markdown or (file and file.suffix.lower() == ".md") else as_json)(insights)
    if file is None:
        return Output(insights, [text.rstrip("\n")])
    try:
        with file.open("w" if force else "x", encoding="utf-8") as stream:
            stream.write(text)
    except OSError as error:
        hint = " Use --force to replace it." if isinstance(error, FileExistsError) else ""
        raise InputError(f"Cannot write {file}: {error.strerror}.{hint}") from error
    return Output(insights, [f"Wrote {plural(len(insights), 'insight')} to {file}."])


def _line(insight: Insight) -> str:
    state = f"count {insight.count}{', pinned' if insight.pinned else ''}" if insight.count else "removed"
    return f"{insight.id} ({state}): {insight.text}"


def _changed(insight: Insight) -> Output:
    return Output(insight, [_line(insight)])


def _revised(revision: Revision, length: int) -> Output:
    counts = {"applied": len(revision.applied), "rejected": len(revision.rejected), "insights": length}
    summary = f"{counts['applied']} applied, {counts['rejected']} rejected. The list has {plural(length, 'insight')}."
    lines = [_describe(operation) for operation in revision.operations] or ["No line is an operation."]
    return Output({**counts, "operations": revision.operations}, [*lines, summary])


def _describe(operation: Operation) -> RenderableType:
    head = " ".join(
        filter(None, [operation.verb, operation.insight, f"({operation.delta:+})" if operation.delta else ""])
    )
    line = f"{head}: {operation.text}" if operation.text else head
    return plain(f"{line} (rejected: {operation.rejected})", "dim") if operation.rejected else plain(line)


def _history_table(revisions: Sequence[Revision]) -> RenderableType:
    rows = [
        (
            f"{revision.created:%m-%d %H:%M}",
            revision.source,
            _describe(operation),
            " ".join(trajectory[:8] for trajectory in revision.trajectories),
        )
        for revision in revisions
        for operation in revision.operations
    ]
    grid = table(("UTC", "By", "~Operation", "~From trajectories"), rows)
    grid.columns[-1].max_width = 17
    return grid
