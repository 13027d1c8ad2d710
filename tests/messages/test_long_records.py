"""A long record is cut for its readers: repeats first, errors and endings last, and never in silence."""

import json

import pytest
from hypothesis import given
from hypothesis import strategies as st
from support.loopback import text_of

from expel import Attempt, Step, Task
from expel.core.records import Trajectory
from expel.core.text import estimate_tokens, quote
from expel.messages.excerpts import shorten
from expel.messages.transcripts import as_an_example, reading

ERROR, ENDING = "TypeError: zone is undefined", "FAIL: TZ must be UTC"


def word(number):
    return "".join(chr(ord("a") + int(digit)) for digit in f"{number:05}")


def document(tokens, between=" "):
    return between.join(f"Clause {word(n)} binds the buyer in full." for n in range(tokens * 4 // 38))


def log(lines, between="\n"):
    passed = [f"ok the case {word(n)} went through" for n in range(lines)]
    return between.join([*passed[: lines // 2], ERROR, *passed[lines // 2 :], ENDING])


def work(result, edits=60):
    edit = Step(action=f"edit[{document(300)}]", observation="Saved.", kind="call")
    return Attempt(answer="Done.", steps=[*[edit] * edits, Step(action="run[tests]", observation=result, kind="call")])


def trajectory(attempt, instruction="Mend the clock."):
    return Trajectory(id="t", task=Task(instruction=instruction), attempt=attempt, verdict=None)


def cuts_reported(caplog):
    return sum("too long to show whole" in message for message in caplog.messages)


@pytest.mark.parametrize("between", [" ", "\n"])
@pytest.mark.parametrize("place", ["task", "result"])
def test_a_document_in_a_pair_of_attempts_is_shown_once_and_whole(experience, server, caplog, place, between):
    text = document(11_000, between)
    steps = [Step(action="read[contract]", observation=text + "\nEnd of file.")] * (place == "result")
    for answer in ("The seller.", "The buyer."):
        task = f"{text * (place == 'task')}\nWho is bound?"
        experience.record(task, Attempt(answer=answer, steps=steps), success=answer == "The buyer.")
    server.play("NONE")
    experience.extract()
    pair = text_of(server.requests[0]).replace("\n> ", "\n")
    assert (text in pair, pair.count(word(500)), "The seller." in pair, "The buyer." in pair) == (True, 1, True, True)
    assert not cuts_reported(caplog)


def test_tasks_about_one_document_share_one_copy_of_it():
    text, questions = document(11_000), ["Who is bound?", "Since when?", "For how long?"]
    read = reading([trajectory(Attempt(answer="See above."), f"{question}\n{text}") for question in questions])
    assert (text in read.transcripts[0], read.cut) == (True, False)
    assert all(map(str.__contains__, read.transcripts, questions))


@pytest.mark.slow
@pytest.mark.parametrize("learner", ["paper", "verified"])
def test_a_cut_is_reported_once(experience, server, caplog, learner):
    server.script = lambda request: "NONE"
    tasks = [{"instruction": f"{document(20_000)} {question}", "expected": "yes"} for question in ("Why?", "When?")]
    experience.learn(tasks, agent=lambda task, guidance: "no", learner=learner, labels=True, max_trials=2)
    assert cuts_reported(caplog) == 1


@pytest.mark.slow
def test_every_reader_gets_the_error_and_the_ending_and_no_repeats(experience, server):
    server.script = lambda request: "NONE" if "list of insights" in text_of(request) else "No.\nVerdict: failure"
    attempt = work(log(4000))
    experience.learn(["Mend it."], agent=lambda *_: attempt, evaluator="judge", max_trials=2, lone_failures="feedback")
    assert len(server.requests) == 5
    for prompt in map(text_of, server.requests):
        assert (ERROR in prompt, ENDING in prompt, prompt.count("edit[") <= 2) == (True, True, True)


@pytest.mark.parametrize("result", [log(4000), log(4000, " "), json.dumps({"output": log(4000)})], ids=len)
def test_an_example_keeps_the_error_and_the_ending(experience, result):
    experience.record("Mend the clock.", work(result), success=True)
    [shown] = {experience.recall("Mend the watch.").examples[0].transcript() for _ in range(2)}
    assert (ERROR in shown, ENDING in shown, "Done 60 times" in shown) == (True, True, True)
    assert estimate_tokens(shown) <= 500


def test_an_example_that_had_to_be_shortened_is_reported_once(experience, caplog):
    experience.record("Mend the clock.", Attempt(answer="Done.", steps=[Step(thought=log(4000))]), success=True)
    [shown] = {experience.recall("Mend the watch.").examples[0].transcript() for _ in range(2)}
    assert (caplog.text.count("examples were shortened"), 1800 < estimate_tokens(shown) <= 2000) == (1, True)


def test_an_example_loses_numbered_repeats_only_if_it_must():
    def shown(padding):
        sums = [Step(action=f"add[{n}, 1]{padding}", observation=f"{n + 1}") for n in range(40)]
        steps = [*sums, Step(action="run[tests]", observation=log(4000))]
        return as_an_example(trajectory(Attempt(answer="Done.", steps=steps)), 2000).transcript()

    assert [(text.count("add["), ENDING in text) for text in map(shown, ("", " #" * 200))] == [(40, True), (2, True)]


def test_among_very_many_steps_those_with_errors_stay():
    steps = [Step(action=f"open[{word(n)}]", observation=f"{word(n)} {document(60)}") for n in range(2000)]
    steps[1000] = Step(action="run[tests]", observation=log(500))
    [shown] = reading([trajectory(Attempt(answer="Done.", steps=steps))]).transcripts
    assert (ERROR in shown, ENDING in shown, estimate_tokens(shown) <= 12_100) == (True, True, True)


def test_long_feedback_keeps_its_ending(experience, server):
    experience.record("Mend the clock.", "Done.", success=False, feedback=log(4000))
    server.play("NONE")
    experience.extract(lone_failures="feedback")
    assert ERROR in text_of(server.requests[0])
    assert ENDING in text_of(server.requests[0])


def test_repeated_lines_go_before_any_other():
    notes = [f"note {word(n)}" for n in range(20)]
    text = "\n".join(line for note in notes for line in (note, *(f"Downloading {n}%" for n in range(100))))
    assert all(note in shorten(text, 200) for note in notes)


@given(st.lists(st.text("ab .!\u3002é", min_size=1, max_size=400), min_size=1, max_size=20), st.integers(20, 300))
def test_quoted_text_stays_quoted(lines, tokens):
    short = shorten("Rules\n" + quote("\n".join(lines)), tokens)
    assert all(line.startswith((">", "[...]", "Rules")) for line in short.splitlines())
    assert "Rules" not in short or short.startswith("Rules\n")


@pytest.mark.slow
@given(st.lists(st.tuples(*[st.text("ab \n\u3002", max_size=600)] * 3), max_size=12), st.integers(10, 900))
def test_an_example_always_meets_its_budget(steps, tokens):
    steps = [Step(thought=thought, action=action[:20], observation=result) for thought, action, result in steps]
    shown = as_an_example(trajectory(Attempt(answer="Done.", steps=steps)), tokens)
    assert shown is None or estimate_tokens(shown.transcript()) <= tokens
