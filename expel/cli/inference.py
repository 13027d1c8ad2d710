"""recall, run and eval."""

import logging
from typing import Any

import typer

from expel.cli.arguments import DryRun, TaskFile, TaskText, estimate_output
from expel.cli.command import Call, Output, command
from expel.cli.options import EVAL, RECALL, RUN
from expel.cli.render import comparison_view
from expel.core.guidance import Guidance
from expel.core.text import plural

log = logging.getLogger(__name__)

app = typer.Typer()
_PANEL = "Use and measure"


@command(app, "recall", RECALL, _PANEL)
def recall(call: Call, text: TaskText) -> Output:
    """Print the guidance for a task: the insights and the most similar successes.

    No chat model is called. The output is ready to go into a prompt.

    Example: `expel recall "My card has not arrived" -k 2`
    """
    guidance = call.experience().recall(text)
    if guidance.left_out:
        log.warning("Left out to fit --insight-tokens: %s.", plural(len(guidance.left_out), "insight"))
    if not str(guidance):
        log.warning("There is no guidance to give.")
    return Output({"text": str(guidance), **_given(guidance)}, [str(guidance)])


@command(app, "run", RUN, _PANEL)
def run(call: Call, text: TaskText, dry_run: DryRun = False) -> Output:
    """Attempt one task with the guidance, and print the answer.

    Example: `expel run "My card has not arrived" --model gpt-4.1-mini --choices cards,payments`
    """
    experience = call.experience(create=True)
    if dry_run:
        return estimate_output(experience.estimate("run", [text]))
    report = experience.run(text)
    summary = report.model_dump(exclude={"attempt", "guidance"})
    result = {"answer": report.answer, **_given(report.guidance), "steps": report.attempt.steps, **summary}
    return Output(result, [str(report)], report.complete, report.troubles())


@command(app, "eval", EVAL, _PANEL)
def evaluate(call: Call, tasks: TaskFile, dry_run: DryRun = False) -> Output:
    """Measure whether the guidance helps, on tasks that it has not seen.

    Every arm attempts the same tasks once: **none** has no guidance, **insights** the list, **retrieval** the most
    similar successes, **random** any successes, and **expel** the list with the most similar successes. An exact
    paired test gives the verdict. Nothing is learned from these tasks.

    Example: `expel eval test.csv --model gpt-4.1-mini --arms all`
    """
    experience = call.experience(create=True)
    if dry_run:
        return estimate_output(experience.estimate("eval", tasks))
    comparison = experience.evaluate(tasks)
    return Output(comparison, comparison_view(comparison), comparison.complete, comparison.troubles())


def _given(guidance: Guidance) -> dict[str, Any]:
    return {
        "insights": [{"id": insight.id, "text": insight.text} for insight in guidance.insights],
        "examples": [{"id": example.id, "task": example.task.instruction} for example in guidance.examples],
    }
