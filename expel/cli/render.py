"""Tables and text for a terminal. Stored text stays data: no markup, no control characters."""

import re
from collections.abc import Iterable, Sequence

from rich import box
from rich.console import RenderableType
from rich.table import Table
from rich.text import Text

from expel.core.text import one_line
from expel.evidence.comparison import Comparison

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


def comparison_view(comparison: Comparison) -> list[RenderableType]:
    first = next(iter(comparison.arms))
    rows = []
    for name, arm in comparison.arms.items():
        low, high = (f"{100 * limit:+.0f}" for limit in arm.interval)
        against = (
            f"{100 * arm.difference:+.0f}",
            f"{low} to {high}",
            f"{arm.p_value:.2g}",
            f"{arm.fixed}/{arm.broken}",
        )
        blank = name == first or not arm.total
        rows.append((name, f"{arm.solved}/{arm.total}", *(("",) * 4 if blank else against), f"{arm.usage.tokens:,}"))
    headers = ("Arm", ">Solved", ">Points", ">95% interval", ">p", ">Fixed/broken", ">Tokens")
    colour = {"helps": "green", "hurts": "red", "inconclusive": "yellow"}[comparison.verdict]
    paid = f"Paid now: {comparison.usage}."
    if sum(arm.usage.calls for arm in comparison.arms.values()) > comparison.calls:
        paid += " Other replies came from the journal; a new --seed asks again."
    lines = [*comparison.notes, paid, *comparison.troubles()]
    return [table(headers, rows), "", plain(comparison.conclusion(), f"bold {colour}"), *lines]
