"""init, doctor, `tasks show` and `tasks fetch`."""

import shutil
from collections.abc import Iterable
from pathlib import Path
from typing import Annotated

import typer
from rich.console import RenderableType

import expel.tasks
from expel.cli.arguments import TaskFile
from expel.cli.command import Call, Output, command
from expel.cli.render import brief, plain, table
from expel.core.errors import ExpelError, InputError
from expel.core.text import plural, some
from expel.factories.prompts import built_in_templates
from expel.settings.options import DOCTOR, FETCH, READ_TASKS, takes
from expel.settings.schema import Models, Storage, Tasks
from expel.tasks.benchmarks.catalogue import BENCHMARKS

app = typer.Typer()
tasks_app = typer.Typer(no_args_is_help=True, help="Preview a task file, or download a benchmark.")

_STARTER = Path(expel.tasks.__file__).parent / "starter"
_ROWS_SHOWN = 50
_ROLES = ("reflection_model", "insight_model", "judge_model")
_COLOURS = {"ok": "green", "warning": "yellow", "failed": "bold red"}


@command(app, "init", {})
def init(
    call: Call,
    prompts: Annotated[
        bool, typer.Option("--prompts", help="Also copy the built-in prompt templates to prompts/, for you to edit.")
    ] = False,
) -> Output:
    """Create a commented expel.toml and a sample task file in this folder. Existing files are not overwritten."""
    written = copy_missing(sorted(_STARTER.iterdir()), Path())
    written += copy_missing(built_in_templates(), Path("prompts")) if prompts else []
    lines = [f"Wrote {path}" for path in written] or ["Nothing to write: the files are here already."]
    advice = (
        "Next: name your model in expel.toml, and put your tasks in tasks.jsonl. "
        "Check both with `expel doctor tasks.jsonl`, and then run `expel learn tasks.jsonl`."
    )
    return Output({"written": written}, [*lines, advice])


@command(app, "doctor", DOCTOR, shown=takes(Storage, Models, Tasks, "agent", "evaluator", "sandbox", *_ROLES))
def doctor(
    call: Call, tasks: Annotated[Path | None, typer.Argument(help="A task file or suite to check as well.")] = None
) -> Output:
    """Check your setup before you spend money on a full run. Nothing is stored.

    The command makes about five calls to each model, one of them long, and tries the embedder, the sandbox and the
    store. If you give a task file, it also checks that the evaluator accepts each expected answer and rejects an empty
    answer.

    Example: `expel doctor train.csv --model gpt-4.1-mini`
    """
    checkup = call.experience(create=True).doctor(tasks)
    rows = [(plain(one.status, _COLOURS[one.status]), one.check, one.message) for one in checkup.findings]
    view: list[RenderableType] = [table(("", "Check", "~Finding"), rows), "", f"{checkup.usage}."]
    return Output(checkup, view, checkup.ok, advice="Fix what failed, and run `expel doctor` again.")


@command(tasks_app, "show", READ_TASKS)
def show(call: Call, tasks: TaskFile) -> Output:
    """Preview the tasks in a file, to check that the right columns are read.

    The instruction is taken from a column such as `question`, `input` or `messages`. The expected answer is taken from
    one such as `answer`, `expected_output` or `label`. The command says which columns it used and which it ignored.
    """
    read = call.experience(create=True).read_tasks(tasks)
    rows = [(brief(t.id, 16), brief(t.instruction, 200), brief(t.expected_text, 30)) for t in read[:_ROWS_SHOWN]]
    answered = sum(task.expected is not None for task in read)
    summary = f"{plural(len(read), 'task')}, {answered:,} with an expected answer."
    if len(read) > _ROWS_SHOWN:
        summary += f" These are the first {_ROWS_SHOWN}; --json gives all."
    choices = [f"Choices of the first task: {', '.join(read[0].choices)}"] if read[0].choices else []
    return Output(read, [table(("Id", "~Instruction", "Expected"), rows), "", summary, *choices])


@command(tasks_app, "fetch", FETCH)
def fetch(
    call: Call,
    names: Annotated[list[str], typer.Argument(metavar="BENCHMARK...", help=f"{', '.join(BENCHMARKS)}, or all.")],
    mirror: Annotated[
        str | None, typer.Option(metavar="URL", help="Download from URL/BENCHMARK/ instead of the official source.")
    ] = None,
) -> Output:
    """Download the official data files that a benchmark's suite in tasks/ needs. Existing files are kept.

    Example: `expel tasks fetch hotpotqa humaneval --data data`
    """
    names = list(BENCHMARKS) if "all" in names else [Path(name).stem.partition("-")[0].lower() for name in names]
    for name in set(names) - BENCHMARKS.keys():
        raise InputError(f"There is no benchmark {name!r}. Use {', '.join(BENCHMARKS)}, or all.")
    experience, written, lines, troubles = call.experience(create=True), [], [], []
    for name in dict.fromkeys(names):
        try:
            new = experience.fetch_tasks(name, mirror=mirror)
        except ExpelError as error:
            troubles.append(f"{name}: {error}")
            continue
        written += new
        lines += [f"{name} ({BENCHMARKS[name].credit}): {some(list(map(str, new)), 4) or 'it is here already'}."]
    return Output({"written": written, "complete": not troubles}, [*lines, *troubles], not troubles, troubles)


def copy_missing(files: Iterable[Path], folder: Path) -> list[Path]:
    try:
        folder.mkdir(exist_ok=True)
        return [shutil.copyfile(file, folder / file.name) for file in files if not (folder / file.name).exists()]
    except OSError as error:
        raise InputError(f"Cannot write to {folder.absolute()}: {error.strerror}.") from error
