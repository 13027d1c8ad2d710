"""The default grader forgives presentation, and never meaning."""

import json

import pytest
from hypothesis import assume, given
from hypothesis import strategies as st

from expel import Attempt, Task
from expel.evaluators.match import match, same_answer, same_set

TRIP = '{"city": "Oslo", "nights": 2}'


@pytest.mark.parametrize(
    ("expected", "reply"),
    [
        ("Paris", "  paris. "),
        ("Paris", "**Paris**."),
        ("Paris", 'The answer is: "Paris".'),
        ("Paris", "**Answer:** Paris"),
        ("Paris", "<answer>Paris</answer>"),
        ("Paris", '{"answer": "Paris"}'),
        ("B", r"The final answer is \boxed{B}"),
        ("B", "First I thought \\boxed{A}.\nBut it is $\\boxed{\\text{B}}$."),
        ("(B)", "B"),
        ("1234567", "1,234,567"),
        ("1,200.50", "1 200.5"),
        ("100, 200", "100,200"),
        ("-40", "\u221240"),
        ("42", "\uff14\uff12\u3002"),
        ("0.5", ".50"),
        (r"\frac{1}{2}", r"$\dfrac{1}{2}$"),
        ("1/2", r"\(\frac{1}{2}\)"),
        ("] )", "])"),
        ("5 km", "5km"),
        ("A, C", "a,c"),
        ("__init__", "`__init__`"),
        ("U.S.", "u.s."),
        ("Stra\u00dfe", "STRASSE"),
        ("it's", "it\u2019s"),
        (TRIP, '{"nights":2.0,"city":"Oslo"}'),
        (TRIP, f"Here it is:\n```json\n{TRIP}\n```\nEnjoy."),
        ('{"team": "billing"}', "Billing"),
        ("[1, 2]", "[1,2]"),
        ("1e-05", "0.00001"),
        ("$5", "$5.00"),
        ("10%", "10.0%"),
        ("B", "(b)."),
        ("New York", "**New** **York**"),
        *[("-1200.5", "-1,200.50"), ("billing", "BILLING"), ("2.5", "2.50"), ("3", "3.0"), ("0.25", "0.250")],
        *[("3 pm", "3 PM"), ("5 ml", "5 mL"), ("iPhone", "IPHONE"), ("2 kWh", "2 KWH"), ("No", "NO"), ("8 GB", "8gb")],
        *[("(1, 200)", "(1,200)"), ("($1200)", "($1,200)"), ("Oslo (1200 km)", "Oslo (1,200 km)"), ("MS", "ms")],
        *[("दिल्ली", "दिल्ली।"), ("दिल्ली", "**दिल्ली** ।"), ("لاہور", "لاہور\u06d4"), ("istanbul", "İSTANBUL")],
        *[
            ("42", "٤٢"),
            ("۴۲", "42"),
            ("42", "४२"),
            ("42", "๔๒"),
            ("1234.5", "\u200f\u0661\u066c\u0662\u0663\u0664\u066b\u0665\u0660"),
            ("ガス", "ｶﾞｽ"),
        ],
        ("\u6771\u4eac", "\u300c\u6771\u4eac\u300d"),
    ],
)
def test_presentation_is_forgiven(expected, reply):
    assert same_answer(reply, expected)


@pytest.mark.parametrize(
    ("expected", "reply"),
    [
        *[("-40", "40"), ("12.5", "125"), ("C++", "C#"), ("C++", "C"), ("Plan A", "Plan"), ("A, C", "C"), ("A", "")],
        *[("5!", "5"), ("$5", "5"), ("5%", "5"), ("007", "7"), ("1.500", "1,500"), ("1,5", "15"), ("0,500", "500")],
        *[("10\u00b2", "102"), ("1 1/2", "11/2"), ("1 2", "12"), ("the rapist", "therapist"), ("caf\u00e9", "cafe")],
        *[("] )", ") ]"), ("[0, 1)", "[0, 1]"), ("(1+2)*3", "1+2*3"), ("__init__", "init"), ("*", "**"), (".5", "5")],
        *[("10", "1"), ("100.0", "1"), ("x", "(x)"), ("...", "."), ("yes", "yes or no"), ("B", "The answer is not B")],
        ("B", r"\boxed{A} or \boxed{B}"),
        ("B", r"It is not \boxed{B}"),
        ("B", r"\boxed{B} is wrong; the answer is C"),
        ("5", r"-\boxed{5}"),
        *[("3.10", "3.1"), ("3.1", "3.10"), ("1.20", "**1.2**"), ("v3.10", "v3.1"), ("42", "٤٣"), ("काल", "कल")],
        *[("MW", "mW"), ("5 mW", "5MW"), ("MW", "mw"), ("100 Mb", "100 MB"), ("5 mm", "5 mM"), ("3M", "3m")],
        *[("CO", "Co"), ("getUser", "getuser"), ("ls -R", "ls -r"), ("dQw4w9", "dqw4w9"), ("2 MPa", "2 mPa")],
        *[("(1,200)", "(1200)"), ("(1200)", "(1,200)"), ("[0,100)", "[0100)"), ("f(2,500)", "f(2500)")],
        *[("{1,200}", "{1200}"), ("(1 200)", "(1200)")],
        ("git add .", "git add"),
        ("2**3**2", "232"),
        (r"2\frac{1}{2}", "21/2"),
        (TRIP, '{"city": "Oslo", "nights": 3}'),
        (TRIP, '{"city": "Oslo", "nights": "2"}'),
        (TRIP, '{"city": "Oslo", "nights": 2, "pets": 1}'),
        ('{"paid": true}', '{"paid": 1}'),
        ('{"team": "billing"}', '{"not": "billing"}'),
        ("[1, 2]", "[2, 1]"),
        ("[1, 2]", "2"),
    ],
)
def test_meaning_is_not(expected, reply):
    assert not same_answer(reply, expected)


