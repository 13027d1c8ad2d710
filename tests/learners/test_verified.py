"""The verified learner's mechanics, with scripted agents and writers. They are no evidence of learning."""

import json
import re
import runpy
from pathlib import Path

import pytest
from support.files import ROOT
from support.loopback import text_of

from expel import Attempt, Experience, Step, Verdict

NOISE = runpy.run_path(str(ROOT / "scripts" / "noise.py"))
GOODS = ["lamp", "vase", "mirror", "clock", "kettle", "plate"]
DAMAGED = [
    {"id": f"d{n}", "instruction": f"My {g} arrived damaged.", "expected": "shipping"} for n, g in enumerate(GOODS)
]
UNWANTED = [
    {"id": f"u{n}", "instruction": f"My {g} arrived but is unwanted.", "expected": "returns"}
    for n, g in enumerate(GOODS)
]
TICKETS = DAMAGED + UNWANTED
NARROW, BROAD = "When it says damaged, answer shipping.", "When it says arrived, answer shipping."
IDLE = "When it says refund, answer billing."


def follower(task, guidance):
    """It follows the first rule that fits, and otherwise answers returns."""
    rules = re.findall(r"When it says (\w+), answer (\w+)", str(guidance))
    return next((answer for word, answer in rules if word in task.instruction), "returns")


def writing(*replies, seen=None):
    """A writer with these replies for the first wording and for later ones."""

    def writer(messages):
        prompt = "\n".join(message["content"] for message in messages)
        (seen if seen is not None else []).append(prompt)
        return (
            "different" if "compare two rules" in prompt else replies[min("was rejected" in prompt, len(replies) - 1)]
        )

    return writer


@pytest.fixture
def learner():
    with Experience("store", agent=follower, learner="verified") as experience:
        yield experience


def texts(experience):
    return [insight.text for insight in experience.insights]


@pytest.mark.slow
def test_a_rule_that_fixes_tasks_is_admitted_with_its_evidence(learner):
    report = learner.learn(TICKETS, insight_model=writing(f"ADD: {NARROW}"))
    assert (report.complete, report.labels, report.verify.candidates, report.verify.admitted) == (True, True, 1, 1)
    [insight] = learner.insights.overview()
    assert (insight.text, insight.count, insight.evidence.fixed, insight.evidence.broken) == (NARROW, 2 + 6, 6, 0)
    assert {task.id for task in insight.evidence.fixed_tasks} == {task["id"] for task in DAMAGED}
    assert "no test result" in str(report)
    assert "Labels were used" in str(report)


@pytest.mark.slow
def test_a_few_answers_that_the_agent_picks_from_count_as_fixed_choices(learner, server):
    """The rule repeats a task and its answer, which gives nothing away if many tasks have that answer."""
    rule = "When it says damaged, answer shipping, as for a lamp that arrived damaged in transit."
    tasks = [task | {"instruction": f"{task['instruction']} It was in transit."} for task in TICKETS]
    server.play(f"ADD: {rule}")
    options = {"model": "m", "base_url": server.url, "small_batches": True}
    learner.learn(tasks, agent=lambda *given: f"\n{follower(*given).title()}", **options)
    assert (texts(learner), "answer shipping" in json.dumps(server.requests[0]["response_format"])) == ([rule], True)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("written", "listed"),
    [
        ("When it says damaged (e.g., 4870, 4871), answer shipping.", [NARROW]),
        (
            "When it says damaged (lamp, vase), answer shipping.",
            ["When it says damaged (lamp, vase), answer shipping."],
        ),
        ("When it says damaged about order 4870 (lamp, vase), answer shipping.", []),
    ],
)
def test_figures_that_a_rule_only_lists_as_examples_are_dropped(learner, written, listed):
    def agent(task, guidance):
        return "shipping" if "damaged" in str(guidance) and "damaged" in task.instruction else "returns"

    tasks = [task | {"instruction": f"Order 487{task['id'][1]}: {task['instruction']}"} for task in TICKETS]
    learner.learn(tasks, agent=agent, insight_model=writing(f"ADD: {written}"))
    assert texts(learner) == listed


def test_a_few_rubrics_do_not_count_as_fixed_choices(learner, server):
    server.play("NONE")
    learner.learn(
        TICKETS, model="m", base_url=server.url, agent=lambda *given: "Dear customer.", evaluator=lambda *given: False
    )
    assert "answer shipping" not in json.dumps([request.get("response_format") for request in server.requests])
    assert any("response_format" in request for request in server.requests)


