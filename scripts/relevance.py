"""How often recall gives examples to a task of the store's kind, and to an unrelated one. It calls no chat model.

    python scripts/relevance.py DIR

DIR holds the third-party data. Only training tasks are read.
"""

import csv
import json
import random
import statistics
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

import expel
from expel import Experience
from expel.core.text import estimate_tokens

ASKED = 40
UNRELATED = (
    "What is the capital of Peru?",
    "Write a haiku about autumn.",
    "How do I sort a list in Python?",
    "Give me a recipe for pancakes.",
    "Explain photosynthesis.",
    "Who won the 1998 World Cup?",
    "Translate good morning into German.",
    "My cat keeps sneezing.",
    "What is 17 times 23?",
    "Fix the failing unit test in parser.py",
    "What's the weather in Paris tomorrow?",
    "Summarise Hamlet.",
    "How do I reset my router?",
    "Recommend a sci-fi novel.",
    "Prove that the square root of 2 is irrational.",
    "How often should I water a cactus?",
    "Write a SQL query that counts users.",
    "Tell me a joke.",
    "How do I train for a marathon?",
    "I need to return these shoes.",
)


def column(path: Path, name: str) -> list[str]:
    with path.open(encoding="utf-8") as file:
        return [row[name] for row in (csv.DictReader(file) if path.suffix == ".csv" else map(json.loads, file))]


def report(name: str, experience: Experience, related: list[str]) -> None:
    own, other = ([experience.recall(text) for text in texts] for texts in (related, UNRELATED))
    counts = [f"{sum(bool(one.examples) for one in group)} of {len(group)}" for group in (own, other)]
    tokens = statistics.median(estimate_tokens(str(one)) for one in own)
    print(f"{name}: examples for {counts[0]} related and {counts[1]} unrelated tasks; median {tokens:g} tokens")


def main(data: Path) -> None:
    sets = {
        "tickets": column(Path(expel.__file__).parent / "tasks/demo/train.jsonl", "instruction"),
        "banking77": column(data / "banking77/train.csv", "text"),
        "formula": column(data / "formula/formula_train_subset_500.jsonl", "context"),
    }
    for name, texts in sets.items():
        random.Random(1).shuffle(texts)
        with TemporaryDirectory() as folder, Experience(folder) as experience:
            for text in texts[:ASKED]:
                experience.record(text, "Done.", success=True)
            report(name, experience, texts[ASKED : 2 * ASKED])
    log = data / "tau-bench/gpt-4o-airline-first20.json"
    chats = [row["traj"] for row in json.loads(log.read_bytes())]
    with TemporaryDirectory() as folder, Experience(folder) as experience:
        for row in json.loads(log.read_bytes()):
            experience.record(row["traj"], row["traj"], success=row["reward"] == 1)
        report("tau-bench", experience, [next(m["content"] for m in chat if m["role"] == "user") for chat in chats])


if __name__ == "__main__":
    main(Path(sys.argv[1]))
