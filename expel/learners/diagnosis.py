"""The recurring causes of failures, found with no agent: the writer names causes, and then checks each failure."""

import random
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from math import ceil

from pydantic import computed_field

from expel.core.chat import dialogue
from expel.core.errors import CutOff, ModelError, Stop, TooLong
from expel.core.insights import WORDING, Lesson
from expel.core.records import Record, Text, Trajectory
from expel.core.reports import Derived, Problem, Report
from expel.core.text import canonical, one_line, plural
from expel.insights.proposals import declines, is_fragment, is_placeholder, parse
from expel.insights.similarity import same
from expel.insights.votes import lesson_of
from expel.learners.cases import cases
from expel.learners.causes import CASE_TOKENS, SUCCESSES, Analyst, Cause
from expel.learners.estimates import of_budget
from expel.messages.replies import without_reasoning
from expel.messages.transcripts import BRIEFING_TOKENS, READ_TOKENS
from expel.runners.concurrent import Runner

_ROUNDS, _TRIES, _HALVINGS, _CHECKED_AT_ONCE, _SMALL_BATCH, _EXAMPLES = 4, 3, 5, 12, 4, 3
_LINE = re.compile(r"(?im)^\W*failure (\d{1,9})\W*(.*?)[\s*]*\bcause\W+(\d{1,9}|none)\W*$")
_BARE = re.compile(r"(?i)\W*(?:(?:answer|cause)\W+)?(\d{1,9}|none)\W*")
_UNUSABLE = "No reply of the insight model was usable. Give a stronger --insight-model, or a new --seed to ask again."


class Finding(Record):
    """One failure, and what the check saw in it."""

    trajectory: str
    task_id: Text
    reason: Text = ""

    def __str__(self) -> str:
        return f"{self.trajectory[:8]} (task {self.task_id}) {self.reason}".rstrip()


class RecurringCause(Derived):
    cause: Text
    fixes: tuple[Lesson, ...]
    """Untested. There are several if the cause calls for a word at several moments."""
    findings: tuple[Finding, ...] = ()

    @computed_field  # type: ignore[prop-decorator]
    @property
    def count(self) -> int:
        return len(self.findings)

    @computed_field  # type: ignore[prop-decorator]
    @property
    def trajectories(self) -> list[str]:
        return [finding.trajectory for finding in self.findings]

    @computed_field  # type: ignore[prop-decorator]
    @property
    def insight(self) -> Text:
        return self.fixes[0].text

    def __str__(self) -> str:
        tasks = {finding.task_id: finding for finding in self.findings}
        lines = [f"{self.cause} ({plural(self.count, 'failure')} in {plural(len(tasks), 'task')})"]
        lines += [f"Fix: {fix.described}" for fix in self.fixes if fix.described != self.cause]
        return "\n   ".join([*lines, *(f"- {finding}" for finding in list(tasks.values())[:_EXAMPLES])])


class Diagnosis(Report):
    """Each failure counts once, under the cause that explains it best."""

    failures: int = 0
    explained: int = 0
    causes: tuple[RecurringCause, ...] = ()
    """The commonest first."""
    unexplained: tuple[Finding, ...] = ()
    unchecked: int = 0
    """Those of the unexplained on which the insight model gave no usable reply."""
    successes: tuple[str, ...] = ()
    """Ids of those that could be shown beside the failures."""
    held: int | None = None
    """How many fixes were sent to review, if that was asked for."""

    def conclusion(self) -> str:
        if not self.failures:
            return "There is no failure to diagnose."
        found = f"{plural(len(self.causes), 'recurring cause')} for {self.explained:,} of {self.failures:,} failures"
        unchecked = f", {self.unchecked:,} of them not checked" * bool(self.unchecked)
        return f"Found {found}. Unexplained: {len(self.unexplained):,}{unchecked}."

    def __str__(self) -> str:
        blocks = [f"{number}. {cause}" for number, cause in enumerate(self.causes, 1)]
        left = [f"- {finding}" for finding in self.unexplained if finding.reason][:_EXAMPLES]
        blocks += ["\n   ".join(["Among the unexplained:", *left])] * bool(left)
        return "\n\n".join([*blocks, "\n".join([f"{self.conclusion()} {self.usage}.", *self.troubles()])])


