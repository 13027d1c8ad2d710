from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st
from support.loopback import completion

from expel import Attempt, InputError, Task
from expel.agents.replies import parse_answer, parse_command, parse_turn
from expel.core.text import estimate_tokens
from expel.evaluators.exact import exact_match
from expel.messages.excerpts import shorten


def stock(item):
    """How many of an item are in the warehouse."""
    if item == "?":
        raise ValueError("Name an item.")
    return {"lamps": 12}[item]


@pytest.mark.parametrize(
    ("reply", "action"),
    [
        ("**Action:** search[x]\nObservation: made up\nAction: finish[y]", "search[x]"),
        ("Thought 2: Look it up. Action 2: `Search[a [b] c]`", "Search[a [b] c]"),
        ("Action: Finish[x[0] + y[1]]", "Finish[x[0] + y[1]]"),
        ("Action: Finish[[0, 1)]", "Finish[[0, 1)]"),
        ("Action: Finish[line one\nline two]", "Finish[line one\nline two]"),
        ("I know this.\nFinish[巴黎]", "Finish[巴黎]"),
    ],
)
def test_the_first_action_is_read(reply, action):
    turn = parse_turn(reply)
    assert (turn.action, turn.problem) == (action, None)


@pytest.mark.parametrize("form", ["Action: {}", "Action: \n{}", "Action:\n```python\n{}\n```", "Action: ```{}```"])
def test_a_command_may_stand_below_its_label_or_in_a_code_block(form):
    assert parse_command("Thought: Go.\n" + form.format("get 1 sand")).argument == "get 1 sand"


@pytest.mark.parametrize("reply", ["Action: Search[a], Search[b]", "Action: search for it", "Action: Search[a"])
def test_a_malformed_action_is_refused(reply):
    assert parse_turn(reply).problem


@pytest.mark.parametrize(
    ("reply", "answer"),
    [
        ("Paris", "Paris"),
        ("It is on the Seine.\n**Final answer:** Paris", "Paris"),
        ('```json\n{"answer": "Paris"}\n```', "Paris"),
        ("42", "42"),
        ("Action: Finish[6 * 14 - 9]\nThat is 84 - 9.\n**Answer:** 75", "75"),
        ("Action: Finish[75]\nObservation: Wrong.\nAnswer: 76", "75"),
        ("Action: Finish[6 * 14 - 9] = 84 - 9 = 75.", "75"),
        ("Action: Finish[6 * 14] = Finish[84]\n\nThat is 7 dozen.", "84"),
        ("Action: Finish[10 / 3] = Finish[3.333] \u2248 3.33]", "3.33"),
        ("Action: Finish[6 * 14] = 74\nAnswer: 84", "84"),
        ("Action: Finish[84] =", "84"),
        ("Action: Finish[x[0] = 1]", "x[0] = 1"),
        ("Answer: 74\nAction: Finish[75]", "75"),
        ("cells[0]", "cells[0]"),
        ("Thought: I wonder.", None),
        ("Action: Search[Paris]", None),
        ("", None),
    ],
)
def test_without_tools_a_bare_answer_counts(reply, answer):
    turn = parse_answer(reply)
    assert (turn.argument if turn.finishes else None) == answer


@pytest.mark.slow
@given(
    st.lists(st.sampled_from(["Action:", "Thought:", "Finish", "[", "]", "\n", "*", " ", "{", '"answer"']) | st.text())
)
def test_any_reply_is_a_thought_an_action_or_a_problem(pieces):
    for turn in (parse_turn("".join(pieces)), parse_answer("".join(pieces))):
        assert not (turn.tool and turn.problem)


@pytest.mark.slow
@given(st.from_regex(r"[A-Za-z]\w{0,8}", fullmatch=True), st.text(st.characters(exclude_characters="[]\n")))
def test_a_well_formed_action_is_read_back(tool, argument):
    turn = parse_turn(f"Thought: Next.\nAction: {tool}[{argument}]")
    assert (turn.thought, turn.tool, turn.argument) == ("Next.", tool, argument.strip())


