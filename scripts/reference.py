"""Generates the reference pages for the settings and the commands, and the typed keywords in expel/settings/typed.py.

    python scripts/reference.py

A test fails when one of these files is stale. The Python reference is made by mkdocstrings while the site builds,
with the extension `BlockingNames` from this file.
"""

import inspect
import re
import subprocess
import sys
from collections import Counter
from graphlib import TopologicalSorter
from itertools import combinations
from pathlib import Path
from types import NoneType, UnionType
from typing import Annotated, Any, Literal, Union, get_args, get_origin

import griffe
from pydantic import BaseModel
from typer.main import get_command

from expel.cli import COMMANDS, application
from expel.cli.options import common_options, default_text, flag
from expel.settings import options
from expel.settings.schema import GROUPS, Settings, Storage

ROOT = Path(__file__).parent.parent
SETTINGS_OPENING = """\
<!-- Written by scripts/reference.py. -->
# Settings

A setting has the same name on the command line, in the environment, in a settings file and in Python. If it is given
in more than one place, the first place in this table wins.

| Where | Example |
|---|---|
| An option after the command's name, or a keyword argument in Python | `--max-trials 2`, `max_trials=2` |
| An environment variable | `EXPEL_MAX_TRIALS=2` |
| The [suite](../guides/tasks.md#suites) that holds the tasks | `max_trials = 2` |
| `expel.toml` in the working folder, or the file given as `--config` | `max_trials = 2` |

Paths in a settings file are relative to that file's folder. The API key has no command-line option, because options
show in process lists. Set `OPENAI_API_KEY`, or pass `api_key` in Python. An option that takes a list can be repeated,
as in `--redact ONE --redact OTHER`.

[Commands](commands.md) and each command's `--help` list the settings that the command uses. If you pass an option to a
command or a method where it has no effect, you get a warning that says what the option needs, or which option you may
have meant. Variables, files and the arguments of `Experience(...)` apply to many commands, so they cause no warning.

In Python, `agent`, `evaluator`, `tools` and the models can be functions. The settings under [Storage](#storage) can
be passed only to the constructor. Each method's settings are typed, so an editor can complete them and a type checker
finds a misspelt one.
"""
COMMANDS_OPENING = """\
<!-- Written by scripts/reference.py. -->
# Commands

This page has the same text as `expel COMMAND --help`. Options go after the command's name.
[Exit statuses and JSON output](interface.md) have a page of their own.

Most options are [settings](settings.md), and each command links to those that it uses. A group's name alone means that
the command uses the whole group. A command that opens a store and names no settings takes `--store` and `--scope`.
"""
TYPED_OPENING = '''\
"""The methods' keywords, for editors and type checkers. scripts/reference.py writes this file."""

from collections.abc import Callable, Mapping, Sequence
from os import PathLike
from re import Pattern
from typing import Any, Literal, TypedDict

from expel.evidence.arms import Arm
from expel.learners.protocol import Learner
from expel.settings.schema import Revise

_Path = str | PathLike[str]
_Part = str | Callable[..., Any]
_Redact = str | Pattern[str] | Callable[[str], str]
'''
GIVEN_AS = {
    "redact": "_Redact | Sequence[_Redact]",
    "evaluator": "_Part | Sequence[_Part | Sequence[_Part]]",
    "arms": "Sequence[str | Arm]",
    "tools": "Sequence[_Part]",
    "price": "str | Mapping[str, Sequence[float]]",
    "corpus": "_Path",
    "learner": "str | Learner | type[Learner]",
    "revise": "Revise",
    "context_column": "Sequence[str]",
    "models": "Mapping[str, Mapping[str, Any]]",
    "extra_body": "str | Mapping[str, Any]",
}
"""Where a setting is given in other forms than it is kept in."""
FAMILIES = {
    "Connection": [options.CONNECTION],
    "Fetch": [options.FETCH],
    "ReadTasks": [options.READ_TASKS],
    "Recall": [options.RECALL, options.RELEASE],
    "Writing": [options.EXTRACT, options.BACKGROUND, options.DIAGNOSE, options.TRANSFER, options.SYNC],
    "Judge": [options.JUDGE, options.REGRADE],
    "RunSkill": [options.RUN_SKILL],
    "Explore": [options.VOYAGER, options.SKILLWEAVER, options.SOLVE],
    "Run": [options.RUN, options.AUDIT, options.RECHECK, options.EVOSKILL],
    "Gather": [options.GATHER],
    "Learn": [options.LEARN, options.EVAL, options.DOCTOR],
}
"""Methods that take much the same settings share one type. A call still warns of each setting that it does not use."""