@pytest.mark.slow
def test_the_writer_is_shown_what_a_rule_broke_and_narrows_it(learner):
    seen = []
    learner.learn(TICKETS, insight_model=writing(f"ADD: {BROAD}", f"ADD: {NARROW}", seen=seen))
    assert texts(learner) == [NARROW]
    assert all(words in seen[-1] for words in (BROAD, "is unwanted", "Right answer: returns", "narrower"))
    [rejected] = learner.insights.rejected()
    assert (rejected.text, rejected.evidence.broken) == (BROAD, 6)


@pytest.mark.parametrize(
    ("reply", "reason"),
    [
        (f"ADD: {IDLE}", "it fixed 0 and broke 0"),
        (f"ADD: {BROAD}", "it fixed 6 and broke 6"),
        ("ADD: shipping", "a bare label"),
        ("EDIT 7: Something else entirely.", "no insight has this number"),
    ],
)
def test_a_useless_rule_is_rejected_with_the_reason(learner, reply, reason):
    assert learner.learn(TICKETS, insight_model=writing(reply)).complete
    assert texts(learner) == []
    assert reason in learner.insights.rejected()[0].reason


@pytest.mark.parametrize("reply", ["null", '{"ops": [', "", "What a nice ticket."])
def test_an_unusable_writer_is_never_taken_for_nothing_to_learn(learner, reply):
    report = learner.learn(TICKETS, insight_model=writing(reply))
    assert (report.complete, "No reply of the insight model" in str(report)) == (False, True)


@pytest.mark.slow
def test_after_unusable_replies_the_command_says_what_asks_again(cli, server, jsonl):
    words = ["learn", jsonl("t.jsonl", TICKETS), "--model", "m", "--learner", "verified"]
    server.script = lambda request: "I would rather chat."
    assert "a new --seed to ask again" in cli(*words, status=3)
    server.script = lambda request: "NONE"
    assert cli(*words, "--seed", 1, "--json")["extract"]["complete"]


@pytest.mark.slow
def test_a_rejected_rule_is_not_paid_for_again(learner):
    told = []
    options = {"insight_model": writing(f"ADD: {IDLE}"), "agent": lambda t, g: told.append(str(g)) or "returns"}
    learner.learn(TICKETS, **options)
    assert any(IDLE in guidance for guidance in told)
    told.clear()
    learner.learn(TICKETS, **options)
    assert told
    assert not any(IDLE in guidance for guidance in told)


def test_a_rule_that_a_person_removed_stays_out_also_in_other_words(learner):
    learner.insights.remove(learner.insights.add(NARROW).id)
    paraphrase = "Reply shipping to anything that mentions damage."

    def writer(messages):
        asked = str(messages)
        return (
            '{"answer": "duplicate"}'
            if "compare two" in asked
            else f"ADD: {paraphrase if 'was rejected' in asked else NARROW}"
        )

    learner.learn(TICKETS, insight_model=writer)
    assert texts(learner) == []
    assert [one.text for one in learner.insights.rejected() if "a person removed" in one.reason] == [NARROW, paraphrase]


@pytest.mark.slow
def test_a_rule_that_breaks_distant_tasks_is_found_in_the_whole_list(learner):
    cards = [{"instruction": f"Gift card {n} is empty.", "expected": "account"} for n in "ABC"]
    far = [{"instruction": f"Zebra {word} empty quartz", "expected": "returns"} for word in GOODS]
    near = [{"instruction": f"Gift card {n} is the wrong colour.", "expected": "returns"} for n in "DEFGH"]
    harmful = "When it says empty, answer account."
    learner.learn(
        TICKETS + cards + far + near,
        insight_model=lambda m: f"ADD: {harmful if 'Gift' in m[-1]['content'] else NARROW}",
    )
    assert texts(learner) == [NARROW]
    assert harmful in [one.text for one in learner.insights.rejected()]


@pytest.mark.slow
def test_two_rules_that_work_only_together_are_admitted_and_an_idle_one_beside_them_is_not(learner):
    halves = {"damaged": "Look up the order.", "voucher": "Look up the customer.", "invoice": "Speak softly to them."}
    teams = {"damaged": "shipping", "voucher": "technical", "invoice": "billing"}
    tasks = [{"instruction": f"It is about the {word} {n}.", "expected": teams[word]} for word in teams for n in "ABC"]

    def agent(task, guidance):
        both = all(halves[word] in str(guidance) for word in ("damaged", "voucher"))
        return teams[task.instruction.split()[-2]] if both else "returns"

    def writer(messages):
        return next((f"ADD: {rule}" for word, rule in halves.items() if word in messages[-1]["content"]), "different")

    learner.learn(tasks, agent=agent, insight_model=writer)
    assert texts(learner) == [halves["damaged"], halves["voucher"]]
    assert [one.text for one in learner.insights.rejected()] == [halves["invoice"]]


