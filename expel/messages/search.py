"""What a search reads of a trajectory, and how it compares text."""

import re
import unicodedata
from collections.abc import Iterator, Mapping
from typing import Any

_MOST_TERMS = 32
_QUOTES = str.maketrans("\u201c\u201d\u201e\u00ab\u00bb\u2018\u2019\0", '"""""' + "'' ")
"""Quotes become plain, and NUL a space, since SQLite's patterns stop there."""
_BY_FREQUENCY = " etaoinsrhldcumfpgwyb.,"
_ESCAPES = re.compile(r"(?:\\u[0-9a-fA-F]{4})+")


def readable(text: str) -> str:
    """With the characters that JSON's escapes stand for, as in a tool's result."""
    text = _ESCAPES.sub(lambda run: bytes.fromhex(run[0].replace("\\u", "")).decode("utf-16-be", "replace"), text)
    return unicodedata.normalize("NFC", text)


def folded(text: str) -> str:
    return readable(text).translate(_QUOTES).casefold()


def terms(query: str) -> list[str]:
    """Its words and its quoted phrases."""
    return [phrase or word for phrase, word in re.findall(r'"([^"]+)"|(\S+)', folded(query))[:_MOST_TERMS]]


def sieve(term: str) -> str:
    """A GLOB pattern that every text with the term matches. It starts at a rare letter, which SQLite finds quickly."""
    start = max(range(len(term)), key=lambda at: term[at].isascii() * (_BY_FREQUENCY + term[at]).index(term[at]))
    return "*" + re.sub(r"[*?[]", r"[\g<0>]", term[start:][:20]) + "*"


def texts_of(trajectory: Mapping[str, Any]) -> Iterator[tuple[str, str]]:
    """From a trajectory's JSON, each text with the name of its place."""
    task, attempt, verdict = trajectory["task"], trajectory["attempt"], trajectory["verdict"] or {}
    places = {
        "Task": task["instruction"],
        "Answer": attempt["answer"],
        "Steps": [[step[name] for name in ("thought", "action", "observation")] for step in attempt["steps"]],
        "Drafts": [[one["answer"], one["feedback"], one["reflection"]] for one in attempt.get("drafts", ())],
        "Feedback": [one.get("feedback") for one in (verdict, *trajectory.get("earlier_verdicts", ()))],
        "Reflection": trajectory["reflection"],
        "Expected": task["expected"],
        "Metadata": task["metadata"],
        "State": attempt.get("state"),
        "System prompt": attempt.get("system"),
        "Tools": attempt.get("tools"),
        "Id": [task["id"], trajectory["id"]],
    }
    return ((place, text) for place, value in places.items() for text in _leaves(value) if text)


def match(trajectory: Mapping[str, Any], query: str, margin: int = 60) -> tuple[str, str, str, str] | None:
    """The place where a term first stands, and the text before it, of it and after it."""
    for term in sorted(terms(query), key=len, reverse=True):
        for place, stored in texts_of(trajectory):
            if (at := folded(stored).find(term)) >= 0:
                text = readable(stored)
                origins = [number for number, letter in enumerate(text[: at + len(term)]) for _ in letter.casefold()]
                start, end = origins[at], origins[at + len(term) - 1] + 1
                before = "\u2026" * (start > margin) + text[max(0, start - margin) : start]
                return place, before, text[start:end], text[end : end + margin] + "\u2026" * (len(text) > end + margin)
    return None


def _leaves(value: Any) -> Iterator[str]:
    if isinstance(value, dict | list | tuple):
        for item in value.items() if isinstance(value, dict) else value:
            yield from _leaves(item)
    elif value is not None:
        yield str(value)
