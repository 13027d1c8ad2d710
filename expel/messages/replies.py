"""Reading a model's reply: its words without its reasoning, its verdict, and its list of answers."""

import ast
import json
import re
from contextlib import suppress

_REASONING = re.compile(
    r"<(think|thinking|reasoning)>.*?(?:</\1>|\Z)|(?-i:\[THINK\].*?(?:\[/THINK\]|\Z))", re.DOTALL | re.IGNORECASE
)
_UNOPENED_REASONING = re.compile(r"\A.*(?:</(?:think|thinking|reasoning)>|\[/THINK\])", re.DOTALL | re.IGNORECASE)
_QUOTED = r"""(?:")(?:[^"\\]|\\.)*+"|'(?:[^'\\]|\\.)*+(?:')"""


def listed_texts(text: str) -> list[str]:
    """The items of a list of texts, as JSON, Python or NumPy writes one. Empty for anything else."""
    if not re.fullmatch(rf"\s*\[(?>(?:\s*(?:{_QUOTED})\s*,?)+)\s*\]\s*", text):
        return []
    with suppress(ValueError, SyntaxError):
        return [json.loads(one) if one[0] == '"' else ast.literal_eval(one) for one in re.findall(_QUOTED, text)]
    return []


def without_reasoning(reply: str) -> str:
    """Drops `<think>` blocks and Mistral's `[THINK]`, also one never closed and one that the chat template opened."""
    return _UNOPENED_REASONING.sub("", _REASONING.sub("", reply)).strip()


def verdict_in(reply: str, *words: str) -> tuple[str | None, str]:
    """The word of the last `Verdict: word` that ends a line, and the reply without it. Quoted lines have none."""
    line = re.compile(
        rf"(?:^[^\w>\n]*|(?<=[.!] )\**)verdict[\W_]*({'|'.join(words)})[^\w\n]*$", re.IGNORECASE | re.MULTILINE
    )
    own = re.sub(r"(?m)^\s*>.*", "", reply)
    return next(map(str.lower, reversed(line.findall(own))), None), line.sub("", reply).strip()
