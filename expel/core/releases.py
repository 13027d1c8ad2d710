"""A release: all the guidance of a store at one moment, frozen in one file."""

from datetime import datetime
from pathlib import PurePath

from pydantic import Field

from expel.core.insights import Insight
from expel.core.records import Record, Trajectory, now
from expel.core.skills import Skill
from expel.core.text import plural

FORMAT = 2


class RecallSettings(Record):
    """The settings of the same names, as they were. The store's mix is already applied to the list and to `k`."""

    k: int
    insight_tokens: int
    insight_k: int | None
    example_tokens: int
    skill_count: int
    skill_tokens: int
    group_by: str | None
    retriever: str = Field("similar", exclude_if=lambda name: name == "similar")
    """A built-in one's name, or `own:` and the name of a user's."""


class Manifest(Record):
    format: int = FORMAT
    created: datetime = Field(default_factory=now)
    version: int
    """Of the store's insight list."""
    embedder: str
    settings: RecallSettings
    insights: tuple[Insight, ...]
    examples: int
    """How many stored successes it holds."""
    skills: tuple[Skill, ...]
    fixed_examples: tuple[Trajectory, ...] = ()
    """Those of the setting `examples`."""
    cues: dict[str, list[str]] = Field(default_factory=dict)
    """For `insight_k`: by an insight's text, the tasks that it fixed."""

    def summary(self) -> dict[str, object]:
        """As JSON, without the texts of skills and examples."""
        fields = self.model_dump(mode="json", exclude={"skills", "fixed_examples", "cues"})
        return fields | {"skills": [skill.id for skill in self.skills]}

    def __str__(self) -> str:
        counts = (len(self.insights), "insight"), (self.examples, "example"), (len(self.skills), "skill")
        insights, examples, skills = (plural(*count) for count in counts)
        return f"{insights} from version {self.version} of the list, {examples} and {skills}"


class Made(Record):
    """A store's note of a release that was made from it."""

    path: str
    created: datetime
    contents: str

    @property
    def name(self) -> str:
        return PurePath(self.path).name
