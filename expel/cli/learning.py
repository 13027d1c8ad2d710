"""gather, extract and learn."""

from typing import Annotated

import typer

from expel.cli.arguments import DryRun, TaskFile, estimate_output
from expel.cli.command import Call, Output, command
from expel.cli.options import EXTRACT, GATHER, LEARN
from expel.core.reports import ExtractReport

app = typer.Typer()
_PANEL = "Learn"
UNUSABLE_WRITER = "If the model cannot keep to the format, use a stronger --insight-model, or --writer fill-in."


@command(app, "learn", LEARN, _PANEL)
def learn(
    call: Call,
    tasks: TaskFile,
    validate: Annotated[
        bool, typer.Option("--validate", help="Hold tasks back, and keep the new list only if it does no worse.")
    ] = False,
    dry_run: DryRun = False,
) -> Output:
    """Gather experience on training tasks, then extract insights from it.

    Example: `expel learn train.csv --model gpt-4.1-mini --insight-model gpt-4.1 --max-cost 2`

    Keep some tasks back, and run `expel eval` on them to see whether it helped.
    """
    experience = call.experience(create=True)
    if dry_run:
        return estimate_output(experience.estimate("validate" if validate else "learn", tasks))
    report = experience.learn(tasks, validate=validate)
    return Output(report, [str(report), *_advice(report.extract)], report.complete, report.troubles())


@command(app, "gather", GATHER, _PANEL)
def gather(call: Call, tasks: TaskFile, dry_run: DryRun = False) -> Output:
    """Try each training task; after a failure, reflect and retry.

    Every trial is stored, and a task that is already done is skipped.

    Example: `expel gather train.csv --model gpt-4.1-mini --agent my_agent.py:answer`
    """
    experience = call.experience(create=True)
    if dry_run:
        return estimate_output(experience.estimate("gather", tasks))
    report = experience.gather(tasks)
    return Output(report, [str(report)], report.complete, report.troubles())


@command(app, "extract", EXTRACT, _PANEL)
def extract(call: Call, dry_run: DryRun = False) -> Output:
    """Revise the insight list from the trajectories that are new.

    A model compares each failure with the success on the same task, then reads the successes in chunks. Each time
    it may ADD, EDIT, UPVOTE or DOWNVOTE. Use the strongest model that you have.

    Example: `expel extract --insight-model gpt-4.1`
    """
    experience = call.experience(create=True)
    if dry_run:
        return estimate_output(experience.estimate("extract"))
    report = experience.extract()
    return Output(report, [str(report), *_advice(report)], report.complete, report.troubles())


def _advice(report: ExtractReport) -> list[str]:
    if report.failed_batches:
        return [UNUSABLE_WRITER]
    if report.held:
        return ["See what waits for you with `expel insights review`."]
    return ["Read the list with `expel insights list`."] if report.applied else []
