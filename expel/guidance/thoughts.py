"""An ablation of ExpeL: examples are retrieved by the agent's latest thought, in place of its task."""

from functools import cached_property

from expel.core.protocols import Embedder, Vectors
from expel.core.records import Task, Trajectory
from expel.guidance.recall import Recall


class ThoughtIndex:
    """Of the pool as it is now. Every thought of every success is embedded, and kept in memory."""

    def __init__(self, recall: Recall) -> None:
        self._recall = recall
        self._thoughts = [(e, step.thought) for e in recall.everything() for step in e.steps if step.thought]
        self._embed: Embedder | None = recall.index.embed if self._thoughts else None

    def nearest(self, task: Task, thought: str) -> list[Trajectory]:
        if self._embed is None:
            return []
        order = (-self._vectors @ self._embed([thought])[0]).argsort(kind="stable")
        examples = {example.id: example for example, _ in map(self._thoughts.__getitem__, order)}
        return [example for example in examples.values() if self._recall.suits(example, task)][: self._recall.k]

    @cached_property
    def _vectors(self) -> Vectors:
        assert self._embed is not None
        return self._embed([thought for _, thought in self._thoughts])