@pytest.mark.parametrize(
    ("instruction", "expected", "reply", "right"),
    [
        ("How much is the fare?", "3.10", "3.1", True),
        ("What is 6.2 / 2?", "3.1", "3.10", True),
        ("Which section covers refunds?", "3.10", "3.1", False),
        ("Which version of Rust costs least to build?", "1.50", "1.5", False),
        ("Which version?", "1.100", "1.1", False),
        ("Write oslo in upper case.", "OSLO", "oslo", False),
        ("Give the chemical symbol of hafnium.", "Hf", "HF", False),
        ("Name the capital of Norway, in lower case.", "Oslo", "oslo", True),
    ],
)
def test_the_task_settles_whether_a_form_carries_meaning(instruction, expected, reply, right):
    task, attempt = Task(instruction=instruction, expected=expected), Attempt(answer=reply)
    assert (match(task, attempt).success, same_set(task, attempt).success) == (right, right)


PIECES = [
    "7",
    "42",
    "0.25",
    "-",
    "+",
    "#",
    "%",
    "<",
    ">",
    "=",
    "/",
    "(",
    ")",
    "[",
    "]",
    "x",
    "plan",
    "\u00e9",
    "\u732b",
]
answers = st.lists(st.sampled_from(PIECES), min_size=1, max_size=6)
dressings = st.sampled_from(
    ["{}", "{}.", " **{}** ", "`{}`", "The answer is {}.", "So:\n\\boxed{{{}}}", "```\n{}\n```", "${}$"]
)


@given(answers, dressings, st.sampled_from([str, str.upper]), st.sampled_from([" ", "  ", "\u00a0"]))
def test_a_right_answer_passes_however_it_is_presented(pieces, dressing, case, space):
    assume(pieces != ["(", "x", ")"] and pieces != ["x", ")"])  # In capitals, that is the option X.
    assert same_answer(dressing.format(case(space.join(pieces))), " ".join(pieces))


@pytest.mark.slow
@given(answers, dressings, st.integers(0, 6), st.integers(0, 1), st.lists(st.sampled_from(PIECES), max_size=1))
def test_changing_the_meaning_of_a_right_answer_makes_it_fail(pieces, dressing, place, removed, added):
    changed = [*pieces[:place], *added, *pieces[place + removed :]]
    assume(changed != pieces)
    assert not same_answer(dressing.format(" ".join(changed)), " ".join(pieces))


@pytest.mark.parametrize(
    ("reply", "any_one", "all_of_them"),
    [
        ("Bombay", True, False),
        ("bombay and Mumbai.", False, True),
        ("- Mumbai\n- Bombay", False, True),
        ('["Mumbai", "Bombay"]', True, True),
        ("['Bombay', 'Mumbai']", False, True),
        ("[Mumbai, Bombay]", False, True),
        ("Mumbai, Bombay, Pune", False, False),
        ("", False, False),
    ],
)
def test_a_list_accepts_any_one_unless_it_is_a_set(reply, any_one, all_of_them):
    task, attempt = Task(instruction="Which?", expected=["Mumbai", "Bombay"]), Attempt(answer=reply)
    assert (match(task, attempt).success, same_set(task, attempt).success) == (any_one, all_of_them)


def test_items_of_a_set_may_hold_commas():
    task = Task(instruction="Which?", expected=["1000", "Washington, D.C."])
    assert same_set(task, Attempt(answer="Washington, D.C.; 1,000")).success


@pytest.mark.parametrize(
    ("expected", "reply", "solved"),
    [
        ("] )", "Action: Finish[] )]", 1),
        ("( [", "Finish[( []", 1),
        ("} ] ]", "Thought: Close them.\nAction: Finish[} ] ]]", 1),
        ("(0, 1] U [2, 3)", "Action: Finish[(0, 1] U [2, 3)]", 1),
        ("Paris", "Action: Finish[Paris] [1]", 1),
        ("] )", "Action: Finish[]]", 0),
        ("-40", "Action: Finish[40]", 0),
        (["Mumbai", "Bombay"], "Bombay", 1),
        (json.loads(TRIP), f"```json\n{TRIP}\n```", 1),
    ],
)
def test_from_the_reply_to_the_verdict(experience, server, expected, reply, solved):
    server.play(reply)
    assert experience.gather([{"question": "Well?", "answer": expected}], max_trials=1).solved == solved


def test_exact_keeps_the_published_rule(experience, server):
    server.play("the plan")
    assert experience.gather([{"question": "Well?", "answer": ["x", "Plan A"]}], evaluator="exact").solved == 1
