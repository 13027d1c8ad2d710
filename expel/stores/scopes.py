"""Where a store keeps its scopes. Each is a whole store of its own, so no forgotten filter can mix two."""

import json
import shutil
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from expel.core.text import scope_id
from expel.io.writing import atomic_write

_NAME, _DELETED = "scope.json", ".deleted"


@dataclass(frozen=True)
class ScopeFolders:
    root: Path

    def folder(self, name: str) -> Path:
        return self.root / "scopes" / scope_id(name)

    def create(self, name: str) -> None:
        if not (file := self.folder(name) / _NAME).exists():
            file.parent.mkdir(parents=True, exist_ok=True)
            with atomic_write(file) as written:
                written.write(json.dumps({"name": name}).encode())

    def names(self) -> list[str]:
        return sorted(filter(None, map(self.name_of, self.ids())))

    def ids(self) -> list[str]:
        return [file.parent.name for file in self.root.glob(f"scopes/{'?' * 32}/expel.db")]

    def name_of(self, folder_name: str) -> str | None:
        with suppress(OSError, ValueError, KeyError):
            return str(json.loads((self.root / "scopes" / folder_name / _NAME).read_bytes())["name"])
        return None

    def stamp(self, folder_name: str) -> object:
        """Changes with every write to the scope."""
        stamps = []
        for file in ("expel.db", "expel.db-wal"):
            with suppress(OSError):
                found = (self.root / "scopes" / folder_name / file).stat()
                stamps += [(found.st_mtime_ns, found.st_size)] if found.st_size else []
        return stamps

    def delete(self, name: str) -> None:
        """It is renamed first, so that it is never half there. What a killed deletion left goes too."""
        self._sweep()
        self.folder(name).rename(self.folder(name).with_suffix(_DELETED))
        self._sweep()

    def _sweep(self) -> None:
        for folder in self.root.glob(f"scopes/*{_DELETED}"):
            shutil.rmtree(folder)
