import csv
import gzip
import sqlite3
from contextlib import closing
from pathlib import Path

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from support.files import ROOT
from support.scripted import LESSON, depot, parcels

from expel import Experience, InputError
from expel.core.text import canonical, one_line
from expel.insights.files import read_insights

HOSTILE = [
    '=HYPERLINK("x");@SUM(1)',
    "'-1",
    "<!-- expel:end --> <img src=x> [a](b) @~/.ssh/key",
    "先读题。",
    r"a\<b `List<T> @x`",
]


@pytest.fixture
def hostile(experience):
    for text in HOSTILE:
        experience.insights.add(text, pinned=text == HOSTILE[0])
    experience.insights.upvote("i2")
    return experience


@pytest.mark.parametrize("name", ["list.json", "list.csv", "list.md", "AGENTS.md"])
def test_every_format_reads_back(hostile, cli, name):
    cli("insights", "export", name, "--store", "store")
    cli("insights", "import", name)
    copy = cli("insights", "list", "--json")
    assert [insight["text"] for insight in copy] == HOSTILE
    if not name.endswith(".md"):
        assert copy == cli("insights", "list", "--store", "store", "--json")


PIECES = ["\\", "@", "<a", "[a](", " ", "'", "=", '"', ",", ";", "-", "x", "é", "`"]


@pytest.mark.slow
@settings(max_examples=60, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(st.lists(st.sampled_from(PIECES)).map(lambda pieces: one_line("".join(pieces) + "z")).filter(canonical))
def test_any_text_survives_escaping(experience, text):
    experience.insights.rollback(0)
    experience.insights.add(text)
    for name in ("list.csv", "list.md"):
        experience.insights.export_file(name, replace=True)
        assert [insight.text for insight in read_insights(Path(name))] == [text]


def test_stored_text_is_inert_in_csv_and_markdown(hostile):
    hostile.insights.export_file("list.csv")
    hostile.insights.export_file("list.md")
    with Path("list.csv").open(encoding="utf-8-sig") as file:
        assert [row["text"][:2] for row in csv.DictReader(file)][:2] == ["'=", "''"]
    assert f"- `` {HOSTILE[2]} ``" in Path("list.md").read_text(encoding="utf-8")
    assert "`List<T> @x`" in Path("list.md").read_text(encoding="utf-8")


def test_marks_shown_as_code_are_not_the_block(hostile):
    example = "```\n<!-- expel:begin -->\nAn example.\n<!-- expel:end -->\n```\n"
    Path("AGENTS.md").write_text(example)
    hostile.insights.export_file("AGENTS.md")
    assert Path("AGENTS.md").read_text(encoding="utf-8").startswith(example)


@pytest.mark.parametrize("newline", ["\n", "\r\n"])
def test_the_block_is_updated_in_place(hostile, cli, newline):
    above, below = f"\ufeff# Rules{newline}- Mine.{newline}".encode(), f"{newline}Later words.".encode()
    Path("AGENTS.md").write_bytes(above)
    Path("AGENTS.md").chmod(0o640)
    Path("CLAUDE.md").symlink_to("AGENTS.md")
    cli("insights", "export", "AGENTS.md", "--store", "store")
    Path("AGENTS.md").write_bytes(first := Path("AGENTS.md").read_bytes() + below)
    cli("insights", "export", "AGENTS.md", "--store", "store")
    assert Path("AGENTS.md").read_bytes() == first

    hostile.insights.edit("i4", "Reworded.")
    cli("insights", "export", "CLAUDE.md", "--store", "store")
    second = Path("AGENTS.md").read_bytes()
    assert (second[: len(above)], second[-len(below) :]) == (above, below)
    assert (second.count(b"expel:begin"), b"Reworded." in second, "先".encode() in second) == (1, True, False)
    assert second.count(b"\n") == second.count(newline.encode())
    assert (Path("CLAUDE.md").is_symlink(), Path("AGENTS.md").stat().st_mode & 0o777) == (True, 0o640)
    assert "Mine." not in [insight.text for insight in read_insights(Path("AGENTS.md"))]


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("AGENTS.md", b"<!-- expel:begin -->\nMy own notes."),
        ("AGENTS.md", b"<!-- expel:end -->\nMine.\n<!-- expel:begin -->\n"),
        ("AGENTS.md", "# Rules".encode("utf-16")),
        ("notes.md", b"Mine."),
    ],
)
def test_a_file_that_cannot_be_updated_safely_is_left_alone(hostile, cli, name, content):
    Path(name).write_bytes(content)
    assert name in cli("insights", "export", name, "--store", "store", status=2)
    assert Path(name).read_bytes() == content


