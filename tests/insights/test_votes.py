import pytest
from hypothesis import given
from hypothesis import strategies as st

from expel import InputError, Insight
from expel.core.insights import Revision
from expel.core.text import canonical
from expel.insights.proposals import Proposal, is_placeholder, parse
from expel.insights.state import State
from expel.insights.votes import Voting, judge
from expel.learners.paper.batches import chunks

TEXTS = ["Check units.", "check  units", "Be brief!", "先读题。", "Ask twice: once is rude", "(none)", ""]
VERBS = ["ADD", "EDIT", "UPVOTE", "DOWNVOTE"]
proposals = st.builds(Proposal, st.sampled_from(VERBS), st.none() | st.integers(0, 5), st.sampled_from(TEXTS))


def state(experience):
    return [(insight.id, insight.text, insight.count) for insight in experience.insights]


@pytest.mark.slow
@given(st.lists(st.lists(proposals, max_size=7), max_size=8))
def test_the_list_stays_sound_whatever_is_proposed(replies):
    folded = State()
    for reply in replies:
        revision = Revision(source="model", operations=judge(reply, folded.insights, folded, Voting()))
        before, folded = folded.insights, folded.after(revision)
        insights = folded.insights
        counts, targets = [insight.count for insight in insights], [o.insight for o in revision.applied]
        assert len(revision.operations) == len(reply)
        assert len(set(targets)) == len(targets) <= 4
        assert counts == sorted(counts, reverse=True)
        assert min(counts, default=1) > 0
        assert sum(counts) == sum(i.count for i in before) + sum(o.delta for o in revision.applied)
        assert len({canonical(insight.text) for insight in insights} - {"", "(none)"}) == len(insights)


@given(
    proposals, st.sampled_from(["", "- ", "3. ", "* "]), st.sampled_from(["{}:", "**{}**:", "**{}:**"]), st.booleans()
)
def test_decoration_does_not_change_an_operation(proposal, marker, bold, lower):
    head = f"{proposal.verb} {'' if proposal.number is None else proposal.number}".strip()
    assert parse(f"{marker}{bold.format(head.lower() if lower else head)} {proposal.text}") == [proposal]


@pytest.mark.slow
@given(st.lists(st.sampled_from([*VERBS, "\n", ":", "*", " ", "9" * 30, "<think>", "ed\u0131t"]) | st.text()))
def test_no_reply_crashes_the_parser(pieces):
    assert {proposal.verb for proposal in parse("".join(pieces))} <= set(VERBS)


@pytest.mark.parametrize(
    "reply",
    [
        "Add these to the list:",
        "Additionally: be brief.",
        "Remove duplicates before sorting.",
        "> ADD: quoted from a record",
        "<think>\nADD: a draft\n</think>",
        "ADD: a draft\n</think>",
        "<think>\nADD: never closed",
    ],
)
def test_what_is_no_operation(reply):
    assert parse(reply) == []


@pytest.mark.parametrize("text", ["(none)", "N/A", "<new insight>", "[insight text here]", "...", "None.", "new rule"])
def test_placeholders(text):
    assert is_placeholder(text)


@pytest.mark.parametrize("text", ["None of the totals include tax.", "(a) before (b)", "先读题", "Use <b> for bold"])
def test_what_only_looks_like_a_placeholder(text):
    assert not is_placeholder(text)


@pytest.mark.parametrize(("total", "sizes"), [(50, [8] * 6 + [2]), (25, [7, 7, 7, 4]), (17, [6, 6, 5]), (0, [])])
def test_chunk_sizes(total, sizes):
    assert [len(chunk) for chunk in chunks(range(total), 8)] == sizes


@pytest.mark.parametrize(("length", "constant", "delta"), [(24, False, -1), (25, False, -3), (25, True, -1)])
def test_downvotes_weigh_more_on_an_overfull_list(length, constant, delta):
    insights = [Insight(id=str(number), text=f"Rule {number}", count=5) for number in range(length)]
    [operation] = judge(parse("DOWNVOTE 1"), insights, State(insights=insights), Voting(constant_downvote=constant))
    assert operation.delta == delta


def test_a_person_curates_by_stable_id(experience):
    insights = experience.insights
    assert [insights.add(text).id for text in ("One.", "Two.", "Three.")] == ["i1", "i2", "i3"]
    insights.edit("i2", "Two,\n reworded.")
    assert insights.downvote("i1").count == 1
    assert insights.remove("i3").count == 0
    assert insights.add("Four.").id == "i4"
    assert state(experience) == [("i2", "Two, reworded.", 3), ("i4", "Four.", 2), ("i1", "One.", 1)]
    assert [o.verb for revision in insights.history("i3") for o in revision.operations] == ["ADD", "DELETE"]


@pytest.mark.parametrize(
    "change", [lambda i: i.add("one"), lambda i: i.add(" "), lambda i: i.edit("i2", "ONE!"), lambda i: i.upvote("i9")]
)
def test_a_bad_change_is_refused_whole(experience, change):
    experience.insights.apply("ADD: One.\nADD: Two.")
    with pytest.raises(InputError):
        change(experience.insights)
    assert len(experience.insights.history()) == 1


def test_a_pinned_insight_leads_and_a_model_cannot_touch_it(experience):
    experience.insights.apply("ADD: Popular.")
    experience.insights.upvote("i1")
    experience.insights.add("Mine.", pinned=True)
    revision = experience.insights.apply("EDIT 1: Theirs.\nDOWNVOTE 1")
    assert [operation.rejected for operation in revision.operations] == ["the insight is pinned"] * 2
    assert state(experience) == [("i2", "Mine.", 2), ("i1", "Popular.", 3)]
    experience.insights.unpin("i2")
    assert state(experience)[0][0] == "i1"


def test_a_rule_may_not_ask_for_an_answer_that_is_no_choice():
    proposals = parse("ADD: When it is about pills, answer nurse.\nADD: When it is late, answer Shipping.")
    judged = judge(proposals, [], State(), Voting(), choices=["billing", "shipping"])
    assert [operation.rejected for operation in judged] == ["it asks for an answer that is none of the choices", None]
    assert not judge(proposals, [], State(), Voting())[0].rejected
