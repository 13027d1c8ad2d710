"""The insight list as a fold over its log. Model and person both write through here."""

from collections import OrderedDict
from collections.abc import Callable, Sequence
from functools import reduce

from expel.core.errors import InputError
from expel.core.insights import Insight, Operation, Revision
from expel.core.protocols import Log
from expel.insights.state import State
from expel.insights.votes import DUPLICATE

_REMEMBERED = 256
"""Versions, for the conversations that began under them."""
_STRIDE = 200
"""A state is kept for every so many versions, so that an old one is quickly folded again."""


class InsightLog:
    def __init__(self, stored: Log) -> None:
        self.stored = stored
        self._folded: tuple[State, list[Revision]] = (State(), [])
        self._recent: OrderedDict[int, State] = OrderedDict()
        self._milestones = {0: State()}

    def state(self) -> State:
        """As it stands now, with whatever other processes wrote."""
        state, last = self._folded
        revisions = self.stored.revisions(skip=state.version - len(last))
        if revisions[: len(last)] != last:  # It was folded inside a transaction that then failed.
            state, last, revisions = State(), [], self.stored.revisions()
            self._recent.clear()
        state = reduce(self._after, revisions[len(last) :], state)
        self._folded = (state, revisions[-1:])
        return self._remember(state)

    def current(self) -> list[Insight]:
        """The list in prompt order."""
        return list(self.state().insights)

    def at(self, version: int) -> State:
        """Version 0 is the empty list."""
        latest = self.state()
        if not 0 <= version <= latest.version:
            raise InputError(
                f"The list has no version {version}; the newest is {latest.version}. See `expel insights history`."
            )
        start = self._milestones[version - version % _STRIDE]
        return self._recent.get(version) or self._remember(
            reduce(State.after, self.stored.revisions(start.version, version - start.version), start)
        )

    def revise(self, decide: Callable[[State], Sequence[Operation]], **origin: object) -> Revision:
        """Logs one revision. Nobody else can write between the decision and the log.

        One that says nothing at all is not logged, and has the version at which the list stays.
        """
        with self.stored.transaction():
            state = self.state()
            operations = [one.replace(repeats=True) if one.rejected == DUPLICATE else one for one in decide(state)]
            revision = Revision.model_validate({"version": state.version + 1, "operations": operations, **origin})
            reorders = revision.order and revision.order != tuple(insight.id for insight in state.insights)
            if not (revision.operations or reorders or revision.undoes or revision.step):
                return revision.replace(version=state.version)
            self.stored.append(revision)
            if any(one.trigger for one in (*state.insights, *revision.operations)):
                self.stored.publish([insight for insight in self.state().served() if insight.trigger])
        return revision

    def _after(self, state: State, revision: Revision) -> State:
        if (state := state.after(revision)).version % _STRIDE == 0:
            self._milestones[state.version] = state
        return state

    def _remember(self, state: State) -> State:
        self._recent[state.version] = state
        if len(self._recent) > _REMEMBERED:
            self._recent.popitem(last=False)
        return state
