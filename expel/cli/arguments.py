"""Arguments that several commands take."""

from pathlib import Path
from typing import Annotated

import typer

from expel.cli.command import Output
from expel.core.records import Usage
from expel.learners.estimates import REPLY_TOKENS, RESULT_TOKENS

TaskFile = Annotated[
    Path, typer.Argument(metavar="TASKS", help="A .jsonl, .json, .csv or .tsv file of tasks, or a .toml suite.")
]
TaskText = Annotated[str, typer.Argument(metavar="TEXT", help="The task, as you would give it to the agent.")]
DryRun = Annotated[bool, typer.Option("--dry-run", help="Estimate calls, tokens and cost without running anything.")]
InsightId = Annotated[str, typer.Argument(metavar="ID", help="An id from `expel insights list`, such as i3.")]
Force = Annotated[bool, typer.Option("--force", help="Overwrite the file if it exists.")]


def estimate_output(usage: Usage) -> Output:
    summary = (
        f"At most about {usage}. Nothing was run. A run of your own agent counts as a call, without its tokens. "
        f"The tokens hold while no reply is longer than --reply-tokens, or {REPLY_TOKENS} without it, "
        f"and no tool result is longer than {RESULT_TOKENS}. A spending limit stops the command sooner."
    )
    return Output({"dry_run": True, "estimate": usage}, [summary])
