"""The audit: each task is tried with a random half of the insights, and again with the other half."""

import random
from collections.abc import Callable, Iterator, Sequence
from itertools import cycle, islice

from expel.core import metrics
from expel.core.insights import Insight
from expel.core.metrics import Metric
from expel.evidence import paired, regression
from expel.evidence.paired import Contrast
from expel.evidence.rollouts import Results, Rollout
from expel.guidance.selection import suited
from expel.insights.effects import Effect

_Pair = tuple[Rollout, Rollout]
_SWAPS = ((0, 0, 0, 0), (0, 1, 0, 1), (0, 1, 1, 0), (0, 0, 1, 1))
"""A Hadamard matrix: over four pairs, any two rows agree as often as they differ."""


def coin_flips(insight_ids: Sequence[str], *draw: object) -> set[str]:
    """Each insight's coin is its own, so a longer audit deals its first pairs as a shorter one did."""
    return {insight_id for insight_id in insight_ids if random.Random(f"{draw} {insight_id}").random() < 0.5}


def first_half(by_fit: Sequence[str], seed: int, task_key: str, turn: int) -> set[str]:
    """The insights in the first rollout of a task's pair number `turn`. The one that fits the task best comes first.

    That one is the likeliest to decide the task, which would blur the effects of all the others. So a task's later
    pairs set it against each of them equally often, and it cancels out. Every insight still has a fair coin.
    """
    step = turn % len(_SWAPS)
    swapped = {one for one, swaps in zip(by_fit[1:], cycle(_SWAPS[1:])) if swaps[step]}
    return coin_flips(by_fit, seed, task_key, turn - step) ^ swapped


def paired_halves(guided: Sequence[tuple[Rollout, Sequence[str]]], count: int, seed: int) -> Iterator[_Pair]:
    """Each task comes with the ids by fit."""
    for number, (whole, by_fit) in enumerate(islice(cycle(guided), count)):
        turn = number // len(guided)
        yield _pair(whole, first_half(by_fit, seed, whole.task.key, turn), turn)


def in_cache_order(pairs: Sequence[_Pair]) -> list[Rollout]:
    """Rollouts with the same insights follow each other, so that a server can reuse the start of the prompt."""
    alike: dict[frozenset[tuple[Insight, ...]], list[Rollout]] = {}
    for pair in pairs:
        alike.setdefault(frozenset(rollout.guidance.insights for rollout in pair), []).extend(pair)
    return [
        rollout
        for group in alike.values()
        for rollout in sorted(group, key=lambda one: one.guidance.insights != group[0].guidance.insights)
    ]


def _pair(whole: Rollout, first: set[str], turn: int) -> _Pair:
    def half(number: int) -> Rollout:
        shown = [insight for insight in whole.guidance.insights if (insight.id in first) != number]
        withheld = [insight for insight in whole.guidance.insights if (insight.id in first) == number]
        guidance = whole.guidance.replace(insights=[*suited(shown, whole.task)], triggered=(), left_out=withheld)
        return Rollout(whole.task, "audit", (turn, number), guidance.placed(whole.task.instruction))

    return half(0), half(1)


def measure_effects(
    insights: Sequence[Insight], pairs: Sequence[_Pair], results: Results, metric: Metric, run_id: int
) -> tuple[tuple[Effect, ...], list[str]]:
    scores = {rollout: metrics.measure(trial, metric) for rollout, trial in results.trials.items()}
    span = paired.scale(list(scores.values()))
    whole = [pair for pair in pairs if all(rollout in scores for rollout in pair)]
    open_ended = [pair for pair in pairs if len(results.pending.intersection(pair)) == 1]
    low = min([0, *scores.values()])

    def fit(chosen: Sequence[_Pair], score: Callable[[Rollout], float]) -> list[Contrast] | None:
        return regression.effects(
            [[insight not in first.guidance.left_out for insight in insights] for first, _ in chosen],
            [score(first) - score(second) for first, second in chosen],
            [first.task.substance for first, _ in chosen],
            span,
        )

    def cautious(index: int, seen: Contrast) -> Contrast:
        """Tests a verdict once more, with every pending attempt going against it."""

        def score(rollout: Rollout) -> float:
            shown = insights[index] not in rollout.guidance.left_out
            return scores.get(rollout, low + span * (shown == (seen.finding == "hurts")))

        against = open_ended and seen.finding != "inconclusive" and fit([*whole, *open_ended], score)
        return paired.despite_errors(seen, against[index]) if against else seen

    fitted = [cautious(*numbered) for numbered in enumerate(fit(whole, scores.__getitem__) or ())]
    contrasts = fitted or [Contrast(difference=0, interval=(-span, span), p_value=1)] * len(insights)
    effects = tuple(
        Effect(
            id=insight.id,
            text=insight.described,
            effect=contrast.difference,
            interval=contrast.interval,
            p_value=contrast.p_value,
            verdict=contrast.finding,
            metric=metric,
            run=run_id,
        )
        for insight, contrast in zip(insights, contrasts, strict=True)
    )
    return effects, [] if fitted else ["Too few rollouts or tasks to tell the insights apart."]
