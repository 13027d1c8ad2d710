"""Repeats, scores, versions, folds, audits and validation. The agents are scripted, so these show mechanics."""

import random
import re
from collections import Counter
from itertools import combinations, groupby
from pathlib import Path

import pytest
from support.loopback import error, text_of
from support.scripted import LESSON, depot, parcels, role

from expel import Experience, InputError


def errands(count, start=0):
    return [{"id": f"e{n}", "instruction": f"Errand {n}", "expected": "yes"} for n in range(start, start + count)]


def number(task):
    return int(task.id[1:])


@pytest.mark.slow
def test_repeats_are_new_samples_and_the_task_stays_the_unit(experience, server):
    experience.insights.add(LESSON)
    server.script = lambda request: depot(request) if "books" in text_of(request) else "Finish[south]"
    result = experience.evaluate(parcels(4), repeats=30)
    assert (result.calls, result.tasks, result.arms["expel"].solved, result.arms["expel"].total) == (240, 4, 30, 120)
    assert (result.difference, result.verdict) == (0.25, "inconclusive"), "One task is one piece of evidence."
    assert experience.evaluate(parcels(4), repeats=31, reuse=True).calls == 8


def test_graded_scores_show_what_pass_or_fail_hides(experience):
    experience.insights.add("Try harder.")
    options = {
        "agent": lambda task, guidance: 0.2 + 0.3 * bool(guidance.insights) + number(task) / 100,
        "evaluator": lambda task, attempt: float(attempt.answer),
    }
    graded = experience.evaluate(errands(12), **options)
    assert (graded.metric, graded.verdict, graded.arms["expel"].solved) == ("score", "helps", 0)
    assert (graded.difference, graded.arms["none"].score) == pytest.approx((0.3, 0.255))
    assert experience.evaluate(errands(12), metric="success", **options).verdict == "inconclusive"


def test_fixed_and_broken_tasks_are_named_and_inconclusive_says_what_would_settle_it(experience):
    experience.insights.add("Shift.")
    result = experience.evaluate(
        errands(20), agent=lambda t, g: "yes" if number(t) in ({0, 1, 2} if str(g) else {3}) else ""
    )
    assert ([task.id for task in result.fixed], [task.id for task in result.broken]) == (["e0", "e1", "e2"], ["e3"])
    assert 150 <= result.tasks_needed <= 250
    assert f"About {result.tasks_needed} tasks would settle a difference of 10.0 points" in str(result)


def test_each_arm_has_its_tokens_and_cost(cli, jsonl):
    words = ["eval", jsonl("t.jsonl", parcels(3)), "--model", "m", "--price", "10/100"]
    usage = cli(*words, "--json")["arms"]["expel"]["usage"]
    assert (usage["prompt_tokens"], usage["cost"]) == (300, pytest.approx(0.006))
    assert re.search(r"expel .* 330 +\$0.0060", cli(*words))


def test_overlap_is_found_by_text_and_by_id(experience):
    experience.gather(errands(2), agent=lambda *_: "yes")
    twins = [{"id": "new", "instruction": " (errand) — 0?"}, {"id": "e1", "instruction": "Errand one"}, *errands(1, 5)]
    shown = {}
    result = experience.evaluate(
        twins,
        agent=lambda t, g: shown.update({t.id: {e.task.id for e in g.examples}}) or "",
        evaluator=lambda *_: 0,
        arms="expel",
    )
    assert (result.overlap, shown) == (2, {"new": {"e1"}, "e1": {"e0"}, "e5": {"e0", "e1"}})


@pytest.mark.parametrize(
    ("arms", "gate", "status"),
    [
        ("expel@1,expel", "hurts", 4),
        ("expel,expel@1", "inconclusive", 0),
        ("none,expel", "hurts", 0),
        ("none,expel", "inconclusive", 4),
    ],
)
def test_two_versions_compare_and_a_verdict_can_fail_a_job(cli, server, jsonl, arms, gate, status):
    server.script = depot
    cli("insights", "add", LESSON)
    cli("insights", "edit", "i1", "Parcels go anywhere.")
    result = cli(
        "eval", jsonl("t.jsonl", parcels(8)), "--model", "m", "--arms", arms, "--fail-on", gate, "--json", status=status
    )
    assert {name: arm["solved"] for name, arm in result["arms"].items()} == {a: 8 * ("@" in a) for a in arms.split(",")}


