"""The library: versions, tests, retirement, retrieval, folders, and the limits on a skill's code."""

import json
import sqlite3
from pathlib import Path

import pytest
import skills_ref
from hypothesis import given
from hypothesis import strategies as st
from support.loopback import text_of

from expel import Experience, InputError, Task
from expel.skills.library import folder_name

PLANKS = '''
def craft_planks(batches=1):
    """Turn oak logs into planks."""
    for _ in range(batches):
        act("get 1 oak logs")
        act("craft 4 oak planks using 1 oak logs")
'''
STICKS = '''
def craft_sticks():
    """Make sticks from wood."""
    craft_planks()
    return act("craft 4 stick using 2 oak planks")
'''
TORCH = '''
def craft_torch():
    """Make light for a cave."""
    craft_sticks()
    act("get 1 coal")
    act("craft 4 torch using 1 coal, 1 stick")
'''


@pytest.fixture
def add(cli):
    def added(source, *options, status=0):
        Path("skill.py").write_text(source)
        return cli("skills", "add", "skill.py", "--store", "store", *options, status=status)

    return added


@pytest.fixture
def run(cli):
    def ran(name, *options, status=0):
        return cli("skills", "run", name, "--world", "textcraft", "--store", "store", "--json", *options, status=status)

    return ran


def folder(name, description="Use it for refunds.", body="1. Ask for the order.", front=""):
    path = Path("given", name)
    path.mkdir(parents=True, exist_ok=True)
    (path / "SKILL.md").write_text(f"---\nname: {name}\ndescription: {description}\n{front}---\n\n{body}\n")
    return path


def test_skills_call_skills_in_the_real_world(add, run, cli, experience):
    add(PLANKS + STICKS)
    result = run("craft_sticks")
    assert (result["ok"], result["error"], result["value"]) == (True, None, "Crafted 4 stick")
    assert [step["observation"] for step in result["steps"]][:2] == ["Got 1 oak logs", "Crafted 4 oak planks"]
    assert len(run("craft_planks", "--arguments", '{"batches": 3}')["steps"]) == 6
    assert [(s.name, s.uses, s.status) for s in experience.skills] == [
        ("craft_planks", 2, "verified"),
        ("craft_sticks", 1, "verified"),
    ]
    assert "no parameter 'batch'" in cli(
        "skills", "run", "craft_planks", "--arguments", '{"batch": 3}', "--store", "store", status=2
    )
    assert "never came" in run("craft_planks", "--expect", "Crafted 4 stick", status=3)["error"]


def test_a_change_tests_the_callers_again_and_can_be_rolled_back(add, run, cli, experience):
    add(PLANKS + STICKS + TORCH)
    run("craft_sticks")
    said = add(PLANKS.replace("get 1 oak logs", "get 1 oak log"))
    assert "craft_sticks calls it, and now fails. It raised nothing, but 'Crafted 4 stick' never came" in said
    assert "craft_torch calls it, and is untested now" in said
    assert experience.skills.get("craft_sticks").status == "failing"
    assert "craft_sticks calls it, and still passes" in cli("skills", "rollback", "craft_planks", 0, "--store", "store")
    shown = cli("skills", "show", "craft_planks", "--store", "store", "--json")
    assert ([v["version"] for v in shown["history"]], shown["callers"]) == ([0, 1, 2], ["craft_sticks", "craft_torch"])
    assert "here already" in add(PLANKS)


def test_a_skill_that_keeps_failing_is_retired_and_the_blame_is_the_innermost(add, run, cli, experience):
    add(PLANKS.replace("range(batches)", "range(batches // 0)") + STICKS + TORCH)
    assert "In: craft_planks" in run("craft_torch", status=3)["error"]
    run("craft_sticks", status=3)
    assert "craft_planks" in str(experience.recall("planks"))
    run("craft_planks", status=3)
    assert [skill.status for skill in experience.skills] == ["retired", "failing", "failing"]
    assert [skill.name for skill in experience.recall("planks").skills] == ["craft_sticks", "craft_torch"]
    assert cli("skills", "restore", "craft_planks", "--store", "store", "--json")["status"] == "untested"


def test_duplicates_are_found_by_code_or_by_description(add, cli):
    add(PLANKS + STICKS)
    renamed = PLANKS.replace("craft_planks", "saw").replace("batches", "n").replace("Turn oak logs into planks", "Saw")
    assert "It repeats craft_planks" in add(renamed)
    add(STICKS.replace("craft_sticks", "whittle").replace("    craft_planks()\n", ""))
    add(
        PLANKS.replace("Turn oak logs into planks", "Saw birch")
        .replace("oak", "birch")
        .replace("craft_planks", "birch")
    )
    listed = cli("skills", "list", "--store", "store", "--json")
    assert {row["name"]: row["duplicates"] for row in listed if row["name"] < "d"} == {
        "birch": [],
        "craft_planks": ["saw"],
        "craft_sticks": ["whittle"],
    }


