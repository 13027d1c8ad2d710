"""Model-written Rust: finding it in a reply, and making a program of it and of its tests."""

import re
from collections.abc import Iterator, Sequence

from expel.messages.code import LINE_START, LONGEST_ASSERTION, fenced_blocks
from expel.sandbox.rust_syntax import Item, items, marks, masked

_FAILS = re.compile(r"\b(?:assert\w*|panic|unreachable)!\s*[(\[{](?!\s*true\s*[,)])|\.(?:unwrap|expect)\w*\(")


def code_in(reply: str) -> str:
    """The last fenced block that defines more than `main` and tests, or else the first; without a fence, the reply."""
    blocks = fenced_blocks(reply, ("rust", "rs"))
    defining = (block for block in reversed(blocks) if any(item.kind in ("fn", "impl") for item in _solution(block)))
    return next(defining, blocks[0])


def completed(instruction: str, answer: str) -> str:
    """The program of an answer, without its own `main` and tests. If the instruction is a stub, a body is enough."""
    code = code_in(answer)
    if not (stub := _stub(instruction)):
        return _joined(_solution(code))
    function, written = stub[-1], _solution(code)
    given = stub if function.bare.rstrip().endswith("}") else stub[:-1]
    if not _is_more_than_a_body(written, function):
        # A model that continues the stub also closes it, and may go on with helpers.
        is_closed = any(depth < 0 for _, depth in marks(masked(code)))
        body = code if is_closed else "".join(item.text for item in items(code) if not _is_main(item)) + "\n}"
        written = _solution(f"{_signature(function)} {{\n{body}")
    return "\n".join(filter(None, [_still_needed(given, written), _joined(written)]))


def unwritten(instruction: str) -> str | None:
    """A stub as a program that compiles. None if the instruction is no stub."""
    return completed(instruction, "todo!()") if _stub(instruction) else None


def assertions(reply: str) -> list[str]:
    """Those whose brackets close and that call something, each once and on one line."""
    found = []
    for start in re.finditer(rf"{LINE_START}(?=assert(?:_eq|_ne)?!\s*\()", reply, re.MULTILINE):
        text = "\n".join(reply[start.end() :].split("\n", LONGEST_ASSERTION)[:LONGEST_ASSERTION])
        bare = masked(text)
        bare = bare[: next((end for end, depth in marks(bare) if not depth), 0)]
        if re.search(r"[\w>]\(", bare):
            found.append(" ".join(text[word.start() : word.end()] for word in re.finditer(r"\S+", bare)) + ";")
    return list(dict.fromkeys(found))


def as_test_module(tests: str) -> str:
    """Tests may be a `main`, bare statements or `#[test]` functions. Here all of them are the last."""
    parts = _test_items(tests)
    declared = [f"#[test]\n{item.text}" if _is_main(item) else item.text for item in parts if item.kind]
    statements = "".join(item.text for item in parts if not item.kind)
    return "\n".join([*declared, f"#[test]\nfn expel_statements() {{\n{statements}\n}}"])


def can_fail(tests: str) -> bool:
    """Whether they reach an assertion. Tests that define a `check`, and never call it, would pass any code."""
    parts = _test_items(tests)
    reached = [item for item in parts if not item.kind or _is_main(item)]
    reached += [item for item in _within_modules(parts) if _is_a_test(item) and "#[ignore" not in item.attributes]
    unused = [item for item in _within_modules(parts) if item.kind in ("fn", "macro_rules!") and item not in reached]
    for item in reached:
        names = set(re.findall(r"\w+", item.bare))
        reached += [other for other in unused if other.name in names and other not in reached]
    return any(_FAILS.search(item.bare) or "#[should_panic" in item.attributes for item in reached)


def _stub(instruction: str) -> list[Item]:
    """Its items, if it is Rust that ends in a function. MultiPL-E leaves that function open."""
    parts = items(instruction)
    return parts if parts and all(item.kind for item in parts) and parts[-1].kind == "fn" else []


def _signature(function: Item) -> str:
    return function.text[: len(function.bare.partition("{")[0].rstrip().removesuffix(";"))]


def _solution(code: str) -> list[Item]:
    """Without what a model adds to try out its function, which need not compile, and without settings for the file."""
    return [item for item in items(code) if not (item.kind == "#!" or _is_main(item) or _is_only_for_tests(item))]


def _is_more_than_a_body(written: Sequence[Item], function: Item) -> bool:
    functions = [item.name for item in written if item.kind == "fn"]
    return function.name in functions or bool(functions and all(item.kind for item in written))


def _still_needed(given: Sequence[Item], written: Sequence[Item]) -> str:
    """The stub's items that the answer does not repeat. Imports go behind a glob, with which no import can clash."""
    repeated = set(map(_identity, written))
    kept = [item for item in given if _identity(item) not in repeated]
    imports = " ".join(f"pub(crate) {item.bare[item.bare.index('use') :]}" for item in kept if item.kind == "use")
    glob = f"mod given {{ use super::*; {imports} }} use given::*;" if imports else ""
    return "\n".join(filter(None, [glob, _joined([item for item in kept if item.kind not in ("use", "#!")])]))


def _identity(item: Item) -> tuple[str | None, str]:
    if item.kind == "use":
        return item.kind, "".join(item.bare.split())
    return item.kind, "".join(item.bare.partition("{")[0].split()) if item.kind == "impl" else item.name


def _test_items(tests: str) -> list[Item]:
    """MultiPL-E's tests begin by closing the stub."""
    return [item for item in items(tests.strip().removeprefix("}")) if item.kind != "#!"]


def _within_modules(parts: Sequence[Item]) -> Iterator[Item]:
    """Three levels are more than any tests have."""
    for _ in range(3):
        yield from parts
        parts = [inner for item in parts if item.kind == "mod" for inner in items(item.bare.partition("{")[2][:-1])]


def _is_main(item: Item) -> bool:
    return (item.kind, item.name) == ("fn", "main")


def _is_a_test(item: Item) -> bool:
    return "#[test]" in item.attributes


def _is_only_for_tests(item: Item) -> bool:
    is_an_assertion = not item.kind and item.name in ("assert", "assert_eq", "assert_ne", "println")
    return is_an_assertion or _is_a_test(item) or "#[cfg(test)]" in item.attributes


def _joined(parts: Sequence[Item]) -> str:
    return "".join(item.text for item in parts).strip()
