"""What the child of a fork does with native objects that belong to its parent."""

import ctypes


def never_free(inherited: object) -> None:
    """Freeing it would wait for threads that a child lacks. A global reference is not enough, as exit clears those."""
    ctypes.pythonapi.Py_IncRef(ctypes.py_object(inherited))
