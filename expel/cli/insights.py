"""The `insights` commands that read and change the list."""

import sys
from dataclasses import replace
from pathlib import Path
from typing import Annotated

import typer
from rich.text import Text

from expel.cli.arguments import Force, InsightId
from expel.cli.command import Call, Output, command
from expel.cli.evidence import COLOURS
from expel.cli.history import history_table, revised
from expel.cli.render import brief, plain, state_of, table
from expel.core.errors import InputError
from expel.core.guidance import left_out_note
from expel.core.insights import Insight, Trigger
from expel.core.text import plural, some
from expel.insights.exports import Format, render
from expel.insights.firing import Firing
from expel.insights.provenance import sources
from expel.insights.status import EvidenceReport, InsightStatus
from expel.io import limits
from expel.io.text import read_text
from expel.settings.options import WRITING, takes

app = typer.Typer(
    no_args_is_help=True,
    help="List, edit, measure and roll back the insights, the lessons that are added to your agent's prompts.",
)

Wording = Annotated[str, typer.Argument(metavar="TEXT", help="The insight, in a sentence or two.")]
_Phrases = list[str] | None
OnTask = Annotated[_Phrases, typer.Option(metavar="PHRASE", help="Give it only if the task has this phrase.")]
OnAction = Annotated[_Phrases, typer.Option(metavar="PHRASE", help="Give it after an action with this phrase.")]
OnResult = Annotated[_Phrases, typer.Option(metavar="PHRASE", help="Give it after a result with this phrase.")]
After = Annotated[_Phrases, typer.Option(metavar="PHRASE", help="Give it only if an earlier step has this phrase.")]
Unless = Annotated[_Phrases, typer.Option(metavar="PHRASE", help="Give it only if no step so far has this phrase.")]
Part = Annotated[str | None, typer.Option(metavar="NAME", help="The stage of a pipeline that it is for.")]
_WITH_BUDGET = takes("store", "scope", "insight_tokens")


@command(app, "list", _WITH_BUDGET)
def list_insights(call: Call) -> Output:
    """List the insights with their vote counts, measured effects and warnings.

    They are in the order that prompts show them: pinned insights first, then the rest by vote count.
    """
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
    """Show one insight with its history, its sources and where its trigger fires. Removed insights work too."""
    experience = call.experience()
    insights, pool = experience.insights, experience.trajectories
    history = insights.history(insight_id)
    status = next((insight for insight in insights.overview() if insight.id == insight_id), None)
    insight = status or insights.get(insight_id, removed=True)
    found = {name: pool.find(name) for revision in history for name in revision.trajectories}
    outcomes = {name: trajectory.outcome if trajectory else "deleted" for name, trajectory in found.items()}
    origins = [revision.version for revision in sources(history)]
    details: dict[str, object] = {"sources": origins, "history": history}
    details |= {
        key: [t for t in outcomes if outcomes[t] == outcome]
        for key, outcome in (("failed", "failed"), ("succeeded", "solved"))
    }
    view = [_line(insight), *(_remarks(status) if status else ()), f"From {plural(len(origins), 'source')}.", ""]
    if cites := [*dict.fromkeys(at for revision in history for one in revision.applied for at in one.cites)]:
        details, view = details | {"cites": cites}, [*view, *(f"Learned from {at}." for at in cites), ""]
    view += _evidence_view(status.evidence) if status and status.evidence else []
    if firing := insights.firing(insight_id):
        details, view = details | {"firing": firing}, [*view, *_firing_view(firing)]
    return Output(insight.model_dump() | details, [*view, history_table(history, outcomes)])


@command(app, "rejected")
def rejected(call: Call) -> Output:
    """List the rules that the verified learner rejected, each with the reason."""
    found = call.experience().insights.rejected()
    rows = [(one.version, f"{one.verb}: {one.text}", one.reason) for one in found]
    return Output(
        found, [table((">Version", "~Candidate", "~Rejected because"), rows) if rows else "No candidate was rejected."]
    )


