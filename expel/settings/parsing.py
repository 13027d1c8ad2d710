"""Reads the values of settings as people write them."""

import json
import re
from collections.abc import Sequence
from typing import Any

from expel.core.text import well_formed


def listed(value: Any) -> Any:
    return [item.strip() for item in value.split(",") if item.strip()] if isinstance(value, str) else value


def joined(value: Any) -> Any:
    return ",".join(map(str, value)) if isinstance(value, list | tuple) else value


def json_object(value: Any) -> Any:
    try:
        return json.loads(value) if isinstance(value, str) else value
    except (ValueError, RecursionError) as error:
        raise ValueError('write it as JSON, in single quotes in a shell: \'{"name": "value"}\'') from error


def request_fields(fields: dict[str, Any]) -> dict[str, Any]:
    for name in fields.keys() & {"model", "messages", "tools", "stream"}:
        raise ValueError(f"expel sets the field {name} itself")
    return fields


def variable_name(name: str) -> str:
    if not re.fullmatch(r"[A-Za-z_]\w{0,63}", name):
        raise ValueError("give the name of the variable that holds the key, not the key")
    return name


def alternatives(value: Any) -> list[Sequence[Any]]:
    """`a,b|c` is a and either of b and c. So is `["a", ["b", "c"]]`."""

    def either(item: Any) -> Sequence[Any]:
        names = [name.strip() for name in item.split("|")] if isinstance(item, str) else item
        return names if isinstance(names, list | tuple) else [names]

    return list(map(either, listed(value) if isinstance(value, str | list | tuple) else [value]))


def distinct(items: tuple[Any, ...]) -> tuple[Any, ...]:
    if len(set(items)) < len(items):
        raise ValueError("an item is given twice")
    return items


def patterns(value: Any) -> Any:
    """One or several. They are not split at commas, which a pattern may hold."""
    try:
        return [
            re.compile(v) if isinstance(v, str) else v for v in (value if isinstance(value, list | tuple) else [value])
        ]
    except re.error as error:
        raise ValueError(f"it is no regular expression ({error})") from error


def http_url(value: str | None) -> str | None:
    if value is not None and not value.startswith(("http://", "https://")):
        raise ValueError("it must start with http:// or https://")
    return value


def dask_address(value: str | None) -> str | None:
    if value is not None and not re.fullmatch(r"((tcp|tls|wss?)://)?[\w.:\[\]-]+:\d{1,5}", value):
        raise ValueError("write it as tcp://HOST:PORT")
    return value


def prices(value: Any) -> Any:
    """`IN/OUT` is for every model, `MODEL=IN/OUT` for one."""
    if not isinstance(value, str):
        return value
    entries = (entry.rpartition("=") for entry in listed(value))
    by_model = {model or "*": price.split("/") for model, _, price in entries}
    if any(len(price) != 2 for price in by_model.values()):
        raise ValueError("write IN/OUT in dollars per million tokens, such as 0.4/1.6")
    return by_model


def scope_name(name: str) -> str:
    """An empty name is most likely a tenant's id that was forgotten, so it must not mean no scope."""
    if not name.strip() or len(name) > 500 or well_formed(name) != name or "\0" in name:
        raise ValueError("a scope's name is text of 1 to 500 characters")
    return name
