import gzip
import shutil
import sqlite3
import tracemalloc
from pathlib import Path
from zipfile import ZipFile

import openpyxl
import pyarrow.parquet
import pytest

from expel import Experience, InputError, Release
from expel.io import limits

HEADER = b'{"expel_store": 5}\n'
READERS = {
    "store": lambda path: Experience("new").import_store(path),
    "tasks": lambda path: Experience("new").read_tasks(path),
    "insights": lambda path: Experience("new").insights.import_file(path),
    "log": lambda path: Experience("new").trajectories.import_file(path),
}


def refusal_and_megabytes(read, path):
    tracemalloc.start()
    try:
        with pytest.raises(InputError) as raised:
            read(path)
        return str(raised.value), tracemalloc.get_traced_memory()[1] / limits.MEGABYTE
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize(
    ("reader", "name", "start", "unit", "megabytes", "message"),
    [
        ("store", "s.jsonl.gz", b"", b"a", 1600, "not a file of `expel export`"),
        ("store", "s.jsonl.gz", b"", b"[", 1, "not a file of `expel export`"),
        ("store", "s.jsonl.gz", HEADER, b"a", 1600, "limit of 256 MB"),
        ("store", "s.jsonl.gz", HEADER, b"[1,", 1, "nested too deeply"),
        ("store", "s.jsonl.gz", HEADER, b"\n", 8, "not a row of a store"),
        ("tasks", "t.jsonl.gz", b"", b"a", 1600, "limit of 64 MB"),
        ("tasks", "t.csv.gz", b"question\n", b"\n", 200, "lines and values"),
        ("tasks", "t.json.gz", b"[", b"{},", 25, "lines and values"),
        ("tasks", "t.yaml.gz", b"- ", b"a", 60, "limit of 16 MB"),
        ("insights", "i.md.gz", b"- ", b"a", 200, "limit of 16 MB"),
        ("insights", "i.md.gz", b'["a", ', b"[", 1, "nested too deeply"),
    ],
)
def test_a_small_file_that_unpacks_to_too_much_is_never_held(reader, name, start, unit, megabytes, message):
    Path(name).write_bytes(gzip.compress(start) + gzip.compress(unit * (limits.MEGABYTE // len(unit))) * megabytes)
    said, held = refusal_and_megabytes(READERS[reader], name)
    assert message in said
    assert (held < 30, Path("new").exists()) == (True, False)


@pytest.mark.slow
@pytest.mark.parametrize("unit", [b"a", b"\n"])
def test_a_log_is_given_up_after_a_very_long_stretch_without_a_record(unit):
    record = b'{"task": "Where?", "answer": "north"}\n'
    Path("l.jsonl.gz").write_bytes(gzip.compress(record) + gzip.compress(unit * limits.MEGABYTE) * 1600)
    report = READERS["log"]("l.jsonl.gz")
    assert (report.imported, "the rest was not read" in report.rejected[-1].reason) == (1, True)


@pytest.mark.parametrize(("kept", "message"), [(0, "not a file of `expel release`"), (None, "damaged")])
def test_a_huge_file_is_no_release(kept, message):
    with Path("huge").open("wb") as file:
        file.write((Path(__file__).parents[1] / "fixtures" / "format_1.release").read_bytes()[:kept])
        file.truncate(300 * limits.MEGABYTE)
    said, held = refusal_and_megabytes(Release, "huge")
    assert (message in said, held < 30) == (True, True)


def workbook(notes_at=1, **cells):
    book = openpyxl.Workbook()
    for row in (["question", None, "answer"], ["Where?", None, "north"], [], ["When?", None, "noon"]):
        book.active.append(row)
    sheets = {"tasks": book.active, "notes": book.create_sheet("Notes", notes_at)}
    sheets["notes"]["A1"] = "Read me"
    for name, place in cells.items():
        sheets[name][place] = "stray"
    book.save("t.xlsx")
    return "t.xlsx"


@pytest.mark.parametrize("notes_at", [0, 1])
@pytest.mark.parametrize("place", ["Z1048576", "XFD1048576", "XFD2"])
def test_a_stray_cell_in_an_unused_sheet_changes_nothing(notes_at, place):
    plain = Experience().read_tasks(workbook(notes_at))
    assert Experience().read_tasks(workbook(notes_at, notes=place)) == plain
    assert [task.expected for task in plain] == ["north", "noon"]


def test_a_stray_cell_among_the_tasks_is_named_by_its_own_row():
    with pytest.raises(InputError, match="row 1048576: the instruction is empty"):
        Experience().read_tasks(workbook(tasks="XFD1048576"))


def test_a_table_is_measured_as_it_unpacks(monkeypatch):
    with ZipFile(workbook(), "a", compression=8) as archive:
        archive.writestr("xl/more.xml", " " * 2 * limits.MEGABYTE)
    pyarrow.parquet.write_table(pyarrow.table({"question": ["a" * 1000] * 2000}), "t.parquet")
    monkeypatch.setattr(limits, "FILE_BYTES", limits.MEGABYTE)
    for name in ("t.xlsx", "t.parquet"):
        with pytest.raises(InputError, match="once unpacked, is over the limit"):
            Experience().read_tasks(name)


def test_an_old_sqlite_is_named_before_anything_is_written(monkeypatch):
    monkeypatch.setattr(sqlite3, "sqlite_version_info", (3, 34, 1))
    release = shutil.copy(Path(__file__).parents[1] / "fixtures" / "format_1.release", ".")  # It may be open already.
    for use in (lambda: Experience("new").insights.add("Check the units."), lambda: Release(release)):
        with pytest.raises(InputError, match=r"needs SQLite 3\.35 or newer, and this Python has 3\.34\.1"):
            use()
    assert not Path("new").exists()
