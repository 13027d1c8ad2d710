"""The library's rules: versions, duplicates, test records, retirement and retrieval."""

import re
import unicodedata
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import lru_cache
from itertools import combinations

from expel.core.errors import InputError, NotFound
from expel.core.protocols import SkillStore
from expel.core.records import now
from expel.core.skills import Check, Skill, SkillTest
from expel.core.text import estimate_tokens, one_line, well_formed
from expel.insights.similarity import related_pairs, same
from expel.skills import code
from expel.skills.linking import reached
from expel.skills.running import Outcome

_TESTS_KEPT = 50
_LONGEST_NAME, _LONGEST_DESCRIPTION = 64, 1024
_CONTENT = {"kind", "description", "body", "files", "front_matter"}
_shape = lru_cache(4096)(code.shape)


@lru_cache(4096)
def folder_name(name: str) -> str:
    """As the Agent Skills format wants it. It holds nothing but letters, digits and hyphens, so it is no path."""
    slug = re.sub(r"_+", "-", unicodedata.normalize("NFKC", name).strip("_")).lower()
    if not re.fullmatch(r"[^\W_]+(-[^\W_]+)*", slug) or len(slug) > _LONGEST_NAME:
        raise InputError(f"{name!r:.80} cannot name a skill. Use up to {_LONGEST_NAME} letters, digits and hyphens.")
    return slug


def prepared(skill: Skill) -> Skill:
    """Raises `InputError` if it cannot be stored."""
    folder_name(skill.name)
    skill = skill.replace(
        description=one_line(re.sub(r"[\x00-\x1f\x7f-\x9f]", " ", skill.description))[:_LONGEST_DESCRIPTION]
    )
    if not skill.description:
        raise InputError(f"The skill {skill.name} needs a description.")
    if skill.kind == "instructions":
        return skill
    if skill.name in code.RESERVED:
        raise InputError(f"The name {skill.name} is taken by Python or the world. Give the function another.")
    code.main_function(skill)
    return skill.replace(calls=code.free_names(code.tree_of(skill.body)))


