"""What commands did and paid for: runs, their rollouts, and the call journal."""

import json
from collections.abc import Collection
from dataclasses import dataclass

from expel.core.protocols import R
from expel.core.records import Record, Trajectory, Usage, now
from expel.core.reports import Origin, Run, RunAttempt, RunSummary, Told
from expel.journal import scope
from expel.stores.database import Database


@dataclass(frozen=True)
class SqlJournal:
    db: Database

    def find(self, key: str, *, any_run: bool = False) -> str | None:
        sql = "SELECT result FROM journal WHERE key BETWEEN ? AND ? ORDER BY rowid DESC"
        result: str | None = self.db.value(sql, key, key + "!" * any_run)  # It sorts right after a space.
        return result and self.db.unpacked(result)

    def write(self, key: str, author: str, result: Record, usage: Usage) -> None:
        """`expel run` never resumes, so only its cost is kept. Its reply may quote an example that is later deleted."""
        tokens, place = (usage.prompt_tokens, usage.completion_tokens, usage.cached_tokens), scope.current().place
        record = "" if place[:1] == ("run",) else self.db.packed(self.db.dump(result))
        self.db.query(
            "INSERT INTO journal VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?)",
            *(key, json.dumps(place), author, usage.calls, *tokens, usage.cost, record),
        )

    def spending(self) -> dict[str, Usage]:
        """By model, over the store's whole life."""
        rows = self.db.query(
            """SELECT author, sum(calls), sum(prompt_tokens), sum(completion_tokens), sum(cached_tokens),
            iif(count(cost) = count(*), sum(cost), NULL) FROM journal WHERE calls GROUP BY author"""
        )
        return {
            model: Usage(calls=calls, prompt_tokens=read, completion_tokens=written, cached_tokens=cached, cost=cost)
            for model, calls, read, written, cached, cost in rows
        }


@dataclass(frozen=True)
class SqlRun:
    """One command's work. It lasts, across processes, until it is complete."""

    db: Database
    id: int

    def write(self, key: str, arm: str, trajectory: Trajectory, told: Told | None = None) -> Trajectory:
        record = self.db.dump(trajectory)
        with self.db.transaction():
            packed = (self.db.packed(record), told and self.db.packed(self.db.dump(told)))
            self.db.query("REPLACE INTO rollouts VALUES (?, ?, ?, ?, ?)", self.id, f"{key} 0", arm, *packed)
        return Trajectory.model_validate_json(record)

    def describe(self, origin: Origin) -> None:
        self.db.query("UPDATE runs SET origin = ? WHERE id = ?", self.db.dump(origin), self.id)

    def examples(self, arms: Collection[str]) -> dict[str, list[str]]:
        rows = self.db.query(
            """SELECT arm, json_extract(record, '$.task.id'), json_extract(record, '$.given.examples') FROM rollouts
            WHERE run = ?""",
            self.id,
        )
        return {task: ids for arm, task, given in rows if arm.partition("@")[0] in arms and (ids := json.loads(given))}

    def end(self, report: R) -> R:
        self.db.query(
            "UPDATE runs SET complete = ?, report = ? WHERE id = ?", report.complete, self.db.dump(report), self.id
        )
        return report


@dataclass(frozen=True)
class SqlRuns:
    db: Database

    def find(self, command: str, fingerprint: str, *, even_if_complete: bool = False) -> SqlRun | None:
        sql = "SELECT id FROM runs WHERE command = ? AND fingerprint = ? AND (? OR NOT complete) ORDER BY id DESC"
        return SqlRun(self.db, run) if (run := self.db.value(sql, command, fingerprint, even_if_complete)) else None

    def resume(self, command: str, fingerprint: str, *, even_if_complete: bool = False) -> SqlRun:
        """The unfinished run of the same command, or a new one."""
        new = """INSERT INTO runs (command, fingerprint, started, version)
            SELECT ?, ?, ?, coalesce(max(number), 0) FROM revisions RETURNING id"""
        with self.db.transaction():
            found = self.find(command, fingerprint, even_if_complete=even_if_complete)
            return found or SqlRun(self.db, self.db.value(new, command, fingerprint, now().isoformat()))

    def open_since(self, command: str) -> int:
        """The list's version when the oldest unfinished run of this command began, whatever its settings."""
        return int(self.db.value("SELECT min(version) FROM runs WHERE command = ? AND NOT complete", command))

    def supersede(self, command: str) -> None:
        """Closes the unfinished runs of a command, whose work a later one has done."""
        self.db.query("UPDATE runs SET complete = 1 WHERE command = ?", command)

    def summaries(self) -> list[RunSummary]:
        rows = self.db.query("SELECT id, command, started, complete FROM runs ORDER BY id")
        return [RunSummary(**dict(zip(RunSummary.model_fields, row, strict=True))) for row in rows]

    def select(
        self, *, command: str | None = None, run_id: int | None = None, offset: int = 0, limit: int = -1
    ) -> list[Run]:
        rows = self.db.query(
            """SELECT id, command, started, complete, report, origin FROM runs
            WHERE (?1 IS NULL OR command = ?1) AND (?2 IS NULL OR id = ?2) ORDER BY id DESC LIMIT ?3 OFFSET ?4""",
            *(command, run_id, limit, offset),
        )
        return [
            Run(**dict(zip(Run.model_fields, (*row[:4], *(json.loads(one or "null") for one in row[4:])), strict=True)))
            for row in rows
        ]

    def attempts(self, run_id: int, task_id: str | None = None) -> list[RunAttempt]:
        rows = self.db.query(
            """SELECT arm, record, guidance FROM rollouts WHERE run = ?1 AND substr(key, -2) = ' 0'
            AND (?2 IS NULL OR json_extract(record, '$.task.id') = ?2) ORDER BY rowid""",
            *(run_id, task_id),
        )
        loaded = ((arm, *(json.loads(self.db.unpacked(one or "null")) for one in records)) for arm, *records in rows)
        return [RunAttempt(arm=arm, trajectory=trajectory, told=told) for arm, trajectory, told in loaded]
