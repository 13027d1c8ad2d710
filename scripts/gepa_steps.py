"""GEPA rewrites the instructions of our own ReAct agent, so that it can be compared with insights on one suite.

    pip install gepa==0.1.4
    python scripts/gepa_steps.py tasks/alfworld.toml OUT.txt URL --writer URL --split valid_train --limit 25

To test the result, give the text of OUT.txt to `expel eval --instructions`. GEPA keeps its defaults, and validates on a
third of the tasks. Its writer is told what ours is told: the step limit and the commands. An attempt that GEPA asks
for a second time does not count against its budget.
"""

import argparse
import random
import tomllib
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

import gepa
import openai
from gepa.core.adapter import EvaluationBatch

from expel import Experience, Task, Trajectory, Workspace


@dataclass
class Adapter:
    """To GEPA it is the system under test. To expel it is a learner that only makes attempts."""

    experience: Callable[..., Experience]
    made: dict[str, dict[str, Trajectory]] = field(default_factory=dict)
    """By the instructions, and then by the task's key."""
    latest: dict[str, Trajectory] = field(default_factory=dict)
    briefing: str = ""
    gathers, propose_new_texts = True, None

    async def learn(self, workspace: Workspace) -> None:
        self.latest, self.briefing = await workspace.attempt(workspace.tasks, []), workspace.briefing

    def evaluate(self, batch: list[Task], candidate: dict[str, str], capture_traces: bool = False) -> EvaluationBatch:
        made = self.made.setdefault(candidate["instructions"], {})
        if new := [*{task.key: task for task in batch if task.key not in made}.values()]:
            with TemporaryDirectory() as store, self.experience(store, **candidate) as experience:
                experience.learn(new, learner=self)
            made |= self.latest
        trials = [made[task.key] for task in batch]
        scores = [trial.score for trial in trials]
        return EvaluationBatch(trials, scores, trials if capture_traces else None, num_metric_calls=len(new))

    def make_reflective_dataset(self, candidate: dict[str, str], batch: EvaluationBatch, components: list[str]) -> dict:
        records = [
            {
                "What else the assistant is told": self.briefing,
                "Episode": trial.transcript(),
                "Feedback": "The task was solved." if trial.success else "The task was not solved.",
            }
            for trial in batch.trajectories
        ]
        return dict.fromkeys(components, records)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("suite", type=Path)
    parser.add_argument("out", type=Path)
    parser.add_argument("url", help="of the agent's model")
    parser.add_argument("--writer", metavar="URL", required=True, help="of the model that rewrites the instructions")
    parser.add_argument("--model", default="SmolLM3-3B")
    parser.add_argument("--split")
    parser.add_argument("--limit", type=int)
    parser.add_argument("--runs", type=int, default=75, help="of the agent")
    options = parser.parse_args()
    client = openai.OpenAI(base_url=options.writer, api_key="none", timeout=3600)

    def write(prompt: str) -> str:
        reply = client.chat.completions.create(model="larger", messages=[{"role": "user", "content": prompt}])
        return reply.choices[0].message.content or ""

    experience = partial(Experience, config=options.suite, model=options.model, base_url=options.url, timeout=3600)
    tasks = Experience().read_tasks(options.suite, split=options.split, limit=options.limit)
    random.Random(0).shuffle(tasks)
    first, held = tomllib.loads(options.suite.read_text(encoding="utf-8"))["instructions"], len(tasks) // 3
    result = gepa.optimize(
        {"instructions": first},
        trainset=tasks[held:],
        valset=tasks[:held],
        adapter=(adapter := Adapter(experience)),
        reflection_lm=write,
        stop_callbacks=lambda _: sum(map(len, adapter.made.values())) >= options.runs,
    )
    options.out.write_text(result.best_candidate["instructions"], encoding="utf-8")
    print(f"{sum(map(len, adapter.made.values()))} episodes. Validation scores: {result.val_aggregate_scores}")


if __name__ == "__main__":
    main()
