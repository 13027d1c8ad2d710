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
from expel.core.text import plural, some
from expel.insights import withdrawals
from expel.messages.transcripts import reading
from expel.settings.options import INDEX, JUDGE, REGRADE, RELEASE, WRITING
from expel.tasks.log_fields import NAMEABLE
from expel.tasks.transcripts import Transcripts

app = typer.Typer(
    no_args_is_help=True,
    help="List, import, judge and delete trajectories. A trajectory is one stored attempt at a task.",
)

_Id = Annotated[str, typer.Argument(metavar="ID", help="A trajectory's id, or its first few characters.")]
_Ids = Annotated[list[str], typer.Argument(metavar="ID...", help="Trajectory ids, or their first few characters.")]
_ROWS_SHOWN = 50


@command(app, "list")
def list_trajectories(
    call: Call,
    success: Annotated[
        bool | None,
        typer.Option("--succeeded/--failed", help="List only the successes, or only the failures.", show_default=False),
    ] = None,
    waiting: Annotated[bool, typer.Option("--waiting", help="List only trajectories that have no verdict.")] = False,
    unapproved: Annotated[
        bool, typer.Option("--unapproved", help="List only the proxy's successes that wait for approval.")
    ] = False,
    task: Annotated[str | None, typer.Option(metavar="ID", help="List only the attempts at this task.")] = None,
    limit: Annotated[
        int | None,
        typer.Option(min=1, metavar="N", help=f"List the first N. Default: {_ROWS_SHOWN}, or all with --json."),
    ] = None,
) -> Output:
    """List the stored trajectories, grouped by task."""
    wanted = limit or (None if call.as_json else _ROWS_SHOWN + 1)
    found = call.experience().trajectories.select(
        success=success, task_id=task, waiting=waiting, unapproved=unapproved, limit=wanted
    )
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
            str(trajectory.retired), "not approved" * trajectory.unapproved
        ),
        "Judge": verdict and verdict.judge,
        "Feedback": verdict and verdict.feedback,
        "Earlier verdicts": "\n".join(map(str, trajectory.earlier_verdicts)),
        "Expected": trajectory.task.expected_text,
        "Reflection": trajectory.reflection,
        "Metadata": brief(json.dumps(trajectory.task.metadata, ensure_ascii=False), 400).removeprefix("{}"),
        "Given": "; ".join(f"{kind} {', '.join(ids)}" for kind, ids in given if ids),
        "Arrived": ", ".join(
            one.insight + ("" if one.step is None else f" after step {one.step + 1}")
            for one in trajectory.attempt.arrivals
        ),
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
    limit: Annotated[int, typer.Option("--limit", min=1, metavar="N", help="Show at most N results.")] = 10,
) -> Output:
    """Search the trajectories. Those that contain the text come first, then those of similar solved tasks."""
    found = call.experience().trajectories.search(text, limit=limit)
    return Output([trajectory.summary() for trajectory in found], [_table(found)])


def _field(about: str) -> Any:
    return typer.Option(
        metavar="PATH", help=f"The field that holds {about}.", rich_help_panel="Fields of an unusual log"
    )


