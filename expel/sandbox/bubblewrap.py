"""The walls: a process with no network, none of the user's variables, and no files but the system's programs."""

import shutil
import subprocess
import sys
from collections.abc import Sequence
from pathlib import Path

from expel.core.errors import InputError
from expel.core.text import one_line
from expel.io.limits import MEGABYTE

_SYSTEM = ("/usr", "/bin", "/lib", "/lib32", "/lib64", "/etc/ld.so.cache", "/nix/store")
_SCRATCH_BYTES = 64 * MEGABYTE


def python() -> list[str]:
    """The interpreter behind any virtual environment, with the standard library alone."""
    return [str(Path(getattr(sys, "_base_executable", sys.executable)).resolve()), "-S", "-s", "-B", "-X", "utf8"]


def walls(readable: Sequence[str] = ()) -> list[str]:
    """What goes before a command. Raises if they do not work here: some systems forbid user namespaces."""
    if not (program := shutil.which("bwrap")):
        raise _refusal("bubblewrap (bwrap) is not installed. On Debian or Ubuntu: apt install bubblewrap")
    words = [program, "--unshare-all", "--unshare-user", "--cap-drop", "ALL", "--die-with-parent", "--new-session"]
    words += ["--proc", "/proc", "--dev", "/dev", "--size", str(_SCRATCH_BYTES), "--tmpfs", "/tmp", "--chdir", "/tmp"]
    for path in (*_SYSTEM, *readable, python()[0], str(Path(sys.base_prefix).resolve() / sys.platlibdir)):
        words += ["--ro-bind-try", path, path]
    words += ["--remount-ro", "/dev", "--remount-ro", "/"]
    probe = subprocess.run([*words, *python(), "-c", "import json"], capture_output=True, text=True, env={})
    if probe.returncode:
        raise _refusal(f"bubblewrap does not work here ({one_line(probe.stderr)[:200]})")
    return words


def _refusal(reason: str) -> InputError:
    return InputError(
        f"This runs code that a model wrote, and {reason}. "
        "To accept a plain subprocess, which can reach your files and the network, pass --sandbox subprocess."
    )
