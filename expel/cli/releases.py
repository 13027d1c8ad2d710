"""release, and the `releases` commands."""

from collections.abc import Sequence
from pathlib import Path
from typing import Annotated

import typer
from rich.console import RenderableType

from expel.cli.arguments import Force
from expel.cli.command import Call, Output, command
from expel.cli.history import difference_lines
from expel.cli.render import brief, plain, table
from expel.commands.release import ExampleRef
from expel.core.text import plural
from expel.release import Release
from expel.settings.options import RELEASE

app = typer.Typer()
group = typer.Typer(no_args_is_help=True, help="Inspect a release file, or compare two.")

_File = Annotated[Path, typer.Argument(help="A file written by `expel release`.")]
_EXAMPLES_SHOWN = 20


@command(app, "release", RELEASE)
def release(
    call: Call,
    file: Annotated[Path, typer.Argument(help="The file to write, such as v1.release.")],
    force: Force = False,
) -> Output:
    """Save the current insights, examples, skills and recall settings as one read-only file.

    The file always gives the guidance that the store gives now. Serving it needs neither the store nor a writable
    folder.

    Example: `expel release v1.release`, and then `expel serve --release v1.release`
    """
    manifest = call.experience().release(file, replace=force)
    lines = [f"Wrote {file}: {manifest}."]
    if manifest.examples:
        lines += ["Examples are shown to every caller. Review them with `expel trajectories examples`, or add -k 0."]
    return Output(manifest.summary(), lines)


@command(group, "show", {})
def show(call: Call, file: _File) -> Output:
    """Show a release's insights, skills and settings."""
    manifest = Release(file).manifest
    settings = ", ".join(f"{name} {value}" for name, value in manifest.settings if value is not None)
    rows = [
        *((one.id, one.described) for one in manifest.insights),
        *((one.id, one.description) for one in manifest.skills),
    ]
    heading = f"{file}, made {manifest.created:%Y-%m-%d %H:%M} UTC: {manifest}."
    return Output(manifest.summary(), [heading, f"Settings: {settings}.", table(("", "~"), rows)])


@command(group, "diff", {})
def diff(call: Call, old: _File, new: _File) -> Output:
    """Show what changed from one release to another.

    To measure which does better: `expel eval test.csv --arms release@OLD,release@NEW`
    """
    before, after = Release(old), Release(new)
    changes = before.diff(after)
    view: list[RenderableType] = [line for difference in changes.insights for line in difference_lines(difference)]
    view += ["The order of the insights has changed."] * changes.reordered
    view += [*_examples("-", changes.examples_removed, "red"), *_examples("+", changes.examples_added, "green")]
    for kind, changed in (("skill", changes.skills), ("setting", changes.settings)):
        view += [f"~ {kind} {name}: {_or_none(was)} -> {_or_none(now)}" for name, (was, now) in changed.items()]
    examples = f"{plural(len(changes.examples_added), 'example')} added and {len(changes.examples_removed):,} removed"
    ends = f"From {old} (list version {before.manifest.version}) to {new} (list version {after.manifest.version})"
    summary = f"{ends}: {plural(len(changes.insights), 'insight')} changed, {examples}."
    return Output(changes, [*view, "The two releases give the same guidance." if changes.empty else summary])


def _examples(sign: str, examples: Sequence[ExampleRef], colour: str) -> list[RenderableType]:
    lines = [f"{sign} example {e.id[:8]}: {brief(e.task, 60)} -> {brief(e.answer, 30)}" for e in examples]
    lines[_EXAMPLES_SHOWN:] = [f"{sign} and more; --json lists them all."] * (len(lines) > _EXAMPLES_SHOWN)
    return [plain(line, colour) for line in lines]


def _or_none(value: object) -> object:
    return "none" if value is None else value
