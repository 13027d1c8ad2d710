"""Tables and text for a terminal. Stored text stays data: no markup, no control characters."""

import re
from collections.abc import Iterable, Sequence

from rich import box
from rich.table import Table
from rich.text import Text

from expel.core.insights import Insight, Operation
from expel.core.text import one_line

_CONTROL = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]")


def plain(text: object, style: str = "") -> Text:
    return Text(_CONTROL.sub("\N{REPLACEMENT CHARACTER}", str(text).replace("\r\n", "\n")), style=style)


def brief(text: str | None, width: int) -> str:
    text = one_line(text or "")
    return text if len(text) <= width else text[: width - 1] + "…"


def table(headers: Sequence[str], rows: Iterable[Sequence[object]]) -> Table:
    """A header that starts with `>` is aligned right. Only one that starts with `~` may wrap."""
    titled = any(header.lstrip(">~") for header in headers)
    grid = Table(box=box.SIMPLE_HEAD, show_header=titled, show_edge=False, pad_edge=False, collapse_padding=True)
    for header in headers:
        right, wraps = header.startswith(">"), header.startswith("~")
        grid.add_column(header.lstrip(">~"), justify="right" if right else "left", no_wrap=not wraps, overflow="fold")
    for row in rows:
        grid.add_row(*(cell if isinstance(cell, Text) else plain(cell) for cell in row))
    return grid


def describe(operation: Operation) -> Text:
    if operation.rejected:
        return plain(f"{operation} (rejected: {operation.rejected})", "dim")
    return plain(f"{operation} (held for review: {operation.held})", "yellow") if operation.held else plain(operation)


def state_of(insight: Insight) -> str:
    return f"count {insight.count}{', pinned' if insight.pinned else ''}" if insight.count else "removed"
