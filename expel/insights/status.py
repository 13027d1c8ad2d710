"""What a person should know about the insights: their flags, their measured effects, and which are left out."""

from collections.abc import Sequence
from typing import Self

from expel.core.guidance import within_budget
from expel.core.insights import WORDING, Evidence, Insight, Lesson, Mistakes, Verb
from expel.core.protocols import Pool, RunLog
from expel.core.records import Record, only_if_given
from expel.core.text import estimate_tokens, plural
from expel.insights.effects import Effect, stored_effects
from expel.insights.similarity import Relation, related_pairs
from expel.insights.state import State
from expel.insights.votes import duplicate_of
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
        def tasks(ids: Sequence[str]) -> tuple[TaskRef, ...]:
            found = filter(None, map(pool.find, ids))
            return tuple(TaskRef(trajectory=one.id, id=one.task.id, instruction=one.task.instruction) for one in found)

        if evidence is None:
            return None
        counts = {name: len(getattr(evidence, name)) for name in ("tried", "fixed", "broken")}
        fixed, broken = tasks(evidence.fixed), tasks(evidence.broken)
        return cls(**counts, fixed_tasks=fixed, broken_tasks=broken, mistakes=evidence.mistakes)

    def __str__(self) -> str:
        return f"fixed {self.fixed} and broke {self.broken} of {plural(self.tried, 'training task')}"


class EarlierEvidence(Lesson):
    """How an earlier wording of an insight did."""

    evidence: EvidenceReport


class RejectedCandidate(Record):
    """A change that the verified learner wrote and turned down."""

    version: int
    verb: Verb
    text: str
    reason: str
    evidence: EvidenceReport | None
    about: Insight | None = None
    """The insight on the list that it would change, or that already says the same."""
    repeats: bool = False
    admissible: bool = False
    """Whether it is a wording that `admit` can still take."""


class InsightStatus(Insight):
    evidence: EvidenceReport | None
    earlier: EarlierEvidence | None = only_if_given(None)
    """Only if the present wording has no evidence."""
    effect: Effect | None
    tokens: int
    """What it adds to a prompt."""
    left_out: bool
    """Whether the token budget keeps it out of prompts."""
    suspended: bool
    """Whether it is kept out of guidance until a person confirms it, because all its sources were withdrawn."""
    doubted: bool = only_if_given(False)
    """Whether any of its sources was withdrawn since a person last confirmed it."""
    flags: tuple[str, ...]


def statuses(
    state: State, pool: Pool, runs: RunLog, insight_tokens: int, only: Sequence[Insight] | None = None
) -> list[InsightStatus]:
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
            earlier=_earlier(i, state, pool),
            effect=effects.get(i.id),
            tokens=estimate_tokens(i.text),
            left_out=i in left_out,
            suspended=i.id in state.suspended,
            doubted=i.id in doubts[WITHDRAWN],
            flags=tuple(notes.get(i.id, ())),
        )
        for i in (state.insights if only is None else only)
    ]


def rejected_candidates(state: State, pool: Pool) -> list[RejectedCandidate]:
    return [
        RejectedCandidate(
            version=r.version,
            verb=o.verb,
            text=o.described,
            reason=str(o.rejected),
            evidence=EvidenceReport.of(o.evidence, pool),
            about=(about := state.find(o.insight or o.other) or duplicate_of(o, state.insights)),
            repeats=o.repeats,
            admissible=o.verb in WORDING
            and bool(o.text and (o.verb == "ADD" or about))
            and not duplicate_of(o, state.insights),
        )
        for r in state.turned_down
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


def _earlier(insight: Insight, state: State, pool: Pool) -> EarlierEvidence | None:
    tested = None if state.evidence(insight) else next(state.tested(insight.id), None)
    report = EvidenceReport.of(tested.evidence, pool) if tested else None
    return EarlierEvidence(**dict(tested.lesson), evidence=report) if tested and report else None
