"""An exploration's progress. Each task commits together with all that came of it, so a stop loses none."""

from collections.abc import Awaitable, Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass

from expel.core.protocols import Pool, StoredRun
from expel.core.records import Trajectory
from expel.core.reports import Problem
from expel.journal import scope
from expel.runners.concurrent import Runner
from expel.runners.progress import ProgressTracker
from expel.skills.context import SkillContext
from expel.skills.reports import Exploration, Practice

_UNDER_WAY = "It was under way when this was written."
_ERRORS_IN_A_ROW = 3
_KEEPS_FAILING = f"The exploration met {_ERRORS_IN_A_ROW} errors in a row. Mend their cause, and run it again."


@dataclass
class ExplorationLog:
    command: str
    run: StoredRun
    tasks: list[Practice]
    """Also those of earlier commands that this one goes on from."""
    context: SkillContext
    pool: Pool
    progress: ProgressTracker
    notes: Iterable[str]
    """About the command's model calls so far."""

    async def fill(self, step: Callable[[int], Awaitable[None]], budget: int) -> Exploration:
        """`step` does one task, and is told how many rounds are left.

        A task that meets an error leaves no entry. It takes one round from this command's budget alone, so the same
        command has that round left to do.
        """
        progress, problems, stopped, in_a_row = self.progress.start(self.command), list[Problem](), None, 0
        while not stopped and (left := budget - sum(task.rounds for task in self.tasks) - len(problems)) > 0:
            progress.on_progress(budget - left, budget)
            self.context.outcomes.clear()
            afresh = ("after an error", in_a_row) if in_a_row else ()  # Or the journal would lead to the same error.
            with scope.at(self.command, self.context.seed, len(self.tasks), *afresh, run=self.run.id):
                outcome = await Runner()([left], step)
            problems += [Problem(id="a task of the exploration", message=message) for _, message in outcome.errors]
            in_a_row = in_a_row + 1 if outcome.errors else 0
            stopped = outcome.stopped or (_KEEPS_FAILING if in_a_row == _ERRORS_IN_A_ROW else None)
        if not stopped:
            progress.on_progress(budget, budget)
        return self.run.end(self._report().replace(problems=problems, stopped=stopped))

    @contextmanager
    def entry(self, trials: Sequence[Trajectory] = ()) -> Iterator[Callable[[Practice], None]]:
        """Change the library inside, and then record the task's entry."""
        written: list[Practice] = []
        with self.context.library.store.transaction():
            for trial in trials:
                self.pool.save(trial)
            yield written.append
            entries = [practice.replace(trajectories=[trial.id for trial in trials]) for practice in written]
            self.run.end(self._report().replace(tasks=[*self.tasks, *entries], stopped=_UNDER_WAY))
        self.tasks += entries

    def skip(self, why: str) -> None:
        """It counts against the budget, so that a model which proposes nothing comes to an end."""
        with self.entry() as record:
            record(Practice(task="(none was proposed)", note=why))

    def _report(self) -> Exploration:
        live = sum(not skill.retired for skill in self.context.library.store.current())
        report = Exploration(world=self.context.world, tasks=tuple(self.tasks), skills=live)
        return report.replace(usage=self.progress.spent, notes=[*self.notes])
