"""The block that `sync` keeps in an instruction file, and what a person has changed in it since it was written."""

import difflib
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from expel.core.errors import InputError
from expel.core.insights import WORDING, Insight
from expel.core.text import canonical, digest, one_line
from expel.insights.curation import Insights
from expel.insights.exports import as_block, marked_block, with_block
from expel.insights.markdown import as_item, passages
from expel.insights.similarity import same
from expel.io import limits
from expel.io.text import check_file
from expel.io.writing import atomic_write

_STAMP = re.compile(r"<!-- expel sync ([0-9a-f]{8})\b")
_REWORDED = 0.6


@dataclass(frozen=True)
class InstructionFile:
    """Its stamp tells which lessons were written, so that an older block from another branch is taken for no edit."""

    path: Path
    text: str
    block: slice | None

    @classmethod
    def read(cls, path: Path) -> "InstructionFile":
        if not (path := path.expanduser()).exists():
            if not path.parent.is_dir():
                raise InputError(f"There is no folder {path.parent}.")
            return cls(path, "", None)
        if not path.is_file():
            raise InputError(f"{path} is not a file. Name one, such as AGENTS.md.")
        check_file(path, limits.RECORD_BYTES)
        with_block(old := path.read_bytes(), "", path)  # It raises if the block could not be written.
        return cls(path, text := old.decode(), marked_block(text, path))

    @property
    def outside(self) -> str:
        return self.text[: self.block.start] + self.text[self.block.stop :] if self.block else self.text

    @property
    def stamp(self) -> str | None:
        return found[1] if self.block and (found := _STAMP.search(self.text[self.block])) else None

    def with_lessons(self, insights: Sequence[Insight]) -> "InstructionFile":
        """A line that a person typed keeps its links and emphasis, which in any other would be made inert."""
        if not (insights or self.block):
            return self
        typed = {*re.findall(r"(?m)^[-*+] +(.*?)\s*$", self.text[self.block])} if self.block else ()
        items = [f"- {one.text}" if one.text in typed else as_item(one.text) for one in insights]
        block = as_block(items, f"expel sync {digest([one.text for one in insights])[:8]}: your edits here are kept.")
        text = with_block(self.text.encode(), block, self.path).decode()
        return InstructionFile(self.path, text, marked_block(text, self.path))

    def difference(self, new: "InstructionFile") -> str:
        name = str(self.path)
        return "\n".join(
            difflib.unified_diff(self.text.splitlines(), new.text.splitlines(), name, name, n=1, lineterm="")
        )

    def save(self) -> None:
        with atomic_write(self.path) as file:
            file.write(self.text.encode())

    def edits(self, written: Mapping[str, str]) -> list[tuple[str | None, str | None]]:
        """Pairs of an id among the `written` and its new text. A deletion has no text, and an addition no id."""
        if not self.block:
            return []
        found = dict.fromkeys(_items(self.text[self.block]))
        ours = {name: "".join(_items(as_item(text))) for name, text in written.items()}
        gone = [name for name, text in ours.items() if text not in found]
        edits: list[tuple[str | None, str | None]] = []
        for new in (new for new in found if new not in ours.values()):
            alike = difflib.get_close_matches(new, [ours[name] for name in gone], 1, _REWORDED)
            edits.append((next((name for name in gone if [ours[name]] == alike), None), new))
            gone = [name for name in gone if name != edits[-1][0]]
        return [*((name, None) for name in gone), *edits]


def keep_edits(edits: Sequence[tuple[str | None, str | None]], insights: Insights, *, foreign: bool) -> list[str]:
    """Logs them as a person's, and says what was done. Their words are pinned, so that no model changes them.

    A `foreign` block was not written from this store. It brings back nothing that the list has had.
    """
    done = []
    had = {canonical(o.text) for r in insights.history() for o in r.applied if o.verb in WORDING} if foreign else ()
    for name, text in edits:
        listed = {one.id: one for one in insights}
        saying = text and next((one for one in listed.values() if same(one.text, text) and not one.trigger), None)
        if name in listed and (not text or (saying and saying.id != name)):
            done.append(f"removed {insights.remove(name).id}")
        elif text and name in listed:
            done.append(f"reworded {insights.edit(name, text).id}")
            insights.pin(name)
        elif text and not saying and canonical(text) not in had:
            done.append(f"added {insights.add(text, pinned=not foreign).id}")
    return done


def _items(block: str) -> list[str]:
    return [one_line(passage.text) for passage in passages(block, for_an_agent=False) if canonical(passage.text)]
