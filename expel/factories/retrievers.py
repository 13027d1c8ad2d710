"""The retriever that a setting or an arm names."""

import inspect
from collections.abc import Callable, Iterator
from functools import cache, partial
from typing import Any

from expel.core.errors import ExpelError, InputError, describe
from expel.core.records import Task, Trajectory
from expel.factories.functions import resolve
from expel.guidance.retrievers import RETRIEVERS, Retriever, Successes
from expel.journal.identity import identity_of, name_of
from expel.settings.schema import Part, Settings

_instance: Callable[[type], Any] = cache(lambda kind: kind())


def retriever_of(part: Part) -> Retriever:
    return RETRIEVERS[str(part)] if str(part) in RETRIEVERS else partial(_checked, _own(part))


def retriever_name(part: Part) -> str:
    """A user's own goes by one name, whether it is given as itself, by its file or by its module."""
    return str(part) if str(part) in RETRIEVERS else f"own:{name_of(_own(part)).rpartition(':')[2]}"


def retriever_code(settings: Settings) -> str:
    """Digests of the user's code that retrieves."""
    parts = [settings.retriever, *(arm.retriever for arm in settings.compared)]
    return "".join(identity_of(_own(part)) for part in parts if part is not None and str(part) not in RETRIEVERS)


def _own(part: Part) -> Retriever:
    """A class is made once, without arguments."""
    found = resolve(part, "retriever", built_in=list(RETRIEVERS))
    try:
        made = _instance(found) if inspect.isclass(found) else found
    except Exception as error:
        raise InputError(f"Cannot make the retriever {name_of(found)}. {describe(error)}") from error
    return resolve(made, "retriever", ("task", "successes"))


def _checked(retriever: Retriever, task: Task, successes: Successes) -> Iterator[Trajectory]:
    try:
        for one in retriever(task.blind(), successes):
            if not isinstance(one, Trajectory):
                raise TypeError(f"It must give trajectories, and gave a {type(one).__name__}.")
            yield one
    except ExpelError:
        raise
    except Exception as error:
        raise InputError(f"The retriever {name_of(retriever)} failed. {describe(error)}") from error
