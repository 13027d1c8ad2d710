"""The Typer application, with only as much loaded as one command line needs."""

from collections.abc import Sequence
from copy import copy
from importlib import import_module
from itertools import takewhile
from typing import Annotated

import typer

from expel.cli import COMMANDS
from expel.cli.switches import Group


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
