"""What a trigger's phrases match, and at which steps it fires."""

import json
import subprocess
import sys
from functools import partial

import pytest
from hypothesis import given
from hypothesis import strategies as st

from expel import Attempt, Guidance, InputError, Insight, Step, Task, Trajectory, Trigger
from expel.messages.coercion import as_attempt
from expel.messages.steps import firings
from expel.triggers.matcher import fault
from expel.triggers.passage import Passage
from expel.triggers.phrases import Phrase


def guided(*lessons, task="Help."):
    insights = [Insight(id=f"i{n}", count=2, text=text, trigger=when) for n, (text, when) in enumerate(lessons, 1)]
    return Guidance(insights=insights).placed(task)


def steps(*pairs):
    return [Step(action=action, observation=result) for action, result in pairs]


def texts(note):
    return [line.partition(". ")[2] for line in note.splitlines()[1:]]


@pytest.mark.parametrize(
    ("phrase", "text", "values"),
    [
        ("Nothing  happens", "NOTHING\n happens.", {}),
        ("a.c (x+)", "abc xx", None),
        ("order {o} cannot", "Order #W12 cannot be", {"o": "#W12"}),
        ("order {o}", "See order A-17.", {"o": "A-17"}),
        ("order {o}", "(order A17), sir", {"o": "A17"}),
        ("order {o} cannot", "order A 17 cannot", None),
        ("{path} not found", "cat: ./src/a_b.py not found", {"path": "./src/a_b.py"}),
        ("{file}:{line}: error", "/x/a.c:12: error", {"file": "/x/a.c", "line": "12"}),
        ("on {y}-{m}-{d}", "on 2026-01-31.", {"y": "2026", "m": "01", "d": "31"}),
        ("over {n}", "over 1,200.50, so", {"n": "1,200.50"}),
        ("named '{m}'", "No module named 'yaml'", {"m": "yaml"}),
        ("dear {who}", "Dear O'Brien!", {"who": "O'Brien"}),
        ("stadt {c}", "İİ STADT Köln.", {"c": "Köln"}),
        ("order {o}", "order " + "x" * 121, None),
        ("{o} failed", "x" * 121 + " failed", None),
        ("{a} equals {a}", "b equals c, and d equals D", {"a": "d"}),
        ("error ... denied", "Error: access denied", {}),
        ("error ... denied", "error denied", {}),
        ("error ... denied", "error\ndenied", None),
        ("error ... denied", f"error {'x' * 200} denied", {}),
        ("error ... denied", f"error {'x' * 201} denied", None),
        ("error ... denied", f"error {'x' * 201} error, denied", {}),
        ("cabinet 1 ... open", "cabinet 12 is open", None),
        ("see ... mug {n}", "You see a cup 1, and a mug 2.", {"n": "2"}),
        ("named {m}", "No module named 'yaml'", {"m": "yaml"}),
        ("{o} is late", 'Order "A1" is late', {"o": "A1"}),
        ("missing: {v}", "missing: हिन्दी।", {"v": "हिन्दी"}),
        ("item {v} is", "item คำสั่ง is gone", {"v": "คำสั่ง"}),
        ("café {v}", "cafe\u0301 e\u0301te\u0301", {"v": "été"}),
        ("missing: {v}", "missing: src/app/[id]/page.tsx.", {"v": "src/app/[id]/page.tsx"}),
        ("FAILED {file}", "FAILED tests/a.py::test_b", {"file": "tests/a.py"}),
        ("open {p}", 'cannot open "my docs/a.txt"', None),
        ("{v} undeclared", "error: \u2018foo\u2019 undeclared", {"v": "foo"}),
        ("key={v}", 'key="abc"', {"v": "abc"}),
        ("import { {x} } from", 'import { useState } from "react";', {"x": "useState"}),
        ('{ useState } from "react"', 'import { useState } from "react";', {}),
        ('"{key}":null', '{"email": null}', {"key": "email"}),
        ('"ids": [1, 2]}, {"a"', '[{"ids":[1,2]},{"a":2}]', {}),
        ("Error ... not found", r'{"out": "Error: x\nfile not found"}', {}),
        ("open {p}", r'ctx={"user": "bob"} cannot open C:\temp\build', {"p": r"C:\temp\build"}),
        ("open {p}", r'cannot open "C:\Users\u123456\temp"', {"p": r"C:\Users\u123456\temp"}),
        ("directory: {p}", r"It's no such directory: 'C:\\new\\test'", {"p": r"C:\new\test"}),
        ("{tool}: not found", "sh: g++: not found", {"tool": "g++"}),
        (":memory:", 'connect(":memory:")', {}),
        ("no file {p}", r'no file "C:\new\table.py" in d["k"]', {"p": r"C:\new\table.py"}),
        ("a ... a ... a ... a ... a ... b", "b " + "a " * 2000, None),
    ],
)
def test_a_phrase_is_plain_words_with_values_and_gaps(phrase, text, values):
    assert next(Phrase(phrase).matches(Passage(text)), None) == values


