"""What Claude Code and Codex write into a turn of the user or a result of a tool, though neither said it."""

import re

_TAGS = (
    "system-reminder|task-notification|local-command-(?:caveat|stdout|stderr)|ide_opened_file|ide_selection"
    "|environment_context|user_instructions|turn_aborted|subagent_notification"
)
_OPENING = re.compile(rf"<({_TAGS})>|^# AGENTS\.md instructions\b.*\s*<(INSTRUCTIONS)>", re.MULTILINE)


def split(text: str) -> tuple[list[str], str]:
    """Each block of boilerplate, and the rest. A block begins a line or ends the text, unlike a mention of its tag."""
    blocks, rest, kept, at, end = [], [], 0, 0, len(text.rstrip())
    closes: dict[str, int | None] = {}
    while found := _OPENING.search(text, at):
        tag, start, at = found[1] or found[2], found.start(), found.end()
        if (close := closes.get(tag, 0)) is not None and close <= at:
            close = closes[tag] = _end_of(tag, text, at)
        if close and (start == kept or text[start - 1] == "\n" or close == end):
            blocks.append(text[start:close])
            rest.append(text[kept:start])
            kept = at = close
    return blocks, "\n".join(filter(None, map(str.strip, [*rest, text[kept:]]))) if blocks else text


def _end_of(tag: str, text: str, start: int) -> int | None:
    """A block of several lines closes at the start or the end of one, since the file inside it may name the tag."""
    closing = rf"(?m)^</{tag}>|</{tag}>(?=\s*?$)" if text.startswith(("\n", "\r\n"), start) else f"</{tag}>"
    found = re.compile(closing).search(text, start)
    return found.end() if found else None
