"""The seams between the parts. Implementations inherit nothing."""

from collections.abc import Awaitable, Callable, Collection, Iterable, Iterator, Sequence
from contextlib import AbstractContextManager
from datetime import datetime
from typing import TYPE_CHECKING, Any, Literal, Protocol, TypeAlias, TypeVar

from expel.core.chat import Reply, Request
from expel.core.guidance import Guidance
from expel.core.insights import Insight, Revision
from expel.core.records import Attempt, Record, Task, Trajectory, Usage, Verdict
from expel.core.reports import Origin, Report, Run, Told
from expel.core.skills import Skill

if TYPE_CHECKING:
    import numpy as np
    from numpy.typing import NDArray

R = TypeVar("R", bound=Report)
Vectors: TypeAlias = "NDArray[np.float32]"

Embedder = Callable[[Sequence[str]], Vectors]
"""Gives one unit vector a row."""

Agent = Callable[[Task, Guidance], Any]
"""Sync or async. Returns text, chat messages, steps or an `Attempt`. Raising means broken, not wrong.

A user's agent may take `tools` as well. It is then wrapped in `Equipped`, which has this signature.
"""

Evaluator = Callable[[Task, Attempt], bool | float | Verdict | Awaitable[bool | float | Verdict]]
"""Sync or async. A score counts as a success from 1.0. Raising means broken, not wrong."""

Reflector = Callable[[Trajectory, Guidance], Awaitable[str]]
"""Turns a failed trial, and the guidance it had, into words for the next one."""

Purpose = Literal["validation", "pruning"]
"""How a task can shape the list without being learned from."""


class ChatModel(Protocol):
    name: str

    async def reply(self, request: Request) -> Reply:
        """Raises `ModelError` if this request failed, and `Stop` if every other would too."""


class Prompts(Protocol):
    def __call__(self, template: str, /, **values: object) -> str:
        """Fills in the template of that name."""


class Pool(Protocol):
    """Every trial of every training task."""

    def mark_pending(self, tasks: Iterable[Task]) -> None:
        """Marks tasks as pending, and fixes their order so that it does not depend on which finishes first."""

    def mark_done(self, task: Task, error: str | None = None) -> None:
        """Marks a task's trials as over, or with an `error` as still pending."""

    def save(self, trajectory: Trajectory, grader: str = "") -> None:
        """Stores a new trajectory, or the reflection on a stored one."""

    def add(self, trajectory: Trajectory, *, renumber: bool, grader: str = "") -> Trajectory | None:
        """Stores work done elsewhere, with `renumber` as its task's next trial. None if the id is already here.

        Conversations with the same task id are trials of one task, whatever their words.
        """

    def extend(self, trajectory: Trajectory) -> None:
        """Replaces a stored conversation that has no verdict with its longer self, whose task may be another."""

    def retire(self, trajectory: Trajectory) -> Trajectory:
        """Saves a stored one's new `retired` or `unapproved`."""

    def next_trial(self, task_key: str) -> int: ...

    def has(self, trajectory_id: str) -> bool: ...

    def bar(self, trajectory: Trajectory, *, at_any_date: bool) -> None:
        """Notes that this record is deleted. Without `at_any_date`, the same work may still come with another date."""

    def is_barred(self, trajectory: Trajectory, *other_ids: str) -> bool: ...

    def was_deleted(self, trajectory_id: str) -> bool: ...

    def withdraw(self, trajectory: Trajectory) -> list[str]:
        """Excludes every attempt at its task, those to come too. Gives the ids of those that are stored."""

    def withdrawn_by(self, task: Task) -> str | None:
        """The id of the trajectory whose deletion or exclusion covers this task."""

    def restore(self, trajectory_id: str) -> list[str]:
        """Takes back `withdraw`, and for a deleted one `bar`. Gives the ids of those that are no longer excluded."""

    def amend(self, trajectory: Trajectory, grader: str = "") -> Trajectory:
        """Replaces a stored one's attempt and verdict. The old verdict is kept, and a changed one is learned from."""

    def find(self, trajectory_id: str) -> Trajectory | None:
        """By the whole id."""

    def get(self, trajectory_id: str) -> Trajectory: ...

    def starting(self, start: str) -> list[Trajectory]:
        """The first two whose id starts so."""

    def trials(self, task_key: str) -> list[Trajectory]:
        """Those with a verdict, since the task was last redone."""

    def of_instruction(self, task: Task) -> list[Trajectory]:
        """All trials with a verdict of all tasks with this one's instruction, redone ones too."""

    def siblings(self, trajectory_id: str) -> list[Trajectory]:
        """The first trials of the same task, judged or not."""

    def stream(self) -> Iterator[Trajectory]:
        """All, oldest first, a few in memory at a time."""

    def select(
        self,
        *,
        success: bool | None = None,
        task_id: str | None = None,
        containing: str | None = None,
        waiting: bool = False,
        excluded: bool = False,
        unapproved: bool = False,
        recorded: bool | None = None,
        before: datetime | None = None,
        newest_first: bool = False,
        offset: int = 0,
        limit: int | None = None,
    ) -> list[Trajectory]:
        """In task and then trial order, unless `newest_first`. A filter that is None lets everything through."""

    def alike(self, task: Task) -> list[str]:
        """The ids of all trajectories with this task's wording, oldest first."""

    def contenders(self, task: Task | str) -> list[Trajectory]:
        """For a task or its key, the trials with its wording that decide its example, newest first."""

    def graded_otherwise(self, task: Task, grader: str, *, unknown_too: bool) -> list[tuple[str, Trajectory]]:
        """The gathered trials of this instruction whose verdict is not that of `grader`, each with its task's key.

        A trial that was stored or amended with no `grader` has a person's verdict, and is never among them.

        With `unknown_too`, also those of a release that did not note the grader.
        """

    def solved(self) -> list[str]:
        """The keys of the tasks with a success that is neither retired nor unapproved, in order."""

    def solved_within(self, characters: int) -> set[str]:
        """The keys of the tasks with a success whose instruction, actions and answer together are no longer."""

    def tried(self) -> list[tuple[str, str]]:
        """The id and instruction of every task with a trial."""

    def reserve(self, wordings: Iterable[str], purpose: Purpose) -> None:
        """By each task's `wording`."""

    def reserved(self, purpose: Purpose) -> set[str]:
        """The `wording` of each task that was set aside for this."""


