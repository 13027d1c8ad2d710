"""demo, init and `tasks show`."""

import re
import shutil
from collections.abc import Iterable
from pathlib import Path
from typing import Annotated

import typer
from rich.console import RenderableType

import expel.tasks
from expel.cli.arguments import DryRun, TaskFile, estimate_output
from expel.cli.command import Call, Output, command
from expel.cli.options import PANELS
from expel.cli.render import brief, comparison_view, plain, table
from expel.core.errors import InputError
from expel.core.records import Usage
from expel.core.text import plural
from expel.settings import sources
from expel.settings.models import is_local
from expel.settings.prompts import built_in_templates
from expel.settings.values import Settings

app = typer.Typer()
tasks_app = typer.Typer(no_args_is_help=True, help="Check how a task file is read.")

_PANEL = "Start here"
_DEMO = Path(expel.tasks.__file__).parent / "demo"
_STARTER = Path(expel.tasks.__file__).parent / "starter"
_ROWS_SHOWN = 50
_TINY_WRITER = "A tiny model writes poor insights. For useful ones, give a stronger --insight-model."


@command(app, "demo", ("store", "model", "insight_model", "base_url", "limit", *PANELS["Limits"]), _PANEL)
def demo(call: Call, dry_run: DryRun = False) -> Output:
    """Watch a small local model learn to route support tickets. No key is needed.

    It gathers on 60 tickets, extracts insights, and compares five arms on 100 others. The tickets are model-written.
    The first run downloads about 360 MB of models. The store stays under `stores/` for you to explore.

    On your own model: `expel demo --model gpt-4.1-mini`
    """
    train, test, call.config = _DEMO / "train.jsonl", _DEMO / "test.jsonl", _DEMO / "demo.toml"
    settings = sources.load(call.config, call.settings)
    store = Path(call.settings.setdefault("store", _demo_store(settings)))
    experience = call.experience(create=True)
    if dry_run:
        return estimate_output(experience.estimate("learn", train) + experience.estimate("eval", test))

    call.progress.say(f"Routing support tickets with {settings.model}: gather, extract, then evaluate.")
    learned = experience.learn(train)
    _copy_missing([train, test, call.config], store)
    troubles = learned.gather.troubles() + learned.extract.troubles()
    if learned.extract.stopped:
        return Output({"learn": learned, "complete": False}, [str(learned)], False, troubles)
    spent = learned.gather.usage + learned.extract.usage
    comparison = experience.evaluate(test, **_limits_left(settings, spent))

    complete = learned.complete and comparison.complete
    view: list[RenderableType] = [
        *_heading("Learning"),
        str(learned),
        *(f"  {insight.id}  {brief(insight.text, 110)}" for insight in list(experience.insights)[:6]),
        *([_TINY_WRITER] if is_local(settings.insight_model or settings.model) else []),
        *_heading("On tickets that it has not seen"),
        *comparison_view(comparison),
        *_heading("Explore"),
        *_next_steps(store),
    ]
    total = comparison.replace(usage=spent + comparison.usage).model_dump()
    result = total | {"complete": complete, "learn": learned, "store": store}
    return Output(result, view, complete, troubles + comparison.troubles())


@command(app, "init", (), _PANEL)
def init(
    call: Call,
    prompts: Annotated[bool, typer.Option("--prompts", help="Also copy our prompt templates to prompts/.")] = False,
) -> Output:
    """Write a commented expel.toml and a small task file here. Files that exist are left alone."""
    written = _copy_missing(sorted(_STARTER.iterdir()), Path())
    written += _copy_missing(built_in_templates(), Path("prompts")) if prompts else []
    lines = [f"Wrote {path}" for path in written] or ["Nothing to write: the files are here already."]
    advice = "Next: name your model in expel.toml, put your tasks in tasks.jsonl, and run `expel learn tasks.jsonl`."
    return Output({"written": written}, [*lines, advice])


@command(tasks_app, "show", PANELS["Tasks"])
def show(call: Call, tasks: TaskFile) -> Output:
    """Show how a task file is read, before you spend anything on it.

    The instruction is the field `instruction`, `question`, `input`, `prompt`, `task` or `text`. The expected answer
    is `expected`, `answer`, `output`, `target`, `label` or `category`. `id` and `choices` are optional.
    """
    read = call.experience(create=True).read_tasks(tasks)
    rows = [(brief(t.id, 16), brief(t.instruction, 200), brief(t.expected, 30)) for t in read[:_ROWS_SHOWN]]
    answered = sum(task.expected is not None for task in read)
    summary = f"{plural(len(read), 'task')}, {answered:,} with an expected answer."
    if len(read) > _ROWS_SHOWN:
        summary += f" These are the first {_ROWS_SHOWN}; --json gives all."
    choices = [f"Choices of the first task: {', '.join(read[0].choices)}"] if read[0].choices else []
    return Output(read, [table(("Id", "~Instruction", "Expected"), rows), "", summary, *choices])


def _demo_store(settings: Settings) -> str:
    """Other models get a store of their own, or they would find every ticket done."""
    models = [str(model) for model in (settings.model, settings.insight_model) if model]
    standard = models == [sources.read_config(_DEMO / "demo.toml")["model"]]
    return "stores/" + re.sub(r"[^\w.]+", "-", " ".join(["demo", *([] if standard else models)]))


def _limits_left(settings: Settings, spent: Usage) -> dict[str, float]:
    used = {"max_calls": spent.calls, "max_tokens": spent.tokens, "max_cost": spent.cost or 0}
    return {name: max(0, limit - used[name]) for name in used if (limit := getattr(settings, name)) is not None}


def _heading(title: str) -> list[RenderableType]:
    return ["", plain(title, "bold")]


def _next_steps(store: Path) -> list[str]:
    commands = (
        "insights list",
        "trajectories list --failed",
        'recall "My voucher code is refused"',
        "status",
    )
    folder = f'"{store}"' if " " in str(store) else store
    return [f"  expel {words} --store {folder}" for words in commands]


def _copy_missing(files: Iterable[Path], folder: Path) -> list[Path]:
    try:
        folder.mkdir(exist_ok=True)
        return [shutil.copyfile(file, folder / file.name) for file in files if not (folder / file.name).exists()]
    except OSError as error:
        raise InputError(f"Cannot write to {folder.absolute()}: {error.strerror}.") from error
