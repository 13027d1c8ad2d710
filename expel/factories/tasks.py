"""The tasks that a source and the settings come to."""

import random
from collections.abc import Sequence
from os import PathLike
from pathlib import Path
from typing import TypeVar

from expel.core.errors import InputError
from expel.core.records import Task
from expel.messages.chat_logs import asked_in
from expel.messages.formats import events, history
from expel.settings.schema import ACTORS, Settings
from expel.tasks.benchmarks.catalogue import benchmark_rows, locate
from expel.tasks.columns import Columns
from expel.tasks.files import TaskReader, TaskSource
from expel.tasks.splits import rows_of_split
from expel.tasks.suites import is_suite, read_suite

T = TypeVar("T")


def read_tasks(source: TaskSource, settings: Settings) -> list[Task]:
    columns = {name: getattr(settings, f"{name}_column") for name in ("id", "instruction", "expected", "context")}
    criteria = all(name == "judge" or callable(name) or ":" in name for name in settings.evaluators)
    reader = TaskReader(
        Columns(columns, finds_options=settings.agent in ACTORS),
        settings.choices,
        settings.choices_from,
        settings.group_by,
        settings.grades_sets,
        criteria,
        ("page", "seed") if settings.world_name == "miniwob" else (),
    )
    tasks = _from_path(Path(source), reader, settings) if isinstance(source, str | PathLike) else reader.read(source)
    if settings.group_by and not any(settings.group_by in task.metadata for task in tasks):
        raise InputError(f"No task has a field {settings.group_by!r} to group by.")
    return sample(tasks[: settings.first], settings)


def read_task(task: object, settings: Settings) -> Task:
    """Chat messages stand for all that the user has said in them."""
    if isinstance(task, list | tuple) and history(task):
        return Task(instruction=asked_in(events(task)))
    return TaskReader(Columns({}), settings.choices).one(task)


def sample(items: Sequence[T], settings: Settings) -> list[T]:
    """It keeps their order, and a larger one holds every smaller one."""
    shuffled = random.Random(settings.seed).sample(range(len(items)), len(items))
    return [items[index] for index in sorted(shuffled[: settings.limit])]


def _from_path(path: Path, reader: TaskReader, settings: Settings) -> list[Task]:
    listed, name = read_suite(path, settings.data).tasks if is_suite(path) else path, settings.benchmark
    if isinstance(listed, list):
        return reader.from_rows(rows_of_split(listed, settings.split, path, reader.columns.known), path)
    if name:
        file = listed or locate(name, settings.split, settings.data)
        return reader.from_rows(benchmark_rows(name, file, settings.data, settings.context_column), file, quiet=True)
    return reader.read(listed or path, settings.split)
