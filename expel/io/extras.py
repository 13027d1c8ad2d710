"""Optional dependencies."""

from importlib.util import find_spec

from expel.core.errors import InputError


def require_extra(extra: str, purpose: str, *modules: str) -> None:
    """Imports nothing."""
    if not all(map(find_spec, modules)):
        ways = f'pip install ".[{extra}]" in a clone, or pip install "expel[{extra}] @ URL" with its wheel or git URL'
        raise InputError(f"{purpose} needs the '{extra}' extra. Run {ways}.")