@command(app, "add", WRITING)
def add(
    call: Call,
    text: Wording,
    pinned: Annotated[
        bool, typer.Option("--pinned", "--pin", help="Pin it, so that it comes first and a model cannot change it.")
    ] = False,
    *,
    on_task: OnTask = None,
    on_action: OnAction = None,
    on_result: OnResult = None,
    after: After = None,
    unless: Unless = None,
    part: Part = None,
) -> Output:
    """Add an insight of your own. It starts with a vote count of 2.

    With a trigger, it is given only when every option holds. Repeat an option to accept any of several phrases.

    Example: `expel insights add "Order {order} has shipped. Offer a return." --on-result "{order} cannot be cancelled"`
    """
    trigger = Trigger(task=on_task, action=on_action, result=on_result, after=after, unless=unless)
    return _changed(call.experience(create=True).insights.add(text, pinned=pinned, trigger=trigger, part=part or ""))


@command(app, "edit", WRITING)
def edit(
    call: Call,
    insight_id: InsightId,
    text: Annotated[str | None, typer.Argument(metavar="[TEXT]", help="The new text.")] = None,
    *,
    on_task: OnTask = None,
    on_action: OnAction = None,
    on_result: OnResult = None,
    after: After = None,
    unless: Unless = None,
    part: Part = None,
) -> Output:
    """Change an insight's text, trigger or part. The insight keeps its id and gains one vote.

    What you leave out stays as it is. An empty option, such as `--unless ""`, takes that condition away.
    """
    given = {"task": on_task, "action": on_action, "result": on_result, "after": after, "unless": unless}
    keys = {key: [*filter(None, phrases)] for key, phrases in given.items() if phrases}
    if text is None and part is None and not keys:
        raise InputError("Give the new text, or an option to change. See `expel insights edit --help`.")
    insights = call.experience().insights
    old = insights.get(insight_id)
    trigger = (old.trigger or Trigger()).replace(**keys) if keys else None
    changed = _changed(insights.edit(insight_id, text, trigger=trigger, part=part))
    return replace(changed, view=[*changed.view, f"Before: {old.described}"])


@command(app, "upvote")
def upvote(call: Call, insight_id: InsightId) -> Output:
    """Raise an insight's vote count by 1."""
    return _changed(call.experience().insights.upvote(insight_id))


@command(app, "downvote")
def downvote(call: Call, insight_id: InsightId) -> Output:
    """Lower an insight's vote count by 1. At 0, the insight is removed from the list."""
    return _changed(call.experience().insights.downvote(insight_id))


@command(app, "remove")
def remove(call: Call, insight_id: InsightId) -> Output:
    """Remove an insight from the list. Its history is kept, and a model cannot add it back."""
    return _changed(call.experience().insights.remove(insight_id))


@command(app, "pin")
def pin(call: Call, insight_id: InsightId) -> Output:
    """Pin an insight, so that it comes first and a model cannot edit or downvote it."""
    return _changed(call.experience().insights.pin(insight_id))


@command(app, "unpin")
def unpin(call: Call, insight_id: InsightId) -> Output:
    """Unpin an insight, so that a model can edit it and vote on it again."""
    return _changed(call.experience().insights.unpin(insight_id))


@command(app, "merge", WRITING)
def merge(
    call: Call,
    keep: Annotated[str, typer.Argument(help="The id of the insight to keep.")],
    other: Annotated[str, typer.Argument(help="The id of the duplicate to merge into it.")],
) -> Output:
    """Merge two insights that say the same thing. The one that you keep gains the other's votes and history."""
    return _changed(call.experience().insights.merge(keep, other))


