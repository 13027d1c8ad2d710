"""An ablation of ExpeL: examples are retrieved by the agent's latest thought, in place of its task."""

from collections.abc import Callable
from functools import cache

from expel.core.records import Task, Trajectory
from expel.guidance.recall import Recall


def by_thought(recall: Recall, k: int | None) -> Callable[[Task, str], list[Trajectory]]:
    """Of the pool as it is now. Every thought of every success is embedded, and kept in memory."""
    thoughts = [(one, step.thought) for _, one in recall.stored_examples() for step in one.steps if step.thought]
    vectors = cache(lambda: recall.index.embed([thought for _, thought in thoughts]))

    def examples(task: Task, thought: str) -> list[Trajectory]:
        order = (-vectors() @ recall.index.embed([thought])[0]).argsort(kind="stable") if thoughts else ()
        return next(recall.similar([task], lambda *_: (thoughts[place][0] for place in order), k))

    return examples
