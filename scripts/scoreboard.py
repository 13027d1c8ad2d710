"""Held-out accuracy of every method on each set, with one real model, the same labels and one call budget.

    python scripts/scoreboard.py http://127.0.0.1:8080/v1 --data DIR [--sets tickets] [--rows verified] [--seeds 0]

Each finished row is added to scripts/data/scoreboard.jsonl, and every reply is kept under --work, so the same command
goes on after a stop. Without a URL it prints the table. With --dev it tests on other tasks than the test's, and keeps
no row: tune on those.
"""

import argparse
import json
import os
import random
import shutil
import tomllib
from collections import Counter
from dataclasses import dataclass, replace
from functools import partial
from itertools import product
from pathlib import Path
from statistics import mean
from typing import Any

import expressions
import httpx2
from contenders.referee import contest, python_of
from contenders.served import model, with_writer
from endpoint import Server

from expel import Attempt, Experience, Task, Verdict
from expel.evaluators.number import number
from expel.evidence.paired import contrast

ROOT = Path(__file__).parent.parent
RESULTS = ROOT / "scripts" / "data" / "scoreboard.jsonl"
SETS = ("tickets", "banking77", "finer", "formula", "expressions")
"""The last has the tasks of Formula, and each answer is an expression that is then computed."""
TRAIN, TEST, VALIDATION, INTENTS, BUDGET = 60, 100, 20, 10, 900

_VERIFIED: dict = {"learner": "verified"}
_LARGER, _UNTESTED = _VERIFIED | {"insight_model": "larger"}, {"skip_gate": True, "k": 0}
_ALONE = {"arms": "none,insights"}
_GEPA = {"workers": 8, "proposals": 4, "paper_prompt": True, "show_choices": True}
OURS: dict[str, tuple[str, dict | None, dict | None]] = {
    "none": ("No memory", None, {"arms": "none"}),
    "nearest": ("The nearest label, with no model", None, None),
    "examples": ("Labelled examples", None, {"arms": "none,retrieval"}),
    "paper": ("The paper's learner, insights alone", {"labels": True}, {"arms": "none,insights"}),
    "insights": ("Verified insights alone", _VERIFIED | {"k": 0}, _ALONE),
    "verified": ("The verified learner, on its defaults", _VERIFIED, {"arms": "none,expel"}),
    "ungated": ("Untested fixes", _VERIFIED | _UNTESTED, _ALONE),
    "larger-insights": ("Verified insights alone, a larger model's replies", _LARGER | {"k": 0}, _ALONE),
    "larger": ("The verified learner on its defaults, a larger model's replies", _LARGER, {"arms": "none,expel"}),
    "larger-ungated": ("Untested fixes, a larger model's replies", _LARGER | _UNTESTED, _ALONE),
    "larger-small": (
        "Untested fixes from small batches, a larger model's replies",
        _LARGER | _UNTESTED | {"small_batches": True},
        _ALONE,
    ),
}
"""A title, the options of `learn` (None stores the labels instead), and the options of `evaluate`."""
PEERS: dict[str, tuple[str, str, dict]] = {
    "knn": ("DSPy KNNFewShot", "dspy", {"k": 3}),
    "gepa": ("GEPA", "gepa", _GEPA),
    "larger-gepa": ("GEPA, a larger model's replies", "gepa", _GEPA | {"proposals": 1, "runs": 300, "rewrites": 20}),
    "ace": ("ACE", "ace", {"plain_agent": True}),
}


@dataclass
class Split:
    train: list[Task]
    test: list[Task]
    settings: dict
    grade: partial[Verdict] | None = None
    """For the peers' answers. Without it, an answer must be the label."""

    def right(self, answer: str | None, label: Any) -> bool:
        task, attempt = Task(instruction="", expected=label), Attempt(answer=str(answer))
        return self.grade(task, attempt).success if self.grade else answer == label


def split(name: str, data: Path, seed: int, dev: bool) -> Split:
    """The seed draws the training tasks and their order. The test tasks are the same for every seed."""
    if name == "expressions":
        formula = split("formula", data, seed, dev)
        grade = partial(expressions.computed, tolerance=formula.settings["tolerance"])
        settings = {"instructions": expressions.INSTRUCTIONS, "agent": "write", "evaluator": grade}
        return replace(formula, settings=settings, grade=grade)
    demo = ROOT / "expel" / "tasks" / "demo"
    suite = demo / "demo.toml" if name == "tickets" else ROOT / "tasks" / f"{name}.toml"
    given = tomllib.loads(suite.read_text(encoding="utf-8"))
    read = partial(Experience(data=data).read_tasks, choices=given.get("choices"))
    if name == "tickets":
        train = read(demo / "train.jsonl")
        test = read(RESULTS.with_name("demo_dev.jsonl") if dev else demo / "test.jsonl")
    else:
        train, test = read(suite, split="train"), read(suite, split="val" if dev and name != "banking77" else "test")
    if name == "banking77":
        intents = sorted(random.Random(0).sample(train[0].choices, INTENTS))
        train, test = ([t.replace(choices=intents) for t in tasks if t.expected in intents] for tasks in (train, test))
    train = random.Random(seed).sample(train, len(train))
    test = train[TRAIN:] if dev and name == "banking77" else test
    settings = {key: given[key] for key in ("instructions", "evaluator", "tolerance") if key in given}
    numeric = partial(number, tolerance=given["tolerance"]) if "tolerance" in given else None
    return Split(train[:TRAIN], random.Random(0).sample(test, min(TEST, len(test))), settings, numeric)


