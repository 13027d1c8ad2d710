"""Every version of every skill, and the vectors of their descriptions."""

import logging
from collections.abc import Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass
from functools import lru_cache

from expel.core.protocols import Vectors
from expel.core.skills import Skill
from expel.core.text import digest
from expel.redaction.redactor import MARK
from expel.stores.database import Database
from expel.stores.index import TaskIndex

log = logging.getLogger(__name__)

_skill = lru_cache(4096)(Skill.model_validate_json)


@dataclass(frozen=True)
class SqlSkills:
    db: Database
    index: TaskIndex

    def transaction(self) -> AbstractContextManager[object]:
        return self.db.transaction()

    def current(self) -> list[Skill]:
        if not self.db.exists():
            return []
        newest = "SELECT record FROM (SELECT name, max(version), record FROM skills GROUP BY name) ORDER BY name"
        return list(map(_skill, self.db.column(newest)))

    def versions(self, name: str) -> list[Skill]:
        records = self.db.column("SELECT record FROM skills WHERE name = ? ORDER BY version", name)
        return list(map(Skill.model_validate_json, records))

    def save(self, skill: Skill) -> Skill:
        record = self.db.dump(skill)
        self.db.query("REPLACE INTO skills VALUES (?, ?, ?)", skill.name, skill.version, record)
        if record != skill.model_dump_json():
            log.warning("The skill %s seems to hold a credential, which is stored as %s.", skill.name, MARK)
        return Skill.model_validate_json(record)

    def ranked(self, texts: Sequence[str], query: str) -> list[int]:
        """A library is small, so the search is exact."""
        import numpy as np

        keys = [digest(self.index.embedder_name, text) for text in texts]
        stored = dict(self.db.query("SELECT key, vector FROM skill_vectors"))
        missing = {key: text for key, text in zip(keys, texts, strict=True) if key not in stored}
        *new, asked = self.index.embed([*missing.values(), query])
        for key, vector in zip(missing, new, strict=True):
            stored[key] = vector.astype(np.float32).tobytes()
            self.db.query("INSERT OR IGNORE INTO skill_vectors VALUES (?, ?)", key, stored[key])
        vectors: Vectors = np.stack([np.frombuffer(stored[key], np.float32) for key in keys])
        return list(map(int, (-vectors @ asked).argsort(kind="stable")))
