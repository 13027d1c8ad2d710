"""A user's expected answers as examples, for tasks that the agent has not solved."""

from collections import Counter
from collections.abc import Sequence

from expel.core.calling import call, in_thread
from expel.core.choices import find_choice
from expel.core.protocols import Evaluator, Index, Pool
from expel.core.records import LABEL, Attempt, Task, Trajectory, Verdict
from expel.core.text import digest, some
from expel.journal import scope
from expel.messages.coercion import as_verdict
from expel.pool.regrading import Grader
from expel.runners.concurrent import Runner

_NEIGHBOURS, _NEARLY_THE_SAME = 6, 0.75
_MOST_SLIPS = 0.05
"""More than this share of the labels against their neighbours is a rule that the embedder cannot see."""


def label_of(task: Task, *, whole: bool) -> Trajectory:
    """Of several expected answers, the first; or, for a set, the `whole` list."""
    attempt = Attempt(answer=task.expected_text if whole else task.answers[0])
    return Trajectory(
        id=digest(LABEL, task.key), task=task, attempt=attempt, verdict=Verdict(success=True, judge=LABEL)
    )


async def add_labels(
    tasks: Sequence[Task], evaluator: Evaluator, pool: Pool, index: Index, run: Runner, grader: Grader, whole: bool
) -> str | None:
    """Only where the evaluator passes the expected answer itself, which may instead be tests or a rubric.

    A label that looks like a slip waits for approval. Gives the reason if it had to stop.
    """
    labelled = [task for task in tasks if task.expected]
    tried = {task.key: pool.trials(task.key) for task in labelled}
    unsolved = {key: trials for key, trials in tried.items() if not any(trial.success for trial in trials)}
    slips = await in_thread(_slips, labelled, {key: own[0].answer for key, own in unsolved.items() if own}, index)

    async def add(task: Task) -> None:
        label = label_of(task, whole=whole).replace(unapproved=task.key in slips)
        with scope.at("label", task.key):
            if as_verdict(await call(evaluator, task, label.attempt)).success:
                redone = pool.has(label.id) and pool.get(label.id).retired == "redone"
                label = label.replace(id=digest(label.id, pool.next_trial(task.key))) if redone else label
                pool.add(label, renumber=True, grader=grader.of(task))

    return (await run([task for task in labelled if task.key in unsolved], add)).stopped


def doubtful(tasks: Sequence[Task], pool: Pool) -> dict[str, Trajectory]:
    """By their tasks' keys, the labels that wait for approval."""
    waiting = {one.task.id for one in pool.select(unapproved=True, recorded=False)}
    suspects = (task for task in tasks if task.id in waiting)
    return {task.key: trial for task in suspects for trial in pool.trials(task.key) if trial.unapproved}


def doubts(tasks: Sequence[Task], pool: Pool) -> list[str]:
    """One line, or none."""
    labels = doubtful(tasks, pool).values()
    note = (
        f"The expected answers of these tasks contradict both the agent and nearly identical tasks, so they are not "
        f"used: {some([label.task.id for label in labels], 12)}. Correct them, or confirm them with: "
        f"expel trajectories approve {' '.join(label.id[:8] for label in labels)}"
    )
    return [note] * bool(labels)


def _slips(tasks: Sequence[Task], answers: dict[str, str | None], index: Index) -> set[str]:
    """The keys of the failed tasks whose nearest neighbours, all but one, are labelled as the agent answered."""
    classes = Counter(task.expected_text or "" for task in tasks)
    common = [name for name, count in classes.items() if count >= _NEIGHBOURS - 1]
    given = {key: choice for key, answer in answers.items() if (choice := find_choice(answer, common))}
    if not given:
        return set()
    vectors, found = index.embed_tasks([task.instruction for task in tasks]), set()
    for row, task in ((row, task) for row, task in enumerate(tasks) if task.key in given):
        cosines = vectors @ vectors[row]
        cosines[row] = -1
        near = [tasks[n] for n in (-cosines).argsort()[:_NEIGHBOURS] if cosines[n] >= _NEARLY_THE_SAME]
        if sum(other.expected_text == given[task.key] != task.expected_text for other in near) >= _NEIGHBOURS - 1:
            found.add(task.key)
    return found if len(found) <= max(2, _MOST_SLIPS * len(tasks)) else set()
