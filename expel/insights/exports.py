"""Writes the insight list as JSON, CSV, Markdown, or a marked block inside an agent's instruction file."""

import csv
import io
import json
import re
from collections.abc import Sequence
from pathlib import Path
from typing import Literal

from expel.core.errors import InputError
from expel.insights.markdown import as_item
from expel.insights.status import InsightStatus
from expel.io.writing import atomic_write

Format = Literal["json", "csv", "markdown", "block"]

_BEGIN, _END = "<!-- expel:begin -->", "<!-- expel:end -->"
_BY_SUFFIX: dict[str, Format] = {".json": "json", ".csv": "csv", ".md": "markdown"}
AGENT_FILES = ("agents.md", "claude.md", "claude.local.md")
_FORMULA = r"'*[=+\-@\t\r\uff1d\uff0b\uff0d\uff20]"
_FENCED = re.compile(r"(?ms)^ {0,3}(```|~~~).*?^ {0,3}\1")


def render(insights: Sequence[InsightStatus], form: Format) -> str:
    """A block goes into prompts, so it holds only what fits the token budget, and nothing with a trigger."""
    if form == "json":
        return json.dumps([i.model_dump(mode="json") for i in insights], indent=2, ensure_ascii=False) + "\n"
    insights = [insight.replace(text=insight.text.replace("\0", "")) for insight in insights]
    if form == "csv":
        return _table(insights)
    if form == "markdown":
        return "".join(f"{as_item(insight.described)}\n" for insight in insights)
    notice = "`expel insights export` rewrites this block. Change the list with `expel insights`."
    return as_block([as_item(insight.described) for insight in insights if _in_block(insight)], notice)


def as_block(items: Sequence[str], notice: str) -> str:
    lines = [_BEGIN, f"<!-- {notice} -->", "## Lessons from earlier tasks", "", *items, _END, ""]
    return "\n".join(lines).replace("\0", "")


def write_insights(insights: Sequence[InsightStatus], path: Path, form: Format | None, *, replace: bool) -> int:
    with atomic_write(path) as file:
        old = path.read_bytes() if path.is_file() else None
        form = form or _form_of(path, old)
        text = render(insights, form)
        if form == "block":
            file.write(with_block(old or b"", text, path))
        elif old is not None and not replace:
            raise InputError(f"{path} exists. Use --force to replace it, or --format block to add the list to it.")
        else:  # Without the mark, Excel misreads UTF-8.
            file.write(text.encode("utf-8-sig" if form == "csv" and not text.isascii() else "utf-8"))
    return sum(form != "block" or _in_block(insight) for insight in insights)


def marked_block(text: str, path: Path) -> slice | None:
    """Where our block stands, its marks included. A mark counts only on a line of its own, outside code."""
    marks = list(
        re.finditer(
            rf"(?m)(?:^|(?<=\A\ufeff))(?:{_BEGIN}|{_END})(?=[ \t]*\r?$)",
            _FENCED.sub(lambda code: " " * len(code[0]), text),
        )
    )
    if marks and [mark[0] for mark in marks] != [_BEGIN, _END]:
        raise InputError(f"{path} must hold {_BEGIN} and then {_END}, once each, or neither. Mend it by hand.")
    return slice(marks[0].start(), marks[1].end()) if marks else None


def from_cell(cell: str) -> str:
    return re.sub(rf"^'(?={_FORMULA})", "", cell)


def _in_block(insight: InsightStatus) -> bool:
    return not (insight.left_out or insight.trigger)


def _as_cell(text: str) -> str:
    return f"'{text}" if re.match(_FORMULA, text) else text


def _table(insights: Sequence[InsightStatus]) -> str:
    """Every text is quoted, so that a spreadsheet which splits at semicolons finds no formula either."""
    stream = io.StringIO()
    writer = csv.writer(stream, quoting=csv.QUOTE_NONNUMERIC, lineterminator="\n")
    placed = any(insight.occasion for insight in insights)
    stream.write(f"id,text,count,pinned,effect,low,high,verdict{',trigger,part' * placed}\n")
    for insight in insights:
        measured: list[object] = [""] * 4
        if effect := insight.effect:
            measured = [round(value, 4) for value in (effect.effect, *effect.interval)]
            measured.append("stale" if effect.stale else effect.verdict)
        occasion = [insight.trigger.model_dump_json() if insight.trigger else "", _as_cell(insight.part)] * placed
        listed = [insight.id, _as_cell(insight.text), insight.count, str(insight.pinned).lower()]
        writer.writerow([*listed, *measured, *occasion])
    return stream.getvalue()


def _form_of(path: Path, old: bytes | None) -> Format:
    if path.name.lower() in AGENT_FILES or re.search(f"(?m)^{_BEGIN}".encode(), old or b""):
        return "block"
    if path.suffix.lower() not in _BY_SUFFIX:
        raise InputError(f"{path}: the name must end in .json, .csv or .md. Or give --format.")
    return _BY_SUFFIX[path.suffix.lower()]


def with_block(old: bytes, block: str, path: Path) -> bytes:
    """Every byte outside the block stays as it is."""
    try:
        text = old.decode("utf-8")
    except UnicodeDecodeError as error:
        raise InputError(f"{path} is not UTF-8, so the list cannot be added to it. Save it as UTF-8.") from error
    newline = "\r\n" if "\r\n" in text else "\n"
    block = block.replace("\n", newline)
    if place := marked_block(text, path):
        return (text[: place.start] + block.rstrip() + text[place.stop :]).encode()
    gap = "" if not text or text.endswith(newline * 2) else newline if text.endswith("\n") else newline * 2
    return (text + gap + block).encode()
