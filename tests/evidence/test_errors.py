"""Errors that follow the guidance count against it, and an outage decides nothing. The agents are scripted."""

import pytest
from support.loopback import error, text_of

from expel import Verdict

ERRANDS = [{"id": f"e{n}", "instruction": f"Errand {n}", "expected": "yes"} for n in range(60)]


def agent_that(unguided, guided):
    """Each takes the task's number, and gives whether it is solved, or None for an error."""

    def agent(task, guidance):
        if (solved := (guided if "Risky" in str(guidance) else unguided)(int(task.id[1:]))) is None:
            raise ValueError("Crashed.")
        return "yes" if solved else "no"

    return agent


CRASHING = agent_that(lambda n: n >= 10, lambda n: n < 20 or None)


def writer(messages):
    return "ADD: Risky shortcuts save time."


@pytest.fixture
def risky(experience):
    experience.insights.add("Risky.")
    return experience


@pytest.mark.slow
@pytest.mark.parametrize("metric", ["success", "score"])
def test_guidance_that_makes_the_agent_raise_hurts(risky, metric):
    result = risky.evaluate(ERRANDS, agent=CRASHING, metric=metric)
    assert [(arm.solved, arm.total, arm.errors) for arm in result.arms.values()] == [(50, 60, 0), (20, 60, 40)]
    assert (result.verdict, result.difference, result.complete, len(result.broken)) == ("hurts", -0.5, False, 40)
    assert "Crashed." in str(result)


@pytest.mark.slow
def test_a_mended_agent_makes_only_the_attempts_that_raised(risky):
    mended, made = [], []
    agent = agent_that(lambda n: made.append(n) or True, lambda n: made.append(n) or n < 50 or bool(mended) or None)
    assert risky.evaluate(ERRANDS, agent=agent).verdict == "hurts"
    mended.append(made.clear())
    result = risky.evaluate(ERRANDS, agent=agent)
    assert (result.complete, result.difference, sorted(made)) == (True, 0, [*range(50, 60)])
    assert all(one.trajectory.success for one in risky.attempts(risky.runs()[0].id))


def test_a_server_that_refuses_the_guided_prompts_counts_against_them(risky, server):
    server.script = lambda request: error(400, "Filtered.") if "Risky" in text_of(request) else "yes"
    assert risky.evaluate(ERRANDS[:8]).verdict == "hurts"


@pytest.mark.slow
def test_an_error_is_never_better_than_a_negative_score(risky):
    result = risky.evaluate(ERRANDS, agent=CRASHING, evaluator=lambda t, a: Verdict(success=False, score=-5))
    assert (result.arms["expel"].score, result.verdict) == (-5, "inconclusive")


@pytest.mark.slow
def test_no_verdict_stands_that_errors_without_guidance_could_overturn(risky):
    for guided, seen in ((lambda n: n >= 10, -0.5), (lambda n: True, 0)):
        result = risky.evaluate(ERRANDS, agent=agent_that(lambda n: n < 20 or None, guided), seed=int(2 * seen) + 1)
        assert (result.tasks, result.difference, result.verdict) == (20, seen, "inconclusive")
        assert result.interval[0] < 0 < result.interval[1]


@pytest.mark.slow
def test_a_verdict_stands_if_the_errors_could_not_overturn_it(risky):
    result = risky.evaluate(ERRANDS, agent=agent_that(lambda n: n >= 30 if n else None, lambda n: True))
    assert (result.tasks, result.verdict) == (59, "helps")


def test_an_outage_in_both_arms_is_no_failed_task(risky):
    agent = agent_that(lambda n: False if n < 20 else None, lambda n: n < 20 or None)
    result = risky.evaluate(ERRANDS, agent=agent)
    assert (result.tasks, result.arms["expel"].errors, result.verdict, result.complete) == (20, 0, "helps", False)


@pytest.mark.parametrize(("lasts", "tasks", "complete"), [(30, 30, True), (1000, 0, False)])
def test_an_outage_during_one_arms_turn_is_not_held_against_it(risky, lasts, tasks, complete):
    calls = []

    def up(number):
        calls.append(number)
        return not 30 < len(calls) <= 30 + lasts or None

    result = risky.evaluate(ERRANDS[:30], agent=agent_that(up, up), concurrency=1)
    assert (result.verdict, result.broken, result.tasks, result.complete) == ("inconclusive", (), tasks, complete)


@pytest.mark.slow
def test_folds_count_them(experience):
    result = experience.evaluate(ERRANDS, folds=2, agent=CRASHING, insight_model=writer, max_trials=1)
    assert (result.verdict, result.difference) == ("hurts", -0.5)


def test_validation_restores_the_list_that_did_not_make_the_agent_raise(experience):
    agent = agent_that(lambda n: True, lambda n: None)
    report = experience.learn(ERRANDS[:10], validate=True, agent=agent, insight_model=writer, max_trials=1)
    assert (report.validation.kept, report.complete, list(experience.insights)) == (False, True, [])


@pytest.mark.slow
def test_an_audit_prunes_the_insight_that_makes_the_agent_raise(risky):
    risky.insights.add("Idle.")
    result = risky.audit(ERRANDS, agent=CRASHING, rollouts=120, prune=True)
    assert ([effect.verdict for effect in result.insights], result.pruned) == (["hurts", "inconclusive"], ("i1",))


@pytest.mark.slow
def test_an_audit_gives_no_verdict_that_pending_attempts_could_overturn(risky):
    result = risky.audit(ERRANDS, agent=agent_that(lambda n: n < 20 or None, lambda n: n >= 10), rollouts=120)
    assert [(effect.effect, effect.verdict) for effect in result.insights] == [(-0.5, "inconclusive")]


@pytest.mark.slow
@pytest.mark.parametrize(("raising", "admitted"), [(12, 0), (0, 1)])
def test_a_rule_that_fixes_4_tasks_and_makes_the_agent_raise_on_12_is_rejected(experience, raising, admitted):
    agent = agent_that(lambda n: n >= 4, lambda n: not 4 <= n < 4 + raising or None)
    report = experience.learn(ERRANDS[:20], learner="verified", agent=agent, insight_model=writer)
    assert (report.complete, report.verify.admitted, len(experience.insights)) == (True, admitted, admitted)


@pytest.mark.slow
def test_no_rule_is_written_from_an_error(risky):
    asked = []
    agent = agent_that(lambda n: True, lambda n: n > 5 or None)
    risky.learn(ERRANDS[:20], learner="verified", agent=agent, insight_model=lambda m: asked.append(m) or "NONE")
    assert asked == []
