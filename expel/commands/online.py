"""Learning in the background, in a store and in each of its scopes, under one budget."""

import asyncio
from contextlib import closing
from dataclasses import replace
from functools import partial

from expel.commands import learn
from expel.commands.session import Session, open_session
from expel.core.calling import in_thread
from expel.core.reports import ExtractReport
from expel.factories.stores import scope_folders, store_of
from expel.insights.log import InsightLog
from expel.learners.online import OnlineLearner
from expel.learners.protocol import Learner

_POLL_SECONDS = 0.5


async def keep_learning(every: int, learner: Learner, session: Session) -> None:
    """Runs until cancelled. A scope is opened only after something was written to it."""
    own, extract = OnlineLearner(every), partial(learn.extract, learner, session)
    folders, stamps, learners = scope_folders(session.settings), dict[str, object](), dict[str, OnlineLearner]()
    while True:
        await own.learn_if_due(session.store.online, extract)
        now = {} if session.settings.scope else await in_thread(lambda: {s: folders.stamp(s) for s in folders.ids()})
        for scope, stamp in now.items():
            due = stamp != stamps.get(scope) or (scope in learners and learners[scope].retry_is_due)
            if due and (name := folders.name_of(scope)):
                await _learn_in(name, learners.setdefault(scope, OnlineLearner(every, name)), learner, session)
        stamps = now
        await asyncio.sleep(_POLL_SECONDS + len(now) / 500)


async def _learn_in(scope: str, online: OnlineLearner, learner: Learner, outer: Session) -> None:
    """The replies go to the scope's own journal."""
    settings = outer.settings.model_copy(update={"scope": scope})
    with closing(store_of(settings)) as store:

        async def extract() -> ExtractReport:
            session = open_session(store, InsightLog(store.log), settings, models=outer.models)
            async with session.factory.opened:
                return await learn.extract(learner, replace(session, progress=outer.progress))

        await online.learn_if_due(store.online, extract)
    await asyncio.sleep(0)