@pytest.mark.slow
def test_a_rule_is_not_charged_with_a_drift_that_the_rest_of_the_list_undoes(learner):
    cards = [{"instruction": f"My gift card {n} is empty.", "expected": "account"} for n in "ABC"]
    rules = {"damaged": NARROW, "card": "When it says card, answer account."}

    def drifting(task, guidance):
        return guidance.insights[0].text.split()[-1][:-1] if len(guidance.insights) == 1 else follower(task, guidance)

    def writer(messages):
        return next((f"ADD: {rule}" for word, rule in rules.items() if word in messages[-1]["content"]), "different")

    learner.learn(TICKETS + cards, agent=drifting, insight_model=writer)
    assert texts(learner) == list(rules.values())


@pytest.mark.slow
def test_a_later_round_takes_the_failures_that_remain_and_a_lone_one_counts(learner):
    lone, rule = (
        {"instruction": "My voucher is refused.", "expected": "technical"},
        "When it says voucher, answer technical.",
    )

    def writer(messages):
        if "voucher" not in messages[-1]["content"]:
            return f"ADD: {NARROW}"
        return f"ADD: {rule}" if NARROW in messages[0]["content"] else "NONE"

    learner.learn([*TICKETS, lone], insight_model=writer)
    assert texts(learner) == [NARROW, rule]
    assert [revision.note.rpartition(", ")[2] for revision in learner.insights.history()] == ["round 1.", "round 2."]


@pytest.mark.slow
def test_a_task_votes_once_for_an_insight_however_often_it_is_edited(learner):
    learner.learn(TICKETS, insight_model=writing(f"ADD: {NARROW}"))
    wider = f"{NARROW} When it says cracked, answer shipping."
    cracked = [{"instruction": f"The {good} is cracked.", "expected": "shipping"} for good in GOODS[:2]]
    learner.learn(TICKETS + cracked, insight_model=writing(f"UPVOTE 1\nEDIT 1: {wider}"))
    [insight] = learner.insights.overview()
    assert (insight.id, insight.text, insight.count, insight.evidence.fixed) == ("i1", wider, 8 + 2, 8)


@pytest.mark.slow
def test_a_rejected_edit_is_not_credited_with_what_its_insight_fixed(learner):
    learner.learn(TICKETS, insight_model=writing(f"ADD: {NARROW}"))
    cracked = [{"instruction": f"The {good} is cracked.", "expected": "shipping"} for good in GOODS[:2]]
    learner.learn(TICKETS + cracked, insight_model=writing(f"EDIT 1: {NARROW} Always."))
    [reason] = {o.rejected for revision in learner.insights.history() for o in revision.operations if o.rejected}
    assert reason.startswith("it fixed 0 and broke 0")


@pytest.mark.slow
@pytest.mark.parametrize(
    ("judgement", "kept"), [("different", True), ("conflict", False), ("I cannot tell them apart.", False)]
)
def test_an_edit_about_something_else_is_added_and_overwrites_nothing(learner, judgement, kept):
    mine = learner.insights.add("Sign every reply with the name of the shop.").text

    def writer(messages):
        return judgement if "compare two rules" in messages[0]["content"] else f"EDIT 1: {NARROW}"

    learner.learn(TICKETS, insight_model=writer)
    assert texts(learner) == [NARROW, *[mine] * kept]


@pytest.mark.slow
def test_a_rule_that_is_no_longer_needed_is_retired_unless_it_is_pinned(learner):
    def better(task, guidance):
        return "shipping" if "damaged" in task.instruction else "returns"

    learner.learn(TICKETS, insight_model=writing(f"ADD: {NARROW}"))
    learner.insights.pin("i1")
    assert learner.learn(TICKETS, agent=better, insight_model=writing("NONE")).verify.retired == 0
    learner.insights.unpin("i1")
    assert learner.learn(TICKETS, agent=better, insight_model=writing("NONE")).verify.retired == 1
    assert texts(learner) == []