def instructions(folder, name, description, body):
    Path(folder, name).mkdir(parents=True)
    Path(folder, name, "SKILL.md").write_text(f"---\nname: {name}\ndescription: {description}\n---\n{body}")
    return Path(folder, name)


def test_a_paraphrase_is_found_as_it_is_among_insights(experience):
    texts = {
        "one": "Check the order number before you refund a customer.",
        "paraphrase": "Before refunding any customer, first check the order number carefully.",
        "opposite": "Never check the order number before you refund a customer.",
        "unrelated": "Convert all dates to UTC.",
    }
    for name, text in texts.items():
        experience.skills.add(instructions("folders", name, text, f"The steps of {name}."))
        experience.insights.add(text)
    flagged = [{flag.first.text, flag.second.text} for flag in experience.insights.flags() if flag.kind == "duplicate"]
    found = [{one.description, other.description} for one, other in experience.skills.duplicates()]
    assert found == flagged == [{texts["one"], texts["paraphrase"]}]


def test_reworded_instructions_are_a_repeat_when_added_and_when_merged(experience):
    experience.skills.add(instructions("folders", "a", "Verify the entire order.", "Always check each item."))
    [added] = experience.skills.add(instructions("folders", "b", "For parcels.", "Verify every item."))
    assert added.duplicate_of == "a"
    with Experience("other") as other:
        other.skills.add(instructions("folders", "c", "Check the whole order.", "Count them."))
    assert [(added.changed, added.duplicate_of) for added in experience.skills.merge("other")] == [(False, "a@0")]


def test_a_merge_says_when_it_leaves_out_a_different_skill_of_the_same_name(experience):
    experience.skills.add(instructions("ours", "a", "For parcels.", "Weigh it."))
    for store, body, told in (("same", "Weigh it.", "is here already"), ("other", "Count it.", "a different skill")):
        with Experience(store) as other:
            other.skills.add(instructions(f"{store}-folders", "a", "For parcels.", body))
        assert told in str(*experience.skills.merge(store))
    assert [skill.body for skill in experience.skills] == ["Weigh it."]


def test_a_files_state_and_shadowed_names_work_as_written(add, run):
    head = 'ITEMS = ["sand"]\nITEMS += ["coal"]\nN = 0\ndef _count(craft_planks):\n    global N\n    N += 1\n'
    add(head + PLANKS + 'def all_of_it():\n    """All."""\n    craft_planks()\n    _count(0)\n    return ITEMS, N')
    assert run("all_of_it")["value"] == "(['sand', 'coal'], 1)"


def test_one_add_tests_each_caller_once(add, run, experience):
    add(PLANKS + STICKS + TORCH)
    run("craft_torch")
    add((PLANKS + STICKS).replace("oak logs", "logs").replace("Make sticks", "Cut sticks") + TORCH)
    assert [test.passed for test in experience.skills.get("craft_torch").tests] == [True, False]


def test_merging_keeps_callees_and_retirement(add, experience):
    add(PLANKS + STICKS)
    experience.skills.retire("craft_planks")
    Path("mine.py").write_text(PLANKS.replace("craft_planks", "mine"))
    with Experience("other") as other:
        other.skills.add("mine.py")
        other.skills.merge("store")
        assert (other.skills.run("craft_sticks", world="textcraft").ok, other.skills.get("craft_planks").status) == (
            True,
            "retired",
        )


def test_helpers_are_private_and_a_files_own_calls_are_dropped(add, run):
    for name in ("sand", "coal"):
        add(f'import math\nITEM = "{name}"\ndef _one(): return act(f"get {{math.floor(1.5)}} {{ITEM}}")\n'
            f'def get_{name}():\n    """Dig {name}."""\n    _one()\nseen = get_{name}()\nget_{name}()')  # fmt: skip
    add('def both():\n    """Dig twice."""\n    get_sand()\n    get_coal()\n    get_sand()')
    assert [step["action"] for step in run("both")["steps"]] == ["get 1 sand", "get 1 coal", "get 1 sand"]


