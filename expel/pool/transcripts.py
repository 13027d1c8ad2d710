"""Coding agents' transcripts join the pool, and what has grown since is brought up to date."""

from collections.abc import Iterator

from expel.core.protocols import Pool
from expel.core.records import Trajectory
from expel.insights.log import InsightLog
from expel.pool.recording import import_log
from expel.pool.reports import ImportReport
from expel.tasks.log_fields import LogFields
from expel.tasks.log_files import Entry
from expel.tasks.transcripts import Transcripts, setting_of


def import_transcripts(
    transcripts: Transcripts, pool: Pool | None, log: InsightLog | None, projects: set[str] | None = None
) -> ImportReport:
    """As `import_log`. A request that was stored while the agent worked on it is replaced by its longer self."""
    extended = 0

    def requests() -> Iterator[Entry]:
        nonlocal extended
        for new in transcripts.trajectories(projects):
            old = pool.find(new.id) if pool else None
            if pool and log and old and not old.verdict and _items_read(old) < _items_read(new):
                pool.extend(old.replace(task=new.task, attempt=new.attempt))
                extended += 1
            yield 0, new

    return import_log(requests(), LogFields(), pool, log).replace(extended=extended, notes=transcripts.notes())


def _items_read(trajectory: Trajectory) -> int:
    return setting.items if (setting := setting_of(trajectory)) else 0
