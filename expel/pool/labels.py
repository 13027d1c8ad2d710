"""A user's expected answers as examples, for tasks that the agent has not solved."""

from collections.abc import Sequence

from expel.core.calling import call
from expel.core.protocols import Evaluator, Pool
from expel.core.records import LABEL, Attempt, Task, Trajectory, Verdict
from expel.core.text import digest
from expel.journal import scope
from expel.messages.coercion import as_verdict
from expel.pool.regrading import Grader
from expel.runners.concurrent import Outcome, Runner


def label_of(task: Task, *, whole: bool) -> Trajectory:
    """Of several expected answers, the first; or, for a set, the `whole` list."""
    attempt = Attempt(answer=task.expected_text if whole else task.answers[0])
    return Trajectory(
        id=digest(LABEL, task.key), task=task, attempt=attempt, verdict=Verdict(success=True, judge=LABEL)
    )


async def add_labels(
    tasks: Sequence[Task], evaluator: Evaluator, pool: Pool, run: Runner, grader: Grader, *, whole: bool
) -> Outcome[Task]:
    """Only where the evaluator passes the expected answer itself, which may instead be tests or a rubric."""

    async def add(task: Task) -> None:
        with scope.at("label", task.key):
            if as_verdict(await call(evaluator, task, (label := label_of(task, whole=whole)).attempt)).success:
                redone = pool.has(label.id) and pool.get(label.id).retired == "redone"
                label = label.replace(id=digest(label.id, pool.next_trial(task.key))) if redone else label
                pool.add(label, renumber=True, grader=grader.of(task))

    return await run([t for t in tasks if t.expected and not any(trial.success for trial in pool.trials(t.key))], add)
