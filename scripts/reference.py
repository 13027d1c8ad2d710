"""Writes what follows from the settings: docs/reference/settings.md, and the typed keywords in expel/settings/typed.py.

    python scripts/reference.py

A test fails when either is stale.
"""

import subprocess
import sys
from graphlib import TopologicalSorter
from itertools import combinations
from pathlib import Path
from types import NoneType, UnionType
from typing import Annotated, Literal, Union, get_args, get_origin

from expel.cli.options import default_text, flag
from expel.settings import options
from expel.settings.schema import GROUPS, Settings, Storage

ROOT = Path(__file__).parent.parent
OPENING = """\
<!-- Written by scripts/reference.py. -->
# Settings

A setting has one name everywhere. The first of these that gives it wins:

1. A flag after the command's name, `--max-trials 2`; or in Python an argument, `max_trials=2`.
2. A variable, `EXPEL_MAX_TRIALS=2`.
3. `max_trials = 2` in the [suite](../guides/tasks.md#suites) that holds the tasks.
4. The same in `expel.toml` in the working folder, or in the file given as `--config`. Paths start from its folder.

A command's `--help` lists the settings that it uses. A flag, or an argument of a method, that has no effect there gets
a warning, which says what it needs or which option you may have meant. Variables, files and the arguments of
`Experience(...)` serve many commands, so they get none.

In Python, `agent`, `evaluator`, `tools` and the models may be functions, and the settings under Storage go to the
constructor only. Editors complete each method's settings, and a type checker finds a misspelt one. The key has no
flag: set `OPENAI_API_KEY`, or pass `api_key`.
"""


TYPED_OPENING = '''\
"""Each method's keywords, for editors and type checkers. scripts/reference.py writes this file."""

from collections.abc import Callable, Mapping, Sequence
from os import PathLike
from re import Pattern
from typing import Any, Literal, TypedDict

_Path = str | PathLike[str]
_Part = str | Callable[..., Any]
_Redact = str | Pattern[str] | Callable[[str], str]
'''
GIVEN_AS = {
    "redact": "_Redact | Sequence[_Redact]",
    "evaluator": "_Part | Sequence[_Part | Sequence[_Part]]",
    "tools": "Sequence[_Part]",
    "price": "str | Mapping[str, Sequence[float]]",
    "corpus": "_Path",
    "context_column": "Sequence[str]",
    "models": "Mapping[str, Mapping[str, Any]]",
    "extra_body": "str | Mapping[str, Any]",
}
"""Where a setting is given in other forms than it is kept in."""
METHODS = "FETCH READ_TASKS RUN_SKILL RECALL TRANSFER EXTRACT BACKGROUND JUDGE RUN VOYAGER SKILLWEAVER SOLVE"
METHODS += " CONNECTION RELEASE REGRADE EVOSKILL AUDIT GATHER DOCTOR LEARN EVAL"


def page() -> str:
    lines = [OPENING]
    for group in GROUPS:
        fields = {name: field for name, field in group.model_fields.items() if name != "api_key"}
        lines += [f"## {group.__name__}\n", "| Flag | Default | Meaning |", "|---|---|---|"]
        lines += [f"| `{flag(name)}` | {default_text(name)} | {field.description} |" for name, field in fields.items()]
        lines.append("")
    return "\n".join(lines)


def typed() -> str:
    """Keys that several methods share go into a base class, for as long as that makes the file shorter."""
    per_call = {*Settings.model_fields} - {*Storage.model_fields}
    keys = {f"{name.title().replace('_', '')}Options": per_call & {*getattr(options, name)} for name in METHODS.split()}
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
    def written(kind: object) -> str:
        origin, inner = get_origin(kind), [one for one in get_args(kind) if one is not NoneType]
        if origin in (Union, UnionType):
            return " | ".join(map(written, inner)).replace("str | Callable", "_Part")
        if origin is Literal:
            return repr(kind).removeprefix("typing.")
        if origin in (Annotated, tuple):
            return written(inner[0]) if origin is Annotated else f"Sequence[{written(inner[0])}]"
        return {"Path": "_Path", "SecretStr": "str"}.get(kind.__name__, kind.__name__)

    return GIVEN_AS.get(name) or written(Settings.model_fields[name].annotation)


WRITTEN = {ROOT / "docs" / "reference" / "settings.md": page, ROOT / "expel" / "settings" / "typed.py": typed}

if __name__ == "__main__":
    for path, text in WRITTEN.items():
        path.write_text(text(), encoding="utf-8")
