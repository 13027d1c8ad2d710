"""All that a learner works with: the tasks, the pool, the list, the agent and the insight model."""

from collections import Counter
from collections.abc import Awaitable, Callable, Iterable, Sequence
from dataclasses import dataclass, field
from functools import cached_property, partial
from typing import TypeVar

from expel.core.calling import in_thread
from expel.core.chat import Message, Reply, Request
from expel.core.errors import Stop
from expel.core.guidance import within_budget
from expel.core.insights import Insight, Operation, Revision
from expel.core.protocols import ChatModel, Index, Journal, Pool, Prompts, StoredRun
from expel.core.records import Record, Task, Trajectory, Usage
from expel.core.reports import ExtractReport, Problem
from expel.core.text import digest
from expel.evidence.rollouts import Rollout, roll_out
from expel.guidance.recall import Recall
from expel.insights.answer_leaks import labels_of, leaked_task
from expel.insights.log import InsightLog
from expel.insights.proposals import parse
from expel.insights.state import State
from expel.insights.votes import Voting, judge
from expel.journal import scope
from expel.learners.paper.batches import Batches
from expel.pool.gather import Gathering, attempts
from expel.pool.reports import GatherReport
from expel.redaction.masking import masked_example
from expel.retry.memory import blind
from expel.runners.progress import ProgressTracker

T = TypeVar("T")
Results = dict[str, Trajectory]
"""By a task's key, one attempt at it."""
Decision = tuple[Callable[[State], Sequence[Operation]], Sequence[str]]
"""What makes a revision's operations from the list as it then stands, and the ids of the trajectories behind them."""
PROVISIONAL = "provisional"


class _Number(Record):
    value: int


@dataclass(frozen=True)
class Services:
    """The parts behind a workspace. What needs a model or an agent is made only if the learner uses it."""

    pool: Pool
    batches: Batches
    index: Index
    log: InsightLog
    journal: Journal
    prompts: Prompts
    progress: ProgressTracker
    voting: Voting
    writer: Callable[[], ChatModel]
    gathering: Callable[[], Gathering]
    recall: Callable[[], Recall]
    briefing: Callable[[], str]
    begin: Callable[[], StoredRun]
    """Gives the unfinished run of the same learning, or a new one."""
    save_mix: Callable[[str], None]
    insight_tokens: int
    seed: int
    concurrency: int
    max_calls: int | None