@command(app, "import", WRITING)
def import_log(
    call: Call,
    file: Annotated[
        Path,
        typer.Argument(help="A JSON Lines or JSON file, maybe gzipped, or a folder of transcripts or .traj files."),
    ],
    dry_run: Annotated[
        bool, typer.Option("--dry-run", help="Show how the file would be read, and store nothing.")
    ] = False,
    messages_field: Annotated[str | None, _field("the messages, as a dotted path such as data.turns")] = None,
    success_field: Annotated[str | None, _field("the verdict: true or false, or a reward")] = None,
    task_id_field: Annotated[str | None, _field("the id that trials of one task share")] = None,
    task_field: Annotated[str | None, _field("the task, if it is not what the user asked")] = None,
    feedback_field: Annotated[str | None, _field("the reason for the verdict")] = None,
    pass_score: Annotated[
        float | None, typer.Option(metavar="N", help="The lowest reward or score that counts as a success.")
    ] = None,
) -> Output:
    """Import an agent's log as trajectories. Importing the same log twice adds nothing.

    Each record is either `{"messages": [...], "success": true}`, with messages in OpenAI's or Anthropic's format, or
    `{"question": "...", "steps": [...], "success": true}`. The command also reads plain lists of messages,
    OpenTelemetry GenAI spans, the logs of tau-bench, SWE-agent and mini-swe-agent, and the transcripts of Claude Code
    and Codex.

    A record without `success` is stored without a verdict. Add one later with `expel trajectories judge` or `expel
    trajectories feedback`.
    """
    paths = (messages_field, task_field, task_id_field, success_field, feedback_field)
    fields = {name: path for name, path in zip(NAMEABLE, paths, strict=True) if path}
    report = call.experience(create=True).trajectories.import_file(
        file, fields=fields, pass_score=pass_score, dry_run=dry_run
    )
    if dry_run:
        first = report.first
        shown = [f"The first record ({first.outcome}):", *reading([first], 300).transcripts, ""] if first else []
        advice = "Fix the rejected lines, or name the log's fields; see --help."
        return Output(report, [*shown, str(report), "Nothing was stored."], not report.rejected, advice=advice)
    advice = "The other records are saved. Fix the rejected lines and import the file again."
    hints = ["Give verdicts with `expel trajectories judge` or `feedback`."] * bool(report.waiting)
    if hints and Transcripts(file):
        hints = ["Learn from them with `expel sync`, which needs no verdicts."]
    hints += ["Learn from them with `expel extract`."] * (report.imported > report.waiting)
    return Output(report, [str(report), *hints], not report.rejected, advice=advice)


@command(app, "export")
def export(
    call: Call, file: Annotated[Path, typer.Argument(help="The .jsonl file to write.")], force: Force = False
) -> Output:
    """Export all trajectories as JSON Lines, which `expel trajectories import` reads back without loss."""
    count = call.experience().trajectories.export_file(file, replace=force)
    return Output({"exported": count}, [f"Wrote {_counted(count)} to {file}."])


@command(app, "feedback", WRITING)
def feedback(
    call: Call,
    trajectory_id: _Id,
    success: Annotated[bool, typer.Option("--succeeded/--failed", help="Whether the attempt succeeded.")],
    text: Annotated[str, typer.Option("--feedback", metavar="TEXT", help="What went wrong, or right.")] = "",
    score: Annotated[float | None, typer.Option(metavar="N", help="A numeric score for the attempt.")] = None,
) -> Output:
    """Mark a trajectory as succeeded or failed, or correct its verdict."""
    trajectory = call.experience().feedback(trajectory_id, success=success, score=score, feedback=text)
    return Output(trajectory.summary(), [f"{trajectory.id}: {trajectory.outcome}."])


@command(app, "judge", JUDGE)
def judge(call: Call, dry_run: DryRun = False) -> Output:
    """Give a verdict to each trajectory that has none, using a judge model or your own `--evaluator`.

    Example: `expel trajectories judge --judge-model gpt-4.1 --rubric "The customer's problem was solved."`
    """
    experience = call.experience()
    if dry_run:
        return estimate_output(experience.estimate("judge"))
    return Output.of(experience.judge())


@command(app, "regrade", REGRADE)
def regrade(
    call: Call,
    overrule: Annotated[bool, typer.Option("--overrule", help="Also replace the verdicts that people gave.")] = False,
    dry_run: DryRun = False,
) -> Output:
    """Judge the stored attempts again after your policy or evaluator has changed. The agent is not run.

    A success that now fails is no longer shown as an example, and the insights written from it are flagged. Verdicts
    that people gave stand. The store keeps the evaluator for later `gather` and `learn` commands.

    Example: `expel trajectories regrade --evaluator policy.py:check`
    """
    experience = call.experience()
    return (
        estimate_output(experience.estimate("regrade")) if dry_run else Output.of(experience.regrade(overrule=overrule))
    )