async def diagnose(
    failures: Sequence[Trajectory], successes: Sequence[Trajectory], analyst: Analyst, run: Runner, seed: int = 0
) -> Diagnosis:
    """The trajectories are shown as given, so mask them first. Nothing is stored, and a stop does not raise."""
    rng, stopped = random.Random(seed), None
    shown = rng.sample(successes, min(len(successes), SUCCESSES))
    work = _Diagnosing(rng.sample(failures, len(failures)), shown, analyst, run)
    try:
        await work.rounds()
    except (Stop, ModelError) as error:
        stopped = str(error)
    causes = [
        cause.replace(findings=[work.findings[one.id] for one in members])
        for cause, members in zip(work.causes, work.members(), strict=True)
        if members
    ]
    left, solutions = work.unexplained(), [one.id for one in analyst.solutions.values()]
    return Diagnosis(
        failures=len(failures),
        explained=len(failures) - len(left),
        causes=tuple(sorted(causes, key=lambda cause: -cause.count)),
        unexplained=tuple(work.findings.get(one.id) or Finding(trajectory=one.id, task_id=one.task.id) for one in left),
        unchecked=sum(one.id not in work.findings for one in left) if work.causes or stopped else 0,
        successes=tuple({*(one.id for one in shown), *solutions}),
        problems=tuple(work.problems),
        stopped=stopped,
    )


def most_calls(sizes: Sequence[int], success: int) -> Iterator[tuple[int, int]]:
    """Numbers of calls, each with the most tokens of records, for failures of these sizes and the longest success."""
    if len(sizes) < 2:
        return
    whole, cut = [size + success for size in sizes], of_budget(BRIEFING_TOKENS + 2 * CASE_TOKENS)
    yield _ROUNDS * _TRIES + _HALVINGS, min(cut, sum(whole) + SUCCESSES * success)
    yield _ROUNDS * ceil(len(sizes) / _CHECKED_AT_ONCE), min(cut, sum(sorted(whole)[-_CHECKED_AT_ONCE:]))
    yield from ((_ROUNDS, min(cut, size)) for size in whole)


