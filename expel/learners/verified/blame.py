"""Which candidate of a list fixed or broke a task. A guess chooses what to leave out, and a rerun decides."""

import re
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial

from expel.core.protocols import Vectors
from expel.core.records import Task
from expel.insights.state import State
from expel.learners.verified.candidates import Candidate, changes, list_with
from expel.learners.verified.grouping import Neighbours
from expel.learners.verified.luck import with_neutral
from expel.learners.verified.runs import Runs
from expel.learners.workspace import Results

Owned = defaultdict[Candidate, list[str]]
"""The keys of each candidate's tasks."""
_SUSPECTS = 4
_RECHECK = 10**6
"""The sample in which a broken task is tried again."""


@dataclass(frozen=True)
class Blame:
    candidates: Sequence[Candidate]
    vectors: Vectors
    """Of their texts."""
    state: State
    after: Results
    """With all of them on the list."""
    neighbours: Neighbours
    runs: Runs
    reserve: int
    """Runs that it leaves for later rounds."""

    @property
    def spare(self) -> int:
        """What one search may use."""
        return max(0, self.runs.left - self.reserve) // 2

    def suspects(self, key: str) -> list[Candidate]:
        """The likeliest first."""
        cosines = dict(zip(self.candidates, self.vectors @ self.neighbours.vector(key), strict=True))
        return sorted(self.candidates, key=lambda one: (-self._signs(one, key), -round(float(cosines[one]), 4)))

    def guess(self, keys: Sequence[str]) -> Owned:
        """A task goes to each candidate whose trigger fired in it, and to one that it points to more than to others.

        Beside triggers, a rule of the opening is rarely that one, so it gets the tasks that point to it at all.
        """
        owned: Owned = defaultdict(list)
        for key in keys:
            first, *others = ranked = self.suspects(key)
            clear = not others or self._signs(first, key) > self._signs(others[0], key)
            for one in ranked:
                likely = one.operation.trigger or (clear and one is first) or (self.reserve and self._signs(one, key))
                if likely and one.reaches(self.after[key]):
                    owned[one].append(key)
        return owned

    async def credit(self, fixed: Sequence[str]) -> Owned:
        """A guess is checked on one of its tasks. The other tasks are tried without one suspect after another."""
        owned = self.guess(fixed)
        if not self.candidates[1:]:
            return owned
        checks = [(max(keys, key=partial(self._signs, one)), one) for one, keys in owned.items()]
        for (_, one), needed in (await self._needed(checks[: self.spare], self.after)).items():
            if not needed:
                del owned[one]
        taken = {key for keys in owned.values() for key in keys}
        rest = sorted((key for key in fixed if key not in taken), key=lambda key: self.suspects(key)[0] in owned)
        for key, one in (await self._search(rest, self.after, self.spare)).items():
            owned[one].append(key)
        return owned

    async def culprits(self, broken: Sequence[str]) -> Owned:
        """A task counts if it breaks again beside a neutral line, and mends when the culprit is left out."""
        listed = with_neutral(list_with(self.candidates, self.state), 0)
        [again] = await self.runs.each([(self._tasks(broken), listed)], _RECHECK, needed=False)
        lasting = [key for key, trial in again.items() if not trial.success or trial.score <= self.after[key].score]
        owned: Owned = defaultdict(list)
        for key, one in (await self._search(lasting, again, self.spare, _RECHECK)).items():
            owned[one].append(key)
        return owned

    async def repeated(self, one: Candidate, keys: Sequence[str]) -> list[str]:
        """Those of its broken tasks that it breaks in one more pair of attempts, or that could not be tried."""
        others = [other for other in self.candidates if other is not one]
        lists = (with_neutral(list_with(listed, self.state), 1) for listed in (others, self.candidates))
        without, beside = await self.runs.each([(self._tasks(keys), it) for it in lists], _RECHECK + 1, needed=False)
        moved = changes(without, beside)
        return [key for key in keys if key not in without or key not in beside or moved.get(key, 0) < 0]

    async def _search(self, keys: Sequence[str], base: Results, most: int, sample: int = 0) -> dict[str, Candidate]:
        found = dict[str, Candidate]()
        ranked = {key: [one for one in self.suspects(key) if one.reaches(base[key])] for key in keys}
        for depth in range(_SUSPECTS):
            tried = [(key, ranked[key][depth]) for key in keys if key not in found and ranked[key][depth:]][:most]
            found |= {key: one for (key, one), needed in (await self._needed(tried, base, sample)).items() if needed}
            most -= len(tried)
        return found

    async def _needed(
        self, checks: Sequence[tuple[str, Candidate]], base: Results, sample: int = 0
    ) -> dict[tuple[str, Candidate], bool]:
        """For each task and candidate that could be tried, whether the task's change went away without it."""
        plan, left_out = [], list(dict.fromkeys(one for _, one in checks))
        for one in left_out:
            listed = list_with([other for other in self.candidates if other is not one], self.state)
            tasks = self._tasks([key for key, its in checks if its is one])
            plan.append((tasks, with_neutral(listed, 0) if sample else listed))
        sign, tried = 1 if sample else -1, zip(left_out, await self.runs.each(plan, sample, needed=False), strict=True)
        return {(key, one): sign * changes(base, own).get(key, 0) > 0 for one, own in tried for key in own}

    def _tasks(self, keys: Sequence[str]) -> list[Task]:
        return [self.after[key].task for key in keys]

    def _signs(self, one: Candidate, key: str) -> int:
        """Whether it was written for the task, and whether it names the answer that the agent then gave."""
        answer = (self.after[key].answer or "").strip()
        named = 0 < len(answer) < 100 and re.search(rf"(?i)(?<!\w){re.escape(answer)}(?!\w)", one.operation.text)
        return (one.claims and any(task.key == key for task in one.tasks)) + bool(named)
