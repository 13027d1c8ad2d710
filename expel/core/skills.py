"""Skills: procedures that an agent can reuse, as code or as instructions."""

from datetime import datetime
from typing import Any, Literal

from pydantic import Field, JsonValue

from expel.core.records import Record, Text, now, only_if_given

SkillSource = Literal["person", "import", "voyager", "skillweaver", "evoskill"]


class SkillFile(Record):
    """A script or a reference in a skill's folder."""

    path: str
    text: Text = ""
    base64: str = ""
    """In place of `text`, for a file that is not UTF-8."""
    executable: bool = False


class Check(Record):
    """How to test a skill again without a model: a run that once went well."""

    world: str
    setup: tuple[Text, ...] = ()
    """The commands that lead from a fresh world to where it ran."""
    arguments: dict[str, JsonValue] = Field(default_factory=dict)
    expect: Text = ""
    """One of the world's messages must hold this."""


class SkillTest(Record):
    passed: bool
    note: Text = ""
    created: datetime = Field(default_factory=now)


class Skill(Record):
    """One version of a skill. Versions are numbered from 0."""

    name: str
    kind: Literal["code", "instructions"]
    description: Text
    body: Text
    """A Python function with its helpers, or Markdown."""
    version: int = 0
    world: str = ""
    """Where it was learned."""
    calls: tuple[str, ...] = ()
    """The other skills that its code names."""
    files: tuple[SkillFile, ...] = ()
    front_matter: dict[str, JsonValue] = Field(default_factory=dict)
    """The rest of an imported SKILL.md's."""

    source: SkillSource = "person"
    model: str | None = None
    trajectories: tuple[str, ...] = ()
    note: Text = ""
    score: float | None = None
    """On validation, of the EvoSkill run that it comes from."""
    provisional: bool = only_if_given(False)
    """Whether errors left some tasks of that run pending."""
    created: datetime = Field(default_factory=now)

    tests: tuple[SkillTest, ...] = ()
    """The latest of this version."""
    verified: bool = False
    """Whether its last test passed, and nothing that it calls has changed since."""
    check: Check | None = None
    uses: int = 0
    """Over all versions."""
    failures_in_a_row: int = 0
    retired: Text | None = None
    """Why it is no longer offered."""

    @property
    def id(self) -> str:
        return f"{self.name}@{self.version}"

    @property
    def status(self) -> str:
        if self.retired:
            return "retired"
        return "failing" if self.failures_in_a_row else "verified" if self.verified else "untested"

    def fits(self, world: str) -> bool:
        """All addresses count as one site, so that what was learned on a copy serves on the real one."""
        return not (world and self.world) or world == self.world or ("://" in world and "://" in self.world)

    def summary(self) -> dict[str, Any]:
        """One row of a list, as JSON."""
        fields = {"name", "kind", "description", "version", "world", "calls", "source", "uses"}
        passed = sum(test.passed for test in self.tests)
        counts = {"status": self.status, "passed": passed, "failed": len(self.tests) - passed}
        return self.model_dump(mode="json", include=fields) | counts

    def __str__(self) -> str:
        return f"{self.name}: {self.description}\n{self.body}".strip()