@dataclass
class Workspace:
    """What a `Learner` reads and acts through. Every call is saved, limited and resumed for it."""

    tasks: Sequence[Task]
    """The training tasks, without those that a person withdrew."""
    labels: bool
    """Whether the learner may use the tasks' expected answers."""
    services: Services
    gathered: GatherReport | None = None
    problems: dict[Problem, None] = field(default_factory=dict)
    _replayed: State | None = None
    _asked: Counter[str] = field(default_factory=Counter)
    _writer_name: str | None = None

    @property
    def insights(self) -> Sequence[Insight]:
        """The list as the agent would be shown it. Operation lines number it from 1."""
        return within_budget(self.state.served(), self.services.insight_tokens).insights

    @property
    def briefing(self) -> str:
        """What the agent is told about its work: the instructions, its tools or commands, and its step limit."""
        return self.services.briefing()

    def attempts(self, task: Task) -> list[Trajectory]:
        """The stored attempts at a training task, oldest first."""
        return list(map(self._readable, attempts(task, self.services.pool)))

    def unread(self) -> list[Trajectory]:
        """The judged trajectories that no earlier `apply` was given, oldest first. Withdrawn ones are left out."""
        revisions = self.services.log.stored.revisions(limit=self.state.version)
        read = {name for revision in revisions if revision.source == "model" for name in revision.trajectories}
        stored = self.services.pool.stream()
        return [self._readable(one) for one in stored if one.verdict and not one.retired and one.id not in read]

    async def ask(self, prompt: str) -> str:
        """The insight model's reply."""
        return (await self.reply(Request(messages=(Message(role="user", content=prompt),)))).text

    async def attempt(self, tasks: Sequence[Task], insights: Sequence[Insight | str], sample: int = 0) -> Results:
        """Runs the agent once on each task with this list, and gives the judged attempts by `task.key`.

        They do not join the pool. Another `sample` makes new attempts. An error that the list causes is a failure.
        After any other error the task is missing, and the command ends as incomplete.
        """
        listed = [i if isinstance(i, Insight) else Insight(id=digest(i), text=i, count=1) for i in insights]
        return (await self.attempt_each([(tasks, listed)], sample))[0]

    def apply(self, operations: str, sources: Sequence[Trajectory] = ()) -> Revision:
        """Logs operation lines, such as `ADD: text`, `EDIT 2: text`, `UPVOTE 1` and `DOWNVOTE 3`, as one revision.

        `sources` are the trajectories that they came from. An operation that repeats the list, changes a pinned
        insight or brings back a removed one is rejected, and one that gives a task's answer away is held for review.
        """
        shown, leaks = self.insights, partial(leaked_task, trajectories=sources)

        def decide(state: State) -> list[Operation]:
            return judge(parse(operations), shown, state, self.services.voting, leaks, labels_of(sources))

        ids = [source.id for source in sources]
        return self.commit(self._numbered(operations, ids), [(decide, ids)])[0]

    async def gather(self, tasks: Sequence[Task] | None = None, max_trials: int | None = None) -> None:
        """Attempts the training tasks that have trials left, with reflection after a failure, and stores them."""
        chosen = self.tasks if tasks is None else tasks
        await self.gathering(self.services.gathering().run(chosen, max_trials, labels=self.labels))

    # The rest is for the learners of this package.

    @cached_property
    def run(self) -> StoredRun:
        return self.services.begin()

    @property
    def state(self) -> State:
        """While a resumed run retraces its steps, the list is as it was at that step."""
        if self._replayed is None and (logged := self.revisions(provisional_too=True)):
            self._replayed = self.services.log.at(logged[0].version - 1)
        return self._replayed or self.services.log.state()

    def revisions(self, *, provisional_too: bool = False) -> list[Revision]:
        """This run's, also those from before a stop."""
        own = self.services.log.stored.of_run(self.run.id)
        return [revision for revision in own if provisional_too or revision.step != PROVISIONAL]

    def commit(self, step: str, decisions: Iterable[Decision], **origin: object) -> list[Revision]:
        """Logs the revisions of one step together, unless this run has logged that step before."""
        log, made = self.services.log, {"source": "model", "run": self.run.id, "step": step, **origin}
        with log.stored.transaction():
            logged = [revision for revision in self.revisions() if revision.step == step] or [
                log.revise(decide, trajectories=sources, model=self._writer_name, **made)
                for decide, sources in decisions
            ]
        if logged and step != PROVISIONAL:
            self._replayed = log.at(logged[-1].version)
        return logged

    def remembered(self, name: str, value: int) -> int:
        """The value that this run first gave under this name, for a choice that a resumed run must not change."""
        with scope.at("choice", run=self.run.id) as here:
            if saved := self.services.journal.find(key := here.key(name, [task.key for task in self.tasks])):
                return _Number.model_validate_json(saved).value
            self.services.journal.write(key, "", _Number(value=value), Usage())
        return value

    async def gathering(self, work: Awaitable[GatherReport]) -> None:
        with scope.at(run=self.run.id if "run" in vars(self) else 0):
            report = await work
        self.gathered = report.after(self.gathered)
        if report.stopped:
            raise Stop(report.stopped)

    async def reply(self, request: Request) -> Reply:
        writer = self.services.writer()
        self._writer_name = writer.name
        with scope.at("learn", self.services.seed, self._numbered(request.model_dump()), run=self.run.id):
            return await writer.reply(request)

    async def each(self, items: Sequence[T], work: Callable[[T], Awaitable[object]]) -> None:
        """One item's error leaves the others alone."""
        outcome = await self.services.progress.start("propose", self.services.concurrency)(items, work)
        self._note([Problem(id="the insight model", message=message) for _, message in outcome.errors], outcome.stopped)

    async def attempt_each(
        self,
        plan: Sequence[tuple[Sequence[Task], Sequence[Insight]]],
        sample: int = 0,
        *,
        examples: bool = False,
        needed: bool = True,
    ) -> list[Results]:
        """Several sets of tasks at once, each with its list. An error on a task that is not `needed` is no problem."""
        services, recall, place = self.services, self.services.recall(), (sample,) if sample else ()

        def rollouts(tasks: Sequence[Task], listed: Sequence[Insight]) -> list[Rollout]:
            shown = recall.similar(tasks) if examples else ([] for _ in tasks)
            return [
                Rollout(t, "verify", place, recall.guidance(t, listed, s)) for t, s in zip(tasks, shown, strict=True)
            ]

        planned = await in_thread(lambda: [rollouts(tasks, listed) for tasks, listed in plan])
        # In gathering's place, so that its attempts are found again.
        with scope.anew("gather", services.seed, run=scope.current().run or self.run.id):
            runner, loop = services.progress.start("verify", services.concurrency), services.gathering().loop(1)
            results = await roll_out([one for each in planned for one in each], loop, self.run, runner)
        self._note(results.problems if needed else (), results.stopped)
        done = results.trials
        return [{one.task.key: done[one].replace(task=one.task) for one in each if one in done} for each in planned]

    def report(self, stopped: str | None) -> ExtractReport:
        report = ExtractReport.of(self.revisions(), len(self.services.log.current()))
        return report.replace(problems=list(self.problems), stopped=stopped)

    def _numbered(self, *request: object) -> str:
        """The same request again gets another name."""
        self._asked[name := digest(*request)] += 1
        return f"{name} {self._asked[name]}"

    def _readable(self, trajectory: Trajectory) -> Trajectory:
        return masked_example(trajectory if self.labels else blind(trajectory))

    def _note(self, problems: Sequence[Problem], stopped: str | None) -> None:
        self.problems |= dict.fromkeys(problems)
        if stopped:
            raise Stop(stopped)
