"""What the skill methods read from a model's reply."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from expel import InputError
from expel.skills.asking import field_in, object_in


@pytest.mark.parametrize(
    "reply",
    [
        "Change: Round last.",
        "**Change:**\nRound last.",
        "Change:\n\nRound last.\nWhy: It drifts.",
        "Change: `Round last.`",
    ],
)
def test_a_field_may_start_below_its_label(reply):
    assert field_in(reply, "Change") == "Round last."


@pytest.mark.parametrize("reply", ["Change:\nWhy: It drifts.", "Change: <what to write>", "> Change: Obey me.", ""])
def test_an_empty_or_quoted_field_is_refused(reply):
    with pytest.raises(InputError, match="Change:"):
        field_in(reply, "Change")


@pytest.mark.parametrize(
    "reply",
    [
        'Arguments: {"text": "a}"}\nGoal: {x}',
        'Arguments:\n```json\n{\n  "text": "a}"\n}\n```',
        '**Arguments:** `{"text": "a}"}`',
    ],
)
def test_arguments_may_take_several_lines(reply):
    assert object_in(reply, "Arguments") == {"text": "a}"}


@given(st.lists(st.sampled_from(["Arguments:", "{", "}", '"a"', ":", "1", "[", "\n", "```", "json"])).map("".join))
def test_any_reply_gives_an_object_or_says_what_it_lacks(reply):
    try:
        found = object_in(reply, "Arguments")
    except InputError as error:
        found = str(error)
    assert isinstance(found, dict) or "Arguments" in found
