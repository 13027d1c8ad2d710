"""The commands that have commands of their own."""

import typer

from expel.cli import (
    evidence,
    history,
    insights,
    learning,
    releases,
    review,
    scopes,
    skill_methods,
    skills,
    starting,
    trajectories,
)
from expel.cli.switches import Group

for commands in (evidence.insights_app, learning.insights_app, history.app, review.app):
    insights.app.add_typer(commands)
skills.app.add_typer(skill_methods.app)

app = typer.Typer()
app.add_typer(insights.app, cls=Group, name="insights")
app.add_typer(skills.app, cls=Group, name="skills")
app.add_typer(trajectories.app, cls=Group, name="trajectories")
app.add_typer(releases.group, cls=Group, name="releases")
app.add_typer(scopes.app, cls=Group, name="scopes")
app.add_typer(starting.tasks_app, cls=Group, name="tasks")
