"""The `expel` command: it parses, calls `Experience`, and prints."""

import sys
from collections.abc import Sequence
from copy import copy
from importlib import import_module
from itertools import takewhile
from typing import Annotated

import typer

from expel.cli.switches import Group

COMMANDS = {
    "Start here": {
        "demo": ("demo", "Watch a small local model learn. Needs no API key."),
        "init": ("starting", "Create a settings file and a sample task file."),
        "doctor": ("starting", "Check that your models, tasks and evaluator work."),
    },
    "Learn": {
        "learn": ("learning", "Learn from training tasks: gather, then extract."),
        "gather": ("learning", "Attempt the training tasks, and retry the failures."),
        "extract": ("learning", "Write insights from the stored attempts."),
        "diagnose": ("learning", "Find the recurring causes of failures. Runs no agent."),
    },
    "Use and measure": {
        "recall": ("inference", "Print the guidance for a task, to put in a prompt."),
        "run": ("inference", "Attempt one task with the guidance."),
        "eval": ("evidence", "Measure whether the guidance helps on unseen tasks."),
        "check-judge": ("evidence", "Compare a judge model with verdicts that you trust."),
    },
    "Serve": {
        "serve": ("serving", "Start the web pages, the HTTP API and the proxy."),
        "mcp": ("serving", "Start an MCP server for a coding agent."),
        "release": ("releases", "Save the current guidance as one file to deploy."),
        "releases": ("groups", "Inspect a release file, or compare two."),
        "scopes": ("groups", "List, export or delete each tenant's experience."),
    },
    "Inspect and curate": {
        "status": ("store", "Show the store's counts, pending work and cost."),
        "reindex": ("store", "Switch the store to another embedding model."),
        "export": ("store", "Write the whole store to one portable file."),
        "import": ("store", "Create a store from an exported file."),
        "insights": ("groups", "List, edit, measure and roll back the insights."),
        "skills": ("groups", "Manage and learn reusable code and instructions."),
        "trajectories": ("groups", "List, import, judge and delete the stored attempts."),
        "tasks": ("groups", "Preview a task file, or download a benchmark."),
    },
}
"""By panel and name, each command's module and its line in `expel --help`."""


def application(*arguments: str) -> typer.Typer:
    """Only the command that the arguments name is loaded. If they name none, the commands are only listed."""
    words = list(takewhile(lambda word: not word.startswith("-"), (word for word in arguments if word != "--")))
    command = words[0] if words else ""
    app = typer.Typer(cls=Group, no_args_is_help=True, add_completion=False, pretty_exceptions_enable=False)
    app.callback()(_root)
    for commands in COMMANDS.values():
        if command in commands:
            app.rich_markup_mode = "markdown"
            app.add_typer(import_module(f"expel.cli.{commands[command][0]}").app)
            return _only(app, words) or app
    app.rich_markup_mode = "rich"  # Markdown takes as long to load as all the rest.
    for panel, commands in COMMANDS.items():
        for name, (_, line) in commands.items():
            app.command(name, help=line, rich_help_panel=panel)(lambda: None)
    return app


def _only(app: typer.Typer, words: Sequence[str]) -> typer.Typer | None:
    """The app with only the command or group that the words name, since Typer builds every option that it is given."""
    kept = copy(app)
    kept.registered_commands = [command for command in app.registered_commands if command.name in words[:1]]
    kept.registered_groups = []
    for group in map(copy, app.registered_groups):
        if (inner := group.typer_instance) and (not group.name or group.name in words[:1]):
            group.typer_instance = (_only(inner, words[1:]) or inner) if group.name else _only(inner, words)
            kept.registered_groups += [group] if group.typer_instance else []
    return kept if kept.registered_commands or kept.registered_groups else None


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

    "expel learn" runs your agent on training tasks and writes short lessons,
    called insights, from its failures and successes. "expel recall" gives a new
    task its guidance: those insights and the most similar solved tasks. "expel
    eval" measures whether the guidance helps. Everything is saved in a folder
    called the store.

    New here? Run "expel demo", then "expel init" to start on your own tasks.

    Put options after the command's name, or set them in expel.toml or in
    EXPEL_* variables. If a command is interrupted, run it again to resume.

    The exit status is 0 when done, 2 for bad input, 3 if work is incomplete,
    4 if a --fail-on check failed, and 130 if the command was interrupted.
    """


def main() -> None:
    application(*sys.argv[1:])(prog_name="expel")
