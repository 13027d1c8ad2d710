"""Feeds damaged input to each of our parsers. Any exception but `InputError` is a crash.

python scripts/fuzz.py [--seconds 10] [--seed 0]
"""

import argparse
import json
import logging
import random
import time
import traceback
from collections.abc import Callable, Iterator
from itertools import count, takewhile
from pathlib import Path
from tempfile import TemporaryDirectory

from expel import InputError
from expel.agents.replies import parse_answer, parse_command, parse_turn
from expel.environments.corpus import LocalCorpus
from expel.evaluators.unit_tests import can_fail
from expel.factories.tasks import read_tasks
from expel.insights import proposals
from expel.insights.files import read_insights
from expel.retry.self_tests import assertions
from expel.sandbox import rust_source as rust
from expel.settings import sources
from expel.skills import code, folders, library, linking
from expel.tasks.examples import read_examples
from expel.tasks.log_fields import LogFields
from expel.tasks.log_files import read_log
from expel.tasks.logs import read_record

PIECES = [
    *"\"'[]{}(),:;=#-*`\\|>\n\t\r\0 \x1b\u2028\ufeff\xa0\u0663\U0001f600",
    *("null", "true", "[]", "{}", '""', "-1", "1e999", "NaN", "9" * 30, "\\ud800", "---", "```", "Action:", "EDIT 0"),
]
VALUES: list = [None, True, 0, -1, 1.5, "", "x", [], {}, [None], [[]], [{}], {"x": None}, ["x"], 10**30, "\ud800"]
CALL = {"id": "c", "type": "function", "function": {"name": "f", "arguments": "{}"}}
STEPS = [{"thought": "Hm.", "action": "Search[x]", "observation": "y"}, {"action": "Finish[z]"}]
MESSAGES = [
    {"role": "user", "content": [{"type": "text", "text": "Hi"}]},
    {"role": "assistant", "content": None, "tool_calls": [CALL]},
    {"role": "tool", "tool_call_id": "c", "content": "r"},
    {"role": "assistant", "content": [{"type": "tool_use", "id": "d", "name": "f", "input": {"a": 1}}]},
    {"role": "user", "content": [{"type": "tool_result", "tool_use_id": "d", "content": "r"}]},
    {"role": "assistant", "content": "Done."},
]
HOTPOT = {"_id": "a", "question": "Q?", "answer": "A", "context": [["T", ["S."]]], "supporting_facts": [["T", 0]]}
FUNCTION = 'import math\nN = 1\n@odd\ndef f(a, *, b=2):\n    """Do it."""\n    global N\n    return g(act("x"))\n'


def _tasks(path: Path, **settings: str) -> object:
    return read_tasks(path, sources.load(None, settings, path if path.suffix == ".toml" else None))


def _log(path: Path) -> object:
    return [
        read_record(record, LogFields()).trajectory
        for _, record in read_log(path)
        if not isinstance(record, InputError)
    ]


def _text(*parsers: Callable[[str], object]) -> Callable[[Path], object]:
    return lambda path: [parse(path.read_bytes().decode(errors="replace")) for parse in parsers]


def _skills(source: str) -> object:
    skills = {skill.name: library.prepared(skill) for skill in code.skills_in(source)}
    return linking.link("f(1)", skills, on_a_page=True), [code.shape(skill.body) for skill in skills.values()]


