"""The agent's runs in one verified learning: counted, limited, and never made twice."""

from collections.abc import Sequence
from dataclasses import dataclass, field

from expel.core.insights import Insight
from expel.core.metrics import is_error
from expel.core.records import Task, Trajectory
from expel.learners.verified.candidates import texts
from expel.learners.workspace import Results, Workspace

Plan = Sequence[tuple[Sequence[Task], Sequence[Insight]]]


@dataclass
class Runs:
    """Runs that the journal has are counted too, so that a resumed command takes the same path."""

    workspace: Workspace
    limit: int
    spent: int = 0
    _made: dict[object, dict[str, Trajectory | None]] = field(default_factory=dict)

    @property
    def left(self) -> int:
        return max(0, self.limit - self.spent)

    async def __call__(self, tasks: Sequence[Task], listed: Sequence[Insight], *, needed: bool = True) -> Results:
        return (await self.each([(tasks, listed)], needed=needed))[0]

    async def each(self, plan: Plan, sample: int = 0, *, examples: bool = False, needed: bool = True) -> list[Results]:
        """A task that the limit leaves no room for is missing from the results, like one that met an outage."""
        known = [self._made.setdefault((texts(listed), sample, examples), {}) for _, listed in plan]
        new = []
        for (tasks, listed), made in zip(plan, known, strict=True):
            wanted = list({task.key: task for task in tasks if task.key not in made}.values())[: self.left]
            made.update(dict.fromkeys(task.key for task in wanted))
            self.spent += len(wanted)
            new.append((wanted, listed))
        if any(tasks for tasks, _ in new):
            results = await self.workspace.attempt_each(new, sample, examples=examples, needed=needed)
            for found, made in zip(results, known, strict=True):
                made.update(found)
                self.spent += 2 * sum(map(is_error, found.values()))  # It took two more to lay an error on the list.
        asked = zip(plan, known, strict=True)
        return [{task.key: trial for task in tasks if (trial := made.get(task.key))} for (tasks, _), made in asked]
