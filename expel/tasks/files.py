"""Tasks from a file, or from dicts and strings."""

import logging
import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from os import PathLike
from pathlib import Path
from typing import Any

from pydantic import ValidationError

from expel.core.columns import ANSWER_COLUMNS, FOOTER, column_key
from expel.core.errors import InputError
from expel.core.records import Task
from expel.core.text import canonical, plural
from expel.io import limits
from expel.io.rows import TABLES, Row, kind_of, numbered, read_rows
from expel.tasks import shapes
from expel.tasks.choices import Labelled, read_choices, with_choices
from expel.tasks.columns import Columns, Reading
from expel.tasks.splits import rows_of_split

log = logging.getLogger(__name__)

TaskSource = str | PathLike[str] | Iterable[Task | Mapping[str, Any] | str]


@dataclass(frozen=True)
class TaskReader:
    columns: Columns
    choices: Sequence[str] = ()
    """For tasks without their own. `["auto"]` stands for all the expected answers."""
    choices_from: int | None = None
    group_by: str | None = None
    sets: bool = False
    """Whether a list of expected answers is one set."""
    criteria: bool = False
    """Whether the evaluator can take an assertion as text, in place of an answer."""
    world_columns: Sequence[str] = ()
    """Those that the world reads from a task's metadata."""

    def read(self, source: TaskSource, split: str | None = None) -> list[Task]:
        if isinstance(source, str | PathLike):
            rows = list(read_rows(path := Path(source), self.columns.known, split))
            rows = rows_of_split(rows, split, path, self.columns.known)
            if rows[1:] and kind_of(path) in TABLES and _is_footer(rows[-1][1], rows[-2][1]):
                log.warning("%s is skipped, because it only closes the table.", rows.pop()[0])
            return self.from_rows(rows, path)
        if isinstance(source, Task | Mapping) or hasattr(source, "columns") or not isinstance(source, Iterable):
            raise InputError(f"Tasks are a path, or a list of Tasks, dicts or strings; not {type(source).__name__}.")
        return self.from_rows(list(numbered(source, "Task")), None)

    def from_rows(self, rows: Sequence[Row], path: Path | None, *, quiet: bool = False) -> list[Task]:
        """Unless `quiet`, it logs how the columns were read, and warns of anything doubtful."""
        if not rows:
            raise InputError(f"{path} holds no tasks." if path else "There are no tasks.")
        reading, in_cells = Reading(), path is not None and kind_of(path) in TABLES
        read = [self._read(where, row, reading, in_cells) for where, row in rows]
        if outranked := reading.rivals.keys() & reading.taken.get("expected", {}).keys():
            columns = replace(self.columns, outranked={*self.columns.outranked, *outranked})
            return replace(self, columns=columns).from_rows(rows, path, quiet=quiet)
        shared: Sequence[str] = self.choices
        if list(shared) == ["auto"]:
            spellings = {canonical(answer): answer for one in reversed(read) for answer in one.task.answers}
            shared = sorted(spellings.values())
        listed = [(one.where, one.task, one.choices or read_choices(shared)) for one in _with_unique_ids(read)]
        tasks, about_choices = with_choices(listed, self.choices_from)
        if not quiet:
            self._explain(f"{path}: " if path else "", reading, tasks, about_choices)
        return tasks

    def one(self, row: object, where: str = "The task") -> Task:
        read = self._read(where, row, Reading(), in_cells=False)
        shared = read_choices([] if list(self.choices) == ["auto"] else self.choices)
        return with_choices([(where, read.task, read.choices or shared)], self.choices_from)[0][0]

    def _read(self, where: str, row: object, reading: Reading, in_cells: bool) -> "_Read":
        if isinstance(row, Task):
            return _Read(where, row, row.id != Task(instruction=row.instruction).id, read_choices(row.choices))
        if isinstance(row, str):
            row, reading = {self.columns.named.get("instruction") or "instruction": row}, Reading()
        if isinstance(row, list | tuple) and len(row) == 2 and isinstance(row[0], str):
            row = {"text": row[0], "label": row[1]}
        if isinstance(row, list) and shapes.is_conversation(row):
            row = {"messages": row}
        if not isinstance(row, Mapping):
            raise InputError(f"{where}: a task is an object or a string, or a pair [text, label]; not {row!r:.40}.")
        try:
            limits.check_size(sum(len(v) for v in row.values() if isinstance(v, str)), limits.RECORD_BYTES, "the task")
            taken = self.columns.of(shaped := shapes.reshaped(row))
            fields, choices = self._fields(shaped, taken, in_cells)
            reading.add(shaped, taken, self.columns.candidates("expected", shaped)[1:])
            task = Task.model_validate({**fields, "metadata": _metadata(row, taken)})
        except InputError as error:
            raise InputError(f"{where}: {error}") from error
        except ValidationError as error:
            raise InputError(f"{where}: {error.errors()[0]['loc'][1]!r} is not a JSON value.") from error
        return _Read(where, task, fields["id"] is not None, choices)

    def _fields(
        self, row: Mapping[Any, Any], taken: dict[str, list[Any]], in_cells: bool
    ) -> tuple[dict[str, Any], Labelled]:
        values = {
            name: [row[c] if c in row else shapes.at_path(row, c) for c in columns] for name, columns in taken.items()
        }
        [column], [asked], [answer] = taken["instruction"], values["instruction"], values.get("expected", [None])
        if taken.get("expected") == [shapes.ASSERTIONS]:
            answer = shapes.asserted_answer(answer, as_criteria=self.criteria)
        elif (
            self._may_end_with_the_answer(taken, answer)
            and (turns := shapes.chat_turns(asked))
            and turns[-1][0] == "assistant"
        ):
            asked, answer = shapes.conversation_text(turns[:-1]), turns[-1][1]
            taken["expected"] = [f"{column}.-1"]
        if (instruction := shapes.input_text(asked, column)) is None:
            raise InputError(
                f"the instruction is empty. It is read from {column!r}; --instruction-column picks another."
            )
        for name, value in zip(taken.get("context", ()), values.get("context", ()), strict=True):
            if text := shapes.input_text(value, name):
                instruction += f"\n\n{name if taken['context'][1:] else 'Context'}:\n{text}"
        [given_id], options = values.get("id", [None]), values.get("choices", [None])
        expected = shapes.answer_of(answer, in_a_cell=in_cells)
        fields = {"id": shapes.scalar_text(given_id), "instruction": instruction, "expected": expected}
        if options[1:] and column_key(taken["choices"][0])[-1] == "0" and re.fullmatch(r"\d+(\.0)?", str(expected)):
            return fields, read_choices(dict(enumerate(options)))
        return fields, read_choices(options if options[1:] else options[0])

    def _may_end_with_the_answer(self, taken: Mapping[str, Sequence[Any]], answer: object) -> bool:
        """Whether a conversation's last turn is likelier to be the answer than any column. A category is not."""
        return answer is None or (
            column_key(taken["expected"][0]) == "category" and not self.columns.named.get("expected")
        )

    def _explain(self, source: str, reading: Reading, tasks: Sequence[Task], about_choices: str) -> None:
        notes = [reading.summary(), about_choices] if reading.taken else []
        if not self.sets and any(task.answers[1:] for task in tasks):
            notes.append("Where a list is expected, any one item is right. To need them all, use --evaluator set.")
        if any(answer.startswith('{"') for task in tasks for answer in task.answers):
            notes.append("An expected object is compared as JSON. To grade one field, give --expected-column its path.")
        if source and notes:
            log.info("%s%s", source, " ".join(filter(None, notes)))
        for doubt in [*reading.doubts([self.group_by, *self.world_columns]), *_contradictions(tasks)]:
            log.warning("%s%s", source, doubt)


