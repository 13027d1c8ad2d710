"""The docs' keyless runs: each loop on its real world, with recorded model-written replies. They are no score."""

import os
import runpy
import shlex
import shutil
from pathlib import Path

import pytest
from support.files import ROOT, blocks

from expel import Experience
from expel.environments.textcraft import TextCraft

TRAC_VENV = os.environ.get("TRAC_VENV") and Path(os.environ["TRAC_VENV"]).absolute()


def commands(command, page="docs/methods/skills.md"):
    block = next(block for block in blocks(page, "sh") if block.startswith(f"expel skills {command}"))
    lines = block.replace("examples/", f"{ROOT.as_posix()}/examples/").splitlines()
    return [shlex.split(line)[1:] for line in lines]


def test_the_first_skill(cli):
    Path("planks.py").write_text(blocks("docs/guides/skills.md", "python")[0])
    printed = [cli(*words) for words in commands("add", "docs/guides/skills.md")]
    assert "passed   craft_planks(batches=2)" in printed[-1]


def test_voyager_builds_on_its_skills_and_then_crafts_an_unseen_item(cli):
    explore, solve = commands("voyager")
    stops = [cli(*explore, "--max-calls", 9, "--json", status=3)["calls"] for _ in range(2)]
    explored = cli(*explore, "--json")
    assert (stops, explored["calls"], cli(*explore, "--json")["calls"]) == ([9, 9], 31 - 18, 0)
    assert [task["rounds"] for task in explored["tasks"]] == [1, 2, 2, 1, 1, 1]
    library = cli("skills", "list", "--json")
    assert {row["name"]: row["calls"] for row in library}["craft_oak_fence"] == ["craft_oak_planks", "craft_sticks"]
    runaway = cli("trajectories", "show", explored["tasks"][2]["trajectories"][0], "--json")
    assert "limit on calls of 500" in runaway["verdict"]["feedback"]

    solved = cli(*solve, "--json")
    assert (solved["success"], solved["confirmed_by"], "craft_oak_planks" in solved["used"]) == (True, "world", True)
    assert (TextCraft()._tree.get_min_depth("minecraft:lectern"), "lectern" in str(explored)) == (4, False)
    assert cli("skills", "list", "--json") == library


def test_evoskill_admits_discards_and_evicts(cli):
    result = cli(*commands("evoskill")[0], "--json")
    assert [(entry["verdict"], entry["evicted"]) for entry in result["history"]] == [
        ("improved", None),
        ("improved", 0),
        ("improved", 1),
        ("kept", 2),
        ("no failures", None),
        ("discarded", None),
    ]
    assert (result["test"]["tasks"], result["skills"]) == (54, ["ticket-routing"])


@pytest.mark.skipif(not (TRAC_VENV and shutil.which("chromium")), reason="it needs TRAC_VENV and Chromium")
def test_skillweaver_mends_its_function_and_reuses_it_on_trac(capsys):
    script = runpy.run_path(str(ROOT / "scripts/trac.py"))
    assert script["explore"](Path("store"), f"replay:{script['RECORDING']}", script["installed"](TRAC_VENV))
    printed = capsys.readouterr().out
    assert "#2 major: timeline shows wrong dates\n#3 critical: timeline shows wrong dates" in printed
    assert "Skills called: create_ticket." in printed
    with Experience("store") as experience:
        first, mended = experience.skills.history("create_ticket")
    assert [(test.passed, "select_option" in one.body) for one in (first, mended) for test in one.tests] == [
        (False, False),
        (True, True),
    ]


def test_a_recording_that_does_not_fit_says_so(cli):
    assert "fits only its own command" in cli(*commands("voyager")[0], "--seed", 1, status=3)
