"""The program that runs inside the sandbox. It imports nothing of ours.

It reads a job from standard input, and ends its output with the job's random token and a report. Code that exits
early, or prints that it passed, gives no report.
"""

import ast
import json
import os
import sys
from contextlib import suppress
from types import CoroutineType, ModuleType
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
    sys.modules[module.__name__], names, checking = module, vars(module), False
    try:
        tests = ast.parse(checks or "", _CHECKS)
        exec(compile(code, _CODE, "exec"), names)
        checking = checks is not None
        _check(tests, names)
        return {"answer": None if names.get("answer") is None else str(names["answer"])[:_LONGEST]}
    except SystemExit:
        return {"error": "The program exited before its end."}
    except BaseException as error:
        return {"error": f"{type(error).__name__}: {error}".removesuffix(": ")[:_LONGEST], "check_failed": checking}


def _check(tests: ast.Module, names: dict[str, Any]) -> None:
    """Runs the checks as a script, and then the test functions and classes that they define."""
    if "unittest" in ast.dump(tests):
        import unittest

        vars(unittest)["main"] = lambda *given, **named: None  # It would exit, and its cases are run below.
    tests.body, names["__name__"] = list(map(_with_actual_value, tests.body)), "__main__"
    exec(compile(ast.fix_missing_locations(tests), _CHECKS, "exec"), names)
    for node in tests.body:
        if isinstance(node, ast.ClassDef):
            _run_class(names[node.name])
        elif isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef) and node.name.startswith("test"):
            _finish(None if node.args.args else names[node.name]())


def _run_class(case: Any) -> None:
    import unittest

    if issubclass(case, unittest.TestCase):
        result = unittest.defaultTestLoader.loadTestsFromTestCase(case).run(unittest.TestResult())
        assert result.wasSuccessful()
    elif case.__name__.startswith("Test"):
        for name in filter(lambda name: name.startswith("test"), dir(case)):
            _finish(getattr(case(), name)())


def _finish(result: Any) -> None:
    if isinstance(result, CoroutineType):
        import asyncio

        asyncio.run(result)


def _with_actual_value(statement: ast.stmt) -> ast.stmt:
    """`assert f(1) == 2` then says what `f(1)` was."""
    if isinstance(statement, ast.Assert) and isinstance(statement.test, ast.Compare):
        statement.test.left = ast.NamedExpr(ast.Name("_actual", ast.Store()), statement.test.left)
        statement.msg = ast.parse("f'got {_actual!r}'", mode="eval").body
    return statement


if __name__ == "__main__":
    main()
