import runpy

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import stats
from support.files import ROOT

from expel.evidence import paired, regression
from expel.evidence.audit import first_half

SIMULATION = runpy.run_path(str(ROOT / "scripts" / "error_rates.py"))


def verdict_rate(tasks, fixed, broken):
    """Exactly, over every count of fixed and broken tasks."""
    counts = [(f, b) for f in range(tasks + 1) for b in range(tasks + 1 - f) if paired.p_value(f, b) < paired.ALPHA]
    return (
        stats.multinomial(tasks, [fixed, broken, 1 - fixed - broken])
        .pmf([(f, b, tasks - f - b) for f, b in counts])
        .sum()
    )


def test_the_error_rate_and_the_power_of_a_comparison():
    assert max(verdict_rate(100, share, share) for share in (0.05, 0.25, 0.45)) <= 0.05
    assert verdict_rate(100, 0.5 * 0.7, 0.5 * 0.3) >= 0.78


def test_the_tasks_that_would_settle_it_do():
    needed, difference = paired.tasks_needed([0] * 7 + [1] * 3 + [0] * 20, [1] * 7 + [0] * 3 + [0] * 20)
    assert difference == pytest.approx(4 / 30)
    assert 0.8 <= verdict_rate(needed, 7 / 30, 3 / 30) <= 0.9


@pytest.mark.slow
def test_the_error_rate_and_the_power_of_an_audit():
    random = np.random.default_rng(0)

    def audit(tasks, rollouts, harm):
        return SIMULATION["audit"](random, SIMULATION["noisy_agent"](random, tasks, harm), tasks, rollouts, first_half)

    assert np.mean([audit(200, 1200, 0.25)[0] == "hurts" for _ in range(40)]) >= 0.9
    assert np.mean([set(audit(20, 200, 0)) != {"inconclusive"} for _ in range(200)]) <= 0.06


def test_on_many_graded_tasks_the_interval_is_students():
    before, after = np.random.default_rng(0).random((2, 2000))
    expected = stats.ttest_rel(after, before).confidence_interval()
    assert paired.contrast(before.tolist(), after.tolist()).interval == pytest.approx(expected, abs=1e-4)


@pytest.mark.parametrize(("tasks", "finding"), [(1, "inconclusive"), (5, "inconclusive"), (6, "helps")])
def test_a_few_tasks_that_agree_are_no_proof(tasks, finding):
    assert paired.contrast([0.2] * tasks, [0.7] * tasks).finding == finding


def agrees(result):
    low, high = result.interval
    sign = "helps" if low > 0 else "hurts" if high < 0 else "inconclusive"
    return low - 1e-9 <= result.difference <= high + 1e-9 and result.finding == sign


scores = st.sampled_from([0, 0.25, 0.3, 1, 7])


@settings(max_examples=60)
@given(st.lists(st.tuples(scores, scores), min_size=1, max_size=14))
def test_a_graded_interval_agrees_with_its_verdict(pairs):
    assert agrees(paired.contrast(*zip(*pairs, strict=True)))


@pytest.mark.slow
@given(st.integers(0, 10**6), st.integers(1, 5), st.floats(0, 1))
def test_an_audits_intervals_agree_with_its_verdicts(seed, insights, noise):
    random = np.random.default_rng(seed)
    shown = random.random((60, insights)) < 0.5
    changes = np.where(shown, 1, -1) @ random.choice([-0.1, 0, 0.2], insights) + random.normal(0, noise, 60)
    assert all(map(agrees, regression.effects(shown.tolist(), changes.tolist(), [n % 20 for n in range(60)], span=9)))


def test_an_audit_counts_tasks_not_rollouts():
    """An insight fixes one task of ten, every time. No number of rollouts makes that hold for tasks in general."""
    shown = np.random.default_rng(0).random((2000, 1)) < 0.5
    tasks = np.arange(2000) % 10
    [effect] = regression.effects(
        shown.tolist(), (np.where(shown[:, 0], 1, -1) * (tasks == 0)).tolist(), tasks.tolist(), 1
    )
    assert (effect.difference, effect.finding) == (pytest.approx(0.1), "inconclusive")
