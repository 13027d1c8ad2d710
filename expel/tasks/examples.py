"""Worked examples that a user wrote: the paper's fixed demonstrations."""

from collections.abc import Mapping
from pathlib import Path

from expel.core.coercion import as_attempt
from expel.core.errors import InputError
from expel.core.records import Attempt, Trajectory, Verdict
from expel.core.text import digest
from expel.tasks.files import TaskReader
from expel.tasks.rows import read_rows


def read_examples(path: Path) -> list[Trajectory]:
    """Each row is a task with its answer, or with `steps` that end in `Finish[answer]`."""
    examples = []
    for where, row in read_rows(path, is_header=bool):
        task = TaskReader({}).one(row, where)
        steps = row.get("steps") if isinstance(row, Mapping) else None
        try:
            attempt = as_attempt(steps) if steps else Attempt()
        except InputError as error:
            raise InputError(f"{where}: steps must be a list of {{thought, action, observation}}.") from error
        attempt = attempt.replace(answer=attempt.answer or task.expected)
        if attempt.answer is None:
            raise InputError(f"{where}: an example needs an answer, or steps that end in Finish[answer].")
        key = digest("example", task.key, attempt.model_dump())
        examples.append(
            Trajectory(id=key, task=task.replace(metadata={}), attempt=attempt, verdict=Verdict(success=True))
        )
    return examples
