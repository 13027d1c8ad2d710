"""The demo: all three phases and the comparison, on tickets that ship with the package."""

import re
from pathlib import Path
from typing import Any

import typer
from rich.console import RenderableType

import expel.tasks
from expel.cli.arguments import DryRun, estimate_output
from expel.cli.command import Call, Output, command
from expel.cli.evidence import comparison_view
from expel.cli.insights import with_remarks
from expel.cli.learning import UNUSABLE_WRITER
from expel.cli.render import plain, table
from expel.cli.starting import copy_missing
from expel.core.records import Usage
from expel.factories.learners import learner_name
from expel.factories.models import is_local
from expel.settings import sources
from expel.settings.options import EVAL, LEARN, takes
from expel.settings.schema import Limits, Settings, Workers

app = typer.Typer()

_DEMO = Path(expel.tasks.__file__).parent / "demo"
_FOR_A_LOCAL_MODEL = {"concurrency": 32, "memory": 1}
"""Full batches and short prompts keep the demo within minutes."""
_SHOWN = takes("store", "scope", "model", "insight_model", "base_url", "learner", "writer", "limit", Limits, Workers)
_TINY_MODEL = (
    "This model is too small to gain from rules. To try a larger one: expel demo --learner verified --model NAME"
)


@command(app, "demo", takes(LEARN, EVAL, but=["holdout"]), shown=_SHOWN)
def demo(call: Call, dry_run: DryRun = False) -> Output:
    """Watch a small local model learn to route support tickets. No API key is needed.

    The demo learns from 60 tickets, then compares five kinds of guidance on 100 other tickets. The tickets are
    model-written. The first run downloads about 360 MB of models. The store is left under `stores/` for you to explore.

    The default model is too small to gain from insights. To try a larger one:
    `expel demo --learner verified --model gpt-4.1-mini`
    """
    train, test, call.config = _DEMO / "train.jsonl", _DEMO / "test.jsonl", _DEMO / "demo.toml"
    settings = sources.load(call.config, call.settings)
    store = Path(call.settings.setdefault("store", _demo_store(settings)))
    if is_local(settings.model):
        call.settings = _FOR_A_LOCAL_MODEL | call.settings
    experience = call.experience(create=True)
    if dry_run:
        return estimate_output(experience.estimate("learn", train) + experience.estimate("eval", test))

    call.progress.say(f"Routing support tickets with {settings.model}.")
    learned = experience.learn(train)
    copy_missing([train, test, call.config], store)
    if learned.extract.stopped:
        return Output({"learn": learned, "complete": False}, [str(learned)], False, learned.troubles())
    spent = learned.usage
    comparison = experience.evaluate(test, **_limits_left(settings, spent))

    complete = learned.complete and comparison.complete
    view: list[RenderableType] = [
        *_heading("Learning"),
        str(learned),
        *_heading("The insights with the most votes"),
        table(("", "~"), [(i.id, with_remarks(i)) for i in experience.insights.overview()[:6]]),
        *([_TINY_MODEL] if settings.model == _standard_model() else []),
        *([UNUSABLE_WRITER] if learned.extract.failed_batches else []),
        *_heading("On tickets that it has not seen"),
        *comparison_view(comparison, tasks_shown=0),
        *_heading("Explore"),
        *_next_steps(store),
    ]
    total = comparison.replace(usage=spent + comparison.usage).model_dump()
    result = total | {"complete": complete, "learn": learned, "store": store}
    return Output(result, view, complete, learned.troubles() + comparison.troubles())


def _demo_store(settings: Settings) -> str:
    """Other models get a store of their own, or they would find every ticket done."""
    models = [str(model) for model in (settings.model, settings.insight_model) if model]
    words = [
        "demo",
        *([] if models == [_standard_model()] else models),
        *{learner_name(settings)} - {learner_name(Settings())},
    ]
    return "stores/" + re.sub(r"[^\w.]+", "-", " ".join(words))


def _standard_model() -> object:
    return sources.read_config(_DEMO / "demo.toml")["model"]


def _limits_left(settings: Settings, spent: Usage) -> dict[str, Any]:
    used = {"max_calls": spent.calls, "max_tokens": spent.tokens, "max_cost": spent.cost or 0}
    return {name: max(0, limit - used[name]) for name in used if (limit := getattr(settings, name)) is not None}


def _heading(title: str) -> list[RenderableType]:
    return ["", plain(title, "bold")]


def _next_steps(store: Path) -> list[str]:
    commands = ("serve", "insights list", "trajectories list --failed", 'recall "My voucher code is refused"', "status")
    folder = f'"{store}"' if " " in str(store) else store
    return [f"  expel {words} --store {folder}" for words in commands]
