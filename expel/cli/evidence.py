"""eval, check-judge and `insights audit`."""

import os
from collections.abc import Sequence
from pathlib import Path
from typing import Annotated, Literal

import typer
from rich.console import RenderableType

from expel.cli.arguments import DryRun, TaskFile, estimate_output
from expel.cli.command import Call, Output, command
from expel.cli.render import brief, plain, table
from expel.core import metrics
from expel.core.errors import ExpelError, InputError
from expel.core.text import plural
from expel.evidence.comparison import ArmResult, Comparison, TaskChange
from expel.experience import Experience
from expel.insights.effects import Audit
from expel.io.writing import atomic_write
from expel.settings.options import AUDIT, EVAL, JUDGE, RECHECK

app = typer.Typer()
insights_app = typer.Typer()

COLOURS = {"helps": "green", "hurts": "red", "inconclusive": "yellow"}

_Report = Annotated[
    Path | None, typer.Option(metavar="FILE", help="Also write a report with charts to this .html file.")
]


@command(app, "eval", EVAL)
def evaluate(
    call: Call,
    tasks: TaskFile,
    report: _Report = None,
    fail_on: Annotated[
        Literal["hurts", "inconclusive"] | None,
        typer.Option(help="Exit with status 4 if the verdict is this or worse. Use it to fail a CI job."),
    ] = None,
    dry_run: DryRun = False,
) -> Output:
    """Measure whether the guidance helps on tasks that were not used for learning.

    The agent attempts the same tasks once with each kind of guidance, called an arm. The arm **none** gives no
    guidance, **insights** gives the insight list, **retrieval** gives the most similar solved tasks, **random** gives
    random solved tasks, and **expel** gives the insights and the most similar solved tasks. A paired test compares the
    last arm with the first, and gives the verdict helps, hurts or inconclusive. Nothing is learned from these tasks.

    Example: `expel eval test.csv --model gpt-4.1-mini --arms all --report report.html`

    To compare version 12 of the insight list with the current one: `expel eval test.csv --arms expel@12,expel`
    """
    experience = call.experience(create=True)
    _check_report(report)
    if dry_run:
        return estimate_output(experience.estimate("eval", tasks))
    result = experience.evaluate(tasks)
    view = [*comparison_view(result), *_write_report(report, result, experience)]
    return Output(result, view, result.complete, result.troubles(), gate=_gate(result, fail_on) if fail_on else None)


@command(insights_app, "audit", AUDIT, "Evidence")
def audit(
    call: Call,
    tasks: TaskFile,
    prune: Annotated[bool, typer.Option("--prune", help="Remove insights that hurt, unless they are pinned.")] = False,
    report: _Report = None,
    dry_run: DryRun = False,
) -> Output:
    """Measure how much each insight helps or hurts.

    Each task is attempted with a random half of the insights, and again with the other half. The measured effect is
    shown beside each insight until its text changes. Do not audit on your final test tasks. Add `-k 0` to measure the
    insights without examples.

    Example: `expel insights audit dev.csv --model gpt-4.1-mini --rollouts 1200 --prune`
    """
    experience = call.experience()
    _check_report(report)
    if dry_run:
        return estimate_output(experience.estimate("audit", tasks))
    result = experience.audit(tasks, prune=prune)
    return Output.of(result, *_write_report(report, result, experience), view=_audit_view(result))


@command(insights_app, "recheck", RECHECK, "Evidence")
def recheck(
    call: Call,
    prune: Annotated[bool, typer.Option("--prune", help="Remove those that fix nothing, unless pinned.")] = False,
    dry_run: DryRun = False,
) -> Output:
    """Say which verified insights still earn their tokens, for example after a change of model.

    The training tasks that each insight fixed are attempted again, with the insight and without it.

    Example: `expel insights recheck --model gpt-5-mini --prune`
    """
    experience = call.experience()
    if dry_run:
        return estimate_output(experience.estimate("recheck"))
    result, earns = experience.recheck(prune=prune), {True: "yes", False: "no", None: "not tried"}
    rows = [
        (one.id, one.tokens, one.tried, one.solved_with, one.solved_without, earns[one.earns], one.text)
        for one in result.insights
    ]
    view = table(("Id", ">Tokens", ">Tasks", ">With", ">Without", "Earns it", "~Insight"), rows)
    pruned = [f"Removed {', '.join(result.pruned)}."] * bool(result.pruned)
    return Output.of(result, view=[view, f"{result.conclusion()} {result.usage}.", *pruned, *result.troubles()])


@command(app, "check-judge", JUDGE)
def check_judge(
    call: Call,
    log: Annotated[
        Path | None,
        typer.Argument(metavar="[FILE]", help="A log with trusted verdicts. The default is to use the store's."),
    ] = None,
    blind: Annotated[bool, typer.Option("--blind", help="Hide the expected answers from the judge.")] = False,
    dry_run: DryRun = False,
) -> Output:
    """Measure how often a judge model agrees with verdicts that you trust.

    Run this before you learn from a judge's verdicts, because a wrong answer that the judge accepts becomes an example
    for the agent to follow. You can check any other `--evaluator` in the same way.

    Example: `expel check-judge checked.jsonl --judge-model gpt-4.1-mini --rubric "The refund is right."`
    """
    experience = call.experience(create=log is not None)
    if dry_run:
        return estimate_output(experience.estimate("check-judge", log or ()))
    result = experience.check_judge(log, blind=blind)
    rows = [
        (one.id[:8], brief(one.task_id, 24), "success" if one.known else "failure", brief(one.feedback, 120))
        for one in result.disagreements[:10]
    ]
    view: list[RenderableType] = [str(result)]
    if rows:
        view += [
            "",
            "Cases where the judge disagreed (--json lists them all):",
            table(("Id", "Task", "Known", "~Its reason"), rows),
        ]
    return Output.of(result, view=view)


