"""Tests skills again, when what they call changes."""

from collections.abc import Iterable
from dataclasses import replace

from expel.core.skills import Skill
from expel.settings.workbench import Workbench
from expel.skills.testing import SkillRun, run_check


async def retest(bench: Workbench, skills: Iterable[Skill], candidate: Skill | None = None) -> dict[str, SkillRun]:
    """Runs each one's check, as if the `candidate` were stored.

    A check never loads the world that it names, since a store may come from anyone. The settings must name it.
    """
    worlds, runs = bench.parts.shared.text_worlds, {}
    for skill in skills:
        if skill.check and skill.check.world in worlds:
            runner = replace(bench.parts.runner(), outcomes=[])
            runner = runner.having(candidate) if candidate else runner
            runs[skill.name] = await run_check(skill, skill.check, worlds[skill.check.world], runner)
    return runs
