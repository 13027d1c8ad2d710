"""Whether a piece of a stored success helps at a step: in place of the triggers, and where none of them fires.

    python scripts/pieces.py STORE tasks/alfworld.toml URL --split valid_train --learned 25 --limit 12

STORE has learned from `--limit 25` of that split. The next tasks of the same sample are attempted. A piece is the
action that followed the most similar step of a success.
"""

import argparse
from collections.abc import Callable, Sequence
from functools import partial
from itertools import pairwise
from pathlib import Path
from unittest.mock import patch

from expel import Experience, Guidance, Step, Trajectory
from expel.evidence.paired import contrast
from expel.models.embedders import onnx_minilm
from expel.triggers.steps import step_block

ForStep = Callable[[Guidance, Sequence[Step]], str]


def silent(guidance: Guidance, steps: Sequence[Step]) -> str:
    return ""


def moment(instruction: str, step: Step) -> str:
    return f"{instruction}\n{step.action}\n{step.observation}"


def with_pieces(successes: Sequence[Trajectory], first: ForStep) -> ForStep:
    """Stands in for `Guidance.for_step`, and gives a piece where `first` gives nothing."""
    pieces = [(one.task.instruction, *pair) for one in successes for pair in pairwise(one.steps) if pair[1].action]
    embed = onnx_minilm()
    vectors = embed([moment(instruction, step) for instruction, step, _ in pieces])

    def note(guidance: Guidance, steps: Sequence[Step]) -> str:
        if told := first(guidance, steps):
            return told
        instruction, step, following = pieces[(vectors @ embed([moment(guidance.instruction, steps[-1])])[0]).argmax()]
        led_to = f'"{step.action}"' if step.action else "the start"
        return step_block([f'In the solved task "{instruction}", what worked after {led_to} was: {following.action}'])

    return note


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("store", type=Path)
    parser.add_argument("suite", type=Path)
    parser.add_argument("url", help="of the agent's model")
    parser.add_argument("--model", default="SmolLM3-3B")
    parser.add_argument("--split")
    parser.add_argument("--learned", type=int, required=True, help="the --limit of the learning")
    parser.add_argument("--limit", type=int, default=12)
    options = parser.parse_args()
    connection = {"model": options.model, "base_url": options.url, "timeout": 3600, "concurrency": 32}
    with Experience(options.store, config=options.suite, **connection) as experience:
        read = partial(experience.read_tasks, options.suite, split=options.split)
        learned = {task.id for task in read(limit=options.learned)}
        tasks = [task for task in read(limit=options.learned + options.limit) if task.id not in learned]

        def solved(for_step: ForStep) -> list[bool]:
            with patch.object(Guidance, "for_step", for_step):
                experience.evaluate(tasks, arms="insights")
            trials = [one.trajectory for one in experience.attempts(experience.runs(limit=1)[0].id)]
            return [bool(trial.success) for trial in sorted(trials, key=lambda trial: trial.task.id)]

        for title, first in (("No triggers", silent), ("Triggers", Guidance.for_step)):
            pieces, alone = solved(with_pieces(experience.trajectories.examples(), first)), solved(first)
            print(f"{title}: {sum(alone)} of {len(tasks)}, and {sum(pieces)} with pieces. {contrast(alone, pieces)}")


if __name__ == "__main__":
    main()
