"""Insight lists as JSON and Markdown."""

import json
import re
from collections.abc import Iterable
from pathlib import Path

from expel.core.errors import InputError
from expel.core.insights import Insight
from expel.core.text import canonical, one_line
from expel.learning.votes import NEW_COUNT
from expel.tasks.rows import parse_json, read_text

_ITEM = re.compile(r"(?P<indent>\s*)(?:[-*+•]|\d+[.)])\s+(?P<text>.*)")
_RULE = re.compile(r"\s*(?:[-*_]\s*){3,}")


def read_insights(path: Path) -> list[Insight]:
    """The insights have no ids yet. A count that is not given is that of a new insight."""
    text = read_text(path)
    is_json = path.suffix.lower() == ".json" or re.match(r'\s*\[\s*["{\]]', text)
    entries = parse_json(text, path) if is_json else _list_items(text)
    if not isinstance(entries, list):
        raise InputError(f'{path} should hold a list, such as [{{"text": "Check units.", "count": 3}}].')
    if not entries and not is_json:
        raise InputError(f"{path} holds no list. Start each insight's line with '- '.")
    return [_insight(entry, f"{path}, entry {number}") for number, entry in enumerate(entries, 1)]


def as_json(insights: Iterable[Insight]) -> str:
    return json.dumps([insight.model_dump() for insight in insights], indent=2, ensure_ascii=False) + "\n"


def as_markdown(insights: Iterable[Insight]) -> str:
    return "".join(f"- {insight.text}\n" for insight in insights)


def _list_items(markdown: str) -> list[str]:
    """An item takes in the lines right below it and its nested items. Headings, code and other prose are left."""
    items: list[str] = []
    depth = None
    for line in re.sub(r"(?ms)^\s*```.*?^\s*```", "", markdown).expandtabs(4).splitlines():
        item = _ITEM.fullmatch(line)
        if not line.strip() or line.startswith(("#", "<!--")) or _RULE.fullmatch(line):
            depth = None
        elif item and (depth is None or len(item["indent"]) < depth + 2):
            items.append(item["text"])
            depth = len(item["indent"])
        elif depth is not None:
            items[-1] += f" {line}"
    return [item for item in items if item.strip()]


def _insight(entry: object, where: str) -> Insight:
    fields = {name.lower(): value for name, value in entry.items()} if isinstance(entry, dict) else {"text": entry}
    text, count, pinned = fields.get("text"), str(fields.get("count", NEW_COUNT)), fields.get("pinned", False)
    if not isinstance(text, str) or not canonical(text):
        raise InputError(f"{where}: 'text' is missing or empty.")
    if not re.fullmatch(r"[1-9][0-9]{0,8}(\.0+)?", count):
        raise InputError(f"{where}: 'count' must be a whole number from 1, not {count}.")
    if not isinstance(pinned, bool):
        raise InputError(f"{where}: 'pinned' must be true or false, not {pinned!r}.")
    return Insight(id="", text=one_line(text), count=int(float(count)), pinned=pinned)
