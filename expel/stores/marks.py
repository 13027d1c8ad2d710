"""Single facts that a store remembers from one command to the next."""

from dataclasses import dataclass

from expel.core.releases import Made
from expel.stores.database import Database


@dataclass(frozen=True)
class SqlMix:
    """The kind of guidance that the verified learner found best."""

    db: Database

    @property
    def chosen(self) -> str:
        return self.db.meta("mix") or "both"

    def save(self, mix: str) -> None:
        self.db.query("REPLACE INTO meta VALUES ('mix', ?)", mix)


@dataclass(frozen=True)
class SqlRedo:
    """The commands with `redo` that are under way. Run again, one goes on, and does not retire its own new work."""

    db: Database

    def begin(self, fingerprint: str, version: int) -> None:
        self.db.query("INSERT INTO meta VALUES (?, ?)", f"redo {fingerprint}", version)

    def began_at(self, fingerprint: str) -> int | None:
        """The version that the list then had."""
        return None if (version := self.db.meta(f"redo {fingerprint}")) is None else int(version)

    def end(self, fingerprint: str) -> None:
        self.db.query("DELETE FROM meta WHERE name = ?", f"redo {fingerprint}")


@dataclass(frozen=True)
class SqlReleases:
    """The release files that were made from this store."""

    db: Database

    def add(self, made: Made) -> None:
        self.db.query("REPLACE INTO meta VALUES (?, ?)", f"release {made.path}", made.model_dump_json())

    def newest_first(self) -> list[Made]:
        notes = self.db.column("SELECT value FROM meta WHERE name GLOB 'release *'")
        return sorted(map(Made.model_validate_json, notes), key=lambda made: made.created, reverse=True)
