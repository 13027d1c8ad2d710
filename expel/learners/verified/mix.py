"""Whether new tasks get the verified insights, examples or both. Rules win on some data, examples on the rest."""

from collections.abc import Sequence
from typing import Literal

from expel.core.calling import in_thread
from expel.core.insights import Insight
from expel.core.records import Record, Task
from expel.core.text import estimate_tokens
from expel.insights.state import State
from expel.learners.verified.runs import Runs
from expel.learners.workspace import Results

Mix = Literal["both", "insights", "examples"]
TASKS = 30
"""At most so many training tasks are tried with each."""
_MARGIN, _FEW = 2, 2


class MixChoice(Record):
    chosen: Mix
    tasks: int
    solved: dict[Mix, int]
    """Without "both" if no rule was learned. Then "insights" stands for an attempt with no examples."""

    def __str__(self) -> str:
        if "both" not in self.solved:
            given = "no examples" if self.chosen == "insights" else "examples"
            counts = "{examples} were solved with examples and {insights} without".format(**self.solved)
            return f"New tasks will get {given}. Of {self.tasks} training tasks, {counts}."
        told = {
            "both": "the insights and examples",
            "insights": "the insights alone",
            "examples": "examples, and no learned rule",
        }
        counts = "the insights solved {insights}, examples {examples} and both {both}".format(**self.solved)
        return f"New tasks will get {told[self.chosen]}. Of {self.tasks} training tasks, {counts}."


async def choose(
    tasks: Sequence[Task], alone: Results, listed: Sequence[Insight], state: State, runs: Runs
) -> MixChoice | None:
    """The cheapest of those that do best. `alone` has all attempts with the list alone. None if there is no choice.

    A task is never its own example, but the rules were written from these very tasks. So a rule that fixed only a few
    is taken to owe one success to that.
    """
    recall, tasks = runs.workspace.services.recall(), tasks[: min(TASKS, runs.left // 2)]
    similar = await in_thread(lambda: list(recall.similar(tasks)))
    if not any(similar):
        return None
    rules = [insight for insight in listed if state.learner_owns(insight)]
    lists: dict[Mix, Sequence[Insight]] = {"examples": [insight for insight in listed if insight not in rules]}
    lists |= {"both": listed} if rules else {}
    results = await runs.each([(tasks, insights) for insights in lists.values()], examples=True)
    arms: dict[Mix, Results] = {"insights": alone} | dict(zip(lists, results, strict=True))  # type: ignore[assignment]
    keys = [task.key for task in tasks if all(task.key in arm for arm in arms.values())]
    solved = {name: sum(bool(arm[key].success) for key in keys) for name, arm in arms.items()}
    scores = {name: sum(arm[key].score for key in keys) for name, arm in arms.items()}
    if not rules:
        chosen: Mix = "insights" if scores["insights"] >= scores["examples"] + _MARGIN else "both"
        return MixChoice(chosen=chosen, tasks=len(keys), solved=solved)
    narrow = sum(len(evidence.fixed) <= _FEW for rule in rules if (evidence := state.evidence(rule)))
    scores["insights"] -= narrow * len(keys) / len(alone)
    shown = sum(estimate_tokens(example.transcript()) for own in similar for example in own) / len(similar)
    written = sum(estimate_tokens(rule.text) for rule in rules)
    tokens: dict[Mix, float] = {"insights": written, "examples": shown, "both": written + shown}
    chosen = min(scores, key=lambda name: (-round(scores[name], 6), tokens[name]))
    return MixChoice(chosen=chosen, tasks=len(keys), solved=solved)