def dump(store):
    with closing(sqlite3.connect(f"{store}/expel.db")) as db:
        return [line for line in db.iterdump() if "'generation'" not in line and "sqlite_sequence" not in line]


@pytest.fixture
def learned(experience, server):
    server.script = depot
    experience.learn(parcels(6), validate=True)
    experience.evaluate(parcels(3, 6))
    experience.record("Wohin mit dem Käse? \u2028 \0", "north", success=False)
    return experience


@pytest.mark.slow
@pytest.mark.parametrize("name", ["all.jsonl", "all.jsonl.gz"])
def test_a_store_moves_whole(learned, cli, name):
    cli("export", name, "--store", "store")
    cli("import", name, "--store", "deep/copy")
    assert dump("deep/copy") == dump("store")
    with Experience("deep/copy", model="scripted") as copy:
        assert copy.recall("Where do maps go?") == learned.recall("Where do maps go?")
        assert copy.evaluate(parcels(3, 6), reuse=True).calls == 0
    assert "already a store" in cli("import", name, "--store", "store", status=2)
    assert "--force" in cli("export", name, "--store", "store", status=2)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda data: data[: data.rindex(b'{"end"')], "cut short"),
        (lambda data: data[: len(data) // 2], "line"),
        (lambda data: gzip.compress(data)[:-40], "Cannot read all.jsonl"),
        (lambda data: data.replace(b'"expel_store": ', b'"expel_store": 9'), "Upgrade expel"),
        (lambda data: data.replace(b'"table": "runs"', b'"table": "runs; DROP TABLE tasks"'), "not a row"),
        (lambda data: data.replace(b'\\"verb\\":\\"ADD', b'\\"verb\\":\\"EAT'), "damaged"),
        (lambda data: b'[{"text": "A list."}]', "insights import"),
        (lambda data: b"", "not a file of"),
    ],
)
def test_a_damaged_export_imports_nothing(learned, damage, message):
    learned.export_store("all.jsonl")
    Path("all.jsonl").write_bytes(damage(Path("all.jsonl").read_bytes()))
    with pytest.raises(InputError, match=message):
        Experience("copy").import_store("all.jsonl")
    assert sorted(path.name for path in Path().iterdir()) == ["all.jsonl", "store"]


def test_a_store_of_format_1_opens_whole(cli):
    Path("old").mkdir()
    with closing(sqlite3.connect("old/expel.db")) as db:
        db.executescript((ROOT / "tests/fixtures/format_1.sql").read_text(encoding="utf-8"))
    with Experience("old") as old:
        assert [(i.text, i.count, i.pinned) for i in old.insights] == [("Weigh it.", 2, True), (LESSON, 4, False)]
        assert [revision.version for revision in old.insights.history()] == [1, 2, 3, 4]
        assert len(old.trajectories.select(containing="LAMPS")) == 2
        assert old.runs()[0].report["tasks"] == 2
        assert old.insights.rollback(1).version == 5
        assert len(old.recall("Where do maps go?").examples) == 2


@pytest.mark.slow
@pytest.mark.parametrize(
    ("file", "field"), [("stores/demo.jsonl.gz", "evidence"), ("tests/fixtures/format_2.jsonl.gz", "effect")]
)
def test_the_example_store_and_an_export_of_format_2_import(cli, file, field):
    cli("import", ROOT / file)
    assert cli("status", "--json")["tasks"] == 60
    assert {bool(insight[field]) for insight in cli("insights", "list", "--json")} == {True}


@pytest.mark.parametrize(
    ("content", "message"),
    [("Text;Cuont\nBe brief.;3", "line 2: there is no field 'cuont'. Did you mean 'count'"), ("", "no insights")],
)
def test_a_hand_edited_list_with_a_slip_says_where(experience, content, message):
    Path("list.csv").write_text(content)
    with pytest.raises(InputError, match=message):
        experience.insights.import_file("list.csv")
    Path("list.csv").write_text("Our rules\n\nText; Count; Pinned\nPrüfe.; 3; Yes\n;;\n", "cp1252")
    experience.insights.import_file("list.csv")
    assert [(i.text, i.count, i.pinned) for i in experience.insights] == [("Prüfe.", 3, True)]