def test_an_old_version_is_not_paid_for_twice(experience):
    experience.insights.add(LESSON)
    experience.evaluate(parcels(3))
    experience.insights.add("Newer.")
    assert experience.evaluate(parcels(3), arms="expel@1,expel", reuse=True).calls == 3
    for arms in ("expel@9", "none@1", "expel@x"):
        with pytest.raises(InputError):
            experience.evaluate(parcels(3), arms=arms)


def tattler(request):
    """The writer's insights name the goods that it was shown, so a leak is visible in the actor's prompt."""
    if role(request) != "writer":
        return depot(request)
    goods = re.findall(r"Task: .* of (\w+) go", text_of(request))
    return f"ADD: Send north: {' '.join(sorted(set(goods)))}."


@pytest.mark.slow
def test_folds_keep_insights_and_examples_to_the_training_fold(experience, server):
    experience.insights.add("From the store's own list.")
    experience.record("Where does the parcel of anvils go?", "north", success=True)
    server.script = tattler
    tasks = [*parcels(9), {**parcels(1)[0], "id": "twin"}]
    result = experience.evaluate(tasks, folds=3, k=20)
    assert (result.complete, result.tasks, result.verdict, result.overlap) == (True, 9, "helps", 0)
    assert sorted(name for fold in result.folds for name in fold.tasks) == sorted(task["id"] for task in tasks)
    assert any({"p0", "twin"} <= set(fold.tasks) for fold in result.folds)

    goods = {task["id"]: task["instruction"].split()[-2] for task in tasks}
    guided = [r for r in server.requests if role(r) == "actor" and "Send north" in text_of(r)]
    assert len(guided) == 10
    for request in guided:
        *guidance, asked = (message["content"] for message in request["messages"])
        [fold] = [fold for fold in result.folds if any(f"of {goods[name]} go" in asked for name in fold.tasks)]
        mentioned = {good for good in [*goods.values(), "anvils", "own list"] if good in "\n".join(guidance)}
        assert mentioned == set(goods.values()) - {goods[name] for name in fold.tasks}
    assert (len(experience.insights), experience.status().trajectories, result.calls) == (1, 1, len(server.requests))
    assert not list(Path("store/folds").iterdir())


@pytest.mark.slow
def test_a_fold_that_fails_to_learn_holds_back_no_other(experience, server):
    def writer_fails(request):
        return (
            error(400, "Filtered.")
            if role(request) == "writer" and "of books" in text_of(request)
            else tattler(request)
        )

    server.script = writer_fails
    result = experience.evaluate(parcels(6), folds=2)
    [fold] = result.folds
    assert (result.complete, result.tasks, result.arms["expel"].solved, "p0" in fold.tasks) == (False, 3, 3, True)
    assert all(words in str(result) for words in ("Filtered.", "1 of 2 folds"))
    server.script, asked = tattler, len(server.requests)
    whole = experience.evaluate(parcels(6), folds=2)
    assert (whole.complete, whole.tasks, fold in whole.folds) == (True, 6, True)
    assert sum(role(request) == "actor" for request in server.requests[asked:]) == 3 * 2


