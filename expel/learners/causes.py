"""One call in which the insight model reads many failures, and names their causes and a fix for each."""

import json
import re
from collections.abc import Awaitable, Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from itertools import accumulate
from typing import Any

from expel.core.chat import Reply, Request, ask
from expel.core.errors import CutOff, TooLong
from expel.core.insights import Evidence, Insight, Trigger
from expel.core.protocols import Prompts
from expel.core.records import Trajectory
from expel.core.text import estimate_tokens, one_line
from expel.insights.proposals import Proposal, declines, parse
from expel.learners.cases import cases
from expel.messages.steps import firings
from expel.triggers.steps import AT_ONE_STEP

CASE_TOKENS = 32_000
"""For the failures and successes of one call. It is halved until the model's context takes it."""
_FEWEST_TOKENS, _LONG_CASE, _REPLY_TOKENS = 2000, 900, 2000
SUCCESSES, _SUCCESS_SHARE = 12, 8


@dataclass(frozen=True)
class Cause:
    text: str
    fix: Proposal
    failures: Sequence[Trajectory]
    """Those that the writer says it explains. Empty if it did not say."""
    mistake: Sequence[str] = ()
    """Phrases of the step that should no longer follow the fix's trigger."""


@dataclass(frozen=True)
class Analysis:
    read: Sequence[Trajectory]
    """The first so many of the failures."""
    causes: Sequence[Cause] | None
    """None if the reply was unusable."""
    declined: bool = False
    """Whether it said in words that there is nothing to add."""


