"""Single facts that a store remembers from one command to the next."""

from dataclasses import dataclass

from expel.core.releases import Made
from expel.stores.database import Database


@dataclass(frozen=True)
class SqlChoice:
    """A choice that holds until the next is saved. Reading it creates no store."""

    db: Database
    name: str
    default: str

    @property
    def chosen(self) -> str:
        return (self.db.meta(self.name) if self.db.exists() else None) or self.default

    def save(self, choice: str) -> None:
        self.db.query("REPLACE INTO meta VALUES (?, ?)", self.name, choice)

    def forget(self) -> None:
        self.db.query("DELETE FROM meta WHERE name = ?", self.name)


@dataclass(frozen=True)
class SqlReleases:
    """The release files that were made from this store."""

    db: Database

    def add(self, made: Made) -> None:
        self.db.query("REPLACE INTO meta VALUES (?, ?)", f"release {made.path}", made.model_dump_json())

    def newest_first(self) -> list[Made]:
        notes = self.db.column("SELECT value FROM meta WHERE name GLOB 'release *'")
        return sorted(map(Made.model_validate_json, notes), key=lambda made: made.created, reverse=True)
