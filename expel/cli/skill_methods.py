"""Voyager, SkillWeaver and EvoSkill, and `skills solve`."""

from typing import Annotated

import typer

from expel.cli.arguments import DryRun, TaskFile, estimate_output
from expel.cli.command import Call, Output, command
from expel.settings.options import EVOSKILL, SKILLWEAVER, SOLVE, VOYAGER

app = typer.Typer()
_PANEL = "Learn and use"


@command(app, "voyager", VOYAGER, _PANEL)
def voyager(call: Call, dry_run: DryRun = False) -> Output:
    """Learn code skills by exploring a text world, as in the Voyager paper.

    The model proposes a task and writes a function for it. Functions that work are stored as skills. Run the command
    again to resume after a stop, or with a higher `--iterations` to explore further.

    Example: `expel skills voyager --world textcraft --model gpt-4.1 --iterations 40`
    """
    experience = call.experience(create=True)
    return estimate_output(experience.estimate("voyager")) if dry_run else Output.of(experience.skills.voyager())


@command(app, "skillweaver", SKILLWEAVER, _PANEL)
def skillweaver(call: Call, dry_run: DryRun = False) -> Output:
    """Learn code skills by practising on a website, as in the SkillWeaver paper.

    The model tries tasks on the site, turns its successes into functions, and tests them.

    **This changes the site**, because the model fills in forms and submits them. Use a copy that you can throw away.

    Example: `expel skills skillweaver --world http://127.0.0.1:8000 --model gpt-4.1`
    """
    experience = call.experience(create=True)
    return (
        estimate_output(experience.estimate("skillweaver")) if dry_run else Output.of(experience.skills.skillweaver())
    )


@command(app, "evoskill", EVOSKILL, _PANEL)
def evoskill(call: Call, tasks: TaskFile, dry_run: DryRun = False) -> Output:
    """Learn instruction skills from an agent's failures, as in the EvoSkill paper.

    The tasks are split in three. Skills are written from failures on the training tasks, the best set of skills is
    chosen on the validation tasks, and that set is tested once on the rest.

    Example: `expel skills evoskill tasks.csv --agent my_agent.py:answer --insight-model gpt-4.1`
    """
    experience = call.experience(create=True)
    if dry_run:
        return estimate_output(experience.estimate("evoskill", tasks))
    return Output.of(experience.skills.evoskill(tasks))


@command(app, "solve", SOLVE, _PANEL)
def solve(
    call: Call, goal: Annotated[str, typer.Argument(metavar="GOAL", help="What to achieve, in words.")]
) -> Output:
    """Use the stored skills to reach one goal in a text world or on a website. No skill is added or changed.

    Example: `expel skills solve "craft 1 wooden pickaxe" --world textcraft --model gpt-4.1`
    """
    return Output.of(call.experience(create=True).skills.solve(goal))