@given(st.lists(st.text(max_size=400), max_size=30), st.integers(0, 300))
def test_shortening_always_meets_the_budget(lines, budget):
    assert estimate_tokens(shorten("\n".join(lines), budget)) <= budget


def test_shortening_cuts_the_longest_lines_first():
    short = shorten("\n".join(["Task: count", "Observation: " + "x" * 9000, "Answer: 3"]), 100).splitlines()
    assert (short[0], short[1][:14], short[2]) == ("Task: count", "Observation: x", "Answer: 3")


@pytest.mark.parametrize(("answer", "expected", "success"), [("", "A", False), ("(a)", "A", True), ("C", "C++", False)])
def test_exact_match_where_normalising_would_erase_the_answer(answer, expected, success):
    task = Task(instruction="?", expected=expected, choices=["C", "C++"] if expected == "C++" else [])
    assert exact_match(task, Attempt(answer=answer)).success == success


def test_react_calls_tools_and_reads_their_results(experience, server):
    server.play(
        "Action: stock[?]", "Action: Weigh[lamps]", "Action: STOCK[lamps]\nObservation: 99", "Action: Finish[12]"
    )
    report = experience.run("How many lamps?", tools=[stock])
    assert [step.observation for step in report.attempt.steps] == [
        "Error: Name an item.",
        "Invalid action. There is no tool Weigh. Use one of: stock, Finish.",
        "12",
        "",
    ]
    assert report.answer == "12"
    messages = server.requests[-1]["messages"]
    assert "stock[argument]: How many of an item" in messages[0]["content"]
    assert [message["content"] for message in messages[-2:]] == ["Action: STOCK[lamps]", "Observation: 12"]


def test_two_thoughts_are_free_and_a_third_costs_a_step(experience, server):
    server.play("Thought: Hmm.")
    attempt = experience.run("How many?", tools=[stock], max_steps=2).attempt
    assert [step.observation.startswith("Invalid") for step in attempt.steps] == [False, False, True, True]
    assert attempt.answer is None


def test_a_tool_that_breaks_is_an_error_not_a_failure(experience, server):
    server.play("Action: stock[chairs]")
    report = experience.gather([Task(instruction="Chairs?", expected="0")], tools=[stock])
    assert (report.errors, experience.status().trajectories) == (1, 0)


def test_reasoning_blocks_are_ignored(experience, server):
    server.play("<think>Action: Finish[wrong]</think>Action: Finish[right]")
    assert experience.run("Which?").answer == "right"


def test_a_reply_cut_short_is_no_answer(experience, server):
    server.play(completion("Well, to begin with", finish_reason="length"))
    assert experience.run("Which?").answer is None


@pytest.mark.slow
def test_examples_are_chat_turns_with_the_most_similar_last(experience, server):
    experience.record("The wifi keeps dropping", "network", success=True)
    experience.record("I was billed twice", "billing", success=True)
    experience.insights.add("Read the whole ticket.")
    experience.run("You charged my card two times", instructions="Route the ticket.")
    system, *turns = [(message["role"], message["content"]) for message in server.requests[0]["messages"]]
    assert system[1].startswith("Route the ticket.")
    assert system[1].endswith("1. Read the whole ticket.")
    assert turns == [
        ("user", "The wifi keeps dropping"),
        ("assistant", "Action: Finish[network]"),
        ("user", "I was billed twice"),
        ("assistant", "Action: Finish[billing]"),
        ("user", "You charged my card two times"),
    ]


def test_a_template_can_be_replaced(experience, server):
    Path("mine").mkdir()
    Path("mine/cot.j2").write_text("Be terse. {{ instructions }}")
    experience.run("Which?", prompts="mine", instructions="Guess.")
    assert server.requests[0]["messages"][0]["content"] == "Be terse. Guess."

    Path("mine/cot.j2").write_text("{{ nonsense }}")
    assert "nonsense" in experience.run("Which?", prompts="mine").stopped
    Path("mine/cto.j2").write_text("")
    with pytest.raises(InputError, match="replaces none"):
        experience.run("Which?", prompts="mine")