@pytest.mark.slow
def test_of_two_rules_that_do_the_same_work_only_one_is_admitted(learner):
    other = "Carriers pay for breakage. When it says damaged, answer shipping, whatever else it asks."
    report = learner.learn(TICKETS, insight_model=writing(f"ADD: {NARROW}\nADD: {other}"))
    assert (report.verify.admitted, report.verify.rejected, learner.insights.overview()[0].evidence.fixed) == (1, 1, 6)


@pytest.mark.slow
@pytest.mark.parametrize("vote", [f"EDIT 1: {BROAD}", "DOWNVOTE 1", "REMOVE 1", "UPVOTE 1"])
def test_an_untested_vote_never_changes_a_verified_insight(learner, caplog, vote):
    learner.learn(TICKETS, insight_model=writing(f"ADD: {NARROW}"))
    verified, writer = list(learner.insights), writing(vote)
    assert learner.extract(insight_model=writer).rejected
    assert caplog.text.count("Only --learner verified may change") == 1
    more = [{"instruction": "The box is unwanted.", "expected": "returns"}]
    assert learner.learn(more, learner="paper", insight_model=writer).extract.rejected
    learner.insights.apply(vote)
    learner.learn([more[0] | {"expected": "shipping", "id": "other"}], skip_gate=True, insight_model=writer)
    assert list(learner.insights) == verified


@pytest.mark.slow
def test_an_untested_rule_that_contradicts_a_verified_one_waits_for_a_person(learner):
    learner.learn(TICKETS, insight_model=writing(f"ADD: {NARROW}"))
    report = learner.extract(insight_model=writing("ADD: When it says damaged, never answer shipping."))
    assert (texts(learner), report.held) == ([NARROW], 1)


@pytest.mark.slow
def test_a_store_remembers_its_learner(cli, server, jsonl):
    server.script = lambda request: "NONE" if "insight" in text_of(request) else "returns"
    learn = ("learn", jsonl("tickets.jsonl", TICKETS), "--model", "m", "--max-trials", "1")
    told = [(), ("--learner", "verified"), (), ("--learner", "paper"), (), ("--learner", "verified")]
    assert [bool(cli(*learn, *words, "--json")["verify"]) for words in told] == [False, True, True, False, False, True]
    assert "no effect" not in cli(*learn, "--rounds", "2")
    assert not cli(*learn, "--scope", "other", "--json")["verify"]


@pytest.mark.slow
def test_a_harmful_insight_goes_if_the_writer_asks_and_a_pinned_one_stays(learner):
    harmful = learner.insights.add("When it says unwanted, answer billing.", pinned=True)
    learner.learn(UNWANTED, insight_model=writing("DOWNVOTE 1"))
    assert texts(learner) == [harmful.text]
    learner.insights.unpin(harmful.id)
    learner.learn(UNWANTED, insight_model=writing("DOWNVOTE 1"))
    assert texts(learner) == []


def test_under_review_a_verified_rule_waits_and_keeps_its_evidence(learner):
    assert learner.learn(TICKETS, insight_model=writing(f"ADD: {NARROW}"), review=True).verify.held == 1
    assert texts(learner) == []
    learner.insights.approve(learner.insights.waiting()[0].id)
    assert learner.insights.overview()[0].evidence.fixed == 6


def test_it_learns_from_feedback_alone_on_steps(learner):
    def agent(task, guidance):
        actions = ["verify[id]", "refund[order]"] if "identity" in str(guidance) else ["refund[order]"]
        return Attempt(answer="Done.", steps=[Step(action=action, observation="ok") for action in actions])

    def evaluator(task, attempt):
        return Verdict(success=len(attempt.steps) == 2, feedback="Refunded an unknown caller.")

    seen, rule = [], "Check the caller's identity before a refund."
    tasks = [f"Refund my {good}." for good in GOODS]
    report = learner.learn(
        tasks, agent=agent, evaluator=evaluator, max_trials=1, insight_model=writing(f"ADD: {rule}", seen=seen)
    )
    assert (texts(learner), report.labels) == ([rule], False)
    assert all(words in seen[0] for words in ("refund[order]", "Refunded an unknown caller."))


def test_without_labels_no_prompt_and_no_example_holds_an_expected_answer(learner):
    seen = []
    learner.learn(TICKETS, labels=False, max_trials=1, insight_model=writing("NONE", seen=seen))
    assert seen
    assert not any("shipping" in prompt for prompt in seen)
    assert "shipping" not in str(learner.recall("My lamp arrived damaged."))


