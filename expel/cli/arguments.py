"""Arguments that several commands take."""

from pathlib import Path
from typing import Annotated

import typer

from expel.cli.command import Output
from expel.core.records import Usage

TaskFile = Annotated[
    Path, typer.Argument(metavar="TASKS", help="A .jsonl, .json, .csv or .tsv file of tasks, or a .toml suite.")
]
TaskText = Annotated[str, typer.Argument(metavar="TEXT", help="The task, as you would give it to the agent.")]
DryRun = Annotated[bool, typer.Option("--dry-run", help="Estimate calls, tokens and cost without running anything.")]
InsightId = Annotated[str, typer.Argument(metavar="ID", help="An id from `expel insights list`, such as i3.")]
Force = Annotated[bool, typer.Option("--force", help="Overwrite the file if it exists.")]


def estimate_output(usage: Usage) -> Output:
    summary = f"At most about {usage}. Nothing was run. Calls inside an agent of your own are not counted."
    return Output({"dry_run": True, "estimate": usage}, [summary])
