"""Tests a changed skill's callers."""

from collections.abc import Sequence
from dataclasses import replace

from expel.core.skills import Skill
from expel.settings.workbench import Workbench
from expel.skills.testing import SkillRun, run_check


async def retest(bench: Workbench, changed: Skill, callers: Sequence[Skill]) -> dict[str, SkillRun]:
    """Runs each caller's check, as if `changed` were stored.

    A check never loads the world that it names, since a store may come from anyone. The settings must name it.
    """
    worlds, runs = bench.parts.shared.text_worlds, {}
    for skill in callers:
        if skill.check and skill.check.world in worlds:
            runner = replace(bench.parts.runner(), outcomes=[]).having(changed)
            runs[skill.name] = await run_check(skill, skill.check, worlds[skill.check.world], runner)
    return runs
