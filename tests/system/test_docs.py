import csv
import re
import runpy
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from support.files import ROOT, blocks
from support.scripted import depot, parcels

import expel
from expel import Task, Verdict


@pytest.fixture
def _task_files(server, monkeypatch):
    server.script = depot
    monkeypatch.setenv("OPENAI_BASE_URL", server.url)
    for name, tasks in (("train.csv", parcels(4)), ("test.csv", parcels(8, start=4))):
        with Path(name).open("w", newline="") as file:
            csv.writer(file).writerows([("question", "answer"), *((t["instruction"], t["expected"]) for t in tasks)])


@pytest.mark.usefixtures("_task_files")
def test_the_readme_in_python(capsys):
    [code] = blocks("README.md", "python")
    exec(code, {"my_llm": lambda system, user: "north" if "north" in system else "south"})
    assert "Verdict: helps" in capsys.readouterr().out


@pytest.mark.usefixtures("_task_files")
def test_the_readme_in_a_shell(cli):
    lines = [line for block in blocks("README.md", "sh") for line in block.splitlines() if line.startswith("expel ")]
    assert "Verdict: helps" in "".join(cli(*shlex.split(line)[1:]) for line in lines)


def test_the_worked_example_is_shown_to_the_agent(experience, server):
    Path("examples.jsonl").write_text(blocks("docs/guides/tasks.md", "json")[0])
    assert experience.gather([Task(instruction="Any lamps?", expected="yes")], examples="examples.jsonl").solved
    assert "How many lamps are left?" in str(server.requests[0])


def test_the_classifier(experience, server, capsys):
    server.play("You fool.", "Sorry.")
    names = {"experience": experience, "Verdict": Verdict, "classify": lambda text: ("insult", 0.9 * ("fool" in text))}
    exec(blocks("docs/methods/self-correction.md", "python")[0], names)
    assert capsys.readouterr().out.endswith("Sorry.\n")


def test_the_generated_files_are_current():
    for path, text in runpy.run_path(str(ROOT / "scripts" / "reference.py"))["WRITTEN"].items():
        assert path.read_text(encoding="utf-8") == text(), "Run scripts/reference.py."


def test_the_readmes_links_lead_somewhere():
    """The site's strict build checks the links of the docs."""
    targets = re.findall(r"\]\((?!http)([^)#]+)", (ROOT / "README.md").read_text(encoding="utf-8"))
    assert targets
    assert [target for target in targets if not (ROOT / target).exists()] == []


def test_the_site_builds_without_a_warning_and_covers_the_python_api(tmp_path):
    for folder in ("docs", "expel", "scripts"):  # Zensical builds only beside its settings file.
        shutil.copytree(ROOT / folder, tmp_path / folder)
    settings = Path(shutil.copy(ROOT / "mkdocs.yml", tmp_path)).read_text(encoding="utf-8")
    words = [sys.executable, "-m", "zensical", "build", "--strict"]
    built = subprocess.run(words, cwd=tmp_path, capture_output=True, text=True)
    assert built.returncode == 0, built.stdout + built.stderr
    pages = {page.relative_to(ROOT / "docs").as_posix() for page in (ROOT / "docs").rglob("*.md")}
    assert set(re.findall(r"\S+\.md", settings)) == pages

    reference = (tmp_path / "site" / "reference" / "python" / "index.html").read_text(encoding="utf-8")
    methods = {name.removesuffix("_") for name in vars(expel.Experience) if not name.startswith("_")}
    blocking = {f"Experience.{name}" for name in methods if not (name[0] == "a" and name[1:].rstrip("_") in methods)}
    assert {name for name in {*expel.__all__, *blocking} if f'id="expel.{name}"' not in reference} == set()

    for page in (tmp_path / "site").rglob("*.html"):
        remote = re.findall(r'<(?:script|link|img)\b[^>]*"(?:https?:)?//[^>]*>', page.read_text(encoding="utf-8"))
        assert not remote, f"{page} loads from another host."