LAYOUTS = [json.dumps, partial(json.dumps, indent=2), partial(json.dumps, separators=",:", ensure_ascii=False)]


@pytest.mark.parametrize("written", [*LAYOUTS, str])
@pytest.mark.parametrize(
    ("phrase", "error", "value"),
    [
        ("Größe {v} ungültig", "Größe 订单 ungültig 🙁", "订单"),
        (r"Gr\u00f6\u00dfe {v}", "Größe XL", "XL"),
        ("no such file: {v}", "no such file: café.py\nexit 1", "café.py"),
        (r"no such file: {v}\nexit", "no such file: a.py\nexit 1", "a.py"),
        ("no such file: {v}", r"no such file: C:\new\table.py", r"C:\new\table.py"),
        ('File "{v}", line', 'It\'s here:\n  File "/a/b.py", line 3', "/a/b.py"),
        (r"File \"{v}\", line", 'File "/a/b.py", line 3', "/a/b.py"),
    ],
)
def test_text_within_a_tools_data_is_matched_without_its_escapes(written, phrase, error, value):
    data = written({"code": 1, "error": error})
    for key, pairs in {"result": [("run", data)], "after": [(f"run[{data}]", "ok"), ("wait", "ok")]}.items():
        assert texts(guided(("Mind {v}", {key: phrase})).for_step(steps(*pairs))) == [f"Mind {value}"]


@pytest.mark.parametrize("phrase", ['{"id": "{v}", "n": 2}', '{"id":"{v}","n":2}', '"id": {v}'])
@pytest.mark.parametrize("written", LAYOUTS)
def test_the_layout_of_json_does_not_matter(phrase, written):
    call = f"book[{written({'id': 'A1', 'n': 2})}]"
    assert texts(guided(("Mind {v}", {"action": phrase})).for_step(steps((call, "ok")))) == ["Mind A1"]


@pytest.mark.parametrize("phrase", [r"\temp", r"\new", r"{x}\temp"])
def test_a_piece_of_a_windows_path_is_no_escape(phrase):
    guidance = guided(("Mind it.", {"result": phrase}))
    assert [bool(guidance.for_step(steps(("ls", text)))) for text in ("a few empty", r"C:\new\temp")] == [False, True]


@given(st.lists(st.text("ant\"'\\:,[] é\n", min_size=1), min_size=1, max_size=4), st.sampled_from([*LAYOUTS, str]))
def test_a_string_in_a_tools_data_is_found_as_it_reads(strings, written):
    passage = Passage(written({f"key{n}": text for n, text in enumerate(strings)}))
    assert all(next(Phrase(text).matches(passage), None) == {} for text in strings if text.strip())


def test_a_name_keeps_its_first_value_and_earlier_steps_are_read_from_the_latest_back():
    when = {"task": "find a {thing}", "result": "see {thing}", "after": "go to {place}", "unless": "took {thing}"}
    guidance = guided(("Take the {thing} from the {place}, {{now}}.", when), task="Find a mug.")
    history = steps(("go to desk", "Empty."), ("go to shelf", "Took mugs."), ("look", "You see pen. You see MUG."))
    assert texts(guidance.for_step(history)) == ["Take the mug from the shelf, {now}."]
    assert not guidance.for_step([*history[:2], Step(action="look", observation="You see mugs.")])
    assert not guidance.for_step([*history, Step(action="take", observation="You took mug, and see mug.")])
    assert not guidance.for_step([Step(action="go to desk", observation="You see mug.")])
    assert str(guidance) == ""


def test_the_first_two_in_the_list_arrive_and_our_own_words_fire_nothing():
    guidance = guided(*((f"Say {n} now.", {"result": "locked"}) for n in "abc"), ("Echo.", {"result": "say a"}))
    note = guidance.for_step(steps(("open", "Locked.")))
    assert texts(note) == ["Say a now.", "Say b now."]
    assert not guidance.for_step(steps(("open", f"Fine.\n\n{note}")))
    assert not guidance.for_step(steps(("open", f"Locked.\n\n{note}")))
    assert not guidance.for_step([])
    assert guidance.for_step([{"action": "open", "result": "Locked."}]) == note
    with pytest.raises(InputError, match="messages or the steps"):
        guidance.for_step("Locked.")


def test_each_of_the_calls_made_together_can_fire():
    guidance = guided(("Return {o}.", {"action": "cancel", "result": "{o} has shipped"}))
    calls = [{"id": name, "function": {"name": name, "arguments": "{}"}} for name in ("cancel", "look")]
    results = [{"role": "tool", "tool_call_id": n, "content": f"{n}1 has shipped"} for n in ("cancel", "look")]
    messages = [{"role": "user", "content": "Hi"}, {"role": "assistant", "tool_calls": calls}, *results]
    assert texts(guidance.for_step(messages)) == ["Return cancel1."]
    assert not guidance.for_step([*messages, {"role": "assistant", "content": "Done."}])