@dataclass
class Analyst:
    reply: Callable[[Request], Awaitable[Reply]]
    prompts: Prompts
    briefing: str
    """What the agent was told."""
    solutions: Mapping[str, Trajectory] = field(default_factory=dict)
    """By a task's key, a success on it: its label, or what a retry found."""
    tokens: int = CASE_TOKENS
    triggers: bool = True

    async def analyse(
        self,
        failures: Sequence[Trajectory],
        successes: Sequence[Trajectory] = (),
        listed: Sequence[tuple[Insight, Evidence | None]] = (),
        rejected: Sequence[tuple[str, str, Sequence[Trajectory]]] = (),
        in_vain: Sequence[Trajectory] = (),
    ) -> Analysis:
        """Reads as many of the failures as fit.

        `rejected` has earlier fixes, each with why and the tasks it broke. `in_vain` has attempts that got such fixes.
        """
        read = _fitting(failures, self.tokens)
        shown = _fitting(successes[:SUCCESSES], self.tokens // _SUCCESS_SHARE)
        texts, cut = cases(
            [with_notes(one, [i for i, _ in listed]) for one in (*read, *shown)], self.solutions, self.tokens
        )
        about = {
            "briefing": self.briefing,
            "choices": list(dict.fromkeys(choice for one in read for choice in one.task.choices))[:200],
            "listed": listed,
            "steps": self.triggers and take_steps(read),
            "triggers": self.triggers,
            "in_vain": cases(_fitting(in_vain, self.tokens // 3), {}, self.tokens // 3)[0] if in_vain else [],
            "parallel": any(step.parallel for one in read for step in one.steps),
            "parts": list(dict.fromkeys(step.part for one in read for step in one.steps if step.part)),
            "rejected": [(text, why, cases(broke, self.solutions, _FEWEST_TOKENS)[0]) for text, why, broke in rejected],
        }
        user = self.prompts("causes", failures=texts[: len(read)], successes=texts[len(read) :], **about)
        request = ask(self.prompts("causes_system", **about), user, tokens=_REPLY_TOKENS)
        try:
            reply = await self.reply(request.replace(cut=cut, may_shorten=False))
        except TooLong:
            if self.tokens <= _FEWEST_TOKENS:
                return Analysis(read, None)
            self.tokens = min(self.tokens, request.estimated_tokens) // 2
            return await self.analyse(failures, successes, listed, rejected, in_vain)
        except CutOff:
            return Analysis(read, None)
        return Analysis(read, _causes(reply.text, read) if reply.finished else None, declines(reply.text))


def take_steps(trials: Sequence[Trajectory]) -> bool:
    """Whether the agent acts and sees results, rather than answer at once."""
    return any(step.action and step.observation for trial in trials for step in trial.steps)


def with_notes(trial: Trajectory, listed: Sequence[Insight], *, quoted: bool = False) -> Trajectory:
    """Each step names its part, and the insights that it called for: by their numbers, or else `quoted`."""
    names = (f'"{insight.text}"' if quoted else f"insight {n}" for n, insight in enumerate(listed, 1))
    fired = [(name, firings(i.trigger, trial, i.part)) for name, i in zip(names, listed, strict=True) if i.trigger]
    steps = []
    for place, step in enumerate(trial.steps):
        shown = [f"\n[The agent was then shown {name}.]" for name, places in fired if place in places][:AT_ONE_STEP]
        action = f"[{step.part}] {step.action}" if step.part and not step.finishes else step.action
        action += " [in the same reply as the call before]" * step.parallel
        steps.append(step.replace(action=action, observation=step.observation + "".join(shown)))
    return trial.replace(attempt=trial.attempt.replace(steps=steps))


def _fitting(trials: Sequence[Trajectory], tokens: int) -> Sequence[Trajectory]:
    """A long one is cut rather than left out, but only down to a size that still shows what happened."""
    sizes = accumulate(min(_LONG_CASE, estimate_tokens(trial.transcript())) + 20 for trial in trials)
    return trials[: max(1, sum(size <= tokens * 3 // 4 for size in sizes))]


def _causes(reply: str, read: Sequence[Trajectory]) -> list[Cause] | None:
    """From the JSON that was asked for, or else from operation lines."""
    for start in re.finditer(r'\{\s*"causes"', reply):
        with suppress(ValueError, TypeError, AttributeError, KeyError, RecursionError):
            return [_cause(one, read) for one in json.JSONDecoder().raw_decode(reply, start.start())[0]["causes"]]
    return [Cause("", proposal, ()) for proposal in parse(reply) if proposal.verb != "UPVOTE"] or None


def _cause(written: Mapping[str, Any], read: Sequence[Trajectory]) -> Cause:
    numbers = dict.fromkeys(int(one) for one in written.get("failures") or () if str(one).isdecimal())
    text, edits, removes = one_line(written.get("fix") or ""), written.get("replaces"), written.get("removes")
    given = written.get("trigger")
    trigger = None if given is None else Trigger(**{key: given[key] for key in Trigger.model_fields if given.get(key)})
    trigger = trigger and trigger.replace(task=[*map(_whole_if_abbreviated, trigger.task)])
    parts = {step.part.casefold(): step.part for one in read for step in one.steps if step.part}
    part = written.get("part") and parts.get(written["part"].strip().casefold(), written["part"])
    unknown = (key for key, phrases in (given or {}).items() if phrases and key not in Trigger.model_fields)
    faults = [f"a trigger has no key {key!r}" for key in unknown]
    faults += [f"no step has the part {part!r}"] * bool(part and parts and part not in parts.values())
    fix = Proposal("EDIT" if edits else "ADD", int(edits or 0), text, trigger, part, ", and ".join(faults))
    explained, mistake = [read[n - 1] for n in numbers if 0 < n <= len(read)], Trigger(action=written.get("mistake"))
    fix = Proposal("DOWNVOTE", int(removes)) if removes else fix
    return Cause(one_line(written.get("cause") or ""), fix, explained, mistake.action)


def _whole_if_abbreviated(phrase: str) -> str:
    """Phrases ignore letter case, so "EAR" would be found in "year". Between gaps, it must be a word of its own."""
    return f"... {phrase} ..." if re.fullmatch("[A-Z]{2,5}", phrase) else phrase