@pytest.mark.parametrize(
    ("line", "error"),
    [
        ("while True: pass", "TimeoutError"),
        ("while True:\n        try: act('inventory')\n        except Exception: pass", "limit on calls of 500"),
        ("return 'x' * 2**31", "MemoryError"),
        ("wild()", "limit on calls|RecursionError"),
        ("while True: print('x' * 9999)", "MemoryError"),
        ("import time; time.sleep(99)", "TimeoutError"),
        ("return open('skill.py').read()", "PermissionError"),
        ("import os; return os.environ", "not supported"),
        ("import socket", "ModuleNotFoundError"),
        ("act(7)", "one command, as text"),
        ("act()", "TypeError"),
        ("yield 1", "does not yet support"),
    ],
)
def test_a_skill_has_only_the_worlds_functions_and_its_limits(add, run, line, error):
    add(f'def wild():\n    """Go wild."""\n    {line}')
    result = run("wild", "--code-seconds", 0.3, status=3)
    assert (result["ok"], any(part in result["error"] for part in error.split("|"))) == (False, True), result["error"]


def test_a_broken_world_is_an_error_that_no_skill_can_hide(add, experience):
    class Broken:
        def act(self, command):
            raise KeyError(command)

        def observe(self):
            return ""

    add('def quiet():\n    """Hide it."""\n    try:\n        act("x")\n    except Exception:\n        pass')
    with pytest.raises(Exception, match="The world raised KeyError"):
        experience.skills.run("quiet", world=Broken)
    assert experience.skills.get("quiet").tests == ()


@pytest.mark.parametrize(
    ("source", "message"),
    [
        ("def f(): pass", "no function with a docstring"),
        ("def f(:", "SyntaxError"),
        ("N = 1; act('get 9 sand')" + PLANKS, "Line 1 makes a call outside any function"),
        ('def act():\n    """Shadow."""', "taken by Python or the world"),
        (PLANKS + PLANKS.replace("craft_planks", "Craft_Planks"), "same name"),
    ],
)
def test_a_bad_file_stores_nothing(add, experience, source, message):
    assert message in " ".join(add(source, status=2).split())
    assert not len(experience.skills)


def test_retrieval_by_embedding_within_a_budget(add, experience):
    add(PLANKS + STICKS + TORCH)
    experience.skills.add(folder("refunds", body="Be kind. " * 900))
    assert [skill.name for skill in experience.recall("It is dark in the mine", skill_count=1).skills] == [
        "craft_torch"
    ]
    guidance = experience.recall("I want my money back", skill_count=1, skill_tokens=100)
    assert str(guidance) == "Skills that you can use where they fit:\n> refunds: Use it for refunds."
    assert experience.record(f"{guidance}\n\nMoney back", "Yes", success=True).task.instruction == "Money back"
    assert not experience.recall("planks", skill_count=0).skills


@pytest.mark.slow
def test_eval_compares_with_and_without_skills(add, experience, server):
    add(PLANKS + STICKS + TORCH)
    server.play("Action: craft_torch()")
    tasks = ["craft 4 oak planks", "craft 1 stick", "craft 1 torch", "craft 2 torch", "get 1 coal", "craft 2 stick"]
    result = experience.evaluate(tasks, world="textcraft", arms="none,no-skills,expel,skills", max_steps=1)
    assert ([arm.solved for arm in result.arms.values()], result.verdict) == ([0, 0, 6, 6], "helps")
    assert sum("def craft_torch" in text_of(request) for request in server.requests) == 12
    assert experience.skills.get("craft_torch").uses == 0
    assert str(experience.run("craft 1 torch", world="textcraft")) == "Reward: 1"
    assert experience.skills.get("craft_planks").uses == 1


@pytest.mark.parametrize("agent", ["cot", "react", "tools", "write"])
def test_instruction_skills_reach_each_actor(experience, server, agent):
    experience.skills.add(folder("refunds"))
    experience.run(Task(instruction="Refund me"), agent=agent)
    assert "> refunds: Use it for refunds.\n> 1. Ask for the order." in text_of(server.requests[0])
    assert experience.skills.get("refunds").uses == 1


