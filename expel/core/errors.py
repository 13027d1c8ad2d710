"""What can go wrong, apart from a wrong answer: that is a verdict, never an exception."""


class ExpelError(Exception):
    """The base of our errors. Its message says what to change."""


class InputError(ExpelError):
    """A bad setting, file or argument."""


class ModelError(ExpelError):
    """One model call gave no reply. Its task stays pending and the others go on."""


class Stop(ExpelError):
    """No further call can succeed: a limit was reached, the key was refused or the server is down."""


def describe(error: BaseException) -> str:
    """One line for a person. Errors other than ours keep their type's name."""
    return str(error) if isinstance(error, ExpelError) else f"{type(error).__name__}: {error}"
