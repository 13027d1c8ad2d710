"""As much of Rust's syntax as it takes to cut source into its top-level items. Any text is accepted."""

import re
from collections.abc import Iterator
from dataclasses import dataclass

_COMMENT_OR_LITERAL = re.compile(
    r"""//[^\n]*|/\*|\b[bc]?r(?P<hashes>\#*)".*?(?:"(?P=hashes)|\Z)|"(?:[^"\\]|\\.)*"?|'(?:[^'\\]|\\.[^'\n]{0,8})'""",
    re.DOTALL,
)
_COMMENT_EDGE = re.compile(r"/\*|\*/")
_HEAD = re.compile(
    r"""\s*+(?P<attributes>(?>(?:\#\[[^\]]*\]\s*)*))(?:pub\b\s*(?:\([^)]*\)\s*)?)?
    (?:(?:const|async|unsafe|extern(?:\s*"+)?)\s+(?=fn|async|unsafe|extern|impl|trait))*
    (?P<kind>(?:fn|struct|enum|union|trait|impl|mod|use|const|static|type|extern)\b|macro_rules!|\#!)?
    \s*(?:mut\s+)?(?P<name>\w*)""",
    re.VERBOSE,
)
_ENDS_WITH_A_SEMICOLON = ("use", "const", "static", "type")


@dataclass(frozen=True)
class Item:
    text: str
    """With the comments and attributes before it."""
    bare: str
    """The same text, `masked`."""
    kind: str | None
    """Its keyword, such as `fn`, or `#!` for an attribute of the whole file. None for a statement."""
    name: str
    attributes: str


def masked(source: str) -> str:
    """Text of the same length, in which a comment is all spaces and a string or a character is all quotation marks."""
    pieces, done = [], 0
    while found := _COMMENT_OR_LITERAL.search(source, done):
        end = _end_of_comment(source, found.start()) if found[0] == "/*" else found.end()
        pieces += [source[done : found.start()], (" " if found[0].startswith("/") else '"') * (end - found.start())]
        done = end
    return "".join([*pieces, source[done:]])


def marks(bare: str) -> Iterator[tuple[int, int]]:
    """The end of each bracket and semicolon in masked text, and how many brackets are open there."""
    depth = 0
    for mark in re.finditer(r"[][(){};]", bare):
        depth += (mark[0] in "([{") - (mark[0] in ")]}")
        yield mark.end(), depth


def items(source: str) -> list[Item]:
    """In order. The last one may be unfinished."""
    bare, found, start = masked(source), [], 0
    for end, depth in marks(bare):
        if depth == 0 and _is_whole(item := _item(source[start:end], bare[start:end])):
            found.append(item)
            start = end
    return [*found, _item(source[start:], bare[start:])] if bare[start:].strip() else found


def _item(text: str, bare: str) -> Item:
    head = _HEAD.match(bare)
    assert head is not None
    return Item(text, bare, head["kind"], head["name"], "".join(head["attributes"].split()))


def _is_whole(item: Item) -> bool:
    endings = "]" if item.kind == "#!" else ";" if item.kind in _ENDS_WITH_A_SEMICOLON else ";}"
    return item.bare[-1] in endings


def _end_of_comment(source: str, start: int) -> int:
    """Block comments nest."""
    depth = 0
    for edge in _COMMENT_EDGE.finditer(source, start):
        depth += 1 if edge[0] == "/*" else -1
        if not depth:
            return edge.end()
    return len(source)
