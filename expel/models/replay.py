"""Recorded replies as a chat model, to watch a method work without a key. That shows mechanics, never learning."""

from pathlib import Path

from expel.core.chat import Reply, Request, estimate_usage
from expel.core.errors import InputError, Stop
from expel.io import limits
from expel.io.text import read_text
from expel.journal import scope

PREFIX = "replay:"


def place() -> str:
    """Where in the run the current call stands. Unlike a count of calls, it is the same after a resume."""
    here = scope.current()
    return "/".join(map(str, (*here.place, here.calls)))


class ReplayModel:
    """From JSON Lines of `place` and `reply`."""

    def __init__(self, name: str) -> None:
        self.name, path = name, Path(name.removeprefix(PREFIX))
        try:
            lines = filter(str.strip, read_text(path).split("\n"))
            rows = [limits.load_json(line, f"A line of {path}") for line in lines]
            self.replies = {str(row["place"]): str(row["reply"]) for row in rows}
        except (KeyError, TypeError) as error:
            raise InputError(f"Cannot replay {path}: it must be JSON Lines of place and reply.") from error

    async def reply(self, request: Request) -> Reply:
        if (text := self.replies.get(place())) is None:
            raise Stop(
                f"{self.name} has no reply for {place()}. A recording fits only its own command, on a new store."
            )
        return Reply(text=text, usage=estimate_usage(request, text))
