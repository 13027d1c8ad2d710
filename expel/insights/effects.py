"""The result of an audit, and how it stays with the insights."""

from collections.abc import Sequence

from expel.core import metrics
from expel.core.insights import Insight
from expel.core.metrics import Finding, Metric
from expel.core.protocols import RunLog
from expel.core.records import Record, Text
from expel.core.reports import Report
from expel.core.text import plural


class Effect(Record):
    """How much better an attempt does with one insight than without it."""

    id: str
    text: str
    """As it was measured, with its trigger and part."""
    effect: float
    interval: tuple[float, float]
    p_value: float
    """Adjusted for the number of insights."""
    verdict: Finding
    metric: Metric
    run: int
    stale: bool = False
    """Whether the insight's text has changed since."""

    def __str__(self) -> str:
        size = f"{metrics.signed(self.effect, self.metric)} {metrics.unit(self.metric)}"
        stale = "stale, measured on an earlier text or trigger: " if self.stale else ""
        return f"{stale}{self.verdict}, {size} ({metrics.bounds(self.interval, self.metric)})"


class Audit(Report):
    insights: tuple[Effect, ...]
    rollouts: int
    """Those whose pair is whole. Only they count."""
    tasks: int
    version: int
    measured: bool = True
    """False if it was too small to tell the insights apart. Earlier effects then stand."""
    pruned: tuple[str, ...] = ()
    notes: tuple[Text, ...] = ()

    def conclusion(self) -> str:
        verdicts = [effect.verdict for effect in self.insights]
        counts = ", ".join(f"{verdicts.count(name)} {name}" for name in ("helps", "hurts", "inconclusive"))
        return f"From {plural(self.rollouts, 'rollout')} on {plural(self.tasks, 'task')}: {counts}."

    def __str__(self) -> str:
        rows = [f"{effect.id}: {effect}. {effect.text}" for effect in self.insights]
        return "\n".join([*rows, self.conclusion(), *self.notes, *self.troubles()])


def stored_effects(runs: RunLog, insights: Sequence[Insight]) -> dict[str, Effect]:
    """For each insight, the newest finished audit of its present text; or else, as stale, of an earlier one."""
    texts, found = {insight.id: insight.described for insight in insights}, dict[str, Effect]()
    for run in runs.select(command="audit"):
        audit = Audit.model_validate(run.report) if run.complete and run.report else None
        for effect in audit.insights if audit and audit.measured else ():
            stale = effect.text != texts.get(effect.id)
            if effect.id in texts and (effect.id not in found or (found[effect.id].stale and not stale)):
                found[effect.id] = effect.replace(stale=stale)
    return found
