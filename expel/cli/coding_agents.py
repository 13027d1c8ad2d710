"""sync, connect and hook."""

import logging
import sys
from pathlib import Path
from typing import Annotated

import typer

from expel.cli.arguments import DryRun
from expel.cli.command import Call, Output, command
from expel.core.errors import InputError
from expel.integrations import connect as settings
from expel.integrations.hook import main as answer_event
from expel.settings.options import SYNC

log = logging.getLogger(__name__)
app = typer.Typer()


@command(app, "sync", SYNC)
def sync(
    call: Call,
    transcripts: Annotated[Path, typer.Argument(help="A transcript of Claude Code or Codex, or a folder of them.")],
    to: Annotated[Path, typer.Option(metavar="FILE", help="The instruction file to update.")] = Path("AGENTS.md"),
    project: Annotated[
        list[str] | None,
        typer.Option(metavar="DIR", help="Another folder whose conversations belong to this project. Repeatable."),
    ] = None,
    dry_run: DryRun = False,
) -> Output:
    """Learn from a coding agent's transcripts, and update the lessons in AGENTS.md or CLAUDE.md.

    The command imports what is new, and writes lessons from your corrections and from recurring errors. It changes only
    its own marked block of the file, and keeps your edits there. Lessons with a trigger need `expel connect`.

    Example: `expel sync ~/.claude/projects/my-project --to AGENTS.md --model gpt-4.1`
    """
    report = call.experience(create=True).sync(transcripts, to=to, projects=project or (), dry_run=dry_run)
    return Output.of(report)


@command(app, "connect")
def connect(
    call: Call,
    agent: Annotated[settings.CodingAgent, typer.Argument(metavar="AGENT", help="claude-code or codex.")],
    remove: Annotated[bool, typer.Option("--remove", help="Take the hook out again.")] = False,
    local: Annotated[
        bool, typer.Option("--local", help="Use Claude Code's settings.local.json, which is not committed.")
    ] = False,
) -> Output:
    """Add `expel hook` to the coding agent's settings for the project in the working folder.

    The agent then gets each insight that has a trigger at the moment when the trigger fires. Your other settings and
    hooks stay as they are.
    """
    if local and agent != "claude-code":
        raise InputError("Only Claude Code has --local settings.")
    if Path.cwd() == Path.home() and not remove:
        log.warning("This is your home folder, so the hook will give this store's insights in all your projects.")
    path = settings.LOCAL_SETTINGS if local else settings.SETTINGS[agent]
    hook = None if remove else settings.hook_command(["--store", call.experience(create=True).folder.as_posix()])
    changed = settings.connect(agent, path, hook)
    done = f"Removed the hook from {path}." if remove else f"Added the hook to {path}."
    trust = ["Codex skips a new hook until you trust it. Start Codex here, and review it with /hooks."]
    view = [done, *trust * (agent == "codex" and not remove)] if changed else [f"{path} needs no change."]
    return Output({"settings": path, "changed": changed, "command": hook}, view)


@app.command("hook")
def hook(
    store: Annotated[Path | None, typer.Option(metavar="DIR", help="The store, as for any command.")] = None,
    scope: Annotated[str | None, typer.Option(metavar="NAME", help="The scope, as for any command.")] = None,
    debug: Annotated[bool, typer.Option("--debug", help="Say on stderr what went wrong.")] = False,
) -> None:
    """Read one hook event of Claude Code or Codex on stdin, and print the insights that are due.

    `expel connect` has the agent run this. It prints nothing if no insight is due or anything goes wrong, and its exit
    status is always 0.
    """
    answer_event(sys.argv[2:])
