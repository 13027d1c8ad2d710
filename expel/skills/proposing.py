"""EvoSkill's proposer, who sees the expected answers, and its builder, who never does."""

import logging
import re
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from itertools import pairwise

from expel.core.chat import dialogue
from expel.core.errors import InputError, ModelError, TooLong
from expel.core.protocols import ChatModel, Prompts
from expel.core.records import Attempt, Task, Trajectory
from expel.core.skills import Skill
from expel.insights.answer_leaks import leaked_task
from expel.skills.asking import field_in, until_usable
from expel.skills.folders import markdown, parse_skill
from expel.skills.library import folder_name
from expel.skills.reports import Generation

log = logging.getLogger(__name__)

_SHORTENED = "Some prompts were too long for {}, and were shortened: the proposer saw fewer and shorter failures."
_LESS_EACH_TIME = ((60_000, 60_000, None, None), (20_000, 10_000, 20, 3), (5_000, 2_000, 5, 2), (2_000, 1_000, 5, 1))
"""Characters of a trace's head and tail, lines of history, and failures."""
_BUILDING_TRIES = 3


@dataclass(frozen=True)
class Proposal:
    action: str
    skill: str
    change: str
    justification: str
    related: str


@dataclass(frozen=True)
class Authors:
    model: ChatModel
    prompts: Prompts
    known: Sequence[Task]
    """The tasks whose answers a skill must not hold."""
    notes: dict[str, None]
    """For the command's report."""

    async def propose(
        self, failures: Sequence[Trajectory], skills: Mapping[str, Skill], history: Sequence[Generation]
    ) -> Proposal:
        """If the prompt is too long or the reply unusable, it tries with less, and says what was wrong."""
        shortest_first, problem = sorted(failures, key=lambda failure: len(failure.transcript())), Exception()
        for head, tail, lines, count in _LESS_EACH_TIME:
            shown = [
                (_ends(failure.transcript(drafts=True), head, tail), failure) for failure in shortest_first[:count]
            ]
            told = {"history": history[-(lines or 0) :], "fault": problem if isinstance(problem, InputError) else ""}
            prompt = self.prompts("proposer", failures=shown, skills=skills.values(), **told)
            request = dialogue(prompt, tokens=200).replace(may_shorten=False)
            try:
                return await until_usable(self.model, request, partial(_proposal, skills=skills), 1, open_ended=True)
            except (InputError, ModelError) as error:
                problem = error
            if isinstance(problem, TooLong) and (note := _SHORTENED.format(self.model.name)) not in self.notes:
                self.notes[note] = None
                log.warning(note)
        raise problem

    async def build(self, proposal: Proposal, skills: Mapping[str, Skill]) -> Skill:
        old = skills.get(proposal.skill)

        def read(reply: str) -> Skill:
            fenced = re.fullmatch(r"\s*(`{3,})\w*\n(.*)\n\1\s*", reply, re.DOTALL)
            skill = parse_skill(_delimited(fenced[2] if fenced else reply), proposal.skill)
            if not skill.body:
                raise InputError("The instructions after the front matter are missing.")
            if line := self._answer_leak(skill):
                raise InputError(f"This gives one task's answer away, where it should teach a method: {line:.200}")
            return skill

        prompt = self.prompts("builder", proposal=proposal, old=old and markdown(old))
        return await until_usable(self.model, dialogue(prompt, tokens=300), read, _BUILDING_TRIES, open_ended=True)

    def _answer_leak(self, skill: Skill) -> str | None:
        """Read two lines at a time, since an answer often stands below its question."""
        tasks = [Trajectory(id="", task=task, attempt=Attempt(), verdict=None) for task in self.known]
        lines = [line for line in f"{skill.description}\n{skill.body}\n.".splitlines() if line.strip()]
        return next((text for text in map(" ".join, pairwise(lines)) if leaked_task(text, tasks)), None)


def _proposal(reply: str, skills: Mapping[str, Skill]) -> Proposal:
    action, name = field_in(reply, "Action"), folder_name(field_in(reply, "Skill").replace(" ", "-"))
    if not re.match(r"(?i)(?:create|edit)\b", action):
        raise InputError("The proposer must create a skill, or edit one.")
    related = ""
    with suppress(InputError):
        related = field_in(reply, "Related")
    field_in(reply, "Change")
    change = re.split(r"(?im)^[^\w>\n]*Change[*_ ]*:[*_ ]*", reply)[-1]  # It comes last, and may have many lines.
    change = re.split(r"(?im)^[^\w>\n]*(?:Why|Related)[*_ ]*:", change)[0].strip()
    return Proposal("edit" if name in skills else "create", name, change, field_in(reply, "Why"), related)


def _delimited(file: str) -> str:
    """Puts the lines of hyphens around the name and the description, if the model has left out or misplaced one."""
    if re.match(r"---\s*\n(?:(?:[\w-]+:|[ \t]).*\n|\n)+---", file):
        return file
    return re.sub(r"\A(?:---\s*\n)?(name:.*\ndescription:.*\n)\s*(?:---\s*\n)?", r"---\n\1---\n", file.rstrip("-\n"))


def _ends(text: str, head: int, tail: int) -> str:
    return text if len(text) <= head + tail else f"{text[:head]}\n[...]\n{text[-tail:]}"
