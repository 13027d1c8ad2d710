"""Where settings come from: arguments beat `EXPEL_*` variables, which beat `expel.toml`."""

import difflib
import logging
import os
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from pydantic import ValidationError

from expel.core.errors import InputError
from expel.io.rows import read_toml
from expel.settings.parsing import alternatives
from expel.settings.schema import Provider, Settings
from expel.tasks.suites import is_suite, read_suite

log = logging.getLogger(__name__)

CONFIG = Path("expel.toml")
_PATHS = ("store", "release", "data", "examples", "prompts", "insight_file")
_FILES = dict.fromkeys(("agent", "retriever", "environment", "world", "critic_tool"), r"(?!shell:).*\.py:") | {
    "corpus": r"(?!https?:).*\."
}
"""Settings that are a path only if they match."""
_NOT_FOR_SUITES = {
    *("store", "scope", "release", "embedder", "chroma_url", "redact", "data"),
    *("base_url", "api_key", "models", "scheduler", "sandbox", "origins"),
}


def load(config: Path | None, arguments: Mapping[str, Any], tasks: object = None) -> Settings:
    """Without a `config`, `expel.toml` in the working folder is read if it is there. A suite as `tasks` beats it."""
    settings = Settings()
    if config or CONFIG.exists():
        settings = override(settings, read_config(config or CONFIG), source=f"{config or CONFIG}: ")
    if is_suite(tasks):
        settings = override(settings, _suite_settings(Path(tasks)), source=f"{tasks}: ")
    for name in Settings.model_fields:
        variable = f"EXPEL_{name.upper()}"
        if value := os.environ.get(variable):
            settings = override(settings, {name: value}, source=f"{variable}: ")
    return override(settings, arguments)


def override(settings: Settings, values: Mapping[str, Any], source: str = "") -> Settings:
    """A value of None leaves the setting as it is."""
    for name in values.keys() - Settings.model_fields.keys():
        near = difflib.get_close_matches(name, Settings.model_fields, n=1)
        raise InputError(f"{source}there is no setting {name!r}." + "".join(f" Did you mean {n!r}?" for n in near))
    if (world := values.get("world")) is not None:
        if values.get("environment") is not None:
            raise InputError(f"{source}Give an --environment or a --world, not both: they are one setting.")
        values = {**values, "environment": world, "world": None}
    given_before = {name: getattr(settings, name) for name in settings.model_fields_set}
    try:
        return Settings.model_validate(given_before | {k: v for k, v in values.items() if v is not None})
    except ValidationError as error:
        first = error.errors()[0]
        name, reason = str(first["loc"][0]), first["msg"].removeprefix("Value error, ")
        if name == "models" and first["loc"][1:]:  # An entry may hold a key by mistake, so no value is shown.
            unknown = f"An entry takes only {', '.join(Provider.model_fields)}"
            reason = unknown if first["type"] == "extra_forbidden" else reason
            raise InputError(f"{source}{'.'.join(map(str, first['loc']))}: {reason}.") from None
        given = "this" if name in ("api_key", "models") else f"{values[name]!r:.80}"
        raise InputError(f"{source}{name} cannot be {given}: {reason[0].lower()}{reason[1:]}.") from error


def warn_of_typos() -> None:
    """Other programs may use the prefix too, so only a near miss is worth a word."""
    known = list(map(str.upper, Settings.model_fields))
    for name in (variable.removeprefix("EXPEL_") for variable in os.environ if variable.startswith("EXPEL_")):
        for near in difflib.get_close_matches(name, known, n=1, cutoff=0.8) if name not in known else ():
            log.warning("EXPEL_%s is no setting. Did you mean EXPEL_%s?", name, near)


def read_config(path: Path) -> dict[str, Any]:
    return _anchored(read_toml(path), path)


def _suite_settings(path: Path) -> dict[str, Any]:
    """A suite may come from anyone, so it cannot say where the key or the data goes, or lower the sandbox."""
    given = _anchored(read_suite(path).settings, path)
    if barred := given.keys() & _NOT_FOR_SUITES:
        raise InputError(f"{path}: a suite cannot set {min(barred)}. Give it as an option, or in expel.toml.")
    return given


def _anchored(table: Mapping[str, Any], path: Path) -> dict[str, Any]:
    """Paths in a file start from the file's folder."""

    def anchored(name: str, value: Any) -> Any:
        if name == "tools" and isinstance(value, list | str):
            return [anchored("agent", tool) for tool in (value.split(",") if isinstance(value, str) else value)]
        if name == "evaluator":
            return [[anchored("agent", one) for one in group] for group in alternatives(value)]
        if not isinstance(value, str):
            return value
        if name == "critic_tool" and value.startswith("search:"):
            return "search:" + str(anchored("agent", value.removeprefix("search:")))
        is_path = name in _PATHS or (name in _FILES and re.match(_FILES[name], value))
        return str(path.parent / Path(value.strip()).expanduser()) if is_path else value

    return {name: anchored(name, value) for name, value in table.items()}
