"""Command-line options, made from the fields of `Settings`."""

from collections.abc import Container, Mapping
from functools import cache
from inspect import Parameter
from pathlib import Path
from typing import Annotated, Any

import typer

from expel.settings.parsing import joined
from expel.settings.schema import GROUPS, Settings


def flag(name: str) -> str:
    return "-k" if name == "k" else f"--{name.replace('_', '-')}"


def default_text(name: str) -> str:
    default = Settings.model_fields[name].default
    if isinstance(default, tuple):
        return ",".join(item if isinstance(item, str) else "|".join(item) for item in default)
    return "" if default is False or default in (None, "", {}) else str(default)


def setting_options(shown: Container[str]) -> list[Parameter]:
    """Any command accepts any flag, and its help shows those that it uses. A key would show in process lists."""
    named = [(name, group.__name__) for group in GROUPS for name in group.model_fields if name != "api_key"]
    ablations = [name for name, _ in named if Settings.model_fields[name].json_schema_extra == {"ablation": True}]
    named = [one for one in named if one[0] not in ablations] + [(name, "Ablations") for name in ablations]
    return [_setting_option(name, panel, name in shown) for name, panel in named]


def given_settings(values: Mapping[str, Any]) -> dict[str, Any]:
    """An option that takes a list may be repeated. Patterns stay apart, since they may hold commas."""
    return {name: value if name == "redact" else joined(value) for name, value in values.items() if value is not None}


def common_options() -> list[Parameter]:
    return [
        _option("config", Path | None, None, "--config", metavar="FILE", help="A settings file. Default: expel.toml."),
        _option("as_json", bool, False, "--json", help="Print the result as JSON, and nothing else, on stdout."),
        _option("debug", bool, False, "--debug", help="Show debug messages, and the traceback of an error."),
    ]


@cache
def _setting_option(name: str, panel: str, shown: bool) -> Parameter:
    """Values stay text here, so that `Settings` alone checks them."""
    field = Settings.model_fields[name]
    numeric = field.annotation in (int, float, int | None, float | None)
    placeholder = field.title or ("N" if numeric else "A,B" if isinstance(field.default, tuple) else "NAME")
    text = (field.description or "") + (f" Default: {default}." if (default := default_text(name)) else "")
    details = {"help": text, "rich_help_panel": None if panel == "Storage" else panel, "hidden": not shown}
    if field.annotation is bool:
        return _option(name, bool | None, None, flag(name), **details)
    if field.annotation == bool | None:
        return _option(name, bool | None, None, f"{flag(name)}/--no-{flag(name)[2:]}", **details)
    kind = list[str] | None if isinstance(field.default, tuple) or name in ("price", "context_column") else str | None
    return _option(name, kind, None, flag(name), metavar=placeholder, **details)


def _option(name: str, kind: Any, default: object, spelling: str, **details: Any) -> Parameter:
    annotation = Annotated[kind, typer.Option(spelling, show_default=False, **details)]
    return Parameter(name, Parameter.KEYWORD_ONLY, default=default, annotation=annotation)