@dataclass(frozen=True)
class Library:
    store: SkillStore
    retire_after: int

    def by_name(self) -> dict[str, Skill]:
        return {skill.name: skill for skill in self.store.current()}

    def get(self, name: str) -> Skill:
        if versions := self.store.versions(well_formed(name)):
            return versions[-1]
        raise NotFound(f"There is no skill {name!r:.80}. See `expel skills list`.")

    def duplicate_of(self, skill: Skill) -> Skill | None:
        """Another skill in use with the same content."""
        alike = (one for one in self.store.current() if one.name != skill.name and _repeats(one, skill))
        return next((one for one in alike if not one.retired and one.fits(skill.world)), None)

    def duplicates(self) -> list[tuple[Skill, Skill]]:
        """Pairs in use whose content is the same, or whose descriptions would be flagged as duplicate insights."""
        live = [skill for skill in self.store.current() if not skill.retired]
        related = related_pairs(tuple(skill.description for skill in live))
        paraphrases = {(first, second) for first, second, kind in related if kind == "duplicate"}
        return [
            (one, other)
            for (first, one), (second, other) in combinations(enumerate(live), 2)
            if (first, second) in paraphrases or _repeats(one, other) or same(one.description, other.description)
        ]

    def callers(self, name: str) -> list[Skill]:
        """Also those that reach it through others."""
        skills = self.by_name()
        if not any(name in skill.calls for skill in skills.values()):
            return []
        live = (skill for skill in skills.values() if skill.name != name and not skill.retired)
        return [one for one in live if any(name in via.calls for via in reached([one.name], skills))]

    def put(self, skill: Skill) -> Skill:
        """Stores the next version, unless nothing has changed. Its callers then count as untested."""
        skill = prepared(skill)
        with self.store.transaction():
            skills = self.by_name()
            for name in skills:
                if name != skill.name and folder_name(name) == folder_name(skill.name):
                    raise InputError(f"The name {skill.name} is too like that of the skill {name}.")
            if old := skills.get(skill.name):
                if old.model_dump(include=_CONTENT) == skill.model_dump(include=_CONTENT):
                    return self.store.save(old.replace(world=skill.world or old.world))
                skill = skill.replace(uses=old.uses, check=skill.check or old.check, world=skill.world or old.world)
            for caller in self.callers(skill.name):
                self.store.save(caller.replace(verified=False))
            fresh = {"tests": (), "verified": False, "failures_in_a_row": 0, "retired": None, "created": now()}
            return self.store.save(skill.replace(version=old.version + 1 if old else 0, **fresh))

    def tested(self, name: str, passed: bool, note: str, check: Check | None = None) -> Skill:
        with self.store.transaction():
            skill = self.get(name)
            tests = (*skill.tests, SkillTest(passed=passed, note=note))[-_TESTS_KEPT:]
            skill = skill.replace(tests=tests, verified=passed, check=check or skill.check)
            return self.store.save(self._after(skill, failed=not passed))

    def count(self, outcomes: Iterable[Outcome], *, under_test: str = "") -> None:
        """Counts each call as a use. An error counts against the skill that it arose in, unless a test will."""
        for outcome in outcomes:
            with self.store.transaction():
                stored = self.by_name()
                for name, calls in Counter(outcome.used).items():
                    if name in stored:
                        skill = (one := self.get(name)).replace(uses=one.uses + calls)
                        conclusive = name != under_test and (name == outcome.blamed or not outcome.error)
                        self.store.save(self._after(skill, failed=bool(outcome.error)) if conclusive else skill)

    def used(self, names: Iterable[str]) -> None:
        """For uses whose outcome says nothing about the skill."""
        for name in names:
            with self.store.transaction():
                self.store.save((skill := self.get(name)).replace(uses=skill.uses + 1))

    def retire(self, name: str, reason: str | None) -> Skill:
        """With no reason, it comes back."""
        with self.store.transaction():
            return self.store.save(self.get(name).replace(retired=reason, failures_in_a_row=0))

    def _after(self, skill: Skill, *, failed: bool) -> Skill:
        row = skill.failures_in_a_row + 1 if failed else 0
        retired = skill.retired or (f"It failed {row} times in a row." if row >= self.retire_after else None)
        return skill.replace(failures_in_a_row=row, retired=retired)


def offered(skills: Iterable[Skill], world: str, *, unverified: bool) -> list[Skill]:
    """SkillWeaver's wait until a test has passed."""
    return [
        skill
        for skill in skills
        if not skill.retired and skill.fits(world) and (unverified or skill.verified or skill.source != "skillweaver")
    ]


@dataclass(frozen=True)
class SkillRetriever:
    """Retrieval over a fixed set of skills."""

    store: SkillStore
    skills: Sequence[Skill]
    count: int
    tokens: int

    def __call__(self, text: str) -> list[Skill]:
        """The nearest by description. One that does not fit the budget is shown without its body."""
        skills, left, shown = self.skills[: self.count], self.tokens, list[Skill]()
        if 0 < self.count < len(self.skills):
            order = self.store.ranked([f"{folder_name(s.name)}: {s.description}" for s in self.skills], text)
            skills = [self.skills[number] for number in order[: self.count]]
        for skill in skills:
            fitted = skill if estimate_tokens(str(skill)) <= left else skill.replace(body="")
            if (size := estimate_tokens(str(fitted))) <= left:
                shown, left = [*shown, fitted], left - size
        return shown


def _repeats(one: Skill, other: Skill) -> bool:
    if "code" in (one.kind, other.kind):
        return one.kind == other.kind and _shape(one.body) == _shape(other.body)
    return one.files == other.files and same(one.body or one.description, other.body or other.description)
