import asyncio
import gc
import json
import os
import re
import signal
import ssl
import sys
from collections import defaultdict
from contextlib import ExitStack
from functools import cache
from pathlib import Path

import pytest
from hypothesis import settings
from support.clock import Clock
from support.forked import forked
from support.loopback import Server, Site, text_of
from support.scripted import role
from typer.testing import CliRunner

from expel import Experience
from expel.cli import application

settings.register_profile("seeded", derandomize=True, database=None, deadline=None, max_examples=200)
settings.load_profile("seeded")

signal.signal(signal.SIGINT, signal.default_int_handler)  # A background job ignores it, and so would its children.
if "PYTEST_XDIST_WORKER" in os.environ:
    os.environ.setdefault("OMP_NUM_THREADS", "1")  # The other cores are taken, and torch's threads would spin.
ssl.create_default_context = cache(ssl.create_default_context)  # Or each HTTP client would read all certificates.

FOLDERS = {
    name: Path(os.environ[name]).absolute() for name in ("EXPEL_DATA", "EXPEL_CONFORMANCE") if os.environ.get(name)
}

SLOW_FIXTURES = {"chromium", "cluster", "chroma"}


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    """A test is slow if it is of the whole product, runs a real model, or has a fixture start a large program."""
    for item in items:
        if (
            item.path.parent.name == "system"
            or item.get_closest_marker("real_model")
            or SLOW_FIXTURES & {*item.fixturenames}
        ):
            item.add_marker("slow")


def pytest_collection_finish():
    gc.freeze()  # Or each full collection would walk through every library that a test imports.
    gc.set_threshold(50_000)


def _folder(variable):
    if variable not in FOLDERS:
        pytest.skip(f"{variable} does not name the folder of third-party data")
    return FOLDERS[variable]


@pytest.fixture(autouse=True)
def _alone(tmp_path, monkeypatch):
    """Each test has its own working folder, and none of the user's settings or keys."""
    monkeypatch.chdir(tmp_path)
    for name in [name for name in os.environ if name.startswith(("EXPEL_", "OPENAI_"))]:
        monkeypatch.delenv(name)


@pytest.fixture
def conformance():
    folder = _folder("EXPEL_CONFORMANCE")
    return lambda name: [json.loads(line) for line in (folder / f"{name}.jsonl").read_bytes().splitlines()]


@pytest.fixture
def data():
    return _folder("EXPEL_DATA")


@pytest.fixture
def clock(monkeypatch):
    """The pauses between retries are recorded, and not sat out."""
    monkeypatch.setattr(asyncio, "sleep", (clock := Clock()).sleep)
    return clock


@pytest.fixture
def server():
    with Server() as server:
        yield server


@pytest.fixture
def site():
    with Site() as site:
        yield site


@pytest.fixture
def experience(server):
    with Experience("store", model="scripted", base_url=server.url) as experience:
        yield experience


@pytest.fixture
def cli(server, monkeypatch):
    """Runs a command against the scripted server and checks its exit status. With --json, returns the value."""
    monkeypatch.setenv("OPENAI_BASE_URL", server.url)

    def run(*words, status=0):
        monkeypatch.setattr(sys, "argv", ["expel", *map(str, words)])
        result = CliRunner().invoke(application(*sys.argv[1:]), sys.argv[1:], catch_exceptions=False)
        assert result.exit_code == status, result.output
        return json.loads(result.stdout) if "--json" in words else result.output

    return run


@pytest.fixture
def cast(server):
    """Gives each role its replies in turn, the last one from then on. Returns the prompts that each role got."""

    def play(**replies):
        prompts = defaultdict(list)

        def script(request):
            prompts[name := role(request)].append(text_of(request))
            return replies[name][min(len(prompts[name]), len(replies[name])) - 1]

        server.script = script
        return prompts

    return play


@pytest.fixture
def jsonl():
    def write(name, rows):
        Path(name).write_text("".join(json.dumps(row) + "\n" for row in rows), encoding="utf-8")
        return name

    return write


@pytest.fixture
def serve():
    """Starts `expel serve` on the folder `store`, as a process of its own, and gives its address."""

    def start(*options, store="store", **variables):
        words = ["serve", *["--store", store] * bool(store), "--port", "0", *map(str, options)]
        start.process, errors = stack.enter_context(forked(words, **variables))
        return re.search(r"http://127\.0\.0\.1:\d+", errors.readline())[0]

    with ExitStack() as stack:
        yield start
