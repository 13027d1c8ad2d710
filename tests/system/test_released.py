"""The two promises: a program written against a release keeps working, and what it stored opens whole.

The fixtures were written by release 0cdec20. Add to them at a release, and never take anything out.
"""

import json
import re
import sqlite3
from contextlib import closing
from pathlib import Path

import pytest
from support import released_runs, surface
from support.files import FIXTURES, ROOT
from support.released_runs import CALLS, TASKS, UNFINISHED

from expel import Experience
from expel.factories.stores import with_learner
from expel.settings import options
from expel.settings.schema import Settings

RELEASED = json.loads((FIXTURES / "released_surface.json").read_text(encoding="utf-8"))
FORMAT_3 = (FIXTURES / "format_3.sql").read_text(encoding="utf-8")


def test_every_name_is_exported_and_takes_its_arguments(experience):
    today = surface.python_api(experience)
    assert RELEASED["python"].keys() <= today.keys()
    for name, then in RELEASED["python"].items():
        if then:
            now, count = today[name], len(then["parameters"])
            positional = [p for p in then["parameters"] if p[1] != "KEYWORD_ONLY"]
            assert now["parameters"][: len(positional)] == positional, name
            assert all(p in now["parameters"] for p in then["parameters"]), name
            assert all("_empty" not in default for *_, default in now["parameters"][count:]), name
            assert (now["async"], now["takes_more"] >= then["takes_more"]) == (then["async"], True), name


def test_every_report_keeps_its_fields():
    today = surface.reports()
    for name, fields in RELEASED["reports"].items():
        assert {*fields} <= {*today[name]}, name


def test_every_setting_keeps_its_name_and_default():
    settings = with_learner(Settings(), options.LEARN)
    in_a_new_store = dict(settings) | {"store": settings.store_folder, "pass_score": settings.pass_score or 1}
    defaults = {name: re.sub(r"\w+Path", "Path", repr(value)) for name, value in in_a_new_store.items()}
    assert RELEASED["settings"].items() <= defaults.items()


def test_every_command_keeps_its_arguments_and_flags():
    today = surface.commands()
    for name, then in RELEASED["commands"].items():
        for (count, required), (count_then, required_then) in zip(
            today[name]["arguments"], then["arguments"], strict=True
        ):
            assert (count, required <= required_then) == (count_then, True), name
        assert {*then["flags"], *RELEASED["shared flags"]["all"] * then["shared"]} <= {*today[name]["flags"]}, name


def test_every_route_is_served(experience):
    assert {*RELEASED["routes"]["all"]} <= {*surface.routes(experience)}


def test_a_folder_of_the_released_templates_is_accepted(experience):
    Path("prompts").mkdir()
    for name in RELEASED["templates"]["all"]:
        Path("prompts", name).write_text("Be brief.")
    assert experience.run("Where?", prompts="prompts").answer == "yes"
    assert {*RELEASED["templates"]["all"]} <= {path.name for path in ROOT.glob("expel/**/prompts/*.j2")}


@pytest.fixture
def old():
    Path("old").mkdir()
    with closing(sqlite3.connect("old/expel.db")) as db:
        db.executescript(FORMAT_3)
    CALLS.clear()
    with Experience("old", model=released_runs.model, concurrency=1) as experience:
        yield experience


def test_a_store_of_format_3_opens_whole(old):
    status, listed = old.status(), old.insights.overview()
    assert (status.tasks, status.trajectories, status.waiting, status.skills, len(status.runs)) == (7, 10, 1, 1, 7)
    assert [(i.id, i.count, i.pinned, i.effect.verdict) for i in listed] == [
        ("i2", 2, True, "inconclusive"),
        ("i1", 2, False, "helps"),
    ]
    assert old.insights.apply("ADD: Guess when you are unsure.").rejected
    assert old.recall("Where do the lamps go?").examples[0].task.id == "p1"


@pytest.mark.parametrize("name", UNFINISHED)
def test_an_unfinished_command_of_format_3_can_be_finished(old, name):
    assert UNFINISHED[name](old).complete


def test_a_store_of_format_4_opens_whole_and_its_run_goes_on():
    Path("old").mkdir()
    with closing(sqlite3.connect("old/expel.db")) as db:
        db.executescript((FIXTURES / "format_4.sql").read_text(encoding="utf-8"))
    CALLS.clear()
    turns = ["Hello.", "Yes?", "Where do the hats go?", "North."]
    messages = [{"role": ("user", "assistant")[n % 2], "content": text} for n, text in enumerate(turns)]
    with Experience("old", model=released_runs.model, concurrency=1) as old:
        assert (UNFINISHED["eval"](old).complete, len(CALLS)) == (True, 16)
        old.trajectories.add({"task_id": "chat", "success": True, "messages": messages})  # It was imported before.
        assert (old.status().trajectories, old.insights.overview()[0].evidence.fixed) == (13, 6)


def test_the_journal_of_format_3_still_has_an_endpoints_replies(old):
    url = re.search(r"http://\S+", FORMAT_3)[0]  # It is never called: the limit of 0 calls sees to that.
    same = {"model": "hosted", "base_url": url, "arms": "none", "choices": "north,south", "temperature": 0.5}
    assert old.evaluate(TASKS[10:], max_calls=0, reuse=True, **same).complete
