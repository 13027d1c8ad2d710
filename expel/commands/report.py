"""Stored reports as their records again, and a result as one HTML file."""

from collections.abc import Sequence

from expel.core.protocols import RunLog
from expel.core.records import now
from expel.core.reports import ExtractReport, Report, Run
from expel.evidence.comparison import Comparison
from expel.evidence.validation import Validation
from expel.insights.effects import Audit
from expel.insights.status import InsightStatus
from expel.learners.diagnosis import Diagnosis
from expel.learners.verified.recheck import Recheck
from expel.learners.verified.reports import VerifyReport
from expel.pool.reports import GatherReport
from expel.skills.reports import Evolution, Exploration


class _Judging(Report):
    """Only how it ended is kept, since a judge's reasons may quote a trajectory that is later deleted."""

    def conclusion(self) -> str:
        return "Every attempt was judged." if self.complete else "Some attempts are not judged yet."


_KINDS: dict[str, type[Report]] = {
    "gather": GatherReport,
    "extract": ExtractReport,
    "learn": ExtractReport,
    "sync": ExtractReport,
    "recheck": Recheck,
    "diagnose": Diagnosis,
    "verify": VerifyReport,
    "eval": Comparison,
    "audit": Audit,
    "validate": Validation,
    "voyager": Exploration,
    "skillweaver": Exploration,
    "evoskill": Evolution,
    "check-judge": _Judging,
    "regrade": _Judging,
}


def result_of(run: Run) -> Report | None:
    return _KINDS[run.command].model_validate(run.report) if run.report else None


def page(result: Comparison | Audit, insights: Sequence[InsightStatus], runs: RunLog) -> str:
    """An evaluation of the store's own list also shows that list, and how its last gathering went."""
    from expel.evidence.charts import templates

    own_list = isinstance(result, Comparison) and result.version is not None
    gathered = [result_of(run) for run in runs.select(command="gather", limit=1)] if own_list else []
    template = templates().get_template("report.html")
    return template.render(
        result=result,
        is_audit=isinstance(result, Audit),
        insights=insights if own_list else [],
        gathered=next(iter(gathered), None),
        written=now(),
    )
