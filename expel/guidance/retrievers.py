"""What a retriever is, and the built-in ones."""

from collections.abc import Iterable, Iterator
from typing import Protocol

from expel.core.records import Task, Trajectory


class Successes(Protocol):
    """The examples that one task may be shown, already masked and fitted to `example_tokens`. They are read lazily."""

    def __iter__(self) -> Iterator[Trajectory]:
        """Yield one for each solved task, in the store's order."""

    def nearest(self, text: str, *, if_related: bool = False) -> Iterator[Trajectory]:
        """Yield them by the similarity of their tasks to `text`, the most similar first.

        With `if_related`, yield none if even the first is unrelated, unless the task has choices or fixed examples.
        """

    def drawn(self) -> Iterator[Trajectory]:
        """Yield a random sample, which is the same for the same task and `seed`."""


class Retriever(Protocol):
    """Chooses a task's examples. Any function with this signature is one."""

    def __call__(self, task: Task, successes: Successes, /) -> Iterable[Trajectory]:
        """Return or yield trajectories, the best first. The first `k` that are among `successes` are shown.

        Only the `id` of each is read, so a retriever cannot alter an example or serve one that is withdrawn, belongs
        to another scope or duplicates a test task. The `task` has no expected answer. The function must be synchronous
        and safe to call from any thread. An exception stops the command.

        A release keeps each example's task, steps, answer and date, so rank by nothing else.
        """


RETRIEVERS: dict[str, Retriever] = {
    "similar": lambda task, successes: successes.nearest(task.instruction, if_related=True),
    "random": lambda task, successes: successes.drawn(),
    "always": lambda task, successes: successes.nearest(task.instruction),
}
