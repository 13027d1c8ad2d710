"""Finding model-written code in a reply. Apart from `fenced_blocks`, the functions here are for Python."""

import ast
import re
import textwrap
import warnings
from collections.abc import Sequence

LINE_START = r"^[ \t]*(?:[-*] |\d+[.)] )?`?"
"""What a model may put before an assertion in a list."""
LONGEST_ASSERTION = 12
"""In lines."""
_FENCED = re.compile(r"^[ \t]*```+[ \t]*(?P<language>[\w+-]*)[^\n]*\n(?P<code>.*?)(?:^[ \t]*```|\Z)", re.M | re.S)
_DEFINES = re.compile(r"^\s*(?:async def|def|class) (?![Tt]est)\w", re.MULTILINE)
_RUN = "Python["


def fenced_blocks(reply: str, tags: Sequence[str]) -> list[str]:
    """Those with one of these tags, or with none. Without any, the whole reply.

    A block that breaks off, as in a reply that was cut off, counts only if there is no other.
    """
    fenced = [found for found in _FENCED.finditer(reply) if found["language"].lower() in ("", *tags)]
    return [found["code"].rstrip() for found in list(filter(_is_whole, fenced)) or fenced] or [reply]


def _is_whole(block: re.Match[str]) -> bool:
    """Whether its fence is closed, or else it ends by closing its last brace."""
    code = block["code"].rstrip()
    return block.end() > block.end("code") or (code.endswith("}") and code.count("{") == code.count("}"))


def code_in(reply: str) -> str:
    """The last fenced block that defines more than tests, or else the first; without a fence, the whole reply."""
    blocks = fenced_blocks(reply, ("py", "python", "python3"))
    return next((block for block in reversed(blocks) if _DEFINES.search(block)), blocks[0])


def parsed(code: str) -> ast.Module | None:
    """None if Python would not compile it. Nothing is run."""
    try:
        with warnings.catch_warnings(action="ignore"):
            compile(code, "<code>", "exec", dont_inherit=True)
            return ast.parse(code)
    except (SyntaxError, ValueError, RecursionError, MemoryError):
        return None


def completed(instruction: str, answer: str) -> str:
    """The program of an answer. If the instruction is a function's stub, that comes first, so a body is enough."""
    code, stub = code_in(answer), parsed(instruction)
    if not (stub and stub.body and isinstance(stub.body[-1], ast.FunctionDef)):
        return code
    name, written = stub.body[-1].name, parsed(code)
    defined = [node.name for node in written.body if isinstance(node, ast.FunctionDef)] if written else []
    if defined and not re.search(rf"\b{name}\b", code):  # The stub alone would return None, which explains nothing.
        indent = " " * stub.body[-1].body[0].col_offset
        return f"{instruction}\n{indent}raise NameError('the function must be named {name}')\n{code}"
    # A reply loses the indentation of its first line, and a model may leave out that of all.
    forms = [f"{instruction}\n{body}" for body in (code, f"    {code}", textwrap.indent(code, "    "))]
    return next((program for program in (*forms, code) if parsed(program)), forms[0])


def as_action(code: str) -> str:
    return f"{_RUN}\n{code}\n]"


def code_of_action(action: str) -> str | None:
    return action[len(_RUN) : -1].strip("\n") if action.startswith(_RUN) else None
