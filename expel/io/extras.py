"""Optional dependencies."""

from importlib.util import find_spec

from expel.core.errors import InputError


def require_extra(extra: str, purpose: str, *modules: str) -> None:
    """Imports nothing."""
    if not all(map(find_spec, modules)):
        raise InputError(f"{purpose} needs the '{extra}' extra. In expel's folder, run: pip install \".[{extra}]\"")
