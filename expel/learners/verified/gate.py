"""The gate: a round's list is tested as a whole, and taken apart only to drop what does harm or nothing.

A small model drifts towards the answer of a rule that stands alone, and the other rules of a list undo that. So no rule
is ever tried by itself.
"""

import random
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace

from expel.core.calling import in_thread
from expel.core.errors import Stop
from expel.core.insights import Evidence, Insight, Operation
from expel.core.records import Task, Trajectory
from expel.insights.state import State
from expel.learners.verified import luck, moments
from expel.learners.verified.blame import Blame, Owned
from expel.learners.verified.candidates import Candidate, changes, list_with, with_votes
from expel.learners.verified.grouping import Neighbours
from expel.learners.verified.runs import Runs
from expel.learners.workspace import Results

_BLOCK, _FIRST_GUARDS, _NEAREST = 16, 8, 5
_AT_ONCE = 32
"""So few tasks are all tried together, which often makes the test for luck needless."""
_UNCLAIMED = 48
"""A list is given up once it has fixed none of the failures that it was written for, nor of so many others."""
_FEWEST_STORED, _FEWEST_CHECKED, _HEAVIEST = 20, 10, 3


@dataclass
class Gate:
    """Of one round."""

    runs: Runs
    state: State
    before: Results
    """Each training task's attempt under the list as it stands."""
    stored: Sequence[Trajectory]
    """Successes of earlier runs. A sample of them guards against the new list too."""
    neighbours: Neighbours
    ids: Mapping[str, str]
    """By a task's key, the id that it has in evidence."""
    number: int
    rng: random.Random
    later_rounds: int
    verified: Sequence[Candidate] = ()
    """What may be admitted if the run is stopped now."""
    proposed: Sequence[Insight] = ()
    """The list with all the candidates on it."""
    attempts: Results = field(default_factory=dict)
    """Those under that list."""
    _weights: dict[str, float] = field(default_factory=dict)

    async def test(self, candidates: Sequence[Candidate]) -> Results:
        """Gives each candidate its evidence, and rejects those that fail. Returns the attempts under what is left."""
        new = self.proposed = list_with(candidates, self.state)
        after, errors = self.attempts, len(self.runs.workspace.problems)
        failures, successes = self._concerned(candidates)
        claimed = sum(len(one.failures) for one in candidates if one.claims)
        if len(self.before) <= _AT_ONCE:
            after |= await self.runs([*failures, *successes], new)
        for start in range(0, min(len(failures), claimed + _UNCLAIMED), _BLOCK):
            after |= await self.runs(failures[start : start + _BLOCK], new)
            if len(self._moved(after, 1)) >= luck.PAIRS:
                break
        fixed_so_far, unknown = self._moved(after, 1), [key for key in self.before if key not in after]
        at_risk = len(self._moved(after, -1)) + sum(self.before[key].score > 0 for key in unknown)
        obvious = luck.beyond_luck(len(fixed_so_far), at_risk)
        won = {*fixed_so_far} if obvious else await self._winners(candidates, after, 0)
        texts = [one.operation.text for one in candidates]
        vectors = await in_thread(self.runs.workspace.services.index.embed, texts)
        blame = Blame(candidates, vectors, self.state, after, self.neighbours, self.runs, self._reserve(candidates))
        if not won:
            self._record(candidates, after, blame.guess(fixed_so_far), defaultdict(list))
            why = self._counts(after) if self._moved(after, -1) else ""
            return self._refuse(candidates, "what the list fixed could be luck" if fixed_so_far else why, errors)

        after |= await self._guarded(candidates, successes[:_FIRST_GUARDS])
        self._note_if_safe(blame)
        rest = [task for task in (*successes, *failures) if task.key not in after]
        after |= await self.runs(self.rng.sample(rest, min(len(rest), self.runs.left * 3 // 5)), new)
        self._note_if_safe(blame)

        if not candidates[1:] and self._gain(after) <= 0:  # There is no culprit to look for.
            return self._refuse(candidates, "", errors)
        kept, after, fixed = await self._pruned(replace(blame, reserve=self._reserve(candidates)))
        if kept and won.isdisjoint(key for one in kept for key in fixed[one]) and len(kept) < len(candidates):
            won = await self._winners(kept, after, 1)
        gain = self._gain(after)
        unseen = sum(task.key not in after for task in successes) * (len(self.runs.workspace.problems) > errors)
        if kept and won and gain > unseen:
            for one in kept:
                one.operation = _with_earlier_credit(one.operation, self.state)
            return after
        return self._refuse(kept, self._counts(after) + ", which could be luck" * (gain > 0), errors)

    def _concerned(self, candidates: Sequence[Candidate]) -> tuple[list[Task], list[Task]]:
        """The failures, those that the candidates were written for first, and the successes, the nearest first.

        A task is left out if no candidate's trigger fires in it.
        """
        trials = _reached(self.rng.sample(list(self.before.values()), len(self.before)), candidates)
        own = {task.key: task for one in candidates if one.claims for task in one.tasks}
        failures = sorted((one.task for one in trials if not one.success), key=lambda task: task.key not in own)
        successes = [trial.task for trial in trials if trial.success]
        return failures, self.neighbours.nearest([*own.values()] or failures, successes, len(successes))

    def _reserve(self, candidates: Sequence[Candidate]) -> int:
        """Where a trigger fired already shows what it could have done, so later rounds have the first claim on runs."""
        triggered = 2 * sum(bool(one.operation.trigger) for one in candidates) > len(candidates)
        unsolved = not all(trial.success for trial in (self.before | self.attempts).values())
        return triggered * unsolved * self.later_rounds * (len(self.before) + 2 * luck.PAIRS)

    async def _winners(self, candidates: Sequence[Candidate], after: Results, draw: int) -> set[str]:
        improved, new = [after[key].task for key in self._moved(after, 1)], list_with(candidates, self.state)
        return await luck.winners(improved, self.state.insights, new, self.runs, 2 * self.number + draw)

    async def _guarded(self, candidates: Sequence[Candidate], nearest: Sequence[Task]) -> Results:
        """Stored tasks are tried under the old list too only if the new one fails any, since most hold under both."""
        new, size = list_with(candidates, self.state), max(_FEWEST_STORED, len(self.before) // 3)
        stored = [trial.task for trial in _reached(self.stored, candidates)]
        size = min(size, len(stored), self.runs.left // 4)
        guards = self.neighbours.nearest([task for one in candidates for task in one.tasks], stored, size // 2)
        guards += self.rng.sample([task for task in stored if task not in guards], size - len(guards))
        results = await self.runs(guards, new, needed=False)
        if not all(trial.success for trial in results.values()):
            self.before = self.before | await self.runs(guards, self.state.insights, needed=False)
            self._weights = dict.fromkeys(results, min(_HEAVIEST, len(stored) / size))
        return results | await self.runs(nearest, new)

    def _note_if_safe(self, blame: Blame) -> None:
        fixed, broken = self._moved(blame.after, 1), self._moved(blame.after, -1)
        safe = 4 * self._size(broken, blame.after) < self._size(fixed, blame.after)
        self._record(blame.candidates, blame.after, blame.guess(fixed), blame.guess(broken))
        self.verified = [Candidate(one.operation, one.failures) for one in blame.candidates if safe]

    async def _pruned(self, blame: Blame) -> tuple[list[Candidate], Results, Owned]:
        """The candidates that are left, the attempts under them, and what each fixed."""
        candidates, after = blame.candidates, blame.after
        fixed, broken, harmful = await self._judged(blame)
        idle = [one for one in candidates if not (fixed[one] or one in harmful)]
        if len(self._touched([*idle, *harmful], after)) > self.runs.left:  # The list without them could not be tried.
            idle = [one for one in idle if not self._touched([one], after)]
        pruned, theirs = await self._without([*idle, *harmful], blame), {key for one in harmful for key in fixed[one]}
        worse = {key: change for key, change in changes(after, pruned).items() if key not in theirs}
        if sum(worse.values()) < 0:  # Of two rules that do the same work, each seems idle.
            for key in (key for key in self._moved(after, 1) if worse.get(key, 0) < 0):
                suspects = [one for one in blame.suspects(key) if one in idle and one.reaches(after[key])]
                for one in (one for one in suspects if one is suspects[0] or one.operation.trigger):
                    fixed[one].append(key)
            idle = [one for one in idle if not fixed[one]]
            pruned = await self._without([*idle, *harmful], blame)
        self._record(candidates, after, fixed, broken)
        for one in (*idle, *harmful):
            one.reject(f"it {one.operation.evidence}")
        return [one for one in candidates if one.open], pruned, fixed

    async def _judged(self, blame: Blame) -> tuple[Owned, Owned, list[Candidate]]:
        """What each candidate fixed and broke, and those that break too much."""
        after, lost = blame.after, self._moved(blame.after, -1)
        most = min(len(lost), max(_FEWEST_CHECKED, len(self.before) // 6), blame.spare if blame.reserve else len(lost))
        checked = self.rng.sample(lost, most)
        broken = await blame.culprits(checked) if checked else blame.guess(lost)
        fixed = await blame.credit(self._moved(after, 1))
        gains = {one: self._size(fixed[one], after) for one in blame.candidates}
        if not checked:
            return fixed, broken, [one for one, gain in gains.items() if self._size(broken[one], after) > gain]
        scale = len(lost) / len(checked)
        for one, keys in broken.items():  # With an agent that varies, luck alone can lay enough on a good rule.
            if (size := self._size(keys, after) * scale) < gains[one] and _outweighs(size, gains[one]):
                broken[one] = await blame.repeated(one, keys)
        harm = {one: self._size(keys, after) * scale for one, keys in broken.items() if keys}
        for key in (key for key in lost if key not in checked and blame.suspects(key)[0] in harm):
            broken[blame.suspects(key)[0]].append(key)
        return fixed, broken, [one for one in harm if _outweighs(harm[one], gains[one])]

    async def _without(self, dropped: Sequence[Candidate], blame: Blame) -> Results:
        if not (kept := [one for one in blame.candidates if one not in dropped]):
            return {key: self.before[key] for key in blame.after if key in self.before}
        tasks = self._touched(dropped, blame.after)
        return blame.after | await self.runs(tasks, list_with(kept, self.state), needed=False)

    def _touched(self, dropped: Sequence[Candidate], after: Results) -> list[Task]:
        """A task that went alike under the old list and the whole new one is taken to go so under a part of it."""
        moved = (after[key] for key in (*self._moved(after, -1), *self._moved(after, 1)))
        return [trial.task for trial in _reached(moved, dropped)]

    def _record(self, candidates: Sequence[Candidate], after: Results, fixed: Owned, broken: Owned) -> None:
        moved = changes(self.before, after)
        held = [trial.task for key, trial in after.items() if trial.success and key not in moved]
        for one in candidates:
            near = [task.key for task in (*one.tasks, *self.neighbours.nearest(one.tasks, held, _NEAREST))]
            tried = dict.fromkeys(key for key in (*near, *fixed[one], *broken[one]) if key in after)
            lists = {"tried": tried, "fixed": fixed[one], "broken": broken[one]}
            evidence = Evidence(**{name: tuple(self.ids[key] for key in keys) for name, keys in lists.items()})
            old_ones = (self.before[key] for key in after if key in self.before)
            evidence = evidence.replace(mistakes=moments.mistakes(one.operation, one.mistake, old_ones, after.values()))
            one.operation = with_votes(one.operation.replace(evidence=evidence), self.state)
            one.broken = [after[key] for key in broken[one]]

    def _refuse(self, candidates: Sequence[Candidate], reason: str, errors: int) -> Results:
        self.verified = ()
        if candidates and len(self.runs.workspace.problems) > errors:
            raise Stop("Errors kept the new insights from being tested in full.")
        for one in candidates:
            one.reject(reason or f"it {one.operation.evidence}")
        return {}

    def _counts(self, after: Results) -> str:
        return f"the new list fixed {len(self._moved(after, 1))} and broke {len(self._moved(after, -1))}"

    def _moved(self, after: Results, sign: int) -> list[str]:
        return [key for key, change in changes(self.before, after).items() if change * sign > 0]

    def _gain(self, after: Results) -> float:
        return self._size(self._moved(after, 1), after) - self._size(self._moved(after, -1), after)

    def _size(self, keys: Sequence[str], after: Results) -> float:
        moved = changes(self.before, {key: after[key] for key in keys})
        return sum(abs(change) * self._weights.get(key, 1) for key, change in moved.items())


def _reached(trials: Iterable[Trajectory], candidates: Sequence[Candidate]) -> list[Trajectory]:
    return [trial for trial in trials if any(one.reaches(trial) for one in candidates)]


def _with_earlier_credit(operation: Operation, state: State) -> Operation:
    """An edit keeps the credit for what its insight had fixed."""
    target, new = state.find(operation.insight), operation.evidence
    if not (operation.verb == "EDIT" and target and new and (old := state.evidence(target))):
        return operation
    kept = (name for name in old.fixed if name not in (*new.fixed, *new.broken))
    tried = [*dict.fromkeys([*new.tried, *old.fixed])]
    return operation.replace(evidence=new.replace(tried=tried, fixed=[*kept, *new.fixed]))


def _outweighs(harm: float, gain: float) -> bool:
    """The tasks that a rule fixed chose it, so they flatter it. And a rule that breaks many can be made narrower."""
    return 2 * harm >= gain or (harm >= 4 and 4 * harm >= gain)
