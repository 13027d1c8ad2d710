"""gather, extract, learn, diagnose and `insights transfer`."""

from pathlib import Path
from typing import Annotated

import typer

from expel.cli.arguments import DryRun, TaskFile, estimate_output
from expel.cli.command import Call, Output, command
from expel.core.reports import ExtractReport
from expel.core.text import plural
from expel.settings.options import DIAGNOSE, EXTRACT, GATHER, LEARN, TRANSFER, VALIDATE

app = typer.Typer()
insights_app = typer.Typer()
UNUSABLE_WRITER = "If the model cannot keep to the format, use a stronger --insight-model, or --writer fill-in."


@command(app, "learn", lambda arguments: VALIDATE if arguments.get("validate") else LEARN)
def learn(
    call: Call,
    tasks: TaskFile,
    validate: Annotated[
        bool,
        typer.Option(
            "--validate", help="Hold out some tasks, and keep the new insights only if they do no worse there."
        ),
    ] = False,
    dry_run: DryRun = False,
) -> Output:
    """Learn from training tasks: attempt them, then write insights from the attempts.

    This runs `expel gather` and then `expel extract`. With `--learner verified`, each proposed insight is tested
    instead, and kept only if it fixes more training tasks than it breaks.

    Keep some tasks out of training, and run `expel eval` on them to see whether learning helped.

    Example: `expel learn train.csv --model gpt-4.1-mini --insight-model gpt-4.1 --max-cost 2`
    """
    experience = call.experience(create=True)
    if dry_run:
        return estimate_output(experience.estimate("validate" if validate else "learn", tasks))
    report = experience.learn(tasks, validate=validate)
    return Output.of(report, *_advice(report.extract))


@command(app, "gather", GATHER)
def gather(call: Call, tasks: TaskFile, dry_run: DryRun = False) -> Output:
    """Attempt each training task, and retry the failures.

    After a failure, a model reflects on what went wrong and the agent tries again. Every attempt is stored as a
    trajectory. Tasks that an earlier run finished are skipped.

    Example: `expel gather train.csv --model gpt-4.1-mini --agent my_agent.py:answer`
    """
    experience = call.experience(create=True)
    if dry_run:
        return estimate_output(experience.estimate("gather", tasks))
    return Output.of(experience.gather(tasks))


@command(app, "extract", EXTRACT)
def extract(call: Call, dry_run: DryRun = False) -> Output:
    """Update the insight list from the stored attempts that have not been learned from yet.

    A model compares each failure with a success on the same task, then reads the successes in batches. After each batch
    it can add, edit, upvote or downvote insights. Use the strongest model that you have.

    Example: `expel extract --insight-model gpt-4.1`
    """
    experience = call.experience(create=True)
    if dry_run:
        return estimate_output(experience.estimate("extract"))
    report = experience.extract()
    return Output.of(report, *_advice(report))


@command(app, "diagnose", DIAGNOSE)
def diagnose(
    call: Call,
    log: Annotated[
        Path | None, typer.Argument(metavar="[FILE]", help="A log of trajectories. Without it, the store's are read.")
    ] = None,
    apply: Annotated[
        bool, typer.Option("--apply", help="Send the proposed fixes to review, and store the failures behind them.")
    ] = False,
    dry_run: DryRun = False,
) -> Output:
    """Find the recurring causes of failures, each with its count, examples and a proposed fix.

    The insight model reads many failures and names causes. It then checks every failure against them, and the counts
    come from that check. No agent and no evaluator is run, so the fixes are untested.

    Example: `expel diagnose week.jsonl --insight-model gpt-4.1`
    """
    experience = call.experience(create=bool(log))
    if dry_run:
        return estimate_output(experience.estimate("diagnose", log or ()))
    report = experience.diagnose(log, apply=apply)
    sent = f"Sent {plural(report.held or 0, 'new fix', 'new fixes')} to review. See `expel insights review`."
    advice = "The fixes are untested. To send them to review, add --apply." if report.held is None else sent
    return Output.of(report, *[advice] * bool(report.causes and report.complete))


@command(insights_app, "transfer", TRANSFER)
def transfer(
    call: Call,
    source: Annotated[Path, typer.Argument(help="The store or the file to take the insights from.")],
    to: Annotated[
        Path | None,
        typer.Option(metavar="SUITE", help="The suite of the new tasks, for its instructions and examples."),
    ] = None,
    about: Annotated[
        str, typer.Option(metavar="TEXT", help="A description of the tasks that the source learned from.")
    ] = "",
    without_examples: Annotated[
        bool,
        typer.Option("--without-examples", help="Show the model no examples of the new tasks. This is an ablation."),
    ] = False,
) -> Output:
    """Rewrite another store's insights for a new kind of task, and add them to this store.

    Describe the new tasks with `--instructions` and `--examples`, or name their suite with `--to`. The rewrite takes
    one model call, and the source is not changed.

    Example: `expel insights transfer stores/hotpotqa --to tasks/fever.toml --store stores/fever --model gpt-4.1`
    """
    report = call.experience(create=True).transfer(source, to=to, about=about, with_examples=not without_examples)
    counts = f"{report.applied:,} added, {report.rejected:,} rejected, {report.held:,} held for review"
    summary = f"Transfer: {counts}. The list has {plural(report.insights, 'insight')}. {report.usage}."
    advice = [] if report.problems else _advice(report)
    return Output.of(report, view=[summary, *report.troubles(), *advice])


def _advice(report: ExtractReport) -> list[str]:
    if report.failed_batches:
        return [UNUSABLE_WRITER]
    if report.held:
        return ["Review the held changes with `expel insights review`."]
    return ["Read the list with `expel insights list`."] if report.applied else []
