"""The evaluator that a store was last told to use, so that a plain command cannot undo a change of policy."""

import json
from contextlib import closing

from expel.core.errors import InputError
from expel.factories.stores import Store, store_of
from expel.journal.identity import name_of
from expel.settings import sources
from expel.settings.options import RECHECK, REGRADE, Options
from expel.settings.schema import Settings

_GRADING = {"pass_score", "tolerance", "rubric"}


def with_evaluator(settings: Settings, options: Options) -> Settings:
    """A command with these `options` that judges the store's tasks, and names no evaluator, takes the store's."""
    if settings.evaluators != ["auto"] or not ("redo" in options or options is REGRADE or options is RECHECK):
        return settings
    with closing(store_of(settings)) as store:
        kept = json.loads(store.evaluator.chosen)
    if own := kept.get("own"):
        raise InputError(
            f"This store's attempts are judged by your evaluator {own}. Give it again with --evaluator, or name "
            "another, such as --evaluator match, to judge them by that from now on."
        )
    given = {name for name in _GRADING if getattr(settings, name) != Settings.model_fields[name].default}
    return sources.override(settings, {name: value for name, value in kept.items() if name not in given})


def remember_evaluator(store: Store, settings: Settings) -> None:
    """Of a user's own only the name is kept, since no store may make us run code."""
    if own := next((one for one in settings.evaluators if callable(one) or ":" in one), None):
        store.evaluator.save(json.dumps({"own": own if isinstance(own, str) else name_of(own)}))
    elif settings.evaluators != ["auto"]:
        kept = settings.model_dump(include=_GRADING) | {
            "evaluator": ",".join("|".join(map(str, one)) for one in settings.evaluator)
        }
        store.evaluator.save(json.dumps(store.redact(kept)))
