"""`expel serve` as a process of its own, on a free port of 127.0.0.1."""

import re
import signal
import subprocess
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path


@contextmanager
def serving(store: Path, *options: str) -> Iterator[tuple[str, int]]:
    """Gives the server's address and its process id."""
    command = [sys.executable, "-m", "expel", "serve", "--store", str(store), "--port", "0", *options]
    with subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE, text=True) as server:
        try:
            assert server.stderr
            yield re.findall(r"http://127\.0\.0\.1:\d+", server.stderr.readline())[0], server.pid
        finally:
            server.send_signal(signal.SIGINT)
