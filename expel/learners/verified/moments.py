"""What the stored trajectories say of a trigger. That takes no run of the agent."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence

from expel.core.insights import Lesson, Mistakes, Trigger
from expel.core.records import Attempt, Trajectory
from expel.messages.steps import firings
from expel.triggers.matcher import on_task
from expel.triggers.passage import Passage

_PHRASES_PER_KEY, _PHRASES, _FEWEST_STEPS = 4, 8, 10
SNAGS, _LEAD_UP = 4, 4
_TOOL, _OPENING = re.compile(r"\w+"), re.compile(r"\b[^\W\d_]+(?: [^\W\d_]+){1,2}\b")


def reaches(lesson: Lesson, trial: Trajectory) -> bool:
    """Whether the agent would have been told it in this attempt."""
    if not (trigger := lesson.trigger):
        return True
    if trigger.at_a_step:
        return bool(firings(trigger, trial, lesson.part))
    return on_task(trigger.task, Passage(trial.task.instruction)) is not None


def flaw(lesson: Lesson, successes: Sequence[Trajectory]) -> str | None:
    """Why a model's trigger is not worth a test."""
    if not (trigger := lesson.trigger):
        return None
    counts, steps = [len(phrases) for _, phrases in trigger], sum(len(trial.steps) for trial in successes)
    if max(counts) > _PHRASES_PER_KEY or sum(counts) > _PHRASES:
        return "its trigger has too many phrases to read at a glance"
    if steps >= _FEWEST_STEPS and 2 * sum(len(firings(trigger, trial, lesson.part)) for trial in successes) > steps:
        return "its trigger fires at most steps of the solved tasks"
    return None


def snags(failures: Sequence[Trajectory], successes: Sequence[Trajectory]) -> dict[Trigger, list[Trajectory]]:
    """The few moments that are far commoner in failures than in successes, each with its failures.

    A small model is given these as its triggers, and writes only the advice.
    """
    found, usual = defaultdict[Trigger, list[Trajectory]](list), Counter(t for one in successes for t in _moments(one))
    for trial in failures:
        for trigger in _moments(trial):
            found[trigger].append(trial)
    excess = {t: len(own) / len(failures) - 2 * usual[t] / max(1, len(successes)) for t, own in found.items()}
    telling = sorted((t for t in found if found[t][1:] and excess[t] > 0), key=lambda t: -excess[t])
    return {trigger: found[trigger] for trigger in telling[:SNAGS]}


def up_to(trigger: Trigger, trial: Trajectory) -> Trajectory:
    """With only the steps that led to the trigger's first firing."""
    end = firings(trigger, trial)[0] + 1
    return trial.replace(attempt=Attempt(steps=trial.steps[:end][-_LEAD_UP:]))


def _moments(trial: Trajectory) -> list[Trigger]:
    """Each is a tool or command, and the first words of its result."""
    calls = (step for step in trial.steps if step.kind != "chat")
    pairs = ((_TOOL.match(step.action), _OPENING.search(step.observation)) for step in calls)
    distinct = dict.fromkeys((tool[0], words[0]) for tool, words in pairs if tool and words)
    return [Trigger(action=(tool,), result=(words,)) for tool, words in distinct]


def mistakes(
    lesson: Lesson, phrases: Sequence[str], before: Iterable[Trajectory], after: Iterable[Trajectory]
) -> Mistakes | None:
    """The mistake is a next step with one of the phrases. Without any, it is one that fires the trigger again."""
    if not (lesson.trigger and (trigger := lesson.trigger).at_a_step):
        return None
    signs = [Trigger(action=phrases), Trigger(result=phrases)] if phrases else [trigger]

    def count(trials: Iterable[Trajectory]) -> tuple[int, int]:
        made = fired = 0
        for trial in trials:
            wrong, steps = (
                {step for sign in signs for step in firings(sign, trial)},
                firings(trigger, trial, lesson.part),
            )
            made, fired = (
                made + sum(step + 1 in wrong and not trial.steps[step + 1].parallel for step in steps),
                fired + len(steps),
            )
        return made, fired

    return Mistakes(without=count(before), given=count(after))