def settings_page() -> str:
    lines = [SETTINGS_OPENING]
    for group in GROUPS:
        lines += [f"## {group.__name__}\n", f"{group.__doc__}\n", "| Option | Default | Meaning |", "|---|---|---|"]
        for name in _flags_of(group):
            default, meaning = default_text(name), _cell(group.model_fields[name].description or "")
            lines.append(f"| `{flag(name)}` | {default and f'`{default}`'} | {meaning} |")
        lines.append("")
    return "\n".join(lines)


def commands_page() -> str:
    """Typer's own Markdown output would repeat every shared option under every command."""
    apps: dict[str, Any] = {name: get_command(application(name)) for panel in COMMANDS.values() for name in panel}
    commands = {name: app.commands[name] for name, app in apps.items()}
    leaves = [one for command in commands.values() for one in getattr(command, "commands", {"": command}).values()]
    uses = Counter(_described(one) for command in leaves for one in _own(command))
    shared = sorted(text for text, count in uses.items() if count >= 3)
    common = {option.name for option in common_options()}
    lines = [COMMANDS_OPENING, "| Command | Purpose |", "|---|---|"]
    for name, (_, purpose) in (item for panel in COMMANDS.values() for item in panel.items()):
        anchor = "-".join(re.findall(r"[\w-]+", _usage(f"expel {name}", commands[name]).lower()))
        lines.append(f"| [`{name}`](#{anchor}) | {purpose} |")
    lines += ["", "Every command takes these options:\n"]
    lines += [*(_described(one) for one in commands["init"].params if one.name in common), ""]
    lines += ["These arguments and options mean the same in each command that has them:\n", *shared, ""]
    for name, command in commands.items():
        lines += _section(f"expel {name}", command, shared)
    return "\n".join(lines)


def _section(words: str, command: Any, shared: list[str]) -> list[str]:
    """A group starts with a table of its commands that need only one paragraph."""
    lines = [f"{'#' * len(words.split())} `{_usage(words, command)}`\n", inspect.cleandoc(command.help) + "\n"]
    if inner := getattr(command, "commands", None):
        sections = {name: _section(f"{words} {name}", one, shared) for name, one in inner.items()}
        brief = [name for name, section in sections.items() if len(section) == 2 and "\n" not in section[1].strip()]
        rows = [f"| `{_usage(name, inner[name])}` | {_cell(sections.pop(name)[1].strip())} |" for name in brief]
        lines += ["| Command | What it does |", "|---|---|", *rows, ""] if rows else []
        return lines + [line for section in sections.values() for line in section]
    own = [_described(one) for one in _own(command) if _described(one) not in shared]
    flags = [f"`{_spelling(one)}`" for one in _own(command) if _described(one) in shared and not _is_argument(one)]
    links = _links([one.name for one in command.params if not one.hidden and _is_setting(one)])
    lines += [*own, ""] if own else []
    return lines + ([f"Shared options: {'; '.join(flags + links)}.\n"] if flags or links else [])


def _own(command: Any) -> list[Any]:
    common = {option.name for option in common_options()}
    return [one for one in command.params if not (one.hidden or one.name in common or _is_setting(one))]


def _usage(words: str, command: Any) -> str:
    return " ".join([words, *(_spelling(one) for one in _own(command) if one.required or _is_argument(one))])


def _is_argument(parameter: Any) -> bool:
    return bool(parameter.param_type_name == "argument")


def _is_setting(parameter: Any) -> bool:
    """A command may have an option of its own with a setting's name, as `trajectories list --limit` is."""
    field = Settings.model_fields.get(parameter.name)
    return bool(field and parameter.help.startswith(field.description))


def _described(one: Any) -> str:
    notes = [f"Default: `{one.default}`."] * (one.default not in (None, "") and not isinstance(one.default, bool))
    notes += [f"Variable: `{one.envvar}`."] * bool(one.envvar)
    kind = one.type_descriptor.annotation
    notes += [f"One of: {', '.join(get_args(kind))}."] if get_origin(kind) is Literal else []
    return f"- `{_spelling(one)}`: {' '.join([_cell(one.help), *notes])}"