@command(app, "examples", RELEASE)
def examples(
    call: Call,
    excluded: Annotated[bool, typer.Option("--excluded", help="List the excluded trajectories instead.")] = False,
) -> Output:
    """List the successful trajectories that can appear as examples in a prompt or a release."""
    pool = call.experience().trajectories
    found = pool.select(excluded=True) if excluded else pool.examples()
    hint = ["Read one with `expel trajectories show ID`, and keep it out with `expel trajectories exclude ID`."]
    return Output([trajectory.summary() for trajectory in found], [_table(found), *hint * (bool(found) > excluded)])


@command(app, "approve")
def approve(call: Call, trajectory_ids: _Ids) -> Output:
    """Let conversations that the proxy recorded be examples for other callers.

    `expel trajectories list --unapproved` lists those that wait. Read each first: masking does not hide names.
    """
    changed = call.experience().trajectories.approve(*trajectory_ids)
    return Output({"approved": [one.id for one in changed]}, [f"Approved {_counted(len(changed))} as examples."])


@command(app, "exclude")
def exclude(call: Call, trajectory_ids: _Ids) -> Output:
    """Keep these trajectories' tasks out of examples, new releases and learning, with all their attempts.

    They stay in the store. To undo this, use `expel trajectories include`.
    """
    experience = call.experience()
    before = {insight.id for insight in experience.insights.overview() if insight.suspended}
    ids = [one.id for one in experience.trajectories.exclude(*trajectory_ids)]
    releases = experience.trajectories.releases_holding(*ids)
    suspended = [i.id for i in experience.insights.overview() if i.suspended and i.id not in before]
    lines = [
        f"Excluded {_counted(len(ids))}, and every other attempt at the same tasks.",
        *withdrawals.advice(suspended),
    ]
    return Output({"excluded": ids, "suspended": suspended, "releases": releases}, [*lines, *_still_in(releases)])


@command(app, "include")
def include(call: Call, trajectory_ids: _Ids) -> Output:
    """Take back an exclusion. With a deleted trajectory's id, let that record and its task come in again."""
    ids = [one.id for one in call.experience().trajectories.include(*trajectory_ids)] or trajectory_ids
    return Output({"included": ids}, [f"No longer excluded: {_counted(len(trajectory_ids))}."])


@command(app, "delete")
def delete(
    call: Call,
    trajectory_ids: Annotated[
        list[str] | None, typer.Argument(metavar="ID...", help="Trajectory ids, or their first few characters.")
    ] = None,
    before: Annotated[
        str | None,
        typer.Option(
            metavar="DATE", help="Delete all trajectories from before this UTC date or time, such as 2026-01-31."
        ),
    ] = None,
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Show what would be deleted, and delete nothing.")] = False,
) -> Output:
    """Permanently delete trajectories from the database, the saved model replies and the vector index.

    They stay out by every way in, until `expel trajectories include`. The command names what
    may still hold their text: insights, other attempts and releases.
    """
    if not trajectory_ids and before is None:
        raise InputError("Name the trajectories to delete, or give --before DATE.")
    deletion = call.experience().trajectories.delete(*trajectory_ids or (), before=before, dry_run=dry_run)
    lines = [f"{'Would delete' if dry_run else 'Deleted'} {_counted(len(deletion.deleted))}."]
    lines += ["These insights were learned from them. Check them:"] * bool(deletion.insights)
    fates = dict.fromkeys(deletion.suspended, " (kept out of guidance)")
    lines += [f"  {i.id}{fates.get(i.id, '') if i.count else ' (removed)'}: {i.text}" for i in deletion.insights]
    lines += [f"So were the held changes {', '.join(deletion.changes)}."] * bool(deletion.changes)
    others = f"Other attempts at the same tasks stay stored, and may hold the same text: {some(deletion.others, 50)}."
    return Output(deletion, [*lines, *[others] * bool(deletion.others), *_still_in(deletion.releases)])


def _still_in(releases: Sequence[str]) -> list[str]:
    return [f"These releases still hold the text, so make new ones: {', '.join(releases)}"] * bool(releases)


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
