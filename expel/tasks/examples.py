"""Worked examples that a user wrote: the paper's fixed demonstrations."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from pydantic import ValidationError

from expel.core.errors import InputError
from expel.core.records import Attempt, Step, Task, Trajectory, Verdict
from expel.core.text import digest
from expel.io.rows import Row, numbered, read_rows, read_toml
from expel.messages.code import as_action
from expel.messages.coercion import as_attempt
from expel.tasks.columns import Columns
from expel.tasks.files import TaskReader


@dataclass(frozen=True)
class Examples:
    solved: Sequence[Trajectory] = ()
    reflected: Sequence[Trajectory] = ()
    """Failures, each with a reflection, for the reflector."""
    group_by: str | None = None

    def for_task(self, task: Task) -> tuple[Trajectory, ...]:
        return tuple(example for example in self.solved if task.in_group_of(example.task, self.group_by))


def read_examples(path: Path, group_by: str | None, context: str | None, *, as_programs: bool) -> Examples:
    """Each row is a task with its answer, with `steps` that end in `Finish[answer]`, or with steps and a `reward`.

    With `as_programs`, a row's `program` takes the place of its steps.
    """
    read = [_example(where, row, group_by, context, as_programs) for where, row in _rows(path)]
    return Examples([one for one in read if one.success], [one for one in read if not one.success], group_by)


def _rows(path: Path) -> Iterable[Row]:
    if path.suffix.lower() != ".toml":
        return read_rows(path, known_columns=bool)
    if not isinstance(listed := read_toml(path).get("examples"), list):
        raise InputError(f"{path} needs [[examples]] tables.")
    return numbered(listed, f"{path}, example")


def _example(where: str, row: object, group_by: str | None, context: str | None, as_program: bool) -> Trajectory:
    fields = row if isinstance(row, Mapping) else {}
    task = TaskReader(Columns({"context": context if context in fields else None})).one(row, where)
    reward = fields.get("reward")
    try:
        attempt = as_attempt(fields["steps"]) if fields.get("steps") else Attempt()
        attempt = attempt.replace(
            answer=attempt.answer or next(iter(task.answers), None), reward=None if reward == "" else reward
        )
    except (InputError, ValidationError) as error:
        raise InputError(
            f"{where}: steps must be a list of {{thought, action, observation}}, and reward a number."
        ) from error
    if as_program and (code := fields.get("program")):
        attempt = attempt.replace(steps=[Step(action=as_action(str(code)), observation=f"answer = {attempt}")])
    reflection = str(fields.get("reflection") or "") or None
    if attempt.answer is None and attempt.reward is None and reflection is None:
        raise InputError(f"{where}: an example needs an answer, or steps that end in Finish[answer], or a reward.")
    return Trajectory(
        id=digest("example", task.key, attempt.work()),
        task=task.replace(metadata={name: value for name, value in task.metadata.items() if name == group_by}),
        attempt=attempt,
        verdict=Verdict(success=reflection is None),
        reflection=reflection,
    )
