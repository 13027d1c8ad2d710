"""The `expel` command: it parses, calls `Experience`, and prints."""

import sys
from importlib import import_module
from typing import Annotated

import typer

from expel.cli.switches import Group

COMMANDS = {
    "Start here": {
        "demo": ("demo", "Watch a small local model learn, with no key."),
        "init": ("starting", "Write a commented expel.toml and a small task file."),
        "doctor": ("starting", "Check your models, tasks and grader before you spend."),
    },
    "Learn": {
        "learn": ("learning", "Gather experience on training tasks, then extract insights."),
        "gather": ("learning", "Try each training task; after a failure, reflect and retry."),
        "extract": ("learning", "Revise the insight list from the trajectories that are new."),
    },
    "Use and measure": {
        "recall": ("inference", "Print the guidance for a task."),
        "run": ("inference", "Attempt one task with the guidance."),
        "eval": ("evidence", "Measure whether the guidance helps, on unseen tasks."),
        "check-judge": ("evidence", "Measure a judge against verdicts that you trust."),
    },
    "Serve": {
        "serve": ("serving", "Serve the pages, the HTTP API and the proxy."),
        "mcp": ("serving", "Offer the memory to a coding agent, over MCP."),
        "release": ("releases", "Freeze the guidance in one file, to evaluate and deploy."),
        "releases": ("groups", "Show what a release holds, or how two differ."),
        "scopes": ("groups", "List and delete the separate experience of each tenant."),
    },
    "Inspect and curate": {
        "status": ("store", "Show the store's counts, pending work and cost."),
        "reindex": ("store", "Change the store's embedder."),
        "export": ("store", "Write the whole store to one portable file."),
        "import": ("store", "Create a store from an exported one."),
        "insights": ("groups", "Read, measure and change the insight list."),
        "skills": ("groups", "Keep reusable procedures, and learn new ones."),
        "trajectories": ("groups", "Read, import, judge and delete the stored attempts."),
        "tasks": ("groups", "Check how a task file is read, or fetch a benchmark."),
    },
}
"""By panel and name, each command's module and its line in `expel --help`."""


def application(command: str) -> typer.Typer:
    """Only that command's module is loaded. For any other word, the commands are only listed."""
    app = typer.Typer(cls=Group, no_args_is_help=True, add_completion=False, pretty_exceptions_enable=False)
    app.callback()(_root)
    for commands in COMMANDS.values():
        if command in commands:
            app.rich_markup_mode = "markdown"
            app.add_typer(import_module(f"expel.cli.{commands[command][0]}").app)
            return app
    app.rich_markup_mode = "rich"  # Markdown takes as long to load as all the rest.
    for panel, commands in COMMANDS.items():
        for name, (_, line) in commands.items():
            app.command(name, help=line, rich_help_panel=panel)(lambda: None)
    return app


def _show_version(asked: bool) -> None:
    if asked:
        from importlib.metadata import version

        print(f"expel {version('expel')}")
        raise typer.Exit


def _root(
    show_version: Annotated[
        bool, typer.Option("--version", callback=_show_version, is_eager=True, help="Show the version.")
    ] = False,
) -> None:
    """Make an LLM agent better from its own experience, without touching weights.

    learn tries your training tasks, retries the failures, and distils a voted
    list of insights. recall gives a new task that list and the most similar
    successes. eval measures whether they help.

    New here? Run expel demo, and then expel init to start on your own tasks.

    Options follow the command's name, and can also stand in expel.toml or
    EXPEL_* variables. A command that is stopped resumes when you run it again.
    Exit status: 0 done, 2 bad input, 3 incomplete, 4 --fail-on, 130 stopped.
    """


def main() -> None:
    application(next((word for word in sys.argv[1:] if not word.startswith("-")), ""))(prog_name="expel")
