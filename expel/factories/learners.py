"""The learner that the settings name."""

import inspect
from contextlib import closing
from typing import cast

from expel.core.errors import InputError, describe
from expel.factories.functions import load
from expel.factories.models import is_local
from expel.factories.stores import store_of
from expel.insights.votes import Voting
from expel.journal.identity import name_of
from expel.learners.protocol import Learner
from expel.settings.options import DOCTOR, Options, has_effect
from expel.settings.schema import LEARNERS, Settings


def learner_of(settings: Settings, *, has_tasks: bool = True) -> Learner:
    """Without training tasks nothing can be verified, so the paper's learner then reads the pool."""
    if settings.learner == "verified" and has_tasks:
        from expel.learners.verified.learner import VerifiedLearner

        return VerifiedLearner(settings)
    if settings.learner in (None, *LEARNERS):
        return paper_learner(settings)
    found = load(settings.learner, "learner", list(LEARNERS))
    try:
        made = cast(Learner, found() if inspect.isclass(found) else found)
    except Exception as error:
        raise InputError(f"Cannot make the learner {name_of(found)}. {describe(error)}") from error
    if not inspect.iscoroutinefunction(getattr(made, "learn", None)):
        raise InputError(f"The learner {name_of(found)} needs the method `async def learn(self, workspace)`.")
    return made


def paper_learner(settings: Settings) -> Learner:
    from expel.learners.paper.learner import PaperLearner

    local = is_local(settings.insight_model or settings.model)
    return PaperLearner(settings, fills_in=local if settings.writer == "auto" else settings.writer == "fill-in")


def learner_name(settings: Settings) -> str:
    """What a store remembers. Of a user's own that is only a name, since no store may make us run code."""
    learner = settings.learner or "paper"
    return learner if isinstance(learner, str) else name_of(learner)


def with_learner(settings: Settings, options: Options) -> Settings:
    """If a command with these `options` learns and no learner is named, it uses the one that the store last used."""
    if settings.learner or options is DOCTOR or not has_effect("learner", options, lambda: settings):
        return settings
    with closing(store_of(settings)) as store:
        if (chosen := store.learner.chosen) not in LEARNERS:
            raise InputError(
                f"This store learns with your learner {chosen}. Give it again, or another, with --learner."
            )
    return settings.model_copy(update={"learner": chosen})


def uses_labels(learner: object, settings: Settings) -> bool:
    return bool(getattr(learner, "labels", False)) if settings.labels is None else settings.labels


def voting(settings: Settings) -> Voting:
    return Voting(settings.insight_cap, settings.constant_downvote, settings.review)
