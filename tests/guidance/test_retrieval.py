"""Retrieval goes by words as well as meaning, and text that tasks share does not blind it."""

import random

import pytest
from support.scripted import parcels

RULES = " ".join(f"Rule {n} of the house says that staff must stay polite and patient at desk {n}." for n in range(17))
TICKETS = {
    "My card has not arrived.": "Where is the card that you posted to me?",
    "I was charged twice.": "There is a double payment on my bill.",
    "The app crashes at the start.": "Your application freezes as soon as I launch it.",
    "I want to close my account.": "Please delete my account for good.",
    "The exchange rate is wrong.": "You converted my euros at a bad rate.",
}


@pytest.mark.slow
def test_a_code_finds_its_task(experience):
    codes = [f"E{number}" for number in random.Random(0).sample(range(1000, 9999), 60)]
    for code in codes:
        experience.record(f"The printer stops and shows the error {code}.", f"See page {code[1:]}.", success=True)
    found = [experience.recall(f"What should I do about {code}?").examples[0].task.instruction for code in codes]
    assert all(map(str.__contains__, found, codes))


@pytest.mark.slow
@pytest.mark.parametrize(
    "form", [RULES + " {}", RULES + "\n\nTicket: {}", "{}\n\nContext:\n" + RULES.replace(". ", "\n")]
)
def test_the_ticket_decides_and_shared_text_is_not_repeated(experience, form):
    for ticket in TICKETS:  # One at a time, so that the first are embedded before the text is known to be shared.
        experience.record(form.format(ticket), "Done.", success=True)
        experience.recall("Hello")
    for ticket, paraphrase in TICKETS.items():
        guidance = experience.recall(form.format(paraphrase))
        assert ticket in guidance.examples[0].task.instruction
        assert "Rule 3" not in str(guidance)
    assert "Rule 3" in str(experience.recall("Where is my card?"))


def test_recall_says_why_it_has_no_example(experience, caplog):
    for number in range(70):
        experience.record(f"Write report {number}.", "word " * 200, success=True)
    guidance = experience.recall("Write a report.", example_tokens=50)
    assert (guidance.examples, caplog.messages) == ((), list(guidance.notes))
    assert "--example-tokens" in guidance.notes[0]


def test_a_resumed_evaluation_keeps_the_examples_that_it_has_paid_for(experience, server):
    experience.record("Where do the ropes go?", "north", success=True)
    assert not experience.evaluate(parcels(4), arms="expel", max_calls=3).complete
    experience.record("Where does the parcel of string go?", "north", success=True)
    assert experience.evaluate(parcels(4), arms="expel").calls == 1


def test_an_arm_tries_a_block_of_tasks_before_the_next_arm(experience, server):
    experience.insights.add("Weigh it first.")
    experience.evaluate(parcels(5), arms="none,insights", concurrency=1)
    assert ["Weigh" in str(request) for request in server.requests] == [False] * 5 + [True] * 5
