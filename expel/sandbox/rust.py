"""Compiles and tests Rust. The compiler runs in the sandbox too, because a macro such as `include_str!` reads files."""

import asyncio
import json
import os
import shutil
import subprocess
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import cache, partial
from pathlib import Path

from expel.core.errors import ExpelError, InputError
from expel.core.programs import Execution, Sandbox
from expel.core.text import one_line
from expel.io.limits import MEGABYTE
from expel.sandbox.process import CLOCK_PER_PROCESSOR_SECOND, OUTPUT_BYTES, ProcessSandbox
from expel.sandbox.rust_source import as_test_module

_COMPILER_SECONDS = 30
_COMPILER_MEGABYTES = 4096
_INSTALL = "Install Rust from https://rustup.rs, or on Debian or Ubuntu with `apt install rustc`."


@dataclass(frozen=True)
class _Toolchain:
    rustc: str
    path: str
    """Where the compiler looks for the linker."""
    readable: tuple[str, ...]


def rust_sandbox(*, isolated: bool, megabytes: int) -> Sandbox:
    """Raises unless a small program builds and passes, so that a broken toolchain never counts as a wrong answer."""
    toolchain = _toolchain()
    _try_out(toolchain, isolated)
    return _sandbox(toolchain, isolated, megabytes)


def _toolchain() -> _Toolchain:
    """The compiler behind rustup's proxy, which needs the user's home folder."""
    if not (proxy := shutil.which("rustc")):
        raise InputError(f"Rust tasks need the compiler rustc, which is not on the PATH. {_INSTALL}")
    variables = os.environ | {"RUSTUP_AUTO_INSTALL": "0"}
    asked = subprocess.run([proxy, "--print", "sysroot"], capture_output=True, text=True, env=variables)
    if asked.returncode:
        raise InputError(f"The compiler {proxy} does not work ({one_line(asked.stderr)[:300]}). {_INSTALL}")
    root = Path(asked.stdout.strip()).resolve()
    rustc = str(Path(shutil.which("rustc", path=root / "bin") or proxy).resolve())
    linkers = [str(Path(linker).parent) for linker in [shutil.which("cc")] if linker]
    # On Debian and Fedora, the linker is a link that leads through /etc/alternatives.
    return _Toolchain(rustc, os.pathsep.join([os.defpath, *linkers]), (rustc, str(root / "lib"), "/etc/alternatives"))


@cache
def _try_out(toolchain: _Toolchain, isolated: bool) -> None:
    sandbox = _sandbox(toolchain, isolated, _COMPILER_MEGABYTES)
    with ThreadPoolExecutor(1) as thread:  # The caller may be inside an event loop.
        error = thread.submit(lambda: asyncio.run(sandbox("", seconds=_COMPILER_SECONDS))).result().error
    if error:
        raise InputError(
            f"rustc cannot build an empty program in the sandbox. It needs a linker named cc, which on Debian or "
            f"Ubuntu comes with `apt install gcc`. {one_line(error)[:500]}"
        )


def _sandbox(toolchain: _Toolchain, isolated: bool, megabytes: int) -> Sandbox:
    """The outer sandbox has the compiler's limits, and the driver lowers them for the program."""
    outer = ProcessSandbox(
        isolated=isolated, megabytes=max(megabytes, _COMPILER_MEGABYTES), readable=toolchain.readable
    )
    driver = Path(__file__).with_name("rust_driver.py").read_text(encoding="utf-8")
    return partial(_run, outer, driver, toolchain, megabytes)


async def _run(
    outer: Sandbox,
    driver: str,
    toolchain: _Toolchain,
    megabytes: int,
    code: str,
    checks: str | None = None,
    *,
    seconds: float,
) -> Execution:
    """Rust has no scripts, so without `checks` the code is only compiled."""
    job = {
        **{"rustc": toolchain.rustc, "path": toolchain.path, "code": code, "checks": as_test_module(checks or "")},
        **{"seconds": seconds, "compiler_seconds": _COMPILER_SECONDS, "clock": CLOCK_PER_PROCESSOR_SECOND},
        **{"memory": megabytes * MEGABYTE, "output": OUTPUT_BYTES},
    }
    ran = await outer(f"{driver}\nmain({job!a})", seconds=seconds + 3 * _COMPILER_SECONDS)
    if ran.result is None:
        raise ExpelError(f"The sandbox could not run the Rust compiler or its program. {ran.error}")
    return Execution(**json.loads(ran.result))
