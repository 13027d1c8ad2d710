"""What earlier releases stored, and the prompt templates that their users replaced, still work."""

import re
import sqlite3
from contextlib import closing
from pathlib import Path

import pytest
from support import released_runs
from support.files import FIXTURES, ROOT
from support.released_runs import CALLS, TASKS, UNFINISHED

from expel import Experience

TEMPLATES = """
    builder.j2 choices.j2 choose.j2 code.j2 cot.j2 critic.j2 critique.j2 critique_system.j2 curriculum.j2
    decompose.j2 describe.j2 extract.j2 extract_system.j2 feedback.j2 feedback_system.j2 how_to.j2 insights.j2
    invent_test.j2 judge.j2 judge_system.j2 page_api.j2 program.j2 propose.j2 proposer.j2 react.j2 reflect.j2
    reflect_system.j2 self_tests.j2 site_judge.j2 synthesise.j2 task.j2 tools.j2 topic.j2 transfer.j2
    transfer_system.j2 voyage.j2 write.j2
""".split()  # noqa: SIM905
FORMAT_3 = (FIXTURES / "format_3.sql").read_text(encoding="utf-8")


def test_a_folder_of_the_released_templates_is_accepted(experience):
    Path("prompts").mkdir()
    for name in TEMPLATES:
        Path("prompts", name).write_text("Be brief.")
    assert experience.run("Where?", prompts="prompts").answer == "yes"
    assert {*TEMPLATES} <= {path.name for path in ROOT.glob("expel/**/prompts/*.j2")}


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