def comparison_view(result: Comparison, tasks_shown: int = 5) -> list[RenderableType]:
    columns = [_arm_cells(name, arm, result) for name, arm in result.arms.items()]
    paid = f"Paid now: {result.usage}."
    if result.tasks and not result.metered:
        paid += " Calls inside your own agent are not counted."
    by_fold = ", ".join(metrics.signed(fold.difference, result.metric) for fold in result.folds)
    return [
        table(list(columns[0]), [list(cells.values()) for cells in columns]),
        *_classes_view(result),
        *_changes_view("Fixed", result.fixed, tasks_shown),
        *_changes_view("Broken", result.broken, tasks_shown),
        "",
        plain(result.conclusion(), f"bold {COLOURS[result.verdict]}"),
        *([f"By fold: {by_fold}."] if by_fold else []),
        *result.notes,
        paid,
        *result.troubles(),
    ]


def _gate(result: Comparison, fail_on: str) -> str | None:
    if len(result.arms) == 1:
        return "Failed by --fail-on: one arm compares nothing. Give at least two --arms."
    return f"Failed by --fail-on: the verdict is {result.verdict}." if result.verdict in ("hurts", fail_on) else None


def _arm_cells(name: str, arm: ArmResult, result: Comparison) -> dict[str, str]:
    against = {
        ">Points" if result.metric == "success" else ">Change": metrics.signed(arm.difference, result.metric),
        ">95% interval": metrics.bounds(arm.interval, result.metric),
        ">p": f"{arm.p_value:.1g}" if arm.p_value < 0.01 else f"{arm.p_value:.2g}",
        ">Fixed/broken": f"{arm.fixed}/{arm.broken}",
    }
    compared = arm.total and name != next(iter(result.arms))
    paid = {">Tokens": f"{arm.usage.tokens:,}", ">Cost": arm.usage.price}
    return {
        "Arm": name,
        ">Solved": f"{arm.solved}/{arm.total}",
        **({">Score": f"{arm.score:.3f}"} if result.metric == "score" else {}),
        **({">Macro F1": f"{arm.macro_f1 or 0:.3f}"} if result.metric == "macro-f1" else {}),
        **(against if compared else dict.fromkeys(against, "")),
        **(paid if result.metered else {">Guidance tokens": f"{arm.guidance_tokens:,}"}),
    }


def _classes_view(result: Comparison, shown: int = 12) -> list[RenderableType]:
    """Those that were lost come first, and then the rarest."""
    rows = [
        (
            brief(one.name, 30),
            *(f"{score.solved}/{score.total}, F1 {score.f1:.2f}" for score in one.arms.values()),
            plain("lost" * one.lost, "red"),
        )
        for one in sorted(result.classes, key=lambda one: not one.lost)
    ]
    rest = [f"These are {shown} of {len(rows):,} classes; --report and --json list them all."] * (len(rows) > shown)
    return ["", table(("Class", *(f">{arm}" for arm in result.arms), ""), rows[:shown]), *rest] if rows else []


def _changes_view(title: str, changes: Sequence[TaskChange], shown: int) -> list[RenderableType]:
    if not (changes and shown):
        return []
    rest = f" These are the first {shown}; --report and --json list them all." if changes[shown:] else ""
    rows = [f"  {brief(change.id, 12)}  {brief(change.instruction, 62)}" for change in changes[:shown]]
    return ["", f"{title}: {plural(len(changes), 'task')}.{rest}", *rows]


def _audit_view(result: Audit) -> list[RenderableType]:
    rows = [
        (
            effect.id,
            metrics.signed(effect.effect, effect.metric),
            metrics.bounds(effect.interval, effect.metric),
            plain(effect.verdict, COLOURS[effect.verdict]),
            effect.text,
        )
        for effect in result.insights
    ]
    size = ">Points" if result.insights[0].metric == "success" else ">Change"
    lines = [*result.notes, f"Paid now: {result.usage}.", *result.troubles()]
    return [
        table(("Id", size, ">Interval", "Verdict", "~Insight"), rows),
        "",
        plain(result.conclusion(), "bold"),
        *lines,
    ]


def _check_report(path: Path | None) -> None:
    """Before anything is paid for."""
    if path and path.suffix.lower() not in (".html", ".htm"):
        raise InputError(f"{path}: a report's name must end in .html.")
    if path and (path.is_dir() or not path.parent.is_dir() or not os.access(path.parent, os.W_OK)):
        raise InputError(f"Cannot write {path}. Check that its folder exists.")


def _write_report(path: Path | None, result: Comparison | Audit, experience: Experience) -> list[str]:
    if path is None:
        return []
    try:
        with atomic_write(path) as file:
            file.write(experience.html_report(result).encode())
    except InputError as error:
        raise ExpelError(f"{error} The result is saved; see `expel serve`.") from error
    return [f"Wrote {path}."]
