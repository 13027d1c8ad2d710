"""recall and run."""

import logging
from typing import Annotated, Any

import typer

from expel.cli.arguments import DryRun, TaskText, estimate_output
from expel.cli.command import Call, Output, command
from expel.core.guidance import Guidance, left_out_note
from expel.settings.options import RECALL, RUN

log = logging.getLogger(__name__)

app = typer.Typer()


@command(app, "recall", RECALL)
def recall(
    call: Call,
    text: TaskText,
    part: Annotated[
        str | None, typer.Option(metavar="NAME", help="Give only what is for this stage of a pipeline.")
    ] = None,
) -> Output:
    """Print the guidance for a task: the insights and the most similar solved tasks.

    The output is ready to put in your agent's prompt. No chat model is called.

    Example: `expel recall "My card has not arrived" -k 2`
    """
    guidance = call.experience().recall(text)
    if part and part not in (parts := sorted({one.part for one in guidance.all_insights} - {""})) and parts:
        log.warning("No insight has the part %s. The parts are: %s.", part, ", ".join(parts))
    guidance = guidance if part is None else guidance.for_part(part)
    if not guidance.key:
        log.warning("There is no guidance to give.")
    return Output(_given(guidance), [str(guidance)])


@command(app, "run", RUN)
def run(call: Call, text: TaskText, dry_run: DryRun = False) -> Output:
    """Attempt one task with the guidance, and print the answer.

    Example: `expel run "My card has not arrived" --model gpt-4.1-mini --choices cards,payments`
    """
    experience = call.experience(create=True)
    if dry_run:
        return estimate_output(experience.estimate("run", [text]))
    report = experience.run(text)
    summary = report.model_dump(exclude={"attempt", "guidance"})
    result = {
        "answer": report.answer,
        **_given(report.guidance),
        **report.attempt.model_dump(include={"steps", "reward", "drafts"}),
        **summary,
    }
    del result["text"]
    return Output(result, [str(report)], report.complete, report.troubles())


def _given(guidance: Guidance) -> dict[str, Any]:
    for note in left_out_note([insight.id for insight in guidance.left_out]):
        log.warning(note)
    return guidance.summary()
