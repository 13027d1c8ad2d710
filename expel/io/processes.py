"""Ending the programs that we start."""

import asyncio
import os
import signal
import sys
from contextlib import suppress


def kill_group(process: asyncio.subprocess.Process) -> None:
    """Ends a process that began a new session, with all that it has started."""
    with suppress(ProcessLookupError, PermissionError):
        if sys.platform == "win32":
            process.kill()
        else:
            os.killpg(process.pid, signal.SIGKILL)
