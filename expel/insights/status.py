"""What a person should know about the insights: their flags, their measured effects, and which are left out."""

from collections.abc import Iterable, Sequence
from typing import Self

from expel.core.guidance import within_budget
from expel.core.insights import Evidence, Insight, Mistakes, Revision, Verb
from expel.core.protocols import Pool, RunLog
from expel.core.records import Record
from expel.core.text import estimate_tokens, plural
from expel.insights.effects import Effect, stored_effects
from expel.insights.similarity import Relation, related_pairs
from expel.insights.state import State
from expel.insights.withdrawals import SUSPENDED, WITHDRAWN

_FLAGGED_AS = {"conflict": "likely conflict with", "duplicate": "likely duplicate of"}


class Flag(Record):
    """A likely conflict or duplicate. It lasts until either text changes or leaves, or a person dismisses it."""

    kind: Relation
    first: Insight
    second: Insight


class TaskRef(Record):
    trajectory: str
    id: str
    instruction: str


class EvidenceReport(Record):
    """The training tasks that an insight was tried on. They chose it, so this is no test result."""

    tried: int
    fixed: int
    broken: int
    fixed_tasks: tuple[TaskRef, ...]
    broken_tasks: tuple[TaskRef, ...]
    """Both without any that was deleted since."""
    mistakes: Mistakes | None = None

    @classmethod
    def of(cls, evidence: Evidence | None, pool: Pool) -> Self | None:
        def tasks(ids: Sequence[str]) -> list[TaskRef]:
            found = filter(None, map(pool.find, ids))
            return [TaskRef(trajectory=one.id, id=one.task.id, instruction=one.task.instruction) for one in found]

        if evidence is None:
            return None
        counts = {name: len(getattr(evidence, name)) for name in ("tried", "fixed", "broken")}
        return cls.model_validate(
            counts
            | {
                "fixed_tasks": tasks(evidence.fixed),
                "broken_tasks": tasks(evidence.broken),
                "mistakes": evidence.mistakes,
            }
        )

    def __str__(self) -> str:
        return f"fixed {self.fixed} and broke {self.broken} of {plural(self.tried, 'training task')}"


class RejectedCandidate(Record):
    """A change that the verified learner wrote and turned down."""

    version: int
    verb: Verb
    text: str
    reason: str
    evidence: EvidenceReport | None


class InsightStatus(Insight):
    evidence: EvidenceReport | None
    effect: Effect | None
    tokens: int
    """What it adds to a prompt."""
    left_out: bool
    """Whether the token budget keeps it out of prompts."""
    suspended: bool
    """Whether it is kept out of guidance until a person confirms it, because all its sources were withdrawn."""
    flags: tuple[str, ...]


def statuses(state: State, pool: Pool, runs: RunLog, insight_tokens: int) -> list[InsightStatus]:
    effects, left_out = stored_effects(runs, state.insights), {*within_budget(state.served(), insight_tokens).left_out}
    doubts = {WITHDRAWN: {*state.flagged, *state.suspended}, SUSPENDED: state.suspended}
    notes = {insight.id: [words for words, ids in doubts.items() if insight.id in ids] for insight in state.insights}
    for flag in flags(state):
        for one, other in ((flag.first, flag.second), (flag.second, flag.first)):
            notes[one.id].append(f"{_FLAGGED_AS[flag.kind]} {other.id}")
    return [
        InsightStatus(
            **dict(i),
            evidence=EvidenceReport.of(state.evidence(i), pool),
            effect=effects.get(i.id),
            tokens=estimate_tokens(i.text),
            left_out=i in left_out,
            suspended=i.id in state.suspended,
            flags=tuple(notes[i.id]),
        )
        for i in state.insights
    ]


def rejected_candidates(revisions: Iterable[Revision], pool: Pool) -> list[RejectedCandidate]:
    return [
        RejectedCandidate(
            version=r.version,
            verb=o.verb,
            text=o.described,
            reason=str(o.rejected),
            evidence=EvidenceReport.of(o.evidence, pool),
        )
        for r in revisions
        if r.tested
        for o in r.rejected
    ]


def flags(state: State) -> list[Flag]:
    """Conflicts come first. In each pair, so does the insight that stands higher in the list."""
    listed = state.insights
    found = [
        Flag(kind=kind, first=listed[first], second=listed[second])
        for first, second, kind in related_pairs(tuple(insight.text for insight in listed))
        if frozenset([listed[first].text, listed[second].text]) not in state.dismissed
        and listed[first].is_due_like(listed[second])
    ]
    return sorted(found, key=lambda flag: flag.kind)