@command(app, "apply", takes("store", "scope", "redact", "insight_cap", "constant_downvote", "review"))
def apply(call: Call, file: Annotated[Path, typer.Argument(help="A file of operations, or - for stdin.")]) -> Output:
    """Change the list with operations from a file, exactly as if the insight model had written them.

    Write one operation on each line: `ADD: text`, `EDIT 2: text`, `UPVOTE 1` or `DOWNVOTE 3`. At most four are applied.
    The numbers are positions in the list, shown in the # column of `expel insights list`.
    """
    lines = sys.stdin.read(limits.RECORD_BYTES + 1) if str(file) == "-" else read_text(file, limits.RECORD_BYTES)
    limits.check_size(len(lines), limits.RECORD_BYTES, "The input")
    insights = call.experience(create=True).insights
    return revised([insights.apply(lines)], len(insights))


@command(app, "import", WRITING)
def import_list(call: Call, file: Annotated[Path, typer.Argument(help="A JSON, CSV or Markdown file.")]) -> Output:
    """Add the insights in a file to the list.

    A JSON file such as `[{"text": "...", "count": 3}]` keeps its vote counts and its order.
    """
    insights = call.experience(create=True).insights
    return revised([insights.import_file(file)], len(insights))


@command(app, "export", _WITH_BUDGET)
def export(
    call: Call,
    file: Annotated[
        Path | None,
        typer.Argument(help="The file to write. Its name sets the format. Without a file, JSON is printed."),
    ] = None,
    form: Annotated[
        Format | None, typer.Option("--format", help="Use this format, whatever the file is called.")
    ] = None,
    force: Force = False,
) -> Output:
    """Export the insights as JSON, CSV or Markdown, or into a coding agent's instruction file.

    In AGENTS.md or CLAUDE.md, the insights go in a marked block. A later export updates that block and leaves the rest
    of the file alone.

    Example: `expel insights export AGENTS.md`
    """
    insights = call.experience().insights
    listed = insights.overview()
    if file is None:
        return Output(listed, [render(listed, form or "json").rstrip("\n")])
    written = insights.export_file(file, form, replace=force)
    left_out = left_out_note([insight.id for insight in listed if insight.left_out and written < len(listed)])
    if waiting := [insight.id for insight in listed if insight.trigger and written < len(listed)]:
        left_out.append(f"A block holds no insight with a trigger: {some(waiting, 12)}.")
    return Output(listed, [f"Wrote {plural(written, 'insight')} to {file}.", *left_out])


def _evidence_view(evidence: EvidenceReport) -> list[str]:
    lines = []
    for title, tasks in (("It fixed:", evidence.fixed_tasks), ("It broke:", evidence.broken_tasks)):
        lines += (
            [title, *(f"  {brief(task.id, 12)}  {brief(task.instruction, 100)}" for task in tasks)] if tasks else []
        )
    return [*lines, "The insight was chosen on these training tasks. Use `expel eval` on other tasks to test it.", ""]


def _firing_view(firing: Firing) -> list[str]:
    lines = [str(firing)]
    for place in firing.places:
        shown = " -> ".join(filter(None, place.first.texts[1:])) if place.first else place.task
        steps = f"step {some([str(index + 1) for index in place.steps], 4)}: " * bool(place.steps)
        lines.append(f"  {place.trajectory[:8]}  {place.outcome:7}  {steps}{brief(shown, 100)}")
    return [*lines, ""]


def _line(insight: Insight) -> str:
    return f"{insight.id} ({state_of(insight)}): {insight.described}"


def _changed(insight: Insight) -> Output:
    return Output(insight, [_line(insight)])


def _remarks(insight: InsightStatus) -> list[Text]:
    effect = insight.effect
    measured = [plain(effect, "dim" if effect.stale else COLOURS[effect.verdict])] if effect else []
    warnings = [*insight.flags, *(["left out of prompts"] if insight.left_out else [])]
    tried = [plain(f"{insight.evidence}, for {plural(insight.tokens, 'token')}", "dim")] if insight.evidence else []
    tried += [plain(mistakes, "dim")] if insight.evidence and (mistakes := insight.evidence.mistakes) else []
    return tried + measured + [plain(warning, "yellow") for warning in warnings]


def with_remarks(insight: InsightStatus) -> Text:
    return Text("\n  ").join([plain("(pinned) " * insight.pinned + insight.described), *_remarks(insight)])