@dataclass(frozen=True)
class _Read:
    where: str
    task: Task
    id_given: bool
    choices: Labelled


def _is_footer(row: Mapping[str, str], above: Mapping[str, str]) -> bool:
    """A task may be the word "total" too, but then it fills as many cells as the one above."""
    cells, more = ([cell.strip() for cell in one.values() if cell.strip()] for one in (row, above))
    return bool(cells and FOOTER.fullmatch(cells[0])) and (len(cells) < len(more) or cells[0].startswith("`"))


def _metadata(row: Mapping[Any, Any], taken: Mapping[str, Sequence[Any]]) -> dict[str, Any]:
    """The columns that became no field. Those that users' own functions have always found here stay too."""
    used = {column for name, columns in taken.items() for column in columns if name != "choices"}
    kept = {
        str(name): value
        for name, value in row.items()
        if column_key(name) != "choices" and (name not in used or column_key(name) in ANSWER_COLUMNS)
    }
    given = next((row[column] for column in taken.get("metadata", ()) if column in row), None)
    return kept | (given if isinstance(given, dict) else {"metadata": given} if given else {})


def _with_unique_ids(read: Sequence[_Read]) -> list[_Read]:
    seen: Counter[str] = Counter()
    unique = []
    for one in read:
        seen[name := one.task.id] += 1
        if seen[name] > 1 and one.id_given:
            raise InputError(f"{one.where}: the id {name!r} is used twice.")
        unique.append(one if seen[name] == 1 else replace(one, task=one.task.replace(id=f"{name}-{seen[name]}")))
    return unique


def _contradictions(tasks: Sequence[Task]) -> list[str]:
    answers: dict[tuple[str, tuple[str, ...]], dict[str | None, str]] = defaultdict(dict)
    for task in (task for task in tasks if task.expected):
        answers[canonical(task.instruction), task.choices].setdefault(task.expected_text, task.id)
    if not (clashes := [list(found.items()) for found in answers.values() if len(found) > 1]):
        return []
    (one, first), (other, second), *_ = clashes[0]
    return [
        f"The same instruction has different expected answers, in {plural(len(clashes), 'case')}. "
        f"For example, task {first} expects {one!r:.40} and task {second} expects {other!r:.40}."
    ]
