"""status, reindex, export and import."""

from pathlib import Path
from typing import Annotated

import typer

from expel.cli.arguments import Force
from expel.cli.command import Call, Output, command
from expel.cli.render import brief, table
from expel.core.text import plural
from expel.experience import Experience
from expel.settings.options import INDEX, takes

app = typer.Typer()
_PROBLEMS_SHOWN = 5


@command(app, "status", takes("store", "scope", "chunk_size", "lone_failures"))
def status(call: Call) -> Output:
    """Show the store's counts, its pending work and what it has cost."""
    status = (experience := call.experience()).status()
    scopes = 0 if experience.scope else len(experience.scopes())
    pending = [
        f"{plural(status.pending_tasks, 'task')} to gather" if status.pending_tasks else "",
        f"{plural(status.pending_batches, 'batch', 'batches')} to extract" if status.pending_batches else "",
        f"{plural(status.held_changes, 'change')} to review" if status.held_changes else "",
        f"{plural(status.waiting, 'trajectory', 'trajectories')} without a verdict" if status.waiting else "",
        f"{plural(status.unapproved, 'conversation')} to approve as examples" if status.unapproved else "",
        f"{plural(status.lone_failures, 'failure')} without a success (see --lone-failures)"
        * bool(status.lone_failures),
    ]
    latest = {run.command: run for run in status.runs}
    unfinished = [run for run in latest.values() if not run.complete]
    rows = [
        ("Tasks", f"{status.tasks:,} ({status.solved:,} solved)"),
        ("Trajectories", f"{status.trajectories:,} ({status.successes:,} succeeded, {status.failures:,} failed)"),
        ("Insights", f"{status.insights:,}"),
        *[("Skills", f"{status.skills:,}")] * bool(status.skills),
        *[("Guidance", f"{status.mix} alone, as the verified learner chose")] * (status.mix != "both"),
        *[("Scopes", f"{scopes:,}, which are not counted here; see `expel scopes list`")] * bool(scopes),
        ("Embedder", status.embedder or "none used yet"),
        ("Pending", ", ".join(filter(None, pending)) or "nothing"),
        *(("Unfinished", f"{run.command}, begun {run.started:%Y-%m-%d %H:%M} UTC") for run in unfinished),
        *(("Error", f"{problem.id}: {brief(problem.message, 200)}") for problem in status.problems[:_PROBLEMS_SHOWN]),
        *(("Spent", f"{model}: {usage}") for model, usage in status.spending.items()),
    ]
    return Output(status, [table(("", "~"), rows)])


@command(app, "reindex", INDEX)
def reindex(call: Call) -> Output:
    """Switch the store to another embedding model, by embedding its solved tasks again.

    Example: `expel reindex --embedder paraphrase-multilingual-MiniLM-L12-v2`
    """
    experience = call.experience()
    tasks, embedder = experience.reindex(), experience.status().embedder
    return Output({"tasks": tasks, "embedder": embedder}, [f"Embedded {plural(tasks, 'task')} with {embedder}."])


@command(app, "export")
def export(
    call: Call,
    file: Annotated[Path, typer.Argument(help="The .jsonl or .jsonl.gz file to write.")],
    force: Force = False,
) -> Output:
    """Write the whole store to one portable file: trajectories, insights, skills, runs and saved model replies.

    Example: `expel export support.jsonl.gz`
    """
    return exported(call.experience(), file, force)


def exported(experience: Experience, file: Path, force: bool) -> Output:
    return _moved("Wrote", experience.export_store(file, replace=force), f"to {file}")


@command(app, "import")
def import_store(call: Call, file: Annotated[Path, typer.Argument(help="A file written by `expel export`.")]) -> Output:
    """Create a store from an exported file. If the import fails, nothing is stored.

    Example: `expel import stores/demo.jsonl.gz --store stores/example`
    """
    return _moved("Imported", call.experience(create=True).import_store(file), f"from {file}")


def _moved(verb: str, rows: dict[str, int], where: str) -> Output:
    nouns = {"trajectories": "trajectory", "revisions": "revision", "runs": "run"}
    nouns |= {"scopes": "scope"} if "scopes" in rows else {}
    contents = ", ".join(plural(rows.get(table, 0), noun, table) for table, noun in nouns.items())
    return Output({"rows": rows}, [f"{verb} the store {where}: {contents}."])
