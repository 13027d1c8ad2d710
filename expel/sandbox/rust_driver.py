"""The program that builds and runs Rust inside the sandbox. It imports nothing of ours.

The code and its checks become one test program, whose last test prints a random mark. A run passes only with that mark
and the status 0, so a program that exits early does not.
"""

import json
import math
import os
import re
import signal
import subprocess
import sys
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any

_CODE, _CHECKS, _PROGRAM = Path("solution.rs"), Path("checks.rs"), Path("solution.exe")
_FLAGS = ("--edition=2021", "--test", "-Awarnings", "-Ccodegen-units=1", "-Cstrip=debuginfo", "--color=never")
"""Without optimisation, as in MultiPL-E and Reflexion, so an overflow panics."""
_STACK_BYTES = 8 * 2**20
"""That of a main thread. A test's thread would have less."""
_LONGEST = 2000
_LATE = [-getattr(signal, name) for name in ("SIGXCPU", "SIGKILL") if hasattr(signal, name)]
_MODULE = """use super::*;
mod given {{
use super::*;
use ::std::{{assert, assert_eq, assert_ne}};
{checks}
}}
#[test] fn last() {{ ::std::println!("{mark}"); }}
"""
"""Tests run in the order of their names. The import keeps a macro of the code from standing in for an assertion."""


def main(job: dict[str, Any]) -> None:
    print(json.dumps(_run(job)))


def _run(job: dict[str, Any]) -> dict[str, Any]:
    """The fields of an `Execution`. Only an error with `check_failed` may quote the checks."""
    mark = os.urandom(16).hex()
    _CHECKS.write_text(_MODULE.format(checks=job["checks"], mark=mark), encoding="utf-8", errors="replace")
    refusal = _compile(job, f'{job["code"]}\n#[path = "{_CHECKS}"] mod expel_checks;')
    _CHECKS.unlink()
    if refusal is None:
        return _test(job, mark)
    # A compiler quotes source, so the code's own errors come from a build that has no checks to quote.
    if own := _compile(job, job["code"]):
        return {"error": f"The code does not compile.\n{own}", "compiled": False}
    return {"error": f"compile error: {' '.join(refusal.split())}", "compiled": False, "check_failed": True}


def _compile(job: dict[str, Any], source: str) -> str | None:
    """The errors, or None if there are none."""
    _CODE.write_text(source, encoding="utf-8", errors="replace")
    variables = {"PATH": job["path"], "TMPDIR": str(Path.cwd())}
    command = [job["rustc"], *_FLAGS, str(_CODE), "-o", str(_PROGRAM)]
    status, output = _call(job, command, variables, job["compiler_seconds"], {})
    if status is None:
        return f"The compiler took over {job['compiler_seconds']} s."
    errors = re.split(r"^error: aborting due to", output, flags=re.MULTILINE)[0].strip()
    return (errors[:_LONGEST] or "The compiler stopped without a message.") if status else None


def _test(job: dict[str, Any], mark: str) -> dict[str, Any]:
    command = [str(_PROGRAM.absolute()), "expel_checks::", "--test-threads=1", "--nocapture"]
    variables = {"RUST_MIN_STACK": str(_STACK_BYTES)}
    status, output = _call(job, command, variables, job["seconds"], {"RLIMIT_AS": job["memory"]})
    if len(output.encode()) > job["output"]:
        return {"error": f"The program printed over {job['output'] // 2**20} MB."}
    if status is None:
        return {"error": f"It took over {job['seconds']:g} s."}
    if mark in output:
        return {"error": _panic(output), "check_failed": True} if status else {}
    if re.search(r"memory allocation of \d+ bytes failed", output):
        return {"error": f"It needed over {job['memory'] // 2**20} MB of memory."}
    if "has overflowed its stack" in output:
        return {"error": "The program overflowed its stack."}
    return {"error": "The program exited before its end."}


def _panic(output: str) -> str:
    found = re.search(r"panicked at (?:\S+:\n)?(.*?)\n(?:note: run with|FAILED)", output, re.DOTALL)
    return f"panic: {' '.join(found[1].split())}"[:_LONGEST] if found else "no panic: The test failed without one."


def _call(
    job: dict[str, Any], command: list[str], variables: dict[str, str], seconds: float, limits: dict[str, int]
) -> tuple[int | None, str]:
    """The exit status, or None if it took too long; and what it printed."""
    lower = None if sys.platform == "win32" else partial(_limit, limits | {"RLIMIT_CPU": math.ceil(seconds)})
    status, variables = None, os.environ | variables | {"MALLOC_ARENA_MAX": "1"}  # Each would reserve 64 MB.
    with Path("output").open("w+b") as output:  # A pipe would stay open as long as any child of the program.
        with suppress(subprocess.TimeoutExpired):
            status = subprocess.call(
                command, stdin=subprocess.DEVNULL, stdout=output, stderr=output, env=variables, preexec_fn=lower,
                timeout=seconds * job["clock"] + 2,
            )  # fmt: skip
        output.seek(0)
        return None if status in _LATE else status, output.read(job["output"] + 1).decode(errors="replace")


def _limit(limits: dict[str, int]) -> None:
    if sys.platform != "win32":
        import resource

        for name, most in limits.items():
            with suppress(ValueError, OSError):  # It is already lower, or macOS does not have it.
                resource.setrlimit(getattr(resource, name), (most, most))
