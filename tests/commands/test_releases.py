"""Releases: one file that gives the store's guidance, can be compared, and holds nothing else."""

import os
import sqlite3
from contextlib import closing
from pathlib import Path

import httpx2
import pytest
from support.files import FIXTURES
from support.scripted import GOODS, LESSON, depot, parcels

from expel import Experience, InputError, Release

QUESTIONS = ["Where do the lamps go?", "Error E4127 again", "Where do the maps go?", "Something else entirely"]
SKILL = 'def pack(good):\n    """Pack a good."""\n    act(f"pack {good}")\n'


@pytest.fixture
def filled(experience):
    experience.insights.add(LESSON)
    experience.insights.add("Ask for the error code first.")
    for number, good in enumerate(GOODS):
        experience.record(f"Where do the {good} go? It shows E41{20 + number}.", f"Aisle {number}", success=True)
    experience.record("Where do the maps go?", "An old aisle", success=True)
    experience.record("Where do the maps go?", "The new aisle", success=True)
    Path("pack.py").write_text(SKILL)
    experience.skills.add("pack.py")
    return experience


@pytest.mark.parametrize("settings", [{}, {"k": 1, "insight_k": 1}, {"mix": "insights"}, {"insight_tokens": 12}])
def test_a_release_gives_the_stores_text_whatever_happens_later(filled, settings, monkeypatch):
    wanted = [str(filled.recall(question, **settings)) for question in QUESTIONS]
    filled.release("v1", **settings)
    filled.insights.remove("i1")
    filled.record(QUESTIONS[0], "Changed", success=True)
    monkeypatch.setenv("EXPEL_K", "7")
    assert [str(Release("v1").recall(question)) for question in QUESTIONS] == wanted
    assert "Pack a good." in wanted[0]


def test_a_release_holds_no_word_that_it_does_not_show(filled, cli):
    chat = [{"role": "system", "content": "Policy Zanzibar"}, {"role": "user", "content": "Where do hats go?"}]
    record = {"messages": [*chat, {"role": "assistant", "content": "Up."}], "success": True, "feedback": "Kowalski"}
    filled.trajectories.add(record | {"email": "ottoline@example.org", "state": {"iban": "Xanadu"}})
    filled.record("I am Quentin, and it failed.", "No.", success=False)
    private = filled.record("I am Wilhelmina. Where do the lamps go?", "Aisle 1", success=True)
    assert private.id in [row["id"] for row in cli("trajectories", "examples", "--store", "store", "--json")]
    cli("trajectories", "exclude", private.id[:8], "--store", "store")
    assert "Wilhelmina" not in str(filled.recall("I am Wilhelmina."))
    assert cli("release", "v1", "--store", "store", "--json")["examples"] == len(GOODS) + 2
    contents = Path("v1").read_bytes().lower()
    assert b"hats" in contents
    for word in (b"zanzibar", b"kowalski", b"ottoline", b"xanadu", b"quentin", b"wilhelmina", b"an old aisle"):
        assert word not in contents
    cli("trajectories", "include", private.id, "--store", "store")
    assert "Wilhelmina" in str(filled.recall("I am Wilhelmina."))
    filled.release("v2", k=0)
    assert b"lamps" not in Path("v2").read_bytes()


@pytest.mark.slow
def test_it_is_served_with_nothing_written_and_a_replaced_file_takes_over(filled, cli, server, serve, monkeypatch):
    Path("image").mkdir()
    filled.release("image/live")
    filled.insights.edit("i1", "Every parcel goes south.")
    filled.release("newer")
    monkeypatch.chdir("image")
    assert LESSON in cli("recall", "Hats?", "--release", "live")
    assert "has no effect" in cli("recall", "Hats?", "--release", "live", "-k", "0")
    url = serve("--release", "live", "--base-url", server.url, store=None)
    reply = httpx2.post(f"{url}/v1/chat/completions", json={"messages": [{"role": "user", "content": "Hats?"}]})
    assert (LESSON in str(server.requests[0]), "x-expel-trajectory" in reply.headers) == (True, False)
    assert "give a --store" in httpx2.post(f"{url}/api/insights", json={"text": "Be brief."}).text
    Path("../newer").replace("live")
    assert "goes south" in httpx2.post(f"{url}/api/recall", json={"task": "Hats?"}).json()["text"]
    assert os.listdir() == ["live"]  # noqa: PTH208


@pytest.mark.slow
def test_ci_refuses_a_worse_release_and_the_diff_shows_why(experience, cli, server, jsonl):
    server.script = depot
    experience.insights.add(LESSON)
    experience.release("good")
    experience.insights.edit("i1", "Every parcel goes south.")
    experience.record("Where do hats go?", "south", success=True)
    experience.release("bad", k=2)
    words = ["eval", jsonl("test.jsonl", parcels(8)), "--model", "m", "--store", "ci", "--fail-on", "hurts", "--arms"]
    assert "the verdict is hurts" in cli(*words, "release@good,release@bad", status=4)
    assert cli(*words, "release@bad,release@good", "--reuse", "--json")["calls"] == 0
    assert "Cannot read the release" in cli(*words, "none,release@missing", status=2)
    shown = cli("releases", "diff", "good", "bad")
    assert all(words in shown for words in (f"- i1 (count 2): {LESSON}", "+ example", "setting k: 3 -> 2"))
    assert "the same guidance" in cli("releases", "diff", "bad", "bad")
    assert "1 insight from version 2" in cli("releases", "show", "bad")


def test_a_bad_file_gets_a_clear_error(filled):
    filled.release("v1")
    with pytest.raises(InputError, match="Use --force"):
        filled.release("v1")
    with pytest.raises(InputError, match="the store itself"):
        filled.release("store/expel.db", replace=True)
    Path("cut").write_bytes(Path("v1").read_bytes()[:50_000])
    with closing(sqlite3.connect("v1")) as db, db:
        db.execute("UPDATE meta SET value = json_set(value, '$.format', 99) WHERE name = 'release'")
    for name, message in (("cut", "cut short"), ("v1", "upgrade expel"), ("store/expel.db", "not a file of")):
        with pytest.raises(InputError, match=message):
            Release(name)


def test_a_scope_builds_on_a_release(filled, server):
    filled.release("shared")
    with Experience("tenants", release="shared", scope="acme", model="m", base_url=server.url) as acme:
        assert str(acme.recall(QUESTIONS[0])) == str(filled.recall(QUESTIONS[0]))
        acme.insights.add("Call the customer by name.")
        acme.record("Where do the maps go?", "Our own aisle", success=True)
        guidance = acme.recall("Where do the maps go?")
        assert [insight.id for insight in guidance.insights] == ["release-i1", "release-i2", "i1"]
        assert [example.answer for example in guidance.examples][:2] == ["Our own aisle", "Aisle 8"]
        assert "Our own" not in str(acme.scoped("other").recall("Where do the maps go?"))
        server.script = depot
        assert [arm.solved for arm in acme.evaluate(parcels(2)).arms.values()] == [0, 2]


def test_the_first_format_still_opens():
    release = Release(FIXTURES / "format_1.release")
    assert str(release.recall("Where do the lamps go?")) == (
        f"Lessons from earlier tasks:\n1. {LESSON}\n\nTasks that were solved before:\n> Task: Lamps?\n> Answer: north"
    )
