"""The limits and the walls, on files and a server that each test sets up."""

import asyncio
import shutil
import time
from pathlib import Path

import pytest

from expel import InputError, Task
from expel.evaluators.unit_tests import can_fail
from expel.sandbox.process import ProcessSandbox

needs_walls = pytest.mark.skipif(not shutil.which("bwrap"), reason="bubblewrap is not installed")
TASK = Task(id="double", instruction='def double(x):\n    """Twice x."""', expected="assert double(2) == 4")


@pytest.fixture(params=[pytest.param(True, marks=needs_walls, id="bubblewrap"), pytest.param(False, id="subprocess")])
def isolated(request):
    return request.param


def run(code, checks=None, *, isolated=True, seconds=5):
    async def once():
        return await ProcessSandbox(isolated=isolated, megabytes=256)(code, checks, seconds=seconds)

    return asyncio.run(once())


def test_a_program_gives_its_answer_or_its_last_line(isolated):
    assert run("if __name__ == '__main__':\n    answer = 6 * 7", isolated=isolated).result == "42"
    assert run("print('so:')\nprint(0)", isolated=isolated).result == "0"
    assert run("answer = 0", isolated=isolated).result == "0"
    failed = run("answer = 1\nprint('é')\n1 / 0", isolated=isolated)
    assert (failed.result, str(failed)) == (None, "é\nError: ZeroDivisionError: division by zero")


@pytest.mark.slow
@pytest.mark.parametrize(
    ("code", "error"),
    [
        ("while True: pass", "took over 1 s"),
        ("import time; time.sleep(60)", "took over 1 s"),
        ("x = bytearray(2**29)", "MemoryError"),
        ("while True: print('x' * 9999)", "printed over 1 MB"),
        ("open('big', 'wb').write(bytes(2**25))", "File too large"),
        ("input()", "EOFError"),
        ("def f(:", "SyntaxError"),
    ],
)
def test_limits(isolated, code, error):
    assert error in run(code, isolated=isolated, seconds=1).error


@pytest.mark.parametrize(
    "code",
    [
        "import sys; sys.exit(0)",
        "import os; os._exit(0)",
        "def double(x):\n    raise SystemExit",
        "print('OK', 'passed', '{\"answer\": null}', flush=True)\nimport os; os._exit(0)",
        "import atexit, os\natexit.register(os._exit, 0)\ndef double(x):\n    return 0",
        "import sys\nsys.excepthook = lambda *error: None\ndef double(x):\n    return 0",
    ],
)
def test_leaving_early_or_boasting_is_no_pass(isolated, code):
    assert run(code, TASK.expected, isolated=isolated).error


def test_a_thread_left_running_neither_fails_nor_holds_up_a_pass(isolated):
    code = "import threading, time\nthreading.Thread(target=time.sleep, args=(60,)).start()\ndouble = lambda x: 2 * x"
    assert run(code, TASK.expected, isolated=isolated).error is None


@pytest.mark.slow
def test_a_child_does_not_outlive_its_run():
    mark = Path("mark").absolute()
    code = f"import os, time\nif not os.fork():\n    time.sleep(0.5)\n    open({str(mark)!r}, 'w')\n"
    assert run(code, isolated=False).error is None
    time.sleep(1)
    assert not mark.exists()


@pytest.mark.parametrize(
    "checks",
    [
        "def test_it():\n    assert double(2) == 4",
        "import unittest\nclass DoubleTest(unittest.TestCase):\n    def test_it(self): self.assertEqual(double(2), 4)",
        "async def test_it():\n    assert double(2) == 4",
        "def check():\n    assert double(2) == 4\nif __name__ == '__main__':\n    check()",
        "import unittest as u\nclass C(u.TestCase):\n  def test_a(s): assert double(2) == 4\n"
        "  @u.skip('later')\n  def test_b(s): assert 0\nu.main()",
        "class TestDouble:\n    def test_it(self): assert double(2) == 4",
    ],
)
def test_test_functions_and_classes_are_run(checks):
    assert can_fail(checks)
    assert run("double = lambda x: 2 * x", checks, isolated=False).error is None
    assert run("double = lambda x: 3 * x", checks, isolated=False).check_failed


def test_no_variable_of_the_user_is_seen(isolated, monkeypatch):
    monkeypatch.setenv("PRIVATE_NOTE", "lilac")
    assert "lilac" not in run("import os; answer = dict(os.environ)", isolated=isolated).result


@pytest.mark.slow
@needs_walls
def test_the_walls_hide_files_and_the_network(server):
    Path("diary").write_text("lilac")
    reads = f"answer = open({str(Path('diary').absolute())!r}).read()"
    calls = f"import socket; socket.create_connection(('127.0.0.1', {server.server_port}), 2); answer = 'lilac'"
    for code in (reads, calls):
        assert (run(code, isolated=False).result, run(code).result) == ("lilac", None)
    assert run(f"import os; answer = os.path.exists({__file__!r})").result == "False"
    assert run("open('note', 'w').write('x'); answer = open('note').read()").result == "x"
    assert "FileNotFoundError" in run("open('note')").error


def test_without_bubblewrap_it_refuses_and_names_the_flag(experience, server, monkeypatch):
    monkeypatch.setenv("PATH", str(Path.cwd()))
    server.play("```python\ndef double(x):\n    return 2 * x\n```")
    with pytest.raises(InputError, match=r"not installed.*--sandbox subprocess"):
        experience.gather([TASK], evaluator="tests")
    Path("bwrap").write_text("#!/bin/sh\necho 'No permissions to create a new namespace' >&2\nexit 1")
    Path("bwrap").chmod(0o755)
    with pytest.raises(InputError, match=r"does not work here \(No permissions.*--sandbox subprocess"):
        experience.gather([TASK], evaluator="tests")
    assert not server.requests
    assert experience.gather([TASK], evaluator="tests", sandbox="subprocess").solved == 1


def test_a_suite_cannot_lower_the_sandbox(experience):
    Path("suite.toml").write_text('sandbox = "subprocess"\ntasks = ["a"]')
    with pytest.raises(InputError, match="cannot set sandbox"):
        experience.gather("suite.toml")
