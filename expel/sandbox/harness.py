"""The program that runs inside the sandbox. It imports nothing of ours.

It reads a job from standard input, and ends its output with the job's random token and a report. Code that exits
early, or prints that it passed, gives no report.
"""

import ast
import json
import os
import sys
from contextlib import suppress
from types import ModuleType
from typing import Any

_CODE, _CHECKS = "<code>", "<checks>"
_LONGEST = 2000


def main() -> None:
    job = json.loads(sys.stdin.buffer.read())
    token, own_pid, write, leave, as_json = job.pop("token"), os.getpid(), os.write, os._exit, json.dumps
    channel = os.dup(1)
    _limit(job["limits"])
    write(channel, token.encode())
    report = _run(job["code"], job["checks"])
    for stream in (sys.__stdout__, sys.__stderr__):
        with suppress(Exception):
            stream.flush()  # type: ignore[union-attr]
    if os.getpid() == own_pid:
        write(channel, f"{token}{as_json(report)}{token}".encode())
    leave(0)  # A thread that the code left running must not hold up the end.


def _limit(limits: dict[str, int]) -> None:
    if sys.platform != "win32":
        import resource

        for name, most in limits.items():
            with suppress(ValueError, OSError):  # It is already lower, or macOS does not have it.
                resource.setrlimit(getattr(resource, name), (most, most + (name == "RLIMIT_CPU")))


def _run(code: str, checks: str | None) -> dict[str, Any]:
    module = ModuleType("__main__" if checks is None else "solution")
    sys.modules[module.__name__], names = module, vars(module)
    try:
        tests = ast.parse(checks or "", _CHECKS)
        exec(compile(code, _CODE, "exec"), names)
        _check(tests, names)
        return {"answer": None if names.get("answer") is None else str(names["answer"])[:_LONGEST]}
    except BaseException as error:
        said = f"{type(error).__name__}: {error}".removesuffix(": ")[:_LONGEST]
        exited = "The program exited before its end." if isinstance(error, SystemExit) else None
        return {"error": exited or said, "check_failed": not (exited or _raised_by_code(error))}


def _check(tests: ast.Module, names: dict[str, Any]) -> None:
    """Runs the checks, and then the test functions and `unittest` cases that they define."""
    tests.body = [_with_actual_value(statement) for statement in tests.body]
    exec(compile(ast.fix_missing_locations(tests), _CHECKS, "exec"), names)
    for statement in tests.body:
        if isinstance(statement, ast.FunctionDef) and statement.name.startswith("test") and not statement.args.args:
            names[statement.name]()
        elif isinstance(statement, ast.ClassDef) and statement.name.lower().count("test"):
            _run_class(names[statement.name])


def _run_class(case: Any) -> None:
    import unittest

    if issubclass(case, unittest.TestCase):
        unittest.defaultTestLoader.loadTestsFromTestCase(case).debug()
    else:
        for name in filter(lambda name: name.startswith("test"), dir(case)):
            getattr(case(), name)()


def _with_actual_value(statement: ast.stmt) -> ast.stmt:
    """`assert f(1) == 2` then says what `f(1)` was."""
    if isinstance(statement, ast.Assert) and isinstance(statement.test, ast.Compare):
        statement.test.left = ast.NamedExpr(ast.Name("_actual", ast.Store()), statement.test.left)
        statement.msg = ast.parse("f'got {_actual!r}'", mode="eval").body
    return statement


def _raised_by_code(error: BaseException) -> bool:
    trace = error.__traceback__
    while trace and trace.tb_frame.f_code.co_filename != _CODE:
        trace = trace.tb_next
    return trace is not None or (isinstance(error, SyntaxError) and error.filename == _CODE)


if __name__ == "__main__":
    main()
