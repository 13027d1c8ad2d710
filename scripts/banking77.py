"""Ticket routing on Banking77 with real small models: every arm, and a baseline that uses no model.

    python scripts/banking77.py --data DIR

DIR holds banking77/train.csv, test.csv and categories.json from PolyAI-LDN/task-specific-datasets. Each seed draws
60 training messages and 100 test messages from ten fixed intents. With --dev the 100 come from what is left of the
training file instead: tune on those. The script resumes from its stores.
"""

import argparse
import csv
import json
import os
import random
import re
from pathlib import Path
from statistics import mean

from expel import Experience, Task

MODELS = ["local:HuggingFaceTB/SmolLM2-135M-Instruct", "local:HuggingFaceTB/SmolLM2-360M-Instruct"]
INSTRUCTIONS = "Classify the bank customer's message by its intent."
INTENTS, TRAIN, TEST = 10, 60, 100


def split(folder: Path, seed: int, dev: bool) -> tuple[list[Task], list[Task]]:
    categories = json.loads((folder / "categories.json").read_text(encoding="utf-8"))
    intents = tuple(sorted(random.Random(0).sample(sorted(categories), INTENTS)))

    def shuffled(name: str) -> list[Task]:
        with (folder / f"{name}.csv").open(encoding="utf-8", newline="") as file:
            tasks = [
                Task(id=f"{name}-{number}", instruction=row["text"].strip(), expected=row["category"], choices=intents)
                for number, row in enumerate(csv.DictReader(file))
                if row["category"] in intents
            ]
        return random.Random(seed).sample(tasks, len(tasks))

    train = shuffled("train")
    return train[:TRAIN], train[TRAIN : TRAIN + TEST] if dev else shuffled("test")[:TEST]


def measure(experience: Experience, train: list[Task], test: list[Task]) -> dict:
    learned = experience.learn(train)
    comparison = experience.evaluate(test)
    if not (learned.complete and comparison.complete):
        raise SystemExit(f"{learned}\n{comparison}")
    nearest = sum(experience.recall(task, k=1).examples[0].answer == task.expected for task in test)
    return {"gather": learned.gather, "comparison": comparison, "nearest": nearest}


def print_table(model: str, seeds: list[int], results: list[dict]) -> None:
    print(f"\n| {model} | " + " | ".join(f"seed {seed}" for seed in seeds) + " | mean |")
    print("|---" * (len(seeds) + 2) + "|")
    rows = {arm: [r["comparison"].arms[arm].solved for r in results] for arm in results[0]["comparison"].arms}
    for name, scores in (rows | {"nearest success, no model": [r["nearest"] for r in results]}).items():
        print(f"| {name} | " + " | ".join(map(str, scores)) + f" | {mean(scores):.1f} |")
    details = {
        "expel - none, 95% interval": ["{:+.0%} to {:+.0%}".format(*r["comparison"].interval) for r in results],
        "exact paired p": [f"{r['comparison'].p_value:.1g}" for r in results],
        "training tasks solved, by trial": [", ".join(map(str, r["gather"].solved_by_trial)) for r in results],
        "test tasks also in the pool": [str(r["comparison"].overlap) for r in results],
    }
    for name, cells in details.items():
        print(f"| {name} | " + " | ".join(cells) + " | |", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--data", type=Path, default=os.environ.get("EXPEL_DATA"), help="by default EXPEL_DATA")
    parser.add_argument("--models", nargs="+", default=MODELS)
    parser.add_argument("--seeds", nargs="+", type=int, default=[0, 1, 2])
    parser.add_argument("--arms", default="all")
    parser.add_argument("--max-trials", type=int, default=4)
    parser.add_argument("-k", type=int, default=3)
    parser.add_argument("--dev", action="store_true")
    parser.add_argument("--prompts", type=Path, help="a folder of templates to try")
    parser.add_argument("--stores", type=Path, default=Path("stores/banking77"))
    options = parser.parse_args()
    if options.data is None or not (options.data / "banking77").is_dir():
        parser.error("--data must name a folder that holds banking77/")

    settings = {name: getattr(options, name) for name in ("arms", "k", "max_trials", "prompts")}
    settings |= {"instructions": INSTRUCTIONS, "concurrency": 32}
    for model in options.models:
        results = []
        for seed in options.seeds:
            store = options.stores / re.sub(r"\W+", "-", f"{model} seed {seed} trials {options.max_trials}")
            with Experience(store, model=model, seed=seed, **settings) as experience:
                results.append(measure(experience, *split(options.data / "banking77", seed, options.dev)))
        print_table(model, options.seeds, results)


if __name__ == "__main__":
    main()
