"""The `expel` command: it parses, calls `Experience`, and prints."""

from importlib.metadata import version
from typing import Annotated

import typer

from expel.cli import (
    demo,
    evidence,
    history,
    inference,
    insights,
    learning,
    review,
    serving,
    skill_methods,
    skills,
    starting,
    store,
    trajectories,
)

app = typer.Typer(
    no_args_is_help=True, add_completion=False, pretty_exceptions_enable=False, rich_markup_mode="markdown"
)
for module in (demo, starting, learning, inference, evidence, serving, store):
    app.add_typer(module.app)
for commands in (evidence.insights_app, learning.insights_app, history.app, review.app):
    insights.app.add_typer(commands)
app.add_typer(insights.app, name="insights", rich_help_panel="Inspect and curate")
skills.app.add_typer(skill_methods.app)
app.add_typer(skills.app, name="skills", rich_help_panel="Inspect and curate")
app.add_typer(trajectories.app, name="trajectories", rich_help_panel="Inspect and curate")
app.add_typer(starting.tasks_app, name="tasks", rich_help_panel="Inspect and curate")


def _show_version(asked: bool) -> None:
    if asked:
        print(f"expel {version('expel')}")
        raise typer.Exit


@app.callback()
def _root(
    show_version: Annotated[
        bool, typer.Option("--version", callback=_show_version, is_eager=True, help="Show the version.")
    ] = False,
) -> None:
    """Make an LLM agent better from its own experience, without touching weights.

    **learn** tries your training tasks, retries the failures, and distils a voted list of insights. **recall** gives
    a new task that list and the most similar successes. **eval** measures whether they help.

    New here? Run `expel demo`, which needs no key. Then run `expel init` to start on your own tasks.

    Options follow the command's name, and can also stand in `expel.toml` or `EXPEL_*` variables. A command that is
    stopped resumes when you run it again. Exit status: 0 done, 2 bad input, 3 incomplete, 4 --fail-on, 130 interrupted.
    """


def main() -> None:
    app(prog_name="expel")
