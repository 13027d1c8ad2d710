"""How well merging and the flags do on labelled examples, beside a threshold on embeddings.

    python scripts/flags.py [--split dev] [--model NAME --base-url URL]

With a model, it also measures how the verified learner's writer judges the pairs that it would be asked about.
The examples in scripts/data are model-written and model-labelled. The rules were written on the dev split.
"""

import argparse
import asyncio
import json
import os
from collections import Counter
from pathlib import Path
from statistics import median

from expel import Attempt, Task, Trajectory, Verdict
from expel.factories.prompts import load_prompts
from expel.insights.answer_leaks import leaked_task
from expel.insights.similarity import relation, same
from expel.learners.verified.proposing import NEAR
from expel.learners.verified.rule_writer import RuleWriter
from expel.models.connection import Connection
from expel.models.embedders import onnx_minilm
from expel.models.endpoint import Endpoint

DATA = Path(__file__).parent / "data"
OUTCOMES = ("merged", "duplicate", "conflict", None)


def rows(name: str, split: str) -> list[dict]:
    lines = (DATA / f"{name}.jsonl").read_text(encoding="utf-8").splitlines()
    return [row for row in map(json.loads, lines) if row["split"] == split]


def outcome(pair: dict) -> str | None:
    return "merged" if same(pair["a"], pair["b"]) else relation(pair["a"], pair["b"])


def is_held(row: dict) -> bool:
    task = Task(instruction=row["task"], expected=row["answer"], choices=row.get("choices", ()))
    solved = Trajectory(id="", task=task, attempt=Attempt(answer=row["answer"]), verdict=Verdict(success=True))
    return leaked_task(row["insight"], [solved]) is not None


async def judged(pairs: list[dict], model: str, url: str | None) -> list[str | None]:
    connection = Connection(url, os.environ.get("OPENAI_API_KEY", ""), "OPENAI_API_KEY", 1800, 3, {})
    writer = RuleWriter((endpoint := Endpoint(model, connection, temperature=0)).reply, load_prompts(None, ""), {}, "")
    try:
        return await asyncio.gather(*(writer.relation(pair["a"], pair["b"]) for pair in pairs))
    finally:
        await endpoint.close()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--split", choices=("dev", "test"), default="test")
    parser.add_argument("--model")
    parser.add_argument("--base-url")
    options = parser.parse_args()
    split, embed, near = options.split, onnx_minilm(), {}

    print(
        "| Label | Pairs | Merged | Flagged duplicate | Flagged conflict | Left alone | Cosine, median | 0.9 or more |"
    )
    print("|---" * 8 + "|")
    for label in ("same", "conflict", "distinct"):
        pairs = [pair for pair in rows("insight_pairs", split) if pair["label"] == label]
        counts = Counter(map(outcome, pairs))
        cosines = [float(a @ b) for a, b in (embed([pair["a"], pair["b"]]) for pair in pairs)]
        cells = [len(pairs), *(counts[name] for name in OUTCOMES), f"{median(cosines):.2f}"]
        print(f"| {label} | " + " | ".join(map(str, cells)) + f" | {sum(cosine >= 0.9 for cosine in cosines)} |")
        near[label] = [pair for pair, cosine in zip(pairs, cosines, strict=True) if cosine >= NEAR]
    for label, pairs in near.items() if options.model else ():
        counts = Counter(found or "different" for found in asyncio.run(judged(pairs, options.model, options.base_url)))
        print(f"Of {len(pairs)} near pairs labelled {label}, the model called {dict(counts.most_common())}.")
    for copied, kind in ((True, "copied answers"), (False, "general lessons")):
        examples = [row for row in rows("copied_answers", split) if row["copied"] == copied]
        print(f"Held for review: {sum(map(is_held, examples))} of {len(examples)} {kind}.")


if __name__ == "__main__":
    main()
