"""What the child of a fork does with native objects that belong to its parent."""

import ctypes
import os
from collections.abc import Callable


def after_fork(action: Callable[[], object]) -> None:
    """Runs it in every later child, which lacks its parent's threads. Windows has no fork."""
    if hasattr(os, "register_at_fork"):
        os.register_at_fork(after_in_child=action)


def never_free(inherited: object) -> None:
    """Freeing it would wait for threads that a child lacks. A global reference is not enough, as exit clears those."""
    ctypes.pythonapi.Py_IncRef(ctypes.py_object(inherited))
