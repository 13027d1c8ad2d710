from math import comb

import pytest
from support.loopback import Raw, error, text_of
from support.scripted import LESSON, depot, parcels

from expel import ExpelError, Experience
from expel.evidence import paired


def test_the_interval_matches_a_published_implementation():
    """The figures are those of R's exact2x2::mcnemarExactDP(x = 1, m = 14, n = 30)."""
    assert paired.interval(1, 13, 30) == pytest.approx((-0.60803, -0.13129), abs=1e-4)


@pytest.mark.parametrize(
    ("fixed", "broken", "p"), [(6, 0, 2 / 64), (5, 0, 2 / 32), (1, 9, 22 / 1024), (4, 4, 1), (0, 0, 1)]
)
def test_the_exact_test(fixed, broken, p):
    assert paired.p_value(fixed, broken) == pytest.approx(p)


@pytest.mark.slow
def test_the_interval_covers_the_truth_and_agrees_with_the_verdict():
    total = 12
    intervals = {(f, b): paired.interval(f, b, total) for f in range(total + 1) for b in range(total + 1 - f)}
    for (fixed, broken), (low, high) in intervals.items():
        assert low <= (fixed - broken) / total <= high
        same = total - fixed - broken
        found = paired.contrast([0] * fixed + [1] * broken + [0] * same, [1] * fixed + [0] * (broken + same))
        assert found.finding == ("helps" if low > 0 else "hurts" if high < 0 else "inconclusive")
    for fix, harm in [(0.2, 0.2), (0.35, 0.15), (0.6, 0.0), (0.05, 0.5), (0.5, 0.45)]:
        coverage = sum(
            comb(total, f) * comb(total - f, b) * fix**f * harm**b * (1 - fix - harm) ** (total - f - b)
            for (f, b), (low, high) in intervals.items()
            if low <= fix - harm <= high
        )
        assert coverage >= 0.95


def test_harm_is_reported_as_harm(experience):
    experience.insights.add("Mislead.")
    comparison = experience.evaluate(parcels(8), agent=lambda _, guidance: "south" if guidance.insights else "north")
    assert (comparison.verdict, comparison.difference, comparison.arms["expel"].broken) == ("hurts", -1, 8)
    assert "-100.0 points" in str(comparison)


def test_nothing_joins_the_pool_and_nothing_is_retried(experience, server):
    server.script = depot
    comparison = experience.evaluate(parcels(3))
    status = experience.status()
    assert (comparison.calls, status.tasks, status.trajectories, status.pending_batches) == (6, 0, 0, 0)
    assert "no guidance to give" in str(comparison)


def test_overlap_is_reported_and_a_task_never_sees_its_own_solution(experience, server):
    experience.record("where does the parcel of BOOKS go?", "north", success=True)
    server.script = depot
    comparison = experience.evaluate(parcels(2), arms="retrieval,random")
    assert (comparison.overlap, [arm.solved for arm in comparison.arms.values()]) == (1, [1, 1])


def test_the_random_arm_draws_from_the_whole_pool_by_seed(experience, server):
    for number in range(40):
        experience.record(f"Errand {number}.", "done", success=True)
    drawn = []
    for seed in (0, 0, 1):
        shown = []
        experience.evaluate(
            parcels(12), agent=lambda _, g, shown=shown: shown.append(g.examples[0].id) or "", arms="random", seed=seed
        )
        drawn.append(sorted(shown))
    assert drawn[0] == drawn[1] != drawn[2]
    assert len(set(drawn[0])) > 6


def test_the_list_is_frozen(experience, server):
    def meddler(request):
        if not len(experience.insights):
            experience.insights.add(LESSON)
        return "south"

    server.script = meddler
    experience.evaluate(parcels(3), concurrency=1)
    assert len(experience.insights) == 1
    assert not any(LESSON in text_of(request) for request in server.requests)


def test_an_outage_drops_its_task_from_every_arm_until_it_is_done(experience):
    experience.insights.add(LESSON)
    calls, broken = [], {"p1"}

    def agent(task, guidance):
        calls.append(task.id)
        if task.id in broken:
            raise TimeoutError("Too slow.")
        return "north"

    first = experience.evaluate(parcels(4), agent=agent)
    assert [(arm.solved, arm.total) for arm in first.arms.values()] == [(3, 3), (3, 3)]
    assert (first.complete, {one.id for one in first.problems}) == (False, {"p1 (none)", "p1 (expel)"})
    broken.clear()
    assert experience.evaluate(parcels(4), agent=agent).arms["expel"].total == 4
    assert len(calls) == 10

    experience.evaluate(parcels(4), agent=agent)
    assert len(calls) == 18, "A complete run is not replayed: the agent may have changed."


def test_a_finished_evaluation_measures_again_unless_reuse_is_asked_for(experience):
    runs = [{}, {}, {"reuse": True}, {"reuse": True, "seed": 1}]
    assert [experience.evaluate(parcels(3), **options).calls for options in runs] == [6, 6, 0, 6]
    experience.insights.add(LESSON)
    reused = experience.evaluate(parcels(3), reuse=True)
    assert (reused.calls, "no cost: 3 attempts" in str(reused)) == (3, True)


def test_a_budget_of_nothing_gives_an_empty_comparison(experience):
    comparison = experience.evaluate(parcels(3), max_calls=0)
    assert (comparison.verdict, comparison.interval, comparison.complete) == ("inconclusive", (-1, 1), False)


@pytest.mark.slow
def test_an_embedder_that_fails_midway_keeps_the_attempts_made(server):
    def embedding_or_chat(request):
        if "input" not in request:
            return "north"
        if broken and any("number 200" in text for text in request["input"]):
            return error(401)
        return Raw({"data": [{"index": n, "embedding": [1, len(text)]} for n, text in enumerate(request["input"])]})

    server.script, broken = embedding_or_chat, True
    tasks = [{"instruction": f"Where does number {n} go?", "expected": "north"} for n in range(201)]
    with Experience("store", model="m", base_url=server.url, embedder="openai:e", arms="expel") as experience:
        experience.record("Where do lamps go?", "north", success=True)
        with pytest.raises(ExpelError, match="The embedder openai:e failed"):
            experience.evaluate(tasks)
        paid, broken = experience.status().usage.calls, False
        result = experience.evaluate(tasks)
    assert (paid > 0, paid + result.calls, result.arms["expel"].solved) == (True, 201, 201)