@pytest.mark.parametrize("kind", ["paper", "verified"])
def test_a_label_is_an_example_but_never_counts_as_solved(learner, kind):
    seen = []
    for _ in range(2):
        report = learner.learn(
            TICKETS, learner=kind, labels=True, max_trials=1, insight_model=writing("NONE", seen=seen)
        )
        assert report.gather.solved == 6
    assert learner.recall("My lamp arrived damaged.").examples[0].answer == "shipping"
    assert any("ight answer: shipping" in prompt for prompt in seen)


def test_an_expected_answer_that_the_evaluator_fails_is_no_example(learner):
    learner.learn(DAMAGED, evaluator=lambda task, attempt: False, insight_model=writing("NONE"))
    assert not learner.recall("My lamp arrived damaged.").examples


@pytest.mark.slow
def test_the_mix_is_chosen_stored_served_and_measured(learner, caplog):
    def misled(task, guidance):
        return "billing" if guidance.examples else follower(task, guidance)

    report = learner.learn(TICKETS, agent=misled, insight_model=writing(f"ADD: {NARROW}"))
    assert (report.verify.mix.chosen, learner.status().mix) == ("insights", "insights")
    assert "New tasks will get the insights alone" in str(report)
    assert [len(learner.recall("Damaged!", **given).examples) for given in ({}, {"k": 2}, {"mix": "both"})] == [0, 0, 3]
    assert caplog.text.count("-k has no effect here") == 1
    new = [{"instruction": "The box came damaged.", "expected": "shipping"}]
    arms = learner.evaluate(new, agent=misled, arms="retrieval,expel").arms
    assert (arms["retrieval"].solved, arms["expel"].solved) == (0, 1)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("with_examples", "examples", "said"),
    [
        ("billing", 0, "get no examples. Of 12 training tasks, 0 were solved with examples and 6 without."),
        ("shipping", 3, "get examples. Of 12 training tasks, 6 were solved with examples and 6 without."),
    ],
)
def test_examples_are_tested_also_where_no_rule_was_admitted(learner, with_examples, examples, said):
    def agent(task, guidance):
        return with_examples if guidance.examples else "returns"

    assert said in str(learner.learn(TICKETS, agent=agent, insight_model=writing(f"ADD: {IDLE}")))
    assert len(learner.recall("Damaged!").examples) == examples


def test_a_rule_that_skipped_the_gate_is_not_called_verified(learner):
    report = learner.learn(TICKETS, insight_model=writing(f"ADD: {IDLE}"), skip_gate=True)
    assert "Wrote 1 candidate and tested none: 1 admitted, 0 rejected." in str(report)
    assert "no test result" not in str(report)
    assert [insight.text for insight in learner.insights] == [IDLE]


@pytest.mark.slow
def test_where_examples_win_a_persons_insights_are_still_shown(learner):
    def copier(task, guidance):
        right = "shipping" if "damaged" in task.instruction else "returns"
        return ("billing" if NARROW in str(guidance) else right) if guidance.examples else follower(task, guidance)

    tasks = [*TICKETS, {"instruction": "The box was damaged.", "expected": "shipping"}]

    def agent(task, guidance):
        return copier(task, guidance) if guidance.examples or "box" not in task.instruction else "returns"

    assert learner.learn(tasks, agent=agent, insight_model=writing(f"ADD: {NARROW}")).verify.mix.chosen == "examples"
    learner.insights.add("Be polite to everyone.")
    assert [insight.text for insight in learner.recall("Damaged!").insights] == ["Be polite to everyone."]


@pytest.mark.slow
def test_insight_k_chooses_by_the_tasks_that_an_insight_fixed(learner):
    vouchers = [{"instruction": f"My voucher {n} is refused at checkout.", "expected": "technical"} for n in "ABC"]
    rule = "When it says checkout, answer technical."
    learner.learn(
        TICKETS + vouchers, insight_model=lambda m: f"ADD: {rule if 'voucher' in m[-1]['content'] else NARROW}"
    )
    pinned = learner.insights.add("Be brief with everyone.", pinned=True).text
    for task, wanted in (("The voucher does not work.", rule), ("My vase is in pieces.", NARROW)):
        assert [insight.text for insight in learner.recall(task, insight_k=1).insights] == [pinned, wanted]