def _spelling(parameter: Any) -> str:
    if _is_argument(parameter):
        name = parameter.metavar or parameter.name.upper()
        return name if parameter.required or name.startswith("[") else f"[{name}]"
    names = "/".join([*parameter.opts, *parameter.secondary_opts])
    return names if parameter.is_flag else f"{names} {parameter.metavar or 'VALUE'}"


def _links(names: list[str]) -> list[str]:
    links = []
    for group in GROUPS:
        if used := [name for name in _flags_of(group) if name in names]:
            part = "" if used == _flags_of(group) else f" ({', '.join(f'`{flag(name)}`' for name in used)})"
            links.append(f"[{group.__name__}](settings.md#{group.__name__.lower()}){part}")
    return [] if {*names} == {"store", "scope"} else links


def _flags_of(group: type[BaseModel]) -> list[str]:
    return [name for name in group.model_fields if name != "api_key"]


def _cell(text: str) -> str:
    """Help text for a table, with its flags as code."""
    return re.sub(r"`[^`]*`|--[a-z][a-z-]*", lambda found: f"`{found[0].strip('`')}`", text).replace("|", "\\|")


class BlockingNames(griffe.Extension):
    """Shows `async def alearn` as `learn`. Griffe reads source, so it does not see what `blocking()` makes."""

    def on_class_members(self, *, cls: griffe.Class, **_: object) -> None:
        for method in [one for one in cls.members.values() if not one.is_alias and "async" in one.labels]:
            if f"blocking({method.name})" in cls.source:
                cls.del_member(method.name)
                method.name = method.name.removeprefix("a").removesuffix("_")
                method.labels.discard("async")
                cls.set_member(method.name, method)


def typed() -> str:
    """Keys that several methods share go into a base class, for as long as that makes the file shorter."""
    per_call = {*Settings.model_fields} - {*Storage.model_fields}
    keys = {f"{name}Options": per_call & {*options.takes(*methods)} for name, methods in FAMILIES.items()}
    keys |= {"AnyOptions": per_call, "ExperienceOptions": {*Settings.model_fields} - {"store"}}
    bases: dict[str, list[str]] = {name: [] for name in keys}

    def saving(shared: set[str]) -> int:
        return len(shared) * (sum(shared <= held for held in keys.values()) - 1) - 3

    while saving(shared := max((a & b for a, b in combinations(keys.values(), 2)), key=saving)) > 0:
        base = next((name for name in keys if keys[name] == shared and not bases[name]), f"_Shared{len(keys)}")
        for name in [name for name in keys if shared <= keys[name] and name != base]:
            keys[name], bases[name] = keys[name] - shared, [*bases[name], base]
        keys[base], bases[base] = shared, []
    text = TYPED_OPENING
    for name in TopologicalSorter(bases).static_order():
        own = "".join(f"    {key}: {_type_of(key)} | None\n" for key in Settings.model_fields if key in keys[name])
        text += f"class {name}({', '.join(bases[name]) or 'TypedDict'}, total=False):\n{own or '    ...'}\n"
    words = [sys.executable, "-m", "ruff", "format", "--stdin-filename", str(ROOT / "typed.py")]
    return subprocess.run(words, input=text, text=True, capture_output=True, check=True).stdout


def _type_of(name: str) -> str:
    def written(kind: Any) -> str:
        origin, inner = get_origin(kind), [one for one in get_args(kind) if one is not NoneType]
        if origin in (Union, UnionType):
            return " | ".join(map(written, inner)).replace("str | Callable", "_Part")
        if origin is Literal:
            return repr(kind).removeprefix("typing.")
        if origin in (Annotated, tuple):
            return written(inner[0]) if origin is Annotated else f"Sequence[{written(inner[0])}]"
        plain: str = kind.__name__
        return {"Path": "_Path", "SecretStr": "str"}.get(plain, plain)

    return GIVEN_AS.get(name) or written(Settings.model_fields[name].annotation)


WRITTEN = {
    ROOT / "expel" / "settings" / "typed.py": typed,  # First, since the commands import it.
    ROOT / "docs" / "reference" / "settings.md": settings_page,
    ROOT / "docs" / "reference" / "commands.md": commands_page,
}

if __name__ == "__main__":
    for path, text in WRITTEN.items():
        path.write_text(text(), encoding="utf-8")