TARGETS: dict[str, tuple[Callable[[Path], object], object]] = {
    "action.txt": (_text(parse_turn, parse_answer, parse_command), 'Thought: Hm.\nAction: Find[{"a": [1]}]\nAnswer: 3'),
    "operations.txt": (_text(proposals.parse, proposals.declines), "1. **ADD**: Go.\n- EDIT 2: Stay.\nUPVOTE #3"),
    "tests.txt": (_text(assertions, can_fail), "def check(f):\n    assert f(1) == [\n2]\ncheck(g)"),
    "code.rs": (
        _text(rust.assertions, rust.can_fail, rust.as_test_module, lambda text: rust.completed(text, text)),
        "use a::{b};\n/* c */ fn main() {\nassert_eq!(f(r#\"}\"#), '{');\n}\nfn f(x: &str) -> char {",
    ),
    "tasks.csv": (_tasks, 'id,question,answer,choices\n1,"Q, or?",a,a|b\n2,R,b,"[""a"",""b""]"\n'),
    "tasks.jsonl": (_tasks, {"id": 1, "question": "Q", "answer": 1.5, "choices": ["1.5"], "metadata": {"k": [1]}}),
    "suite.toml": (_tasks, 'k = 2\nevaluator = "f1,a.py:f|exact"\ntools = ["a.py:b"]\n[[tasks]]\nquestion = "Q"\n'),
    "benchmark.jsonl": (lambda path: _tasks(path, benchmark="hotpotqa"), HOTPOT),
    "corpus.jsonl": (lambda path: LocalCorpus(path).close(), HOTPOT),
    "examples.jsonl": (
        lambda path: read_examples(path, "kind", None, as_programs=True),
        {"question": "Q", "steps": STEPS, "reward": 1, "program": "x", "kind": "a"},
    ),
    "messages.jsonl": (_log, {"task_id": "t", "messages": MESSAGES, "success": True, "score": 1, "feedback": "f"}),
    "steps.jsonl": (_log, {"question": "Q", "steps": STEPS, "trial": 0, "reward": 1, "gold": "z", "metadata": {}}),
    "insights.json": (read_insights, [{"text": "Go.", "count": 3, "pinned": True}]),
    "skill.py": (_text(_skills), FUNCTION),
    "SKILL.md": (
        _text(lambda text: folders.markdown(folders.parse_skill(text))),
        "---\nname: a-b\ndescription: Use it.\nmetadata:\n  k: v\n---\nDo.",
    ),
}
"""By file name: the parser, and a sound input as text or as a JSON value."""


def damaged(sound: object, dice: random.Random) -> bytes:
    if not isinstance(sound, str) and dice.random() < 0.7:
        return json.dumps(_with_odd_values(sound, dice)).encode()
    text = sound if isinstance(sound, str) else json.dumps(sound)
    for _ in range(dice.randint(1, 4)):
        start = dice.randrange(len(text) + 1)
        end = start + dice.choice([0, 0, 1, 3, 12])
        text = text[:start] + dice.choice([*PIECES, "", "", text[start:end] * 3, "[" * 300]) + text[end:]
    return text.encode()


def _with_odd_values(value: object, dice: random.Random) -> object:
    if dice.random() < 0.06:
        return dice.choice(VALUES)
    if isinstance(value, dict):
        return {name: _with_odd_values(item, dice) for name, item in value.items() if dice.random() > 0.04}
    return [_with_odd_values(item, dice) for item in value] if isinstance(value, list) else value


def crashes(name: str, seeds: Iterator[object], folder: Path) -> dict[str, bytes]:
    """One input for each place that raised."""
    (parse, sound), path, found = TARGETS[name], folder / name, dict[str, bytes]()
    for seed in seeds:
        path.write_bytes(data := damaged(sound, random.Random(f"{name} {seed}")))
        try:
            parse(path)
        except InputError:
            continue
        except Exception as error:
            *_, last = (frame for frame in traceback.extract_tb(error.__traceback__) if "site-" not in frame.filename)
            found.setdefault(f"{type(error).__name__} at {Path(last.filename).name}:{last.lineno}", data)
    return found


def during(seconds: float, numbers: Iterator[int]) -> Iterator[int]:
    end = time.monotonic() + seconds
    return takewhile(lambda _: time.monotonic() < end, numbers)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--seconds", type=float, default=10, help="for each parser")
    parser.add_argument("--seed", type=int, default=0)
    options, total = parser.parse_args(), 0
    logging.disable(logging.WARNING)
    with TemporaryDirectory() as folder:
        for name in TARGETS:
            numbers = count()
            seeds = ((options.seed, n) for n in during(options.seconds, numbers))
            found = crashes(name, seeds, Path(folder))
            print(f"{name}: {next(numbers):,} inputs", *(f"  {k}: {v!r:.300}" for k, v in found.items()), sep="\n")
            total += len(found)
    raise SystemExit(bool(total))


if __name__ == "__main__":
    main()
