"""What can go wrong, apart from a wrong answer: that is a verdict, never an exception."""

import traceback
from itertools import pairwise
from pathlib import PurePath

from expel.core import calling


class ExpelError(Exception):
    """The base of our errors. Its message says what to change."""


class InputError(ExpelError):
    """A bad setting, file or argument."""


class NotFound(InputError):
    """No insight, change or trajectory has that id."""


class StaleError(InputError):
    """A change was made with an older list in view, and would overwrite a newer one."""


class UnknownScale(InputError):
    """A score is above 1 and there is no pass score. No other score from its source can be trusted either."""


class ModelError(ExpelError):
    """One model call gave no reply. Its task stays pending and the others go on."""


class TooLong(ModelError):
    """The prompt does not fit the model's window."""


class Truncated(TooLong):
    """The server left out a part of the prompt to make it fit, and answered the rest."""


class CutOff(ModelError):
    """The model met its length limit before it said anything, as a reasoning model can."""


class Undecided(ModelError):
    """A judge could not tell whether an attempt succeeded."""


class Stop(ExpelError):
    """No further call can succeed: a limit was reached, the key was refused or the server is down."""


def describe(error: BaseException) -> str:
    """One line for a person. An error that is not ours keeps its type, and says where it left a user's function."""
    if isinstance(error, ExpelError):
        return str(error)
    frames = traceback.extract_tb(error.__traceback__)
    called = [
        frame
        for caller, frame in pairwise(frames)
        if caller.filename == calling.__file__ and frame.filename != calling.__file__
    ]
    place = f" (in {called[-1].name}, {PurePath(called[-1].filename).name}:{called[-1].lineno})" if called else ""
    return f"{type(error).__name__}: {error}{place}"
