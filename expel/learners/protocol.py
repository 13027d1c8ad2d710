"""What a learner must be."""

from typing import Protocol

from expel.learners.workspace import Workspace


class Learner(Protocol):
    """Turns an agent's attempts into changes to the insight list. Pass one as `learner=`.

    `learn`, cross-validation and background learning call `learn` with a `Workspace`, after the training tasks have
    been attempted. Do all work through the workspace. It saves every reply and attempt, enforces the spending limits,
    and logs your changes, so that they have a history, can be reviewed, and show in the pages.

    A command that was stopped calls `learn` again from the start. The workspace then replays what was already done, at
    no cost and without changing the list twice. So let what you ask depend only on what the workspace gives you.

    Let the workspace's exceptions pass. They end the command as incomplete, with its work saved.

    Two attributes are optional. With `labels = True`, expected answers are used unless the user says otherwise. With
    `gathers = True`, no task is attempted until you call `Workspace.gather`.
    """

    async def learn(self, workspace: Workspace) -> object:
        """Change the list with `workspace.apply`. The report counts those changes.

        In the background, `workspace.tasks` is empty, and `workspace.unread()` has the new work.
        """
