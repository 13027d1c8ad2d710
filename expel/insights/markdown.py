"""Insights as Markdown: one as an item that does nothing, and the whole rules of a document such as AGENTS.md."""

import re
import textwrap
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cache
from itertools import zip_longest
from typing import TYPE_CHECKING

from expel.core.text import one_line
from expel.insights.wording import completes, is_rule, qualifies, without_lead_in

if TYPE_CHECKING:
    from markdown_it import MarkdownIt
    from markdown_it.tree import SyntaxTreeNode as Node

_LIVE_ELSEWHERE = re.compile(r"[\[`]|<[A-Za-z/!?]|@\S|://|www\.|\$.*\$", re.IGNORECASE)
"""Plain to CommonMark by itself. But a link may be defined further down, GitHub links bare addresses and draws
formulas, and an instruction file pulls in another with an @."""
_ESCAPED = re.compile(r"(?<!\\)(\\++)(<(?=[A-Za-z/!?])|\[(?=[^\]]*\]\()|@)|(?<!`)(`++).*?(?<!`)\3(?!`)")
_FRONT_MATTER = re.compile(r"(?s)\A---[ \t]*\n\w[\w-]*:.*?\n---[ \t]*$", re.MULTILINE)
_LISTS = ("bullet_list", "ordered_list")
_CODE = ("fence", "code_block")
_SHELLS = ("", "sh", "bash", "zsh", "shell", "console", "powershell")


@dataclass(frozen=True)
class Passage:
    line: int
    text: str
    is_rule: bool


def as_item(text: str) -> str:
    """Text that Markdown would act on or alter goes into a code span, where no character needs an escape."""
    tokens = _parser().parse(item := f"- {(text := one_line(text))}")
    inline = tokens[3].children if len(tokens) == 7 and tokens[3].content == text else None
    if inline and all(
        (token.type == "code_inline" and len(token.markup) == 1)
        or (token.type == "text" and not _LIVE_ELSEWHERE.search(token.content))
        for token in inline
    ):
        return item
    ticks = "`" * (max(map(len, re.findall("`+", text)), default=1) + 1)
    return f"- {ticks} {text} {ticks}"


def passages(markdown: str, *, for_an_agent: bool) -> list[Passage]:
    """All but the headings and comments, in order.

    In a plain list of insights, even a terse item is a rule. A file with sections, or one that was written
    `for_an_agent`, also has lists of files, links and names.
    """
    from markdown_it.tree import SyntaxTreeNode

    markdown = _FRONT_MATTER.sub(lambda found: "\n" * found[0].count("\n"), markdown.replace("\r\n", "\n"))
    markdown = re.sub(r"(?m)^([ \t]*)•[ \t]", r"\1- ", textwrap.dedent(markdown))
    blocks = SyntaxTreeNode(_parser().parse(markdown)).children
    headings = sum(block.type == "heading" for block in blocks)
    is_list = all(block.type in _LISTS for block in blocks) or (not for_an_agent and headings < 2)
    return list(_passages(blocks, is_list))


@cache
def _parser() -> "MarkdownIt":
    from markdown_it import MarkdownIt

    return MarkdownIt("commonmark").enable(["table", "strikethrough"]).disable("text_join")


def _passages(blocks: Sequence["Node"], is_list: bool) -> Iterator[Passage]:
    """A heading such as "Never" goes before each rule below it, which would say the opposite without it."""
    headings: dict[str, str] = {}
    for block, follower in _paired(blocks):
        if block.type == "heading":
            headings = {tag: text for tag, text in headings.items() if tag < block.tag} | {block.tag: _text(block)}
            continue
        lead = "".join(f"{text.rstrip(':')}: " for text in headings.values() if qualifies(text))
        if block.type == "blockquote":
            yield from _passages(block.children, is_list)
        elif block.type in _LISTS:
            yield from _items(block, lead, is_list)
        elif block.type == "paragraph":
            yield from _prose(block, follower, lead, is_list)
        elif text := re.sub(r"<!--.*?-->", "", _text(block)).strip():
            yield Passage(_line(block), text, is_rule=False)


def _paired(blocks: Sequence["Node"]) -> Iterator[tuple["Node", "Node | None"]]:
    """Each with the list or the short command that it leads in to, which then does not come by itself."""
    taken = None
    for block, after in zip_longest(blocks, blocks[1:]):
        if block is taken:
            continue
        text = _text(block) if block.type == "paragraph" else ""
        is_listed = after and after.type in _LISTS and (_leads_in(text) or (len(text.split()) < 4 and qualifies(text)))
        taken = after if is_listed or (after and _is_command(after) and _leads_in(text)) else None
        yield block, taken


