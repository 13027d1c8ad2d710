"""Unites the skills of independent runs."""

from collections.abc import Iterable

from expel.core.skills import Skill
from expel.insights.similarity import same
from expel.skills.library import Library, folder_name
from expel.skills.reports import Added


def merge(skills: Iterable[Skill], library: Library) -> list[Added]:
    """Where names or instructions' descriptions match, the better run's stays. One without a score always does."""
    with library.store.transaction():
        return [_merged(skill, library) for skill in skills]


def _merged(skill: Skill, library: Library) -> Added:
    says = skill.description
    rivals = [
        other
        for other in library.store.current()
        if folder_name(other.name) == folder_name(skill.name)
        or (other.kind == skill.kind == "instructions" and not other.retired and same(other.description, says))
    ]
    for rival in rivals:
        if rival.score is None or skill.score is None or _merit(rival) >= _merit(skill):
            return Added(skill=skill, changed=False, duplicate_of=rival.id, differs=rival.body != skill.body)
    for rival in rivals:
        if rival.name != skill.name:
            library.retire(rival.name, f"{skill.name} says the same, and comes from a better run.")
    stored = library.put(skill)
    record: dict[str, object] = {"score": skill.score, "tests": skill.tests, "retired": skill.retired}
    record |= {"note": skill.note, "provisional": skill.provisional}
    record["verified"] = skill.verified and not skill.calls  # Here those names may mean other skills.
    return Added(skill=library.store.save(stored.replace(**record)), changed=True)


def _merit(skill: Skill) -> tuple[bool, float]:
    """A run that finished all its tasks counts as the better one."""
    return not skill.provisional, skill.score or 0
