"""The skill library's commands."""

from collections.abc import Sequence
from pathlib import Path
from typing import Annotated, Any

import typer

from expel.cli.arguments import Force
from expel.cli.command import Call, Output, command
from expel.cli.render import brief, plain, table
from expel.core.errors import InputError
from expel.core.skills import Skill
from expel.core.text import one_line, plural
from expel.io import limits
from expel.settings.options import RUN_SKILL, WRITING
from expel.skills.reports import Added

app = typer.Typer(no_args_is_help=True, help="Manage and learn skills: code or instructions that an agent can reuse.")

_Name = Annotated[str, typer.Argument(metavar="NAME", help="A name from `expel skills list`.")]
_COLOURS = {"verified": "green", "failing": "red", "retired": "dim"}


@command(app, "list")
def list_skills(call: Call) -> Output:
    """List the skills with their status and number of uses, and point out likely duplicates."""
    library = call.experience().skills
    pairs = [(one.name, other.name) for one, other in library.duplicates()]
    listed: list[dict[str, Any]] = [
        skill.summary()
        | {"duplicates": [name for pair in pairs if skill.name in pair for name in {*pair} - {skill.name}]}
        for skill in library
    ]
    rows = [
        (
            row["name"],
            row["version"],
            plain(row["status"], _COLOURS.get(row["status"], "")),
            row["uses"],
            brief(row["description"], 200),
        )
        for row in listed
    ]
    notes = [f"{one} and {other} look like duplicates. Retire one with `expel skills retire`." for one, other in pairs]
    grid = table(("Name", ">Version", "Status", ">Uses", "~Description"), rows)
    return Output(listed, [grid, *notes] if rows else ["There are no skills yet. See `expel skills --help`."])


@command(app, "show")
def show(call: Call, name: _Name) -> Output:
    """Show a skill's code or instructions, where it came from, its tests and its versions."""
    library = call.experience().skills
    history, callers = library.history(name), [caller.name for caller in library.callers(name)]
    skill = history[-1]
    details = {
        "Status": f"{skill.status}. {skill.retired or ''}".strip(". "),
        "World": skill.world,
        "Uses": str(skill.uses),
        "Calls": ", ".join(skill.calls),
        "Called by": ", ".join(callers),
        "Files": ", ".join(file.path for file in skill.files),
    }
    facts = [(label, value) for label, value in details.items() if value]
    for version in reversed(history):
        facts += [(f"Version {version.version}", _origin(version))]
        facts += [("  passed" if test.passed else "  failed", brief(test.note, 300)) for test in version.tests[-5:]]
    view = [plain(f"{skill.name}: {skill.description}", "bold"), "", skill.body, "", table(("", "~"), facts)]
    return Output(skill.model_dump() | skill.summary() | {"callers": callers, "history": history}, view)  # type: ignore[arg-type]


@command(app, "add", RUN_SKILL)
def add(
    call: Call,
    file: Annotated[Path, typer.Argument(help="A Python file. Each function with a docstring becomes a skill.")],
) -> Output:
    """Store the functions in a Python file as skills.

    In a text world, a skill acts by calling `act(command)`. On a website, it takes a `page` argument. If a skill of the
    same name exists, it gets a new version, and the skills that call it are tested again.

    Example: `expel skills add planks.py --world textcraft`
    """
    return _added(call.experience(create=True).skills.add(file))


@command(app, "import", RUN_SKILL)
def import_skills(
    call: Call, folder: Annotated[Path, typer.Argument(help="One skill's folder, or a folder of such folders.")]
) -> Output:
    """Import skills in the Agent Skills format (SKILL.md). If any folder cannot be read, nothing is imported."""
    return _added(call.experience(create=True).skills.add(folder))


@command(app, "export")
def export(
    call: Call,
    folder: Annotated[Path, typer.Argument(metavar="DIR", help="The folder to write to.")],
    force: Force = False,
) -> Output:
    """Export each skill as a NAME/SKILL.md folder in the Agent Skills format.

    Underscores in a skill's name become hyphens, as the format requires.
    """
    written = call.experience().skills.export_folders(folder, replace=force)
    return Output(
        {"exported": len(written), "written": written}, [f"Wrote {plural(len(written), 'skill')} to {folder}."]
    )


@command(app, "run", RUN_SKILL)
def run(
    call: Call,
    name: _Name,
    arguments: Annotated[str, typer.Option(metavar="JSON", help='Named arguments, such as {"count": 8}.')] = "{}",
    expect: Annotated[str, typer.Option(metavar="TEXT", help="Pass the test only if the world shows this text.")] = "",
) -> Output:
    """Run a code skill in a fresh world, and record the result as a test of the skill. No model is called.

    Example: `expel skills run craft_planks --world textcraft --expect "Crafted 4"`
    """
    if not isinstance(given := limits.load_json(arguments, "--arguments"), dict):
        raise InputError('--arguments must be a JSON object, such as {"count": 8}.')
    library = call.experience().skills
    retired = {skill.name for skill in library if skill.retired}
    result = library.run(name, given, expect=expect)
    lines = [f"{step.action}\n  {one_line(step.observation)}".rstrip() for step in result.steps[-100:]]
    lines += filter(None, [result.printed.rstrip(), result.value and f"Returned: {result.value}"])
    ending = plain(f"Error: {result.error}", "red") if result.error else plain("It ran.", "green")
    gone = [skill for skill in library if skill.retired and (skill.name == name or skill.name not in retired)]
    notices = [f"{skill.name} is retired. {skill.retired} `expel skills restore` brings it back." for skill in gone]
    return Output(
        result,
        [*lines, ending, *notices],
        result.ok,
        advice="The skill failed. The failure is saved in its test record.",
    )


@command(app, "retire")
def retire(call: Call, name: _Name) -> Output:
    """Stop offering a skill to agents. The skill is not deleted, and other skills can still call it."""
    return Output((skill := call.experience().skills.retire(name)).summary(), [f"Retired {skill.name}."])


@command(app, "restore")
def restore(call: Call, name: _Name) -> Output:
    """Offer a retired skill to agents again."""
    return Output((skill := call.experience().skills.restore(name)).summary(), [f"Restored {skill.name}."])


@command(app, "rollback", RUN_SKILL)
def rollback(
    call: Call, name: _Name, version: Annotated[int, typer.Argument(help="A version from `expel skills show`.")]
) -> Output:
    """Restore an earlier version of a skill, by storing it again as the newest version."""
    return _added([call.experience().skills.rollback(name, version)])


@command(app, "merge", WRITING)
def merge(
    call: Call, stores: Annotated[list[Path], typer.Argument(metavar="STORE...", help="The stores to copy from.")]
) -> Output:
    """Copy the skills of other stores into this one.

    If two skills have the same name or description, the one from the EvoSkill run with the better score is kept.
    """
    return _added(call.experience(create=True).skills.merge(*stores))


def _added(results: Sequence[Added]) -> Output:
    return Output([one.skill.summary() | one.model_dump(exclude={"skill"}) for one in results], list(map(str, results)))


def _origin(skill: Skill) -> str:
    model, sources = f" with {skill.model}" * bool(skill.model), " ".join(name[:8] for name in skill.trajectories)
    return f"{skill.created:%Y-%m-%d %H:%M}, from {skill.source}{model}. {skill.note} {sources}".strip()
