"""A user's learner gets resuming, budgets, history, review, folds and background learning from its workspace."""

import runpy
import time

import httpx2
import pytest
from support.files import ROOT

from expel import Experience, InputError

FILE = ROOT / "examples/own_learner.py"
EXAMPLE = runpy.run_path(str(FILE))
TASKS = EXAMPLE["tickets"]("is wrong", "never came")


@pytest.fixture
def store():
    options = {"agent": EXAMPLE["agent"], "model": EXAMPLE["model"], "max_trials": 1}
    with Experience("store", learner=f"{FILE}:FixEachFailure", **options) as experience:
        yield experience


class Voter:
    """Its prompts hold the list, and its votes would count twice if a step were logged again."""

    async def learn(self, workspace):
        for trajectory in workspace.unread():
            listed = [insight.count for insight in workspace.insights]
            workspace.apply(await workspace.ask(f"{listed} {trajectory.task.instruction}"), [trajectory])


def voting(asked):
    return lambda messages: (
        asked.append(text := messages[0]["content"]) or ("UPVOTE 1" if text[1] != "]" else "ADD: Be brief.")
    )


def test_the_example_learns_and_is_short(capsys):
    runpy.run_path(str(FILE), run_name="__main__")
    assert "Verdict: helps" in capsys.readouterr().out
    assert len(FILE.read_text(encoding="utf-8").splitlines()) < 60


def test_a_stopped_learner_is_replayed_without_paying_or_voting_twice(store):
    asked = []
    options = {"learner": Voter(), "insight_model": voting(asked), "max_calls": 2, "concurrency": 1}
    reports = [store.learn(TASKS, **options) for _ in range(6)]
    assert [report.complete for report in reports] == [False] * 5 + [True]
    assert (len(asked), [insight.count for insight in store.insights], reports[-1].extract.applied) == (6, [7], 6)


@pytest.mark.slow
def test_its_changes_wait_for_review_and_its_run_has_a_page(store, serve):
    assert (store.learn(TASKS, review=True).extract.held, len(store.insights)) == (3, 0)
    page = httpx2.get(f"{serve()}/runs/{store.runs()[0].id}", trust_env=False)
    assert (page.status_code, "3 held for review" in page.text) == (200, True)


@pytest.mark.slow
def test_cross_validation_uses_it(store):
    result = store.evaluate(
        EXAMPLE["tickets"]("is wrong", "is late", "is gone", "is odd"), folds=4, arms="none,insights"
    )
    assert [arm.solved for arm in result.arms.values()] == [0, 12]


def test_background_learning_uses_it(store):
    store.record("My invoice is wrong.", "billing", success=True)
    store.learn_in_background(1, learner=Voter(), insight_model=voting([]))
    deadline = time.monotonic() + 30
    while not len(store.insights) and time.monotonic() < deadline:
        time.sleep(0.02)
    assert [insight.text for insight in store.insights] == ["Be brief."]


def test_a_store_asks_for_it_again_and_a_wrong_one_is_refused(store):
    store.learn(TASKS)
    with Experience("store", agent=EXAMPLE["agent"], model=EXAMPLE["model"]) as plain:
        with pytest.raises(InputError, match="FixEachFailure"):
            plain.learn(TASKS)
        with pytest.raises(InputError, match="async def learn"):
            plain.learn(TASKS, learner=object())
        with pytest.raises(InputError, match="There is no learner 'verifed'"):
            plain.learn(TASKS, learner="verifed")
    with pytest.raises(InputError, match="cannot be estimated"):
        store.estimate("learn", TASKS)
