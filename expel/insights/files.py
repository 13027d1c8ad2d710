"""Reads insight lists from JSON, CSV and Markdown."""

import difflib
import logging
import re
from pathlib import Path

from pydantic import ValidationError

from expel.core.columns import FOOTER
from expel.core.errors import InputError
from expel.core.insights import Insight, Trigger
from expel.core.text import canonical, cut, one_line, plural
from expel.insights.exports import AGENT_FILES, from_cell, marked_block
from expel.insights.markdown import passages
from expel.insights.proposals import Proposal, with_occasion
from expel.insights.votes import NEW_COUNT, lesson_of, unworkable
from expel.io import limits
from expel.io.rows import TABLES, Row, kind_of, numbered, parse_json, read_rows
from expel.io.text import read_text

log = logging.getLogger(__name__)

_FIELDS = {"text", "count", "pinned", "trigger", "part"}
_SWITCHES = {"true": True, "yes": True, "1": True, "false": False, "no": False, "0": False, "": False}


def read_insights(path: Path) -> list[Insight]:
    """The insights have no ids yet. A count that is not given is that of a new insight."""
    rows = _table(path) if kind_of(path) in TABLES else _document(path)
    return [_insight(entry, where) for where, entry in rows]


def as_trigger(given: object, where: str) -> Trigger | None:
    try:
        return None if given is None else Trigger.model_validate(given)
    except ValidationError as error:
        raise InputError(
            f"{where} must have lists of phrases under the keys {', '.join(Trigger.model_fields)}, not {given!r:.120}."
        ) from error


def _table(path: Path) -> list[Row]:
    if not (rows := list(read_rows(path, lambda cells: "text" in (cell.strip().lower() for cell in cells)))):
        raise InputError(f"{path} holds no insights. It needs a header with the column text, and a row for each.")
    rows = [(where, {name: from_cell(cell) for name, cell in row.items() if cell.strip()}) for where, row in rows]
    while rows[1:] and FOOTER.fullmatch(first := next(iter(rows[-1][1].values()), "").strip()):
        log.warning("%s is skipped, because %r is no insight.", rows.pop()[0], first)
    return rows


def _document(path: Path) -> list[Row]:
    text = read_text(path, limits.RECORD_BYTES)
    if path.suffix.lower() != ".json" and not re.match(r'\s*\[\s*["{\]]', text):
        return _rules(text, path)
    if not isinstance(entries := parse_json(text, path), list):
        raise InputError(f'{path} should hold a list, such as [{{"text": "Check units.", "count": 3}}].')
    return list(numbered(entries, f"{path}, entry"))


def _rules(text: str, path: Path) -> list[Row]:
    """Of a file with our marked block, only the block is read."""
    if block := marked_block(text, path):
        if (text[: block.start] + text[block.stop :]).strip():
            log.warning("%s: only the block that expel wrote is read, and the text around it is skipped.", path)
        text = "\n" * text.count("\n", 0, block.start) + text[block]
    found = passages(text, for_an_agent=not block and path.name.lower() in AGENT_FILES)
    if skipped := [f"  line {one.line}: {cut(one.text, 70)}" for one in found if not one.is_rule]:
        count = plural(len(skipped), "passage")
        log.warning("%s: skipped %s that cannot stand alone as a rule:\n%s", path, count, "\n".join(skipped))
    if not (rules := [(f"{path}, line {one.line}", one.text) for one in found if one.is_rule]):
        raise InputError(f"{path} holds no list of rules. Start each insight's line with '- '.")
    return rules


def _insight(entry: object, where: str) -> Insight:
    fields = (
        {name.strip().lower(): value for name, value in entry.items()} if isinstance(entry, dict) else {"text": entry}
    )
    for name in fields.keys() - _FIELDS:
        for near in difflib.get_close_matches(name, _FIELDS - fields.keys(), n=1, cutoff=0.65):
            raise InputError(f"{where}: there is no field {name!r}. Did you mean {near!r}?")
    text, count = fields.get("text"), str(fields.get("count", NEW_COUNT)).strip()
    pinned = str(fields.get("pinned", False)).strip().lower()
    if not isinstance(text, str) or not canonical(text):
        raise InputError(f"{where}: 'text' is missing or empty.")
    if not re.fullmatch(r"[1-9][0-9]{0,8}(\.0+)?", count):
        raise InputError(f"{where}: 'count' must be a whole number from 1, not {count}.")
    if pinned not in _SWITCHES:
        raise InputError(f"{where}: 'pinned' must be true or false, not {fields['pinned']!r}.")
    if not isinstance(part := fields.get("part") or "", str):
        raise InputError(f"{where}: 'part' must be a name, not {part!r:.40}.")
    if isinstance(trigger := fields.get("trigger"), str) and trigger.lstrip().startswith("{"):  # From a table's cell.
        trigger = limits.load_json(trigger, f"{where}: 'trigger'")
    proposal = Proposal("ADD", None, one_line(text), as_trigger(trigger, f"{where}: 'trigger'"), part)
    lesson = lesson_of(proposal if isinstance(entry, dict) else with_occasion(proposal), None)
    if reason := unworkable(lesson.replace(trigger=lesson.trigger or proposal.trigger)):
        raise InputError(f"{where}: {reason}.")
    return Insight(id="", count=int(float(count)), pinned=_SWITCHES[pinned], **dict(lesson))