def _leads_in(text: str) -> bool:
    return bool(without_lead_in(text)[1])


def _prose(paragraph: "Node", follower: "Node | None", lead: str, is_list: bool) -> Iterator[Passage]:
    line, text = _line(paragraph), re.sub(r"^\[![A-Z]+\] *", "", _text(paragraph))
    if follower and follower.type in _LISTS:
        before, opening = without_lead_in(text := text if _leads_in(text) else f"{text}:")
        needed = completes(opening)
        items = list(_items(follower, lead + f"{opening} " * needed, is_list, judged_alone=True))
        is_steps = follower.type == "ordered_list" and not is_list
        if needed and (is_steps or not all(item.is_rule for item in items)):
            yield Passage(line, f"{lead}{text} {_text(follower)}", is_rule=True)
            yield from _left_out(follower)
            return
        yield from [Passage(line, lead + before, is_rule(before, listed=False))] if before else []
        yield from [] if needed else [Passage(line, opening, is_rule=False)]
        yield from items
    else:
        yield from _judged(line, lead, f"{text} {_text(follower)}" if follower else text, listed=False)


def _items(listed: "Node", lead: str, is_list: bool, *, judged_alone: bool = False) -> Iterator[Passage]:
    """An item takes in all that is nested in it, but for long code and tables."""
    for item in (item for item in listed.children if item.children):
        line, text = _line(item), re.sub(r"^\[[ xX]\] ", "", _own_text(item))
        inline = item.children[0].children[0].children if item.children[0].type == "paragraph" else []
        if len(item.children) == len(inline) == 1 and inline[0].type == "code_inline" and inline[0].markup[1:]:
            yield Passage(line, lead + inline[0].content, is_rule=True)  # As `as_item` wrote it.
        elif is_list or (lead and not judged_alone and not text.endswith(":")):
            only_a_link = len(item.children) == 1 and all(node.type in ("link", "image") for node in inline)
            yield Passage(line, lead + _unescaped(text), is_rule=bool(text) and not (inline and only_a_link))
        else:
            yield from _judged(line, lead, _unescaped(text), listed=True)
        yield from _left_out(item)


def _left_out(node: "Node") -> list[Passage]:
    return [Passage(_line(inner), _text(inner), is_rule=False) for inner in node.walk() if _is_bulky(inner)]


def _judged(line: int, lead: str, text: str, *, listed: bool) -> Iterator[Passage]:
    """A last sentence that leads in to something which is not read is no part of the rule."""
    whole, dangling = without_lead_in(text)
    yield from [Passage(line, lead + whole, is_rule(whole, listed=listed))] if whole else []
    yield from [Passage(line, dangling, is_rule=False)] if dangling else []


def _text(node: "Node") -> str:
    """As it was written, on one line."""
    if _is_command(node):
        return ", ".join(f"`{line.strip()}`" for line in node.content.splitlines() if line.strip())
    if node.type in _LISTS:
        return " ".join(f"{item.info}{item.markup} {_own_text(item)}" for item in node.children)
    if node.type in ("inline", "html_block", *_CODE):
        return one_line(node.content)
    return " ".join(map(_text, node.children))


def _own_text(item: "Node") -> str:
    return " ".join(_text(child) for child in item.children if not _is_bulky(child))


def _is_command(node: "Node") -> bool:
    """Whether it is code that reads as well on one line: a few shell commands, or a single line of anything."""
    if node.type not in _CODE or re.search(r"(?m)^[ \t#]|[`\\]$|`", node.content):
        return False
    return node.content.strip().count("\n") < (6 if node.info.strip() in _SHELLS else 1)


def _is_bulky(node: "Node") -> bool:
    return node.type == "table" or (node.type in _CODE and not _is_command(node))


def _line(node: "Node") -> int:
    return node.map[0] + 1 if node.map else 0


def _unescaped(text: str) -> str:
    """Outside code spans, a backslash only keeps a tag, a link or an @ from acting."""
    return _ESCAPED.sub(lambda m: m[1][: len(m[1]) // 2] + m[2] if m[1] and len(m[1]) % 2 else m[0], text)
