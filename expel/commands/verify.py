"""learn --learner verified."""

import random
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass, field

from expel.commands.session import Session
from expel.core.calling import in_thread
from expel.core.errors import Stop
from expel.core.guidance import within_budget
from expel.core.insights import Insight
from expel.core.protocols import StoredRun
from expel.core.records import Task
from expel.core.reports import Problem
from expel.evidence.rollouts import Rollout
from expel.factories.guidance import recall_of
from expel.factories.writers import insight_model
from expel.insights.state import State
from expel.journal import scope
from expel.learners.verified import mix
from expel.learners.verified.candidates import Candidate, Results
from expel.learners.verified.grouping import Neighbours
from expel.learners.verified.learner import VerifiedLearner
from expel.learners.verified.reports import VerifyReport
from expel.learners.verified.rule_writer import RuleWriter
from expel.learners.verified.screening import Screening
from expel.pool.gather import attempts
from expel.pool.labels import label_of
from expel.retry.trials import TrialLoop


async def verify(tasks: Sequence[Task], session: Session) -> VerifyReport:
    """The tasks have been gathered. The choice of the mix, the last round and the end of the run commit together."""
    settings, began, run = session.settings, session.progress.spent, session.resume("verify", tasks)
    trials = _Trials(session, run, session.trial_loop(tasks, max_trials=1))
    learner = await _learner(tasks, trials, session)
    choice = stopped = None
    removals: list[Candidate] = []
    try:
        with scope.at(run=run.id):
            await learner.learn(settings.rounds if learner.gate else 1)
            state, removals = session.log.state(), await learner.retire()
            gone = {removal.operation.insight for removal in removals if not settings.review}
            choice = await _choose_mix(learner.tasks, [i for i in state.insights if i.id not in gone], trials, session)
    except Stop as stop:
        stopped = str(stop)
    with session.log.stored.transaction():
        if not (stopped or trials.problems):
            learner.commit(learner.unlogged, state, "last round")
            learner.commit(removals, state, "retiring")
            session.store.mix.save(choice.chosen if choice else "both")
        report = VerifyReport.of(learner.revisions()).replace(
            mix=choice, tested=learner.gate, stopped=stopped, problems=list(trials.problems)
        )
        return run.end(report.replace(insights=len(session.log.current()), usage=session.progress.spent - began))


@dataclass
class _Trials:
    """Runs attempts and the writer's calls for the learner, and collects their errors."""

    session: Session
    run: StoredRun
    loop: TrialLoop
    problems: dict[Problem, None] = field(default_factory=dict)

    async def attempts(
        self, plan: Sequence[tuple[Sequence[Task], Sequence[Insight]]], place: tuple[int, ...]
    ) -> list[Results]:
        """With no retrieved example, so that what changes is owed to the list."""
        recall = recall_of(self.session.store, self.session.log, self.session.settings)
        told = await in_thread(
            lambda: [
                [Rollout(t, "verify", place, recall.guidance(t, listed, ())) for t in tasks] for tasks, listed in plan
            ]
        )
        return await self.roll_out(told)

    async def roll_out(self, plans: Sequence[Sequence[Rollout]]) -> list[Results]:
        """In gathering's place, so that the journal already has each task's attempt without guidance."""
        flat = [rollout for plan in plans for rollout in plan]
        results = await self.session.roll_out("gather", self.run, self.loop, flat, shown_as="verify")
        self._note(results.problems, results.stopped)
        return [
            {r.task.key: results.trials[r].replace(task=r.task) for r in plan if r in results.trials} for plan in plans
        ]

    async def each(self, candidates: Sequence[Candidate], work: Callable[[Candidate], Awaitable[None]]) -> None:
        with scope.at("verify", self.session.settings.seed):
            outcome = await self.session.progress.start("propose", self.session.settings.concurrency)(candidates, work)
        self._note([Problem(id=one.tasks[0].id, message=message) for one, message in outcome.errors], outcome.stopped)

    def _note(self, problems: Sequence[Problem], stopped: str | None) -> None:
        self.problems |= dict.fromkeys(problems)
        if stopped:
            raise Stop(stopped)


async def _learner(given: Sequence[Task], trials: _Trials, session: Session) -> VerifiedLearner:
    settings, store, model = session.settings, session.store, insight_model(session.factory)
    stored = {task.key: own for task in given if (own := attempts(task, store.pool))}
    tasks = list({task.substance: task for task in given if task.key in stored}.values())
    solutions = {key: trial for key, own in stored.items() for trial in own if trial.success}
    labels = {t.key: label_of(t, whole=settings.grades_sets) for t in tasks if settings.uses_labels and t.expected}
    answers = {key: str(solution.attempt).strip() for key, solution in (solutions | labels).items()}
    vectors = await in_thread(store.index.embed_tasks, [task.instruction for task in tasks] or [""])
    neighbours = Neighbours(tasks, vectors, answers)
    writer = RuleWriter(model, session.factory.prompts, labels | solutions)
    unaided = {key: own[0] for key, own in stored.items()}

    def screening(state: State, before: Results) -> Screening:
        shown, ids = (
            within_budget(state.served(), settings.insight_tokens).insights,
            {k: t.id for k, t in unaided.items()},
        )
        return Screening(state, shown, before, writer, trials.attempts, trials.each, neighbours, store.index.embed, ids)

    origin = (session.progress.announce, model.name, trials.run.id)
    return VerifiedLearner(
        tasks,
        session.log,
        trials.attempts,
        screening,
        neighbours,
        unaided,
        *origin,
        settings.review,
        not settings.skip_gate,
    )


async def _choose_mix(
    tasks: Sequence[Task], listed: Sequence[Insight], trials: _Trials, session: Session
) -> mix.MixChoice | None:
    """Examples are tested even if no rule was learned, since they too can mislead. None if there is no choice."""
    settings, recall = session.settings, recall_of(session.store, session.log, session.settings)
    unlearned = recall.selector.unlearned(listed)
    rules = len(listed) - len(unlearned)
    if not settings.k or (settings.review and not rules):
        return None
    tasks = random.Random(settings.seed).sample(tasks, min(len(tasks), mix.TASKS))
    similar = await in_thread(lambda: list(zip(tasks, recall.similar(tasks), strict=True)))
    if not any(examples for _, examples in similar):
        return None
    names = mix.MIXES if rules else mix.MIXES_WITHOUT_RULES

    def plan(name: mix.Mix) -> list[Rollout]:
        insights = unlearned if name == "examples" else listed
        return [
            Rollout(task, "verify", (), recall.guidance(task, insights, () if name == "insights" else examples))
            for task, examples in similar
        ]

    results = await trials.roll_out([await in_thread(plan, name) for name in names])
    finished = [task.key for task in tasks if all(task.key in arm for arm in results)]
    solved = {name: sum(bool(arm[key].success) for key in finished) for name, arm in zip(names, results, strict=True)}
    return mix.choose(solved, len(finished), rules)