def test_folders_go_out_valid_and_come_back_whole(add, cli, run, experience):
    add(PLANKS.replace("Turn oak", "Note: 'odd' --- #text\\n. Turn oak") + STICKS)
    given = folder("refunds", front="license: MIT\nmetadata:\n  team: support\n")
    (given / "scripts").mkdir()
    (given / "scripts/go.sh").write_bytes(b"echo 1\r\n")
    (given / "scripts/go.sh").chmod(0o755)
    (given / "logo.bin").write_bytes(bytes(range(256)))
    cli("skills", "import", "given", "--store", "store")
    experience.skills.retire("craft_planks")
    assert cli("skills", "export", "out", "--store", "store", "--json")["exported"] == 3
    assert {path.name: skills_ref.validate(path) for path in Path("out").iterdir()} == {
        "craft-planks": [],
        "craft-sticks": [],
        "refunds": [],
    }
    assert Path("out/refunds/scripts/go.sh").stat().st_mode & 0o100
    with Experience("copy") as copy:
        copy.skills.add("out")
        fields = {"name", "kind", "body", "files", "front_matter", "calls"}
        assert [s.model_dump(include=fields) for s in copy.skills] == [
            s.model_dump(include=fields) for s in experience.skills
        ]
        assert copy.skills.run("craft_sticks", world="textcraft").ok
    assert "Use --force" in cli("skills", "export", "out", "--store", "store", status=2)
    cli("skills", "export", "out", "--store", "store", "--force")
    experience.export_store("all.jsonl")
    with Experience("moved") as moved:
        moved.import_store("all.jsonl")
        assert list(moved.skills) == list(experience.skills)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("---\nname: second\n---\n", "description"),
        ("---\nname: [second\n---\n", "not valid YAML"),
        ("Just prose", "front matter"),
    ],
)
def test_one_invalid_folder_imports_none(experience, text, message):
    folder("first")
    (folder("second") / "SKILL.md").write_text(text)
    with pytest.raises(InputError, match=f"second.SKILL.md: .*{message}"):
        experience.skills.add("given")
    assert not len(experience.skills)


def test_skills_as_people_write_them_are_imported_and_exported_in_the_format(experience, caplog):
    front = (
        "argument-hint: [issue] [--all]\ndisable-model-invocation: true\nallowed-tools: [Read, Grep]\ntags: [a, b]\n"
    )
    folder("triage", "Use when: a bug comes in --- or " + "very " * 300 + "often.", front=front)
    (folder("second") / "SKILL.md").write_text("---\nname: ../My Skill\ndescription: >\n  Two\n  lines.\n---\nGo.")
    experience.skills.add("given")
    assert [(skill.name, skill.description[:10]) for skill in experience.skills] == [
        ("second", "Two lines."),
        ("triage", "Use when: "),
    ]
    assert ("takes the folder's" in caplog.text, "cut to 1024" in caplog.text) == (True, True)
    written = experience.skills.export_folders("out")
    assert [skills_ref.validate(path) for path in written] == [[], []]
    exported = skills_ref.read_properties(written[1])
    assert (exported.allowed_tools, exported.metadata["argument-hint"]) == ("Read Grep", "[issue] [--all]")


def test_a_link_is_neither_read_nor_written_through(experience):
    Path("elsewhere").mkdir()
    Path("elsewhere/SKILL.md").write_text("mine")
    (folder("linked") / "notes").symlink_to(Path("elsewhere/SKILL.md").absolute())
    with pytest.raises(InputError, match="is a link"):
        experience.skills.add("given/linked")
    experience.skills.add(folder("refunds"))
    Path("out").mkdir()
    Path("out/refunds").symlink_to(Path("elsewhere").absolute())
    with pytest.raises(InputError, match="Move it away"):
        experience.skills.export_folders("out", replace=True)
    assert Path("elsewhere/SKILL.md").read_text() == "mine"


@pytest.mark.parametrize("damage", [{"name": "../up"}, {"files": [{"path": "../../up", "text": "x"}]}])
def test_even_a_tampered_store_writes_nothing_outside_the_target(experience, damage):
    experience.skills.add(folder("refunds"))
    with sqlite3.connect("store/expel.db") as database:
        record = json.loads(database.execute("SELECT record FROM skills").fetchone()[0]) | damage
        database.execute("UPDATE skills SET record = ?", [json.dumps(record)])
    with pytest.raises(InputError, match=r"cannot name a skill|outside its folder"):
        experience.skills.export_folders("deep/out")
    assert not [path for path in Path().rglob("*") if path.name == "up"]


@given(st.text("aZ9_-./\\ \n:\N{FULLWIDTH SOLIDUS}\N{ONE DOT LEADER}é", max_size=8))
def test_a_folders_name_is_never_a_path(name):
    try:
        slug = folder_name(name)
    except InputError:
        return
    assert all(character.isalnum() or character == "-" for character in slug)


def test_credentials_are_redacted_from_a_skill(add, experience):
    add('def login():\n    """Log in."""\n    act("key sk-' + "a1B2" * 10 + '")')
    assert "a1B2" not in experience.skills.get("login").body
