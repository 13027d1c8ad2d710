"""What all commands share: settings, `--json`, progress, errors and exit status."""

import inspect
import io
import json
import logging
import os
import shlex
import signal
import sys
import threading
from collections.abc import Callable, Container, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager, redirect_stdout
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any

import typer
from pydantic_core import to_jsonable_python
from rich.console import Console, RenderableType

from expel.cli.options import common_options, flag, given_settings, setting_options
from expel.cli.progress import ProgressDisplay
from expel.cli.render import plain
from expel.cli.switches import Command
from expel.commands.learn import LearnReport
from expel.core.errors import ExpelError, InputError, describe
from expel.core.reports import Report
from expel.experience import Experience
from expel.factories.learners import with_learner
from expel.settings import sources
from expel.settings.options import STORE, Options, unused

log = logging.getLogger(__name__)

BAD_INPUT, INCOMPLETE, GATE_FAILED, INTERRUPTED = 2, 3, 4, 130
_NO_MEMORY = "There is not enough memory. Split the input, or allow more."
_RESUME = "The finished work is saved. Run the same command again to resume."


@dataclass(frozen=True)
class Output:
    json: object
    view: Sequence[RenderableType]
    """A `str` here is never read as markup, and is wrapped only in a terminal."""
    complete: bool = True
    troubles: Sequence[str] = ()
    """What went wrong. The view already says it, so this is shown only with `--json`."""
    advice: str = _RESUME
    """What to do if it is incomplete."""
    gate: str | None = None
    """Why a finished command should fail a CI job."""

    @classmethod
    def of(cls, report: Report | LearnReport, *more: RenderableType, view: Sequence[RenderableType] = ()) -> "Output":
        return cls(report, [*(view or [str(report)]), *more], report.complete, report.troubles())


@dataclass
class Call:
    """One invocation: the settings on its command line, and the resources to release after it."""

    settings: dict[str, Any]
    config: Path | None
    as_json: bool
    progress: ProgressDisplay
    cleanup: ExitStack

    def experience(self, *, create: bool = False) -> Experience:
        experience = Experience(config=self.config, create=create, on_progress=self.progress, **self.settings)
        experience._command_line = shlex.join(["expel", *sys.argv[1:]])
        return self.cleanup.enter_context(experience)


Body = Callable[..., Output]


def command(
    app: typer.Typer,
    name: str,
    options: Options | Callable[[Mapping[str, Any]], Options] = STORE,
    panel: str | None = None,
    *,
    shown: Container[str] | None = None,
    owns_stdout: bool = False,
) -> Callable[[Body], Body]:
    """Registers a function that takes a `Call` and then its own arguments, on which its `options` may depend."""
    options_for = options if callable(options) else lambda arguments: options

    def register(body: Body) -> Body:
        own = dict(list(inspect.signature(body).parameters.items())[1:])
        shared = [option for option in setting_options(shown or options_for({})) if option.name not in own]

        def invoke(*, config: Path | None, as_json: bool, debug: bool, **values: Any) -> None:
            arguments = {name: values.pop(name) for name in own}
            given = given_settings(values)

            def run(progress: ProgressDisplay, cleanup: ExitStack) -> Output:
                taken = options_for(arguments)
                settings = cache(lambda: with_learner(sources.load(config, given, arguments.get("tasks")), taken))
                for warning in unused(given, taken, settings, flag):
                    log.warning(warning)
                return body(Call(given, config, as_json, progress, cleanup), **arguments)

            raise typer.Exit(_execute(run, as_json, debug, owns_stdout))

        invoke.__signature__ = inspect.Signature([*own.values(), *shared, *common_options()])  # type: ignore[attr-defined]
        invoke.__annotations__ = {}
        app.command(name, cls=Command, help=inspect.getdoc(body), rich_help_panel=panel)(invoke)
        return body

    return register


def _execute(run: Callable[[ProgressDisplay, ExitStack], Output], as_json: bool, debug: bool, owns_stdout: bool) -> int:
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):  # On Windows a pipe has the old code page, which lacks most scripts.
            stream.reconfigure(encoding=None if stream.isatty() else "utf-8", errors="replace")
    errors = Console(file=sys.stderr, soft_wrap=not sys.stderr.isatty())
    try:
        with ExitStack() as cleanup:
            if threading.current_thread() is threading.main_thread():  # A service manager stops us as Ctrl-C does.
                cleanup.callback(
                    signal.signal, signal.SIGTERM, signal.signal(signal.SIGTERM, signal.default_int_handler)
                )
            if not owns_stdout:
                cleanup.enter_context(_stdout_to_stderr())
            _log_to(errors, debug, cleanup)
            output = run(cleanup.enter_context(ProgressDisplay(errors)), cleanup)
    except KeyboardInterrupt:
        errors.print(plain(f"Interrupted. {_RESUME}"))
        return INTERRUPTED
    except Exception as raised:
        error = InputError(_NO_MEMORY) if isinstance(raised, MemoryError) else raised
        if debug:
            errors.print_exception()
        hint = "" if debug or isinstance(error, ExpelError) else " (--debug shows the traceback)"
        errors.print(plain("Error:", "bold red"), plain(describe(error) + hint))
        return BAD_INPUT if isinstance(error, InputError) else INCOMPLETE if isinstance(error, ExpelError) else 1
    _show(output, as_json)
    if not output.complete:
        errors.print(
            plain("\n".join([*(output.troubles if as_json else ()), f"Incomplete. {output.advice}"]), "yellow")
        )
        return INCOMPLETE
    if output.gate:
        errors.print(plain(output.gate, "red"))
    return GATE_FAILED if output.gate else 0


def _show(output: Output, as_json: bool) -> None:
    if as_json:
        print(json.dumps(to_jsonable_python(output.json, inf_nan_mode="null"), indent=2))
        return
    console = Console(width=None if sys.stdout.isatty() else 120)
    for part in output.view:
        if isinstance(part, str) and not sys.stdout.isatty():
            print(plain(part).plain)
        else:
            console.print(plain(part) if isinstance(part, str) else part)


@contextmanager
def _stdout_to_stderr() -> Iterator[None]:
    """A user's agent may print, and so may the programs that it starts."""
    sys.stdout.flush()
    original = os.dup(1)
    os.dup2(2, 1)
    try:
        with redirect_stdout(sys.stderr):
            yield
    finally:
        os.dup2(original, 1)
        os.close(original)


def _log_to(console: Console, debug: bool, cleanup: ExitStack) -> None:
    class Handler(logging.Handler):
        def emit(self, record: logging.LogRecord) -> None:
            level = [] if record.levelno == logging.INFO else [plain(f"{record.levelname.capitalize()}:", "yellow")]
            console.print(*level, plain(self.format(record)))

    logger, handler = logging.getLogger("expel"), Handler()
    cleanup.callback(logger.setLevel, logger.level)
    logger.setLevel(logging.DEBUG if debug else logging.INFO)
    logger.addHandler(handler)
    cleanup.callback(logger.removeHandler, handler)
