"""The evaluator that the settings name."""

import logging
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial

from expel.core.calling import inline
from expel.core.errors import InputError
from expel.core.programs import Language
from expel.core.protocols import Evaluator
from expel.core.records import Task
from expel.core.text import digest
from expel.evaluators.combined import all_of, any_of, with_pass_score, with_shared_pass_score
from expel.evaluators.episodes import heuristics, reward
from expel.evaluators.exact import exact_match, hinges_on_punctuation
from expel.evaluators.f1 import f1
from expel.evaluators.fields import fields, fields_of
from expel.evaluators.judge import Judge
from expel.evaluators.match import match, same_set
from expel.evaluators.number import last_number, near, number
from expel.evaluators.unit_tests import unit_tests
from expel.factories.factory import Factory
from expel.factories.functions import resolve
from expel.factories.languages import LANGUAGES
from expel.factories.models import model_name
from expel.journal.identity import identity_of
from expel.pool.regrading import Grader
from expel.settings.schema import ACTORS, Part, Settings

log = logging.getLogger(__name__)

_HIDDEN_TEST_SECONDS = 10
_BUILT_IN: dict[Part, Callable[[Factory, Settings], Evaluator]] = {
    "match": lambda factory, settings: inline(match),
    "set": lambda factory, settings: inline(same_set),
    "exact": lambda factory, settings: inline(exact_match),
    "f1": lambda factory, settings: inline(f1, pass_score=settings.pass_score or 1),
    "fields": lambda factory, settings: inline(fields),
    "number": lambda factory, settings: inline(number, tolerance=settings.tolerance),
    "near": lambda factory, settings: inline(near),
    "tests": lambda factory, settings: partial(
        unit_tests, LANGUAGES[settings.language], factory.sandbox, settings.code_seconds or _HIDDEN_TEST_SECONDS
    ),
    "reward": lambda factory, settings: inline(reward, pass_score=settings.pass_score),
    "heuristics": lambda factory, settings: inline(
        heuristics, max_steps=settings.max_steps, max_repeats=settings.max_repeats
    ),
    "judge": lambda factory, settings: Judge(
        factory.model(settings.judge_model or settings.model, "The judge needs a model. Give --judge-model."),
        factory.prompts,
        settings.rubric,
    ),
}
_SHARES = ("f1", "fields", "set", "near")
"""Their score is a share of the right answer."""
_NEEDS: dict[Part, tuple[str, Callable[[str], object]]] = {
    **dict.fromkeys(("match", "set", "exact", "f1"), ("expected answer to match", bool)),
    **dict.fromkeys(("number", "near"), ("number in its expected answer", lambda text: last_number(text) is not None)),
    "fields": ("JSON object as its expected answer", fields_of),
}


def evaluator(
    factory: Factory, tasks: Sequence[Task], *, recorded: bool = False, for_a_person: bool = False
) -> Evaluator:
    settings = factory.settings

    def one(name: Part) -> Evaluator:
        name = settings.auto_evaluator(recorded=recorded) if name == "auto" else name
        _check(name, tasks, LANGUAGES[settings.language])
        if name in _SHARES and (settings.pass_score or 1) > 1:
            raise InputError(f"The score of {name} is at most 1, and so must --pass-score be.")
        if name == "reward" and settings.agent in ACTORS and not (settings.plays or recorded):
            raise InputError("The evaluator reward needs an --environment that gives one.")
        made = _BUILT_IN[name](factory, settings) if _is_ours(name) else _own(name)
        if settings.pass_score and _is_given_the_pass_score(name):
            shared = settings.evaluators[1:] and not _is_ours(name)
            return partial(with_shared_pass_score if shared else with_pass_score, made, settings.pass_score)
        return replace(made, for_a_person=for_a_person) if isinstance(made, Judge) else made

    return all_of([any_of(list(map(one, alternatives))) for alternatives in settings.evaluator])


def grader(settings: Settings) -> Grader:
    """Its identity differs whenever the evaluator does: by its name, its options, or a user's source."""
    parts = [
        [name if _is_ours(name) else identity_of(_own(name)) for name in group] for group in _without_auto(settings)
    ]
    judge = settings.judge_model or settings.model
    options = {
        "judge": [settings.rubric, identity_of(judge) if callable(judge) else model_name(judge or "", settings)],
        "number": settings.tolerance,
        "tests": settings.language,
        "heuristics": [settings.max_steps, settings.max_repeats],
        "f1": settings.pass_score or 1,
        "reward": [settings.pass_score, settings.environment if isinstance(settings.environment, str) else None],
    }
    names = [name for group in parts for name in group]
    pass_score = settings.pass_score if any(map(_is_given_the_pass_score, names)) else None
    return Grader(digest(parts, [options.get(str(name)) for name in names], pass_score), is_free(settings))


def is_free(settings: Settings) -> bool:
    """Whether a verdict comes from comparing two texts."""
    names = (name for group in _without_auto(settings) for name in group)
    return all(name in ("match", "set", "exact", "f1", "fields", "number", "near") for name in names)


def _without_auto(settings: Settings) -> list[list[Part]]:
    auto = settings.auto_evaluator(recorded=False)
    return [[auto if name == "auto" else name for name in group] for group in settings.evaluator]


def _is_ours(name: Part) -> bool:
    return isinstance(name, str) and name in _BUILT_IN


def _is_given_the_pass_score(name: Part) -> bool:
    """`f1` and `reward` apply it themselves, and our other evaluators have no score."""
    return name in ("fields", "set", "near") or not _is_ours(name)


def _own(name: Part) -> Evaluator:
    return resolve(name, "evaluator", ["task", "attempt"], list(map(str, _BUILT_IN)))


def _check(name: Part, tasks: Sequence[Task], language: Language) -> None:
    needs = _NEEDS | {"tests": (f"{language.name} in its expected answer that runs a test", language.can_fail)}
    if not (isinstance(name, str) and name in needs):
        return
    what, has = needs[name]
    for task in tasks:
        texts = task.answers if name == "fields" else ["\n".join(task.answers)]
        if not (texts and all(map(has, texts))):
            raise InputError(
                f"Task {task.id} ({task.instruction!r:.50}) has no {what}. "
                "Add one, pick its column with --expected-column, or give --evaluator judge or your own."
                + " If the tests are in another language, name it with --language."
                * (name == "tests")
            )
    risky = [answer for task in tasks if not task.choices for answer in task.answers if hinges_on_punctuation(answer)]
    if risky and name == "exact":
        log.warning("Exact match ignores punctuation, even in %r. The default, --evaluator match, does not.", risky[0])
