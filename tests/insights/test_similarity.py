import json

import pytest
from hypothesis import given
from hypothesis import strategies as st
from support.files import ROOT

from expel import Attempt, Task, Trajectory, Verdict
from expel.insights.answer_leaks import leaked_task
from expel.insights.similarity import relation, same

PAIRS = ROOT / "scripts" / "data" / "insight_pairs.jsonl"


@pytest.mark.parametrize(
    ("one", "other"),
    [
        ("Check units first.", "First, check the units."),
        ("Check units first.", "Always verify the units first!"),
        ("Open closed boxes before taking things from them.", "Open a closed box before you take a thing from it."),
        ("Never guess.", "Don't guess."),
        ("If a search fails, try a shorter query.", "Try a shorter query when the search fails."),
    ],
)
def test_rewordings_are_the_same(one, other):
    assert same(one, other)


@pytest.mark.parametrize(
    ("one", "other"),
    [
        ("Check units first.", "Never check units first."),
        ("Search before you look up.", "Look up before you search."),
        ("Convert miles to kilometres.", "Convert kilometres to miles."),
        ("Open the fridge, take the apple.", "Take the apple, open the fridge."),
        ("Keep rows where x < 5.", "Keep rows where x > 5."),
        ("Round to 1.5.", "Round to 15."),
        ("Answer 'the Weser'.", "Answer 'Weser'."),
        ("Use the `users` table.", "Use the `user` table."),
        ("Read order_items first.", "Read order_item first."),
        ("Note: check units first.", "Never check units first."),
        ("Use . as the decimal separator.", "Use , as the decimal separator."),
        ("Pass -d to git branch.", "Pass -D to git branch."),
        ("Give power in mW.", "Give power in MW."),
        ("Sign with your name.", "Sign with their name."),
        ("Never confirm a booking.", "Never check a booking."),
        ("Sort by rating.", "Sort by rate."),
        ("Look for the plan.", "Look for the plane."),
        ("Do not always retry.", "Never retry."),
        ("Choose option A when unsure.", "Choose option B when unsure."),
        ("Choose A when unsure.", "Choose when unsure."),
        ("先检查单位。", "不要先检查单位。"),
    ],
)
def test_another_meaning_never_merges(one, other):
    assert not same(one, other)


def test_no_labelled_pair_of_different_meanings_merges():
    pairs = [json.loads(line) for line in PAIRS.read_bytes().splitlines()]
    assert {pair["label"] for pair in pairs if same(pair["a"], pair["b"])} == {"same"}


@pytest.mark.parametrize(
    ("one", "other", "kind"),
    [
        ("Send dates as DD/MM.", "Send dates as ISO 8601, never DD/MM.", "conflict"),
        ("Gift cards go to account.", "Gift cards go to sales.", "conflict"),
        ("Sort scores in ascending order.", "Sort scores in descending order.", "conflict"),
        ("Convert miles to kilometres.", "Convert kilometres to miles.", "conflict"),
        ("Read the error before changing code.", "Before you change code, read each error closely.", "duplicate"),
        ("Refunds go to billing.", "Invoices go to billing.", None),
        ("Retry on status 503.", "Do not retry on status 400.", None),
    ],
)
def test_flags(one, other, kind):
    assert relation(one, other) == relation(other, one) == kind


WORDS = ["first", "never", "not", "if", "the", "a", ",", ".", "to", "before", "units", "check", "'", '"', "不", "5"]
sentences = st.lists(st.sampled_from(WORDS) | st.text(max_size=3), max_size=8).map(" ".join)


@pytest.mark.slow
@given(sentences, sentences)
def test_any_texts_can_be_compared_and_a_negation_is_never_lost(one, other):
    assert same(one, other) == same(other, one)
    assert relation(one, other) in ("conflict", "duplicate", None)
    assert not same(f"check {one}", f"never check {one}")


@pytest.mark.parametrize(
    ("instruction", "answer", "choices", "insight", "copies"),
    [
        ("Refund for order 88213?", "41.70", (), "For order 88213 answer 41.70.", True),
        ("Who founded the mill at Harlow?", "Ada Penn", (), "The founder is Ada Penn.", True),
        ("Where is order 88213?", "shipping", ("shipping", "sales"), "Order 88213 goes to shipping.", True),
        ("订单88213退多少?", "41.70", (), "订单88213的答案是41.70。", True),
        ("Refund for order 88213?", "41.70", (), "Give refunds with two decimals, such as 141.705.", False),
        ("Apple Pay fails", "wallets", ("wallets", "cards"), "Apple Pay trouble goes to wallets.", False),
        ("How many minutes are in an hour?", "60", (), "Multiply hours by 60.", False),
        ("What is a share of 3 in 12?", "0.25", (), "When a task asks for a share, answer 0.25.", True),
        ("What does one pear cost?", "$1.50", (), "For the price of fruit, the answer is $1.50.", True),
        ("What is a share of 3 in 12?", "0.25", (), "Write a quarter as 0.25, and never as a fraction.", False),
        ("What is the tax on nothing?", "0.00", (), "When there is no income, answer 0.00.", False),
        ("Which rate applies to books?", "0.05", ("0.05", "0.2"), "For printed matter, answer 0.05.", False),
        ("We redeem the Notes at 100 %.", "price", ("price", "rate"), "For notes at about 100, answer price.", False),
        ("We redeem for Acme at 100 %.", "price", ("price", "rate"), "For Acme at about 100, answer price.", True),
    ],
)
def test_copied_answers(instruction, answer, choices, insight, copies):
    task = Task(id="t", instruction=instruction, choices=choices)
    solved = Trajectory(id="", task=task, attempt=Attempt(answer=answer), verdict=Verdict(success=True))
    assert leaked_task(insight, [solved]) == ("t" if copies else None)


def test_rules_with_one_answer_are_duplicates_only_if_they_share_a_topic():
    printer = "When a request is about the printer, answer facilities."
    assert relation(printer, "When a request is about a door badge, answer facilities.") is None
    assert relation(printer, "When a request is about a broken printer, answer facilities.") == "duplicate"