Ranking = tuple[bool, Iterator[str]]
"""Whether any solved task is related to a text, and the keys of them all, the most similar first."""


class Index(Protocol):
    def nearest(self, text: str) -> Iterator[str]:
        """The keys of all solved tasks, the most similar first. Take as few as you need."""

    def nearest_to_each(self, texts: Sequence[str]) -> Iterator[Ranking]:
        """The same, but quicker for many texts."""

    def embed_tasks(self, texts: Sequence[str]) -> Vectors:
        """Without the text that most of them share."""

    def closeness(self, text: str, groups: Sequence[Sequence[str]]) -> list[float]:
        """For each group of texts, the cosine of its nearest to this one."""

    @property
    def embed(self) -> Embedder: ...


class Log(Protocol):
    """The insight list's history. It only grows."""

    def transaction(self) -> AbstractContextManager[object]:
        """Shuts other writers out, and commits all that is written to the store inside it, or nothing."""

    def append(self, revision: Revision) -> None: ...

    def publish(self, triggered: Sequence[Insight]) -> None:
        """Saves the served insights that have a trigger, for the hook, which has no time to fold the log."""

    def revisions(self, skip: int = 0, limit: int = -1) -> list[Revision]: ...

    def about(self, insight_id: str) -> list[Revision]:
        """Those with an operation on this insight."""

    def citing(self, trajectory_ids: Collection[str]) -> list[Revision]:
        """Those that name any of these."""

    def of_run(self, run: int) -> list[Revision]: ...

    def undone(self) -> set[int]:
        """The versions that were undone."""


class SkillStore(Protocol):
    def transaction(self) -> AbstractContextManager[object]: ...

    def current(self) -> list[Skill]:
        """The newest version of each, by name."""

    def versions(self, name: str) -> list[Skill]: ...

    def save(self, skill: Skill) -> Skill:
        """Writes that version, and gives it as it is stored."""

    def ranked(self, texts: Sequence[str], query: str) -> list[int]:
        """Their positions, the nearest to the query first."""


class Journal(Protocol):
    """Work that was paid for, by `Scope.key`."""

    def find(self, key: str) -> str | None: ...

    def write(self, key: str, author: str, result: Record, usage: Usage) -> None: ...


class RunLog(Protocol):
    def select(
        self, *, command: str | None = None, run_id: int | None = None, offset: int = 0, limit: int = -1
    ) -> list[Run]:
        """The newest first."""


class StoredRun(Protocol):
    """One command's work, with the attempts that it measured. Those never join the pool."""

    @property
    def id(self) -> int: ...

    def examples(self, arms: Collection[str]) -> dict[str, list[str]]:
        """By a task's id, the ids of the examples that it was given in these arms."""

    def end(self, report: R) -> R: ...

    def write(self, key: str, arm: str, trajectory: Trajectory, told: Told | None = None) -> Trajectory:
        """Keeps a result for the pages, and returns it as it is stored."""

    def describe(self, origin: Origin) -> None: ...
