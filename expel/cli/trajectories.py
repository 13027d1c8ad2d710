"""The `trajectories` commands."""

import json
from collections.abc import Sequence
from pathlib import Path
from typing import Annotated, Any

import typer
from rich.console import RenderableType

from expel.cli.arguments import DryRun, Force, estimate_output
from expel.cli.command import Call, Output, command
from expel.cli.render import brief, plain, table
from expel.core.errors import InputError
from expel.core.records import Trajectory
from expel.core.text import plural
from expel.core.transcripts import for_a_reader
from expel.settings.options import INDEX, JUDGE, REGRADE, RELEASE, WRITING
from expel.tasks.log_fields import NAMEABLE

app = typer.Typer(no_args_is_help=True, help="Read, import, judge and delete the stored attempts.")

_Id = Annotated[str, typer.Argument(metavar="ID", help="An id, or its start.")]
_Ids = Annotated[list[str], typer.Argument(metavar="ID...", help="Ids, or their starts.")]
_ROWS_SHOWN = 50


@command(app, "list")
def list_trajectories(
    call: Call,
    success: Annotated[
        bool | None, typer.Option("--succeeded/--failed", help="Only those.", show_default=False)
    ] = None,
    waiting: Annotated[bool, typer.Option("--waiting", help="Only those without a verdict.")] = False,
    task: Annotated[str | None, typer.Option(metavar="ID", help="Only the trials of this task.")] = None,
    limit: Annotated[
        int | None, typer.Option(min=1, metavar="N", help=f"The first N. By default {_ROWS_SHOWN}, or all with --json.")
    ] = None,
) -> Output:
    """List trajectories, task by task."""
    wanted = limit or (None if call.as_json else _ROWS_SHOWN + 1)
    found = call.experience().trajectories.select(success=success, task_id=task, waiting=waiting, limit=wanted)
    shown = found[: limit or _ROWS_SHOWN]
    more = [f"Showing the first {len(shown):,}. Use --limit for more."] if len(shown) < len(found) else []
    return Output([trajectory.summary() for trajectory in found], [_table(shown), *more])


@command(app, "show")
def show(call: Call, trajectory_id: _Id) -> Output:
    """Show one trajectory: its steps, verdict and reflection."""
    trajectory = call.experience().trajectories.get(trajectory_id)
    verdict, given = trajectory.verdict, trajectory.given
    details = {
        "Verdict": f"{trajectory.outcome}, score {verdict.score:g}" if verdict else "none yet",
        "As an example": {"excluded": "excluded", "redone": "retired: its task was redone"}.get(
            str(trajectory.retired)
        ),
        "Judge": verdict and verdict.judge,
        "Feedback": verdict and verdict.feedback,
        "Expected": trajectory.task.expected_text,
        "Reflection": trajectory.reflection,
        "Metadata": brief(json.dumps(trajectory.task.metadata, ensure_ascii=False), 400).removeprefix("{}"),
        "Given": "; ".join(f"{kind} {', '.join(ids)}" for kind, ids in given if ids),
        "Used": trajectory.usage if trajectory.usage.calls else None,
    }
    title = plain(f"Trajectory {trajectory.id}: task {trajectory.task.id}, trial {trajectory.trial}", "bold")
    facts = table(("", "~"), ((label, value) for label, value in details.items() if value))
    record = trajectory.model_dump(exclude={"attempt"}) | trajectory.attempt.model_dump()
    return Output(trajectory.summary() | record, [title, "", trajectory.transcript(drafts=True), "", facts])


@command(app, "search", INDEX)
def search(
    call: Call,
    text: Annotated[str, typer.Argument(help="Words to look for.")],
    limit: Annotated[int, typer.Option("--limit", min=1, metavar="N", help="At most this many.")] = 10,
) -> Output:
    """Find trajectories that hold the text, then those on the solved tasks nearest to it in meaning."""
    found = call.experience().trajectories.search(text, limit=limit)
    return Output([trajectory.summary() for trajectory in found], [_table(found)])


def _field(about: str) -> Any:
    return typer.Option(metavar="PATH", help=f"The field of {about}.", rich_help_panel="Fields of an unusual log")


@command(app, "import", WRITING)
def import_log(
    call: Call,
    file: Annotated[Path, typer.Argument(help="JSON Lines or JSON, also as .gz; or a folder of .traj files.")],
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Only show how the file would be read.")] = False,
    messages_field: Annotated[str | None, _field("the messages, as a dotted path such as data.turns")] = None,
    success_field: Annotated[str | None, _field("the verdict: true or false, or a reward")] = None,
    task_id_field: Annotated[str | None, _field("the id that trials of one task share")] = None,
    task_field: Annotated[str | None, _field("the task, if it is not what the user asked")] = None,
    feedback_field: Annotated[str | None, _field("the reason for the verdict")] = None,
) -> Output:
    """Import an agent's log. Importing it again changes nothing.

    A record is `{"messages": [...], "success": true}` with OpenAI's or Anthropic's messages, or
    `{"question": "...", "steps": [...], "success": true}`. Bare lists of messages, OpenTelemetry GenAI spans and the
    files of tau-bench, SWE-agent and mini-swe-agent are read too. A record without a verdict waits for one.
    """
    paths = (messages_field, task_field, task_id_field, success_field, feedback_field)
    fields = {name: path for name, path in zip(NAMEABLE, paths, strict=True) if path}
    report = call.experience(create=True).trajectories.import_file(file, fields=fields, dry_run=dry_run)
    if dry_run:
        first = report.first
        shown = [f"The first record ({first.outcome}):", for_a_reader(first, 300), ""] if first else []
        advice = "Mend the rejected lines, or name the log's fields; see --help."
        return Output(report, [*shown, str(report), "Nothing was stored."], not report.rejected, advice=advice)
    advice = "The other records are saved. Mend the rejected lines and import the file again."
    hints = ["Give verdicts with `expel trajectories judge` or `feedback`."] * bool(report.waiting)
    hints += ["Learn from them with `expel extract`."] * (report.imported > report.waiting)
    return Output(report, [str(report), *hints], not report.rejected, advice=advice)