@dataclass
class _Diagnosing:
    failures: Sequence[Trajectory]
    successes: Sequence[Trajectory]
    analyst: Analyst
    run: Runner
    causes: list[RecurringCause] = field(default_factory=list)
    findings: dict[str, Finding] = field(default_factory=dict)
    numbers: dict[str, int] = field(default_factory=dict)
    """By a failure's id, its cause, counted from 1. None of them is 0."""
    read: set[str] = field(default_factory=set)
    problems: list[Problem] = field(default_factory=list)
    batch: int | None = None
    at_once: int = _CHECKED_AT_ONCE
    """This and `batch` shrink when the replies show that the writer is a small one."""

    async def rounds(self) -> None:
        """Each reads failures that no cause explains yet. All of those are then checked against all the causes."""
        for _ in range(_ROUNDS):
            left, known = self.unexplained(), len(self.causes)
            if self.problems or len(left) < 2 or all(one.id in self.read for one in left):
                return
            for cause in await self._analyse(sorted(left, key=lambda one: one.id in self.read)):
                self._add(cause)
            if len(self.causes) > known:
                await self._check_all(left)

    def members(self) -> list[list[Trajectory]]:
        """The failures of each cause, or none unless it recurs. The retries of one training task are no recurrence."""
        groups = [[f for f in self.failures if self.numbers.get(f.id) == n + 1] for n in range(len(self.causes))]
        return [group if len({f.id if f.recorded else f.task.key for f in group}) > 1 else [] for group in groups]

    def unexplained(self) -> list[Trajectory]:
        explained = {one.id for group in self.members() for one in group}
        return [one for one in self.failures if one.id not in explained]

    async def _analyse(self, failures: Sequence[Trajectory]) -> Sequence[Cause]:
        for _ in range(_TRIES):
            analysis = await self.analyst.analyse(failures[: self.batch], self.successes[: self.batch and 1])
            if analysis.causes is not None or analysis.declined:
                self.read |= {one.id for one in analysis.read}
                return analysis.causes or ()
            self.batch, failures = _SMALL_BATCH, [*failures[_SMALL_BATCH:], *failures[:_SMALL_BATCH]]
        if not self.read:
            raise Stop(_UNUSABLE)
        return ()

    def _add(self, found: Cause) -> None:
        """An operation line names no cause, so its fix stands for one."""
        fix, name = lesson_of(found.fix, None), found.text or found.fix.text
        if found.fix.verb not in WORDING or not fix.text or is_placeholder(fix.text) or is_fragment(fix.text):
            return
        for place, cause in enumerate(self.causes):
            if any(same(fix.text, old.text) for old in cause.fixes):
                return
            if canonical(cause.cause) == canonical(name):
                self.causes[place] = cause.replace(fixes=[*cause.fixes, fix])
                return
        self.causes.append(RecurringCause(cause=name, fixes=(fix,)))

    async def _check_all(self, failures: Sequence[Trajectory]) -> None:
        """Several in one call. Those that got no answer are then asked about alone."""
        for size in dict.fromkeys((self.at_once, 1)):
            before, count = dict(self.findings), ceil(len(failures) / size)
            outcome = await self.run([failures[start::count] for start in range(count)], self._check)
            self.problems = [Problem(id=batch[0].id, message=message) for batch, message in outcome.errors]
            if outcome.stopped:
                raise Stop(outcome.stopped)
            missed = [one for one in failures if self.findings.get(one.id) is before.get(one.id)]
            self.at_once, failures = 1 if len(missed) == len(failures) else self.at_once, missed
        if not (self.findings or self.problems):
            raise Stop(_UNUSABLE)

    async def _check(self, batch: Sequence[Trajectory]) -> None:
        analyst, alone = self.analyst, len(batch) == 1
        texts, cut = cases(batch, analyst.solutions, min(analyst.tokens, READ_TOKENS * len(batch)))
        request = dialogue(analyst.prompts("check", causes=self.causes, failures=texts), tokens=100 * len(batch))
        try:
            reply = await analyst.reply(request.replace(cut=cut, may_shorten=alone))
        except (TooLong, CutOff):
            return
        text = without_reasoning(reply.text)
        answers = {int(place): (number, reason) for place, reason, number in _LINE.findall(text)}
        if alone and not answers and (number := self._number(text)):
            answers = {1: (number, "")}
        for place, failure in enumerate(batch, 1):
            number, reason = answers.get(place, ("", ""))
            if number and (chosen := int(number) if number.isdecimal() else 0) <= len(self.causes):
                self.numbers[failure.id] = chosen
                self.findings[failure.id] = Finding(
                    trajectory=failure.id, task_id=failure.task.id, reason=one_line(reason)
                )

    def _number(self, reply: str) -> str | None:
        """From a bare number, or from operation lines that back one cause: a vote for it, or its fix again."""
        if found := _BARE.fullmatch(reply) or re.search(r"(?i)\bcause\W+(\d{1,9}|none)\W*$", reply):
            return found[1]
        lines, causes = parse(reply), dict(enumerate(self.causes, 1))
        backed = {line.number for line in lines if line.verb == "UPVOTE" and line.number in causes}
        backed |= {n for line in lines for n in causes if line.verb == "ADD" and same(line.text, causes[n].insight)}
        if backed:
            return str(backed.pop()) if len(backed) == 1 else None
        return "none" if lines or declines(reply) else None
