"""Several evaluators as one. They run in order and stop once the verdict is known, so put the cheap ones first."""

from collections.abc import Sequence
from functools import partial

from expel.core.calling import call
from expel.core.protocols import Evaluator
from expel.core.records import Attempt, Task, Verdict
from expel.messages.coercion import as_verdict


async def _combined(evaluators: Sequence[Evaluator], task: Task, attempt: Attempt, *, one_is_enough: bool) -> Verdict:
    """Of those that ran, the lowest score counts if all must pass, and the highest if one is enough."""
    verdicts = []
    for evaluator in evaluators:
        verdicts.append(as_verdict(await call(evaluator, task, attempt)))
        if verdicts[-1].success == one_is_enough:
            break
    success = verdicts[-1].success
    return Verdict(
        success=success,
        score=(max if one_is_enough else min)(verdict.score for verdict in verdicts),
        feedback="\n".join(dict.fromkeys(v.feedback for v in verdicts if v.feedback and v.success == success)),
        judge=next((verdict.judge for verdict in verdicts if verdict.judge), None),
    )


async def with_pass_score(evaluator: Evaluator, pass_score: float, task: Task, attempt: Attempt) -> Verdict:
    return as_verdict(await call(evaluator, task, attempt), pass_score)


async def with_shared_pass_score(evaluator: Evaluator, pass_score: float, task: Task, attempt: Attempt) -> Verdict:
    """It may be meant for another evaluator, so it overrules no failed Verdict, and lets no other scale through."""
    result = await call(evaluator, task, attempt)
    if pass_score < 1:
        as_verdict(result)
    return result if isinstance(result, Verdict) and not result.success else as_verdict(result, pass_score)


def all_of(evaluators: Sequence[Evaluator]) -> Evaluator:
    return partial(_combined, evaluators, one_is_enough=False) if evaluators[1:] else evaluators[0]


def any_of(evaluators: Sequence[Evaluator]) -> Evaluator:
    return partial(_combined, evaluators, one_is_enough=True) if evaluators[1:] else evaluators[0]