@command(app, "export")
def export(
    call: Call, file: Annotated[Path, typer.Argument(help="A new .jsonl file.")], force: Force = False
) -> Output:
    """Write all trajectories as JSON Lines, which `import` reads back whole."""
    count = call.experience().trajectories.export_file(file, replace=force)
    return Output({"exported": count}, [f"Wrote {_counted(count)} to {file}."])


@command(app, "feedback", WRITING)
def feedback(
    call: Call,
    trajectory_id: _Id,
    success: Annotated[bool, typer.Option("--succeeded/--failed", help="The verdict.")],
    text: Annotated[str, typer.Option("--feedback", metavar="TEXT", help="What went wrong, or right.")] = "",
    score: Annotated[float | None, typer.Option(metavar="N", help="A graded score.")] = None,
) -> Output:
    """Give a trajectory its verdict, or correct it."""
    trajectory = call.experience().feedback(trajectory_id, success=success, score=score, feedback=text)
    return Output(trajectory.summary(), [f"{trajectory.id}: {trajectory.outcome}."])


@command(app, "judge", JUDGE)
def judge(call: Call, dry_run: DryRun = False) -> Output:
    """Have a model, or your own --evaluator, judge the trajectories that have no verdict.

    Example: `expel trajectories judge --judge-model gpt-4.1 --rubric "The customer's problem was solved."`
    """
    experience = call.experience()
    if dry_run:
        return estimate_output(experience.estimate("judge"))
    return Output.of(experience.judge())


@command(app, "regrade", REGRADE)
def regrade(call: Call, dry_run: DryRun = False) -> Output:
    """Judge every stored attempt anew, after a policy or an evaluator has changed. No task is tried again.

    A success that now fails is no longer shown as an example, and the insights written from it are flagged. Verdicts
    that people gave are replaced too.

    Example: `expel trajectories regrade --evaluator policy.py:check`
    """
    experience = call.experience()
    return estimate_output(experience.estimate("regrade")) if dry_run else Output.of(experience.regrade())


@command(app, "examples", RELEASE)
def examples(
    call: Call, excluded: Annotated[bool, typer.Option("--excluded", help="List the excluded ones instead.")] = False
) -> Output:
    """List the successes that other callers may be shown as examples, and that a release would hold."""
    pool = call.experience().trajectories
    found = pool.select(excluded=True) if excluded else pool.examples()
    hint = ["Read one with `expel trajectories show ID`, and keep it out with `expel trajectories exclude ID`."]
    return Output([trajectory.summary() for trajectory in found], [_table(found), *hint * (bool(found) > excluded)])


@command(app, "exclude")
def exclude(call: Call, trajectory_ids: _Ids) -> Output:
    """Never show these as examples, in a prompt or a release. They stay stored; `include` takes this back."""
    changed = call.experience().trajectories.exclude(*trajectory_ids)
    return Output({"excluded": [one.id for one in changed]}, [f"Excluded {_counted(len(changed))} from the examples."])


@command(app, "include")
def include(call: Call, trajectory_ids: _Ids) -> Output:
    """Let excluded trajectories be shown as examples again."""
    changed = call.experience().trajectories.include(*trajectory_ids)
    return Output({"included": [one.id for one in changed]}, [f"No longer excluded: {_counted(len(changed))}."])


@command(app, "delete")
def delete(
    call: Call,
    trajectory_ids: Annotated[list[str] | None, typer.Argument(metavar="ID...", help="Ids, or their starts.")] = None,
    before: Annotated[
        str | None, typer.Option(metavar="DATE", help="All from before this date or time (UTC), such as 2026-01-31.")
    ] = None,
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Only show what would be deleted.")] = False,
) -> Output:
    """Delete trajectories for good, from the database, the journal and the index.

    The insights that came from them are shown, and stay. Importing the same log again does not bring them back.
    """
    if not trajectory_ids and before is None:
        raise InputError("Name the trajectories to delete, or give --before DATE.")
    deletion = call.experience().trajectories.delete(*trajectory_ids or (), before=before, dry_run=dry_run)
    lines = [f"{'Would delete' if dry_run else 'Deleted'} {_counted(len(deletion.deleted))}."]
    lines += ["These insights drew on them. They stay until you remove them:"] * bool(deletion.insights)
    lines += [f"  {i.id}{'' if i.count else ' (removed)'}: {i.text}" for i in deletion.insights]
    lines += [f"So did the held changes {', '.join(deletion.changes)}."] * bool(deletion.changes)
    return Output(deletion, lines)


def _counted(count: int) -> str:
    return plural(count, "trajectory", "trajectories")


def _table(trajectories: Sequence[Trajectory]) -> RenderableType:
    rows = [
        (
            t.id[:8],
            brief(t.task.id, 12),
            t.trial,
            plain(t.outcome, {True: "green", False: "red", None: "yellow"}[t.success]),
            brief(t.answer, 14),
            brief(t.task.instruction, 62),
        )
        for t in trajectories
    ]
    return table(("Id", "Task", ">Trial", "Result", "Answer", "~Instruction"), rows) if rows else "No trajectory found."
