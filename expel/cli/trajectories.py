"""The `trajectories` commands."""

from collections.abc import Sequence
from typing import Annotated

import typer
from rich.console import RenderableType

from expel.cli.command import Call, Output, command
from expel.cli.render import brief, plain, table
from expel.core.records import Trajectory

app = typer.Typer(no_args_is_help=True, help="Read the stored attempts, failed and successful.")

_ROWS_SHOWN = 50


@command(app, "list")
def list_trajectories(
    call: Call,
    success: Annotated[
        bool | None, typer.Option("--succeeded/--failed", help="Only those.", show_default=False)
    ] = None,
    task: Annotated[str | None, typer.Option(metavar="ID", help="Only the trials of this task.")] = None,
    limit: Annotated[
        int | None, typer.Option(min=1, metavar="N", help=f"The first N. By default {_ROWS_SHOWN}, or all with --json.")
    ] = None,
) -> Output:
    """List trajectories, task by task."""
    wanted = limit or (None if call.as_json else _ROWS_SHOWN + 1)
    found = call.experience().trajectories.select(success=success, task_id=task, limit=wanted)
    shown = found[: limit or _ROWS_SHOWN]
    more = [f"Showing the first {len(shown):,}. Use --limit for more."] if len(shown) < len(found) else []
    return Output([_summary(trajectory) for trajectory in found], [_table(shown), *more])


@command(app, "show")
def show(
    call: Call, trajectory_id: Annotated[str, typer.Argument(metavar="ID", help="An id, or its start.")]
) -> Output:
    """Show one trajectory: its steps, verdict and reflection."""
    trajectory = call.experience().trajectories.get(trajectory_id)
    verdict, given = trajectory.verdict, trajectory.given
    details = {
        "Verdict": f"{'succeeded' if verdict.success else 'failed'}, score {verdict.score:g}",
        "Feedback": verdict.feedback,
        "Expected": trajectory.task.expected,
        "Reflection": trajectory.reflection,
        "Given": "; ".join(f"{kind} {', '.join(ids)}" for kind, ids in given if ids),
        "Used": trajectory.usage if trajectory.usage.calls else None,
    }
    title = plain(f"Trajectory {trajectory.id}: task {trajectory.task.id}, trial {trajectory.trial}", "bold")
    facts = table(("", "~"), ((label, value) for label, value in details.items() if value))
    record = trajectory.model_dump(exclude={"attempt"}) | trajectory.attempt.model_dump()
    return Output(_summary(trajectory) | record, [title, "", trajectory.transcript(), "", facts])


@command(app, "search", ("store", "embedder", "chroma_url"))
def search(
    call: Call,
    text: Annotated[str, typer.Argument(help="Words to look for.")],
    limit: Annotated[int, typer.Option("--limit", "-k", min=1, metavar="N", help="At most this many.")] = 10,
) -> Output:
    """Find trajectories that hold the text, then those on the solved tasks nearest to it in meaning."""
    found = call.experience().trajectories.search(text, limit=limit)
    return Output([_summary(trajectory) for trajectory in found], [_table(found)])


def _summary(trajectory: Trajectory) -> dict[str, object]:
    return {
        "id": trajectory.id,
        "task_id": trajectory.task.id,
        "trial": trajectory.trial,
        "success": trajectory.success,
        "task": trajectory.task.instruction,
        "answer": trajectory.answer,
    }


def _table(trajectories: Sequence[Trajectory]) -> RenderableType:
    rows = [
        (
            t.id[:8],
            brief(t.task.id, 12),
            t.trial,
            plain("solved", "green") if t.success else plain("failed", "red"),
            brief(t.answer, 14),
            brief(t.task.instruction, 62),
        )
        for t in trajectories
    ]
    return table(("Id", "Task", ">Trial", "Result", "Answer", "~Instruction"), rows) if rows else "No trajectory found."
