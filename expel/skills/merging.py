"""Unites the skills of independent runs."""

from collections.abc import Iterable

from expel.core.skills import Skill
from expel.core.text import canonical
from expel.skills.library import Library, folder_name
from expel.skills.reports import Added


def merge(skills: Iterable[Skill], library: Library) -> list[Added]:
    """Where names or descriptions match, the better run's skill stays. One without a score is never displaced."""
    with library.store.transaction():
        return [_merged(skill, library) for skill in skills]


def _merged(skill: Skill, library: Library) -> Added:
    rivals = [
        other
        for other in library.store.current()
        if folder_name(other.name) == folder_name(skill.name)
        or (canonical(other.description) == canonical(skill.description) and not other.retired)
    ]
    for rival in rivals:
        if rival.score is None or skill.score is None or rival.score >= skill.score:
            return Added(skill=skill, changed=False, duplicate_of=rival.id)
    for rival in rivals:
        if rival.name != skill.name:
            library.retire(rival.name, f"{skill.name} says the same, and comes from a better run.")
    stored = library.put(skill)
    record = {"score": skill.score, "tests": skill.tests, "verified": skill.verified}
    return Added(skill=library.store.save(stored.replace(**record)), changed=True)