def ours(row: str, tasks: Split, connection: dict, store: Path) -> dict:
    _, learning, testing = OURS[row]
    shutil.rmtree(store, ignore_errors=True)  # It is rebuilt from the kept replies.
    with Experience(
        store, on_progress=lambda p: print(p.event, flush=True) if p.event else None, **connection, **tasks.settings
    ) as experience:
        learned = learning and experience.learn(tasks.train, max_calls=BUDGET, **learning)
        for task in () if learned else tasks.train:
            experience.record(task, task.expected, success=True)
        if testing is None:
            nearest = [experience.recall(task, k=1).examples[0].answer for task in tasks.test]
            return {"solved": sum(map(tasks.right, nearest, (task.expected for task in tasks.test)))}
        print(learned or "", result := experience.evaluate(tasks.test, **testing), sep="\n", flush=True)
        if not result.complete or (learned and learned.troubles() and learned.usage.calls < BUDGET):
            raise SystemExit("The row is incomplete. Run the same command again.")
        found = {"solved": [*result.arms.values()][-1].solved, "interval": result.interval, "verdict": result.verdict}
        if not learned:
            return found
        insights = [insight.described for insight in experience.insights]
        return (
            found
            | {"calls": learned.usage.calls, "mix": experience.status().mix, "insights": insights}
            | ({"runs": learned.verify.runs} if learned.verify else {})
        )


def peer(row: str, tasks: Split, served: partial, options: argparse.Namespace) -> dict:
    """Its interval is against its own score before learning, since each has its own prompt."""
    _, name, settings = PEERS[row]
    job: dict = {part: [(t.instruction, t.expected) for t in getattr(tasks, part)] for part in ("train", "test")}
    job |= {"instructions": tasks.settings["instructions"], "choices": tasks.train[0].choices}
    job |= {"testers": options.concurrency, "validation": VALIDATION, "options": settings}
    job |= {"writes": tasks.settings.get("agent") == "write", "budget": settings.get("runs", BUDGET)}
    if row.startswith("larger"):
        served = partial(with_writer, httpx2.Client(base_url=options.writer, timeout=1800, trust_env=False), served)
    most = BUDGET if name == "ace" else float("inf")  # The others keep to a budget themselves.
    result = contest(name, python_of(name, options.work, options.python), job, served, most, tasks.right)
    change = contrast(result.before, result.after)
    return {"solved": sum(result.after), "interval": change.interval, "verdict": change.finding, "calls": result.calls}


def kept_rows() -> list[dict]:
    return list(map(json.loads, RESULTS.read_text(encoding="utf-8").splitlines())) if RESULTS.exists() else []


def table(rows: list[dict]) -> str:
    """Correct of 100, as the mean of the seeds that were run, whose number is in brackets if above 1."""

    def cell(row: str, name: str) -> str:
        scores = [one["solved"] for one in rows if (one["row"], one["set"]) == (row, name)]
        return f"{mean(scores):.3g}" + f" ({len(scores)})" * (len(scores) > 1) if scores else "not run"

    lines = [
        f"| {entry[0]} | {' | '.join(cell(row, name) for name in SETS)} |" for row, entry in (OURS | PEERS).items()
    ]
    return "\n".join([f"| | {' | '.join(SETS)} |", "|---" * (len(SETS) + 1) + "|", *lines])


def run(options: argparse.Namespace) -> None:
    client = httpx2.Client(base_url=options.url, timeout=1800, trust_env=False)
    try:
        name = options.model or Path(client.get("models").raise_for_status().json()["data"][0]["id"]).stem
    except httpx2.HTTPError as error:
        raise SystemExit(f"Could not list the models of {options.url}. Is the server running? {error}") from None
    (replies := options.work / name).mkdir(parents=True, exist_ok=True)
    with Server(served := partial(model, client, replies, Counter())) as server:
        connection = {"model": name, "base_url": server.url, "timeout": 1800, "reply_tokens": 400}
        connection |= {"concurrency": options.concurrency, "models": {"larger": {"base_url": options.writer}}}
        for seed, task_set, row in product(options.seeds, options.sets, options.rows):
            which = {"model": name, "set": task_set, "seed": seed, "row": row}
            if not options.dev and any(which.items() <= kept.items() for kept in kept_rows()):
                continue
            if row.startswith("larger") and not options.writer:
                continue
            tasks, store = split(task_set, options.data, seed, options.dev), options.work / f"{task_set}-{seed}-{row}"
            found = which | (ours(row, tasks, connection, store) if row in OURS else peer(row, tasks, served, options))
            print(line := json.dumps(found), flush=True)
            if not options.dev:
                with RESULTS.open("a", encoding="utf-8") as file:
                    file.write(line + "\n")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("url", nargs="?")
    parser.add_argument("--model", help="its name in the results, if the server does not list its models")
    parser.add_argument("--writer", metavar="URL", help="of a larger model, for the rows in which that one writes")
    parser.add_argument("--data", type=Path, default=os.environ.get("EXPEL_DATA"), help="by default EXPEL_DATA")
    parser.add_argument("--sets", nargs="+", choices=SETS, default=SETS)
    parser.add_argument("--rows", nargs="+", choices=OURS | PEERS, default=list(OURS | PEERS))
    parser.add_argument("--seeds", nargs="+", type=int, default=[0, 1, 2])
    parser.add_argument("--dev", action="store_true")
    parser.add_argument("--concurrency", type=int, default=1, help="raise it if the server batches requests")
    parser.add_argument(
        "--work", type=Path, default=Path("stores/scoreboard"), help="for stores, replies and the peers"
    )
    parser.add_argument("--python", default="python3.12", help="for the peers; ace-framework needs 3.12")
    options = parser.parse_args()
    if options.url:
        run(options)
    rows = kept_rows()
    for name in dict.fromkeys(row["model"] for row in rows):
        print(f"\n{name}\n\n{table([row for row in rows if row['model'] == name])}")


if __name__ == "__main__":
    main()