@pytest.mark.parametrize("ids", [("1", "2", "3"), ("", "", ""), ("call_0",) * 3])
def test_calls_made_together_each_give_their_values_unless_another_insight_needs_the_place(ids):
    back, wait = ("Return {o}.", {"action": "cancel", "result": "{o} has"}), ("Wait.", {"action": "look"})
    made = [*zip(ids, ("cancel", "cancel", "look"), ("A1", "B2", "C3"), strict=True)]
    calls = [{"id": key, "function": {"name": name, "arguments": "{}"}} for key, name, _ in made]
    results = [{"role": "tool", "tool_call_id": key, "content": f"{order} has shipped"} for key, _, order in made]
    messages = [{"role": "user", "content": "Hi"}, {"role": "assistant", "tool_calls": calls}, *results]
    assert texts(guided(back).for_step(messages)) == ["Return A1.", "Return B2."]
    assert texts(guided(back, wait).for_step(messages)) == ["Return A1.", "Wait."]


def test_a_call_that_was_never_answered_does_not_take_a_later_result_with_its_id():
    def turn(*names):
        calls = [{"id": str(n), "function": {"name": name, "arguments": "{}"}} for n, name in enumerate(names)]
        return {"role": "assistant", "tool_calls": calls}

    first, second = ({"role": "tool", "tool_call_id": str(n), "content": f"r{n}"} for n in range(2))
    attempt = as_attempt([turn("a", "b"), first, turn("c", "d"), second, first])
    assert [step.observation for step in attempt.steps] == ["r0", "", "r0", "r1"]


WORDS = st.sampled_from(["open box", "open door", "shut box", "box is shut", "door is shut", "wait"])
PHRASES = st.lists(st.sampled_from(["open {x}", "{x} is shut", "shut", "wait", "open ... {y}"]), max_size=2)
TRIGGERS = st.builds(Trigger, action=PHRASES, result=PHRASES, after=PHRASES, unless=PHRASES).filter(bool)


@pytest.mark.slow
@given(TRIGGERS, st.lists(st.tuples(WORDS, WORDS), max_size=6), st.booleans())
def test_steps_messages_and_a_stored_trajectory_agree(trigger, pairs, crowded):
    others = [(f"No {n}.", dict.fromkeys(["action", "result", "after"], f"absent {n}")) for n in range(60 * crowded)]
    guidance, taken = guided(("Mind it.", trigger), *others), steps(*pairs)
    said = [{"role": r, "content": text} for pair in pairs for r, text in zip(("assistant", "user"), pair, strict=True)]
    stored = Trajectory(id="t", task=Task(instruction="Help."), attempt=Attempt(steps=taken), verdict=None)
    fired = firings(trigger, stored)
    assert fired == [n for n in range(len(pairs)) if guidance.for_step(taken[: n + 1])]
    assert fired == [n for n in range(len(pairs)) if guidance.for_step(said[: 2 * n + 2])]
    assert fired[::-1] == [n for n in reversed(range(len(pairs))) if guidance.for_step(taken[: n + 1])]


@pytest.mark.parametrize(
    ("trigger", "reason"),
    [
        ({}, "no phrase"),
        ({"result": [" "]}, "no words"),
        ({"result": ["{x} ..."]}, "no words"),
        ({"result": ["a {x}{y}"]}, "nothing between"),
        ({"result": ["order {order id}"]}, "not one word"),
        ({"result": ["order {x"]}, "not one word"),
        ({"result": ["order"]}, "the text has {x}"),
        ({"result": ["order {x}", "other"]}, "the text has {x}"),
        ({"result": ["order"], "unless": ["saw {x}"]}, "the text has {x}"),
        ({"result": ["Order {x} is locked"], "unless": ["locked"]}, "never fire"),
    ],
)
def test_a_trigger_that_cannot_work_has_a_reason(trigger, reason):
    assert reason in fault(trigger, "Mind {x}.")


def test_json_in_a_phrase_or_a_text_is_no_name():
    assert fault({"action": ['{"id": "{x}"}']}, 'Send {"id": "{x}"}.') is None


def test_the_matcher_imports_only_the_standard_library():
    code = "import sys; old = {*sys.modules}; import expel.triggers.matcher; print(*{*sys.modules} - old)"
    loaded = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout.split()
    ours = {name for name in loaded if name.partition(".")[0] not in sys.stdlib_module_names}
    assert ours == {
        "expel",
        "expel.triggers",
        *(f"expel.triggers.{name}" for name in ("matcher", "passage", "phrases")),
    }