@pytest.mark.slow
def test_folds_resume_without_paying_twice(server):
    server.script = tattler
    with Experience("whole", model="m", base_url=server.url) as experience:
        whole = experience.evaluate(parcels(6), folds=2)
        assert [experience.evaluate(parcels(6), folds=2, reuse=r).calls for r in (True, False)] == [0, whole.calls]
    with Experience("pieces", model="m", base_url=server.url) as experience:
        pieces = [experience.evaluate(parcels(6), folds=2, max_calls=7) for _ in range(-(-whole.calls // 7))]
    assert [piece.complete for piece in pieces] == [False] * (len(pieces) - 1) + [True]
    assert (sum(piece.calls for piece in pieces), pieces[-1].folds) == (whole.calls, whole.folds)


def swayed(task, guidance):
    """Right 55% of the time, 25 points more often with one insight and 25 less with another."""
    chance = 0.55 + 0.25 * ("Good" in str(guidance)) - 0.25 * ("Bad" in str(guidance))
    return "yes" if random.Random(f"{task.id} {guidance}").random() < chance else "no"


@pytest.fixture
def mixed(experience):
    experience.insights.apply("ADD: Good.\nADD: Bad.\nADD: Idle.\nADD: Moot.")
    return experience


def verdicts(experience):
    return {
        i.text: i.effect and ("stale" if i.effect.stale else i.effect.verdict) for i in experience.insights.overview()
    }


@pytest.mark.slow
def test_an_audit_finds_the_good_and_the_bad_and_goes_stale_with_the_text(mixed):
    result = mixed.audit(errands(100), agent=swayed, rollouts=800)
    assert verdicts(mixed) == {"Good.": "helps", "Bad.": "hurts", "Idle.": "inconclusive", "Moot.": "inconclusive"}
    for effect, truth in zip(result.insights, (0.25, -0.25, 0, 0), strict=True):
        assert effect.interval[0] < truth < effect.interval[1]
    assert (result.rollouts, result.tasks, mixed.status().trajectories) == (800, 100, 0)
    mixed.insights.upvote("i2")
    mixed.insights.edit("i1", "Fine.")
    assert (verdicts(mixed)["Fine."], verdicts(mixed)["Bad."]) == ("stale", "hurts")
    mixed.insights.undo()
    assert verdicts(mixed)["Good."] == "helps"


def test_each_subset_meets_its_complement_on_the_same_task(mixed):
    shown = []
    mixed.audit(
        errands(3),
        agent=lambda t, g: shown.append((t.id, [i.id for i in g.insights])) or "",
        rollouts=25,
        concurrency=1,
    )
    assert len(shown) == 24
    for task in {task for task, _ in shown}:
        subsets = Counter(frozenset(subset) for own, subset in shown if own == task)
        assert subsets == {frozenset({"i1", "i2", "i3", "i4"} - subset): count for subset, count in subsets.items()}
        for one, other in combinations(["i1", "i2", "i3", "i4"], 2):
            assert sum(count for subset, count in subsets.items() if {one, other} <= subset) == 2
    assert len(list(groupby(subset for _, subset in shown))) == len({tuple(subset) for _, subset in shown}) > 6


@pytest.mark.slow
def test_pruning_removes_for_good_but_spares_a_pin(mixed):
    mixed.insights.add("Bad too, but mine.", pinned=True)

    def agent(task, guidance):
        return "no" if any("Bad" in i.text and number(task) % 2 == i.pinned for i in guidance.insights) else "yes"

    result = mixed.audit(errands(40), agent=agent, rollouts=240, prune=True)
    assert (result.pruned, verdicts(mixed)["Bad too, but mine."]) == (("i2",), "hurts")
    assert mixed.insights.apply("ADD: Bad.").rejected
    assert "An audit pruned the list on 3 tasks" in str(mixed.evaluate(errands(6, 37), agent=agent))


@pytest.mark.slow
def test_an_unfinished_audit_prunes_nothing_stores_nothing_and_resumes(mixed, server, cli, jsonl):
    server.script = lambda request: f"Finish[{'no' if 'Bad.' in text_of(request) else 'yes'}]"
    words = [
        "insights",
        "audit",
        jsonl("t.jsonl", errands(20)),
        "--store",
        "store",
        "--model",
        "m",
        "--prune",
        "--json",
    ]
    first = cli(*words, "--rollouts", 100, "--max-calls", 81, status=3)
    assert (first["insights"][1]["verdict"], first["pruned"], set(verdicts(mixed).values())) == ("hurts", [], {None})
    second = cli(*words, "--rollouts", 100)
    assert (second["calls"], second["pruned"], second["insights"][1]["effect"]) == (19, ["i2"], -1)


@pytest.mark.slow
def test_an_audit_that_is_too_small_says_so(mixed):
    mixed.audit(errands(100), agent=swayed, rollouts=800)
    result = mixed.audit(errands(3), agent=swayed, rollouts=6)
    assert verdicts(mixed)["Bad."] == "hurts"
    assert {(effect.verdict, effect.interval) for effect in result.insights} == {("inconclusive", (-1, 1))}
    assert "Too few" in str(result)
    with pytest.raises(InputError, match="no insight to audit"):
        mixed.audit(errands(3), agent=swayed, insight_tokens=0)


def teaching(lesson):
    """The actor is right unless it is told to go astray."""

    def script(request):
        if role(request) == "writer":
            return f"ADD: {lesson}\nDOWNVOTE 1"
        return f"Finish[{'no' if 'astray' in text_of(request) else 'yes'}]"

    return script


@pytest.mark.parametrize(("lesson", "kept"), [("Go astray.", False), ("Harmless.", True)])
def test_validation_keeps_a_list_only_if_it_does_no_worse(experience, server, lesson, kept):
    experience.insights.add("Old.")
    before = list(experience.insights)
    server.script = teaching(lesson)
    report = experience.learn(errands(10), validate=True)
    assert (report.complete, report.gather.tasks, report.validation.tasks, report.validation.kept) == (True, 8, 2, kept)
    assert (list(experience.insights) == before) != kept
    assert "Verdict" not in str(report)
    experience.insights.rollback(report.validation.new_version)
    assert lesson in [insight.text for insight in experience.insights]


@pytest.mark.slow
def test_held_back_tasks_are_never_learned_from_or_reported_as_tests(experience, server):
    server.script = teaching("Harmless.")
    experience.learn(errands(10), validate=True)
    experience.learn(errands(12), validate=True, seed=5)
    learned = {trajectory.task.id for trajectory in experience.trajectories}
    held = [{**task, "id": f"renamed {task['id']}"} for task in errands(12) if task["id"] not in learned]
    assert len(held) == 3
    result = experience.evaluate([*held, *errands(4, 50)])
    assert (result.tasks, result.excluded) == (4, 3)
    assert experience.evaluate([*held, *errands(4, 50)], folds=2).tasks == 4
    with pytest.raises(InputError, match="has used every one"):
        experience.evaluate(held)


def test_an_interrupted_validation_still_compares_with_the_old_list_and_spares_a_persons_work(experience, server):
    experience.insights.add("Old.")
    server.script = teaching("Go astray.")
    first = experience.learn(errands(10), validate=True, max_calls=10)
    assert (first.extract.complete, first.complete, first.validation.kept) == (True, False, None)
    experience.insights.add("Mine.")
    experience.insights.upvote("i1")
    experience.insights.downvote("i2")
    assert experience.learn(errands(10), validate=True, reply_tokens=99).validation.kept is False
    assert {insight.text: insight.count for insight in experience.insights} == {"Old.": 3, "Mine.": 2}
    assert all(run.complete for run in experience.runs())


@pytest.mark.parametrize("options", [{"limit": 1}, {"review": True}, {"holdout": 1}])
def test_a_validation_that_cannot_work_is_refused_at_once(experience, options):
    with pytest.raises(InputError):
        experience.learn(errands(10), validate=True, **options)
    assert not Path("store").exists()


@pytest.mark.parametrize(
    ("words", "calls"),
    [
        ("eval --repeats 3", 90),
        ("insights audit --rollouts 50", 100),
        ("learn --validate --max-trials 1", 19),
        ("eval --folds 2 --max-trials 1", 58),
    ],
)
def test_dry_runs(cli, server, jsonl, words, calls):
    cli("insights", "add", "One.")
    estimate = cli(*words.split(), jsonl("t.jsonl", errands(10)), "--model", "m", "--dry-run", "--json")["estimate"]
    assert (estimate["calls"], server.requests) == (calls, [])


def test_copies_of_a_task_are_one_piece_of_evidence(experience, server):
    experience.insights.add(LESSON)
    server.script = depot
    result = experience.evaluate([{**parcels(1)[0], "id": f"copy{n}"} for n in range(8)])
    assert (result.tasks, result.verdict, result.fixed[0].answers) == (1, "inconclusive", ("south", "north"))


def test_a_gate_on_one_arm_cannot_pass(cli, jsonl):
    cli("eval", jsonl("t.jsonl", parcels(2)), "--model", "m", "--arms", "expel", "--fail-on", "hurts", status=4)
