"""Each benchmark's own records as task rows. What would give the answer away goes to `expected`, or is dropped."""

import ast
import json
import random
import re
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

from expel.core.errors import InputError
from expel.io.rows import Row, parse_json
from expel.io.text import read_text
from expel.messages.code import parsed

Fields = dict[str, Any]

FEVER_LABELS = ("SUPPORTS", "REFUTES", "NOT ENOUGH INFO")
_FEVER_DRAWN_FROM, _FEVER_SEED = 7405, 233


def hotpotqa(record: Mapping[str, Any], place: str) -> Fields:
    pages = {title: "".join(parts).strip() for title, parts in record["context"]}
    supporting = dict.fromkeys(title for title, _ in record["supporting_facts"])
    return {
        "id": record["_id"],
        "instruction": record["question"],
        "expected": record["answer"],
        "supporting": "\n".join(f"{title}: {pages[title]}" for title in supporting if title in pages),
        "paragraphs": "\n".join(f"{title}: {text}" for title, text in pages.items()),
    }


def hotpotqa_order(rows: Sequence[Row]) -> Sequence[Row]:
    """The hundred questions of Reflexion and ExpeL come first."""
    theirs = Path(__file__).with_name("hotpotqa_ids.txt").read_text(encoding="ascii").split()
    rank = {task_id: number for number, task_id in enumerate(theirs)}
    return sorted(rows, key=lambda row: rank.get(str(row[1]["id"]), len(rank)))


def fever(record: Mapping[str, Any], place: str) -> Fields:
    return {"id": record["id"], "instruction": record["claim"], "expected": record["label"], "choices": FEVER_LABELS}


def fever_order(rows: Sequence[Row]) -> Sequence[Row]:
    """ReAct's, whose first hundred ExpeL took. It shuffles only the start of the whole file."""
    drawn = list(rows[:_FEVER_DRAWN_FROM])
    if len(drawn) == _FEVER_DRAWN_FROM:
        random.Random(_FEVER_SEED).shuffle(drawn)
    return [*drawn, *rows[_FEVER_DRAWN_FROM:]]


def humaneval(record: Mapping[str, Any], place: str) -> Fields:
    tests = f"{record['test']}\ncheck({record['entry_point']})"
    return {"id": record["task_id"], "instruction": record["prompt"], "expected": tests}


def mbpp(record: Mapping[str, Any], place: str) -> Fields:
    """The task is a stub, as in Reflexion. MBPP's usual prompt shows the tests, and then none would be hidden."""
    tests, module = "\n".join([*record["test_imports"], *record["test_list"]]), parsed(record["code"])
    functions = [node for node in (module.body if module else ()) if isinstance(node, ast.FunctionDef)]
    *_, tested = (function for function in functions if re.search(rf"\b{function.name}\s*\(", tests))
    described = record["prompt"].strip().replace("\\", "\\\\").replace('"""', "'''")
    stub = f'def {tested.name}({ast.unparse(tested.args)}):\n    """{described}\n    """'
    return {"id": record["task_id"], "instruction": stub, "expected": tests}


def multipl_e(record: Mapping[str, Any], place: str) -> Fields:
    """MultiPL-E has the field `tests`, and Reflexion's copy of it has `test`."""
    if record["language"] != "rs":
        raise InputError(f"{record['name']} is in the language {record['language']!r}. Only MultiPL-E's Rust is read.")
    tests = record["test"] if "test" in record else record["tests"]
    return {"id": record["name"], "instruction": record["prompt"], "expected": tests}


def gsm8k(record: Mapping[str, Any], place: str) -> Fields:
    _, answer = record["answer"].rsplit("####", 1)
    return {"id": place, "instruction": record["question"], "expected": answer.replace(",", "")}


def banking77(record: Mapping[str, Any], place: str) -> Fields:
    return {"id": place, "instruction": record["text"], "expected": record["category"]}


def finer(record: Mapping[str, Any], place: str) -> Fields:
    return {"id": place, "instruction": record["question"], "expected": record["target"]}


def formula(record: Mapping[str, Any], place: str) -> Fields:
    """As in ACE's paper, the question comes without the formula, whose conventions are what there is to learn."""
    _, question = record["context"].split("Question:", 1)
    return {
        "id": place,
        "instruction": question.removesuffix("Answer:").strip(' ."\u201c\u201d'),
        "expected": record["target"],
    }


def webshop(record: Mapping[str, Any], place: str) -> Fields:
    """Without the price limit, which each server draws for itself and shows on its start page."""
    instruction = re.sub(r", and price lower than [\d.]+ dollars", "", record["task"].replace("[Search]", ""))
    return {"id": record["session_idx"], "instruction": instruction}


def alfworld(record: Mapping[str, Any], place: str) -> Fields:
    [goal, *_] = re.findall(r'Your task is to: ((?:[^"\\]|\\.)+)', record["grammar"])
    game = Path(record["file"])
    kind, trial = game.parent.parent.name, game.parent.name
    fields = {"id": f"{kind}/{trial}", "instruction": json.loads(f'"{goal}"')}
    return fields | {"type": kind.partition("-")[0], "game": game.as_posix()}


def alfworld_games(folder: Path, data: Path) -> Iterator[Row]:
    """The solvable ones that the engine can play."""
    for path in sorted(folder.rglob("game.tw-pddl")):
        if not re.search("movable|Sliced", path.parent.parent.name):
            game = parse_json(read_text(path), path)
            if not isinstance(game, dict) or game.get("solvable"):
                file = path.relative_to(data) if path.is_relative_to(data) else path.absolute()
                yield str(path), {"grammar": game.get("grammar") if isinstance(game, dict) else None, "file": file}
