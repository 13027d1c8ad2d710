"""The analyst reads excerpts of transcripts, and each lesson is logged with the places that it came from."""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial

from expel.core.errors import Stop
from expel.core.insights import WORDING, Insight, Lesson, Operation
from expel.core.records import Redact, Step, Trajectory
from expel.core.text import digest
from expel.insights.answer_leaks import plain_words, quotes_output
from expel.insights.proposals import Proposal
from expel.insights.similarity import relation, same
from expel.insights.state import State
from expel.insights.votes import judge
from expel.learners.causes import Analyst, Cause
from expel.learners.corrections.observations import makes_mistake
from expel.learners.corrections.signals import Signal, command_of, excerpt, requests_of
from expel.learners.workspace import Workspace
from expel.messages.excerpts import shorten
from expel.messages.steps import firings
from expel.redaction.masking import masked_example
from expel.triggers.phrases import NAME

SIGNALS_PER_CALL, CALLS, STATED_TOKENS = 25, 4, 4000
_LESSONS_PER_CALL = 5
UNUSABLE = "The insight model's reply was not usable. Try again, or give a stronger --insight-model."


@dataclass(frozen=True)
class _Case:
    signal: Signal
    shown: Trajectory
    whole: Sequence[Trajectory]

    @property
    def before(self) -> list[Step]:
        """The steps that led to the correction, or to the command that worked."""
        *earlier, own = self.whole
        end = self.signal.worked or (0 if (at := self.signal.places[0].step) is None else at + 1)
        return [*(step for one in earlier for step in one.steps), *own.steps[:end]]

    @property
    def told(self) -> str:
        return "\n".join(one.request for one in self.whole)


@dataclass(frozen=True)
class CorrectionLearner:
    signals: Sequence[Signal]
    stated: str
    """What the project's instruction file says outside our block."""
    mark_read: Callable[[Sequence[Signal]], None]
    redact: Redact
    run_name = "sync"

    async def learn(self, workspace: Workspace) -> None:
        """A few calls at most, so that a long history cannot run up a bill. The other signals wait."""
        services, left = workspace.services, list(self.signals)

        def prompts(template: str, /, **values: object) -> str:
            name = "corrections_system" if template == "causes_system" else template
            return services.prompts(name, most=_LESSONS_PER_CALL, **values)

        analyst = Analyst(workspace.reply, prompts, shorten(self.redact(self.stated), STATED_TOKENS))
        for _ in range(CALLS):
            if not (cases := [_case(signal, workspace) for signal in left[:SIGNALS_PER_CALL]]):
                return
            listed = services.log.state().served()
            analysis = await analyst.analyse([case.shown for case in cases], listed=[(one, None) for one in listed])
            if analysis.causes is None and not analysis.declined:
                raise Stop(UNUSABLE)
            read, left = cases[: len(analysis.read)], left[len(analysis.read) :]
            decisions = []
            for cause in (analysis.causes or ())[:_LESSONS_PER_CALL]:
                cited = _cited(cause, read)
                sources = [*dict.fromkeys(place.trajectory for case in cited for place in case.signal.places)]
                decisions.append((partial(self._decide, cause, cited, read, workspace, listed), sources))
            with services.log.stored.transaction():
                workspace.commit(digest([case.signal.key for case in read]), decisions)
                self.mark_read([case.signal for case in read])

    def _decide(
        self,
        cause: Cause,
        cited: Sequence[_Case],
        read: Sequence[_Case],
        workspace: Workspace,
        listed: Sequence[Insight],
        state: State,
    ) -> list[Operation]:
        """A trigger that misses the very places which it was written for would only hide the lesson."""
        fix, whole = cause.fix, [one for case in cited for one in case.whole]
        if fix.trigger and fix.trigger.at_a_step and not NAME.search(fix.text):
            fix = fix if any(firings(fix.trigger, one) for one in whole) else replace(fix, trigger=None)
        doubt = _doubt(fix, cited, read)
        voting = workspace.services.voting
        [operation] = judge([fix], listed, state, replace(voting, review=voting.review or bool(doubt)))
        if operation.verb in WORDING and not operation.rejected and _is_stated(operation, self.stated):
            return [operation.replace(insight=None, delta=0, held=None, rejected="the file already says this")]
        cites = [place for case in cited for place in case.signal.places]
        held, mistake = (
            operation.held and (doubt or operation.held),
            [] if operation.rejected else _mistake(cause, cited),
        )
        return [operation.replace(held=held, cites=cites, mistake=mistake)]


def _case(signal: Signal, workspace: Workspace) -> _Case:
    whole = requests_of(signal, workspace.services.pool)
    return _Case(signal, masked_example(excerpt(signal, whole)), whole)


def _cited(cause: Cause, read: Sequence[_Case]) -> list[_Case]:
    """An operation line names no place, so it goes to the one that shares most words with it."""
    named, words = (
        [case for case in read if any(case.shown is one for one in cause.failures)],
        plain_words(cause.fix.text),
    )
    said = (case.signal.gist + "\n" + case.shown.attempt.work() for case in read)
    return named or [max(zip(read, said, strict=True), key=lambda pair: len(words & plain_words(pair[1])))[0]]


def _doubt(fix: Proposal, cited: Sequence[_Case], read: Sequence[_Case]) -> str | None:
    """A lesson counts at once only if it rests on the user's words or the agent's commands."""
    if fix.verb not in WORDING:
        return "only a person removes a lesson"
    if (fix.trigger or fix.verb == "EDIT") and NAME.search(fix.text):
        return "a tool's output would fill in a part of it"
    told, own = "\n".join(case.told for case in cited), [step for case in cited for step in case.shown.steps]
    beside = [step for case in read for step in case.shown.steps if step.kind != "chat"]
    steps = [*(step for case in cited for step in case.before), *(step.replace(action="") for step in beside)]
    spoken_of = (step.action for case in cited if case.signal.kind != "error" for step in case.before[-2:])
    if quotes_output(fix.text, told, steps, "\n".join(spoken_of)):
        return "it takes words from a tool's output"
    grounded = plain_words(fix.text) & plain_words(
        "\n".join([told, *(step.action for step in own if step.kind == "call")])
    )
    return None if grounded else "neither the user's words nor the agent's commands back it"


def _is_stated(lesson: Lesson, stated: str) -> bool:
    """The writer is shown the file too, and catches what this comparison of words cannot."""
    lines = (line.strip("-*+#> ") for line in re.split(r"\n\s*(?:\n|[-*+#]|\d+\.)", stated))
    rules = {rule for line in lines for rule in (line, *re.split(r"(?<=[.!])\s+", line)) if rule}
    return any(same(rule, lesson.text) or relation(rule, lesson.text) == "duplicate" for rule in rules)


def _mistake(cause: Cause, cited: Sequence[_Case]) -> list[str]:
    """The writer's phrases, where they tell the wrong steps from the right one. Else the failed or rejected command."""
    wrong = [step for case in cited for step in case.before]
    right = [case.whole[-1].steps[case.signal.worked] for case in cited if case.signal.worked]
    stopped = [step for case in cited for step in case.before[-2:] if step.outcome == "rejected"]
    commands = [" ".join(command_of(step)[:2]) for step in stopped]
    ours = [case.signal.gist for case in cited if case.signal.kind == "error"]
    for phrases in (cause.mistake, [*ours, *(one for one in commands if one in cause.fix.text)]):
        if valid := [one for one in phrases if makes_mistake([one], wrong) and not makes_mistake([one], right)]:
            return [*dict.fromkeys(valid)]
    return []
