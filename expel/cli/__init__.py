"""The `expel` command: it parses, calls `Experience`, and prints."""

import gc
import sys
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    import typer

COMMANDS = {
    "Start here": {
        "demo": ("demo", "Watch a small local model learn. Needs no API key."),
        "init": ("starting", "Create a settings file and a sample task file."),
        "doctor": ("starting", "Check that your models, tasks and evaluator work."),
    },
    "Learn": {
        "learn": ("learning", "Learn from training tasks: gather, then extract."),
        "gather": ("learning", "Attempt the training tasks, and retry the failures."),
        "extract": ("learning", "Write insights from the stored attempts."),
        "diagnose": ("learning", "Find the recurring causes of failures. Runs no agent."),
    },
    "Use and measure": {
        "recall": ("inference", "Print the guidance for a task, to put in a prompt."),
        "run": ("inference", "Attempt one task with the guidance."),
        "eval": ("evidence", "Measure whether the guidance helps on unseen tasks."),
        "check-judge": ("evidence", "Compare a judge model with verdicts that you trust."),
    },
    "Serve": {
        "serve": ("serving", "Start the web pages, the HTTP API and the proxy."),
        "mcp": ("serving", "Start an MCP server for a coding agent."),
        "release": ("releases", "Save the current guidance as one file to deploy."),
        "releases": ("groups", "Inspect a release file, or compare two."),
        "scopes": ("groups", "List, export or delete each tenant's experience."),
    },
    "Coding agents": {
        "sync": ("coding_agents", "Learn from Claude Code's or Codex's transcripts."),
        "connect": ("coding_agents", "Add the hook to a coding agent's project settings."),
        "hook": ("coding_agents", "Give a coding agent the insights that are due."),
    },
    "Inspect and curate": {
        "status": ("store", "Show the store's counts, pending work and cost."),
        "reindex": ("store", "Switch the store to another embedding model."),
        "export": ("store", "Write the whole store to one portable file."),
        "import": ("store", "Create a store from an exported file."),
        "insights": ("groups", "List, edit, measure and roll back the insights."),
        "skills": ("groups", "Manage and learn reusable code and instructions."),
        "trajectories": ("groups", "List, import, judge and delete the stored attempts."),
        "tasks": ("groups", "Preview a task file, or download a benchmark."),
    },
}
"""By panel and name, each command's module and its line in `expel --help`."""


def application(*arguments: str) -> "typer.Typer":
    from expel.cli import root

    return root.application(*arguments)


def main() -> None:
    """The hook runs after each tool call of a coding agent, and cannot wait for Typer to load."""
    if sys.argv[1:2] == ["hook"] and "--help" not in sys.argv:
        from expel.integrations import hook

        hook.main(sys.argv[2:])
    else:
        gc.disable()  # What the imports make lives until the exit, so looking through it is wasted.
        app = application(*sys.argv[1:])
        gc.freeze()
        gc.enable()
        app(prog_name="expel")