def over_http(request):
    prompt = text_of(request)
    if request["model"] == "writer":
        half = "it says damaged" if "was rejected" in prompt else "it says arrived"
        return json.dumps({"operation": "ADD", "when": half, "then": "answer shipping"})
    task = request["messages"][-1]["content"]
    rules = re.findall(r"When it says (\w+), answer (\w+)", prompt)
    return json.dumps({"answer": next((answer for word, answer in rules if word in task), "returns")})


OVER_HTTP = {"learner": "verified", "model": "actor", "insight_model": "writer", "choices": "returns,shipping"}


@pytest.mark.slow
def test_a_run_that_is_stopped_again_and_again_pays_for_nothing_twice(server):
    server.script = over_http
    with Experience("whole", base_url=server.url, **OVER_HTTP) as whole:
        estimate, report = whole.estimate("learn", TICKETS), whole.learn(TICKETS)
        history = [revision.operations for revision in whole.insights.history()]
    assert (report.verify.admitted, report.usage.calls) == (1, len(server.requests))
    assert report.usage.calls <= estimate.calls
    server.requests.clear()
    with Experience("stopped", base_url=server.url, **OVER_HTTP) as stopped:
        assert any(stopped.learn(TICKETS, max_calls=11).complete for _ in range(30))
        assert [revision.operations for revision in stopped.insights.history()] == history
        assert all(run.complete for run in stopped.runs())
    assert len(server.requests) == report.usage.calls


@pytest.mark.slow
def test_an_outage_is_no_failure_and_the_run_stays_open(learner):
    down, hit = {"u0"}, []

    def flaky(task, guidance):
        if task.id in down and (guidance.insights or hit):
            hit.append(task.id)
            raise ConnectionError("Down.")
        return follower(task, guidance)

    options = {"agent": flaky, "insight_model": writing(f"ADD: {NARROW}")}
    assert not learner.learn(TICKETS, **options).complete
    assert not any(insight.evidence.broken for insight in learner.insights.overview())
    down.clear()
    assert learner.learn(TICKETS, **options).complete
    assert texts(learner) == [NARROW]


@pytest.mark.slow
def test_cross_validation_takes_the_verified_learner(learner):
    result = learner.evaluate(TICKETS, folds=2, insight_model=writing(f"ADD: {NARROW}"), arms="none,insights")
    assert ([arm.solved for arm in result.arms.values()], texts(learner)) == ([6, 12], [])
    assert any("Labels were used" in note for note in result.notes)


@pytest.mark.slow
def test_the_commands_show_each_candidates_fate_and_evidence(cli, server, jsonl):
    server.script = over_http
    words = [word for name, value in OVER_HTTP.items() for word in (f"--{name.replace('_', '-')}", value)]
    assert "At most about" in cli("learn", jsonl("t.jsonl", TICKETS), *words, "--dry-run")
    said = cli("learn", "t.jsonl", *words)
    assert all(words in said for words in ("admitted (fixed 6 and broke 0", "rejected, because"))
    evidence = cli("insights", "list", "--json")[0]["evidence"]
    assert (evidence["tried"], evidence["fixed"], evidence["broken"]) == (11, 6, 0)
    assert "My lamp arrived damaged." in cli("insights", "show", "i1")
    assert cli("insights", "rejected", "--json")[0]["text"] == BROAD
    assert cli("learn", "t.jsonl", *words, "--no-labels", "--json")["verify"]["candidates"] == 0


def test_a_deleted_task_leaves_no_text_in_the_evidence(learner):
    learner.learn(TICKETS, k=0, insight_model=writing(f"ADD: {NARROW}"))
    learner.trajectories.delete(*(trajectory.id for trajectory in learner.trajectories.select(task_id="d2")))
    evidence = learner.insights.overview()[0].evidence
    assert (evidence.fixed, len(evidence.fixed_tasks)) == (6, 5)
    assert not any(b"mirror arrived damaged" in path.read_bytes() for path in Path("store").glob("expel.db*"))


@pytest.mark.slow
@pytest.mark.parametrize("case", NOISE["CASES"].values())
def test_it_learns_a_true_rule_and_nothing_from_noise(case):
    """A few seeds only. scripts/noise.py measures the rates."""
    assert sum(NOISE["admits"](*case, seed, 60, small=True)[0] != case[0] for seed in range(5)) <= 1


@pytest.mark.slow
@pytest.mark.parametrize("seed", [4, 9, 15])
def test_a_true_rule_is_not_blamed_for_the_tasks_that_luck_broke(seed):
    admitted, runs = NOISE["admits"](True, "fresh", seed, 60, small=False)
    assert (admitted, runs <= 300) == (True, True)
