"""Runs `expel` in a process of its own, forked from one that has done the imports, which take seconds."""

import multiprocessing
import os
import signal
import sys
from contextlib import contextmanager, redirect_stderr

from expel.cli import main

_LAZY_IMPORTS = [
    "anyio._backends._asyncio",
    "chromadb",
    "httpcore2",
    "huggingface_hub.file_download",
    "openai",
    "uvloop",
    "tokenizers",
    "uvicorn.protocols.http.auto",
    "uvicorn.protocols.websockets.auto",
]
_context = multiprocessing.get_context("forkserver")
_context.set_forkserver_preload(["expel.cli.serving", "expel.server.app", "expel.models.endpoint", *_LAZY_IMPORTS])


@contextmanager
def forked(arguments, **variables):
    """Gives the process and its stderr. If it is still running afterwards, it is ended as Ctrl-C would end it."""
    ours, theirs = _context.Pipe(duplex=False)
    process = _context.Process(target=_run, args=(arguments, os.environ | variables, theirs))
    with ours, open(ours.fileno(), closefd=False) as errors:
        with theirs:
            process.start()
        try:
            yield process, errors
        finally:
            if process.is_alive():
                os.kill(process.pid, signal.SIGINT)
            process.join()


def _run(arguments, variables, errors):
    os.environ.clear()
    os.environ.update(variables)
    sys.argv = ["expel", *arguments]
    with open(os.dup2(errors.fileno(), 2), "w", buffering=1, closefd=False) as stderr, redirect_stderr(stderr):
        main()
