"""The `scopes` commands."""

from pathlib import Path
from typing import Annotated

import typer

from expel.cli.arguments import Force
from expel.cli.command import Call, Output, command
from expel.cli.render import table
from expel.cli.store import exported
from expel.core.errors import NotFound
from expel.settings.options import takes

app = typer.Typer(
    no_args_is_help=True,
    help="List, export and delete scopes. A scope holds the separate experience of one tenant or agent. "
    "To work in a scope, add --scope NAME to any other command.",
)

_Name = Annotated[str, typer.Argument(help="A name from `expel scopes list`.")]
_STORE = takes("store")


@command(app, "list", _STORE)
def list_scopes(call: Call) -> Output:
    """List the store's scopes, with the number of trajectories and insights in each."""
    experience = call.experience(create=True)
    statuses = ((name, experience.scoped(name).status()) for name in experience.scopes())
    listed = [{"name": name, "trajectories": one.trajectories, "insights": one.insights} for name, one in statuses]
    empty = "The store has no scope. Any command with --scope NAME that stores something creates one."
    rows = [list(row.values()) for row in listed]
    return Output(listed, [table(("~Scope", ">Trajectories", ">Insights"), rows) if rows else empty])


@command(app, "export", _STORE)
def export(
    call: Call,
    name: _Name,
    file: Annotated[Path, typer.Argument(help="The .jsonl or .jsonl.gz file to write.")],
    force: Force = False,
) -> Output:
    """Write everything in one scope to a file that `expel import` can read."""
    if name not in (experience := call.experience(create=True)).scopes():
        raise NotFound(f"There is no scope {name!r:.80}. See `expel scopes list`.")
    return exported(experience.scoped(name), file, force)


@command(app, "delete", _STORE)
def delete(call: Call, name: _Name) -> Output:
    """Permanently delete a scope, with its trajectories, insights, skills, runs and saved model replies."""
    call.experience(create=True).delete_scope(name)
    return Output({"deleted": name}, [f"Deleted the scope {name!r}."])
