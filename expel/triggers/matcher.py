"""Which of many triggers a step fires. A trigger is its JSON: phrases under `task`, `action` and the other keys."""

import re
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import cache

from expel.triggers.passage import Passage, spellings
from expel.triggers.phrases import NAME, Phrase, PhraseIndex, Values

Phrases = Mapping[str, Sequence[str]]
Moment = tuple[str, str]
"""A step's action and its result."""

KEYS = ("task", "action", "result", "after", "unless")
_GATES = ("result", "action", "after")
_LONGEST_PHRASE = 500
_MOST_GAPS = 8


class Matcher:
    """It holds nothing of any episode, so one serves them all."""

    def __init__(self, triggers: Iterable[Phrases]) -> None:
        phrase = cache(Phrase)
        self.triggers = [
            {key: [*map(phrase, spellings(one[key]))] if one.get(key) else [] for key in KEYS} for one in triggers
        ]
        self.gated: dict[tuple[str, Phrase | None], list[int]] = {}
        """Each trigger's number, under the phrases of the key that it shares with the fewest others."""
        shared = Counter(phrase for trigger in self.triggers for key in _GATES for phrase in trigger[key])
        for number, trigger in enumerate(self.triggers):
            crowds = {key: max(map(shared.__getitem__, trigger[key])) for key in _GATES if trigger[key]}
            key = min(crowds, key=crowds.__getitem__, default="")
            for gate in trigger[key] if key else (None,):
                self.gated.setdefault((key, gate), []).append(number)
        self.index = PhraseIndex(phrase for trigger in self.triggers for key in KEYS[1:] for phrase in trigger[key])
        self.looking_back = {phrase for trigger in self.triggers for phrase in (*trigger["after"], *trigger["unless"])}


class Episode:
    """The steps so far, indexed, so that a late step costs no more than an early one."""

    def __init__(self, matcher: Matcher, task: str) -> None:
        self._matcher, self._task, self._length = matcher, Passage(task), 0
        self._on_task: dict[int, Values | None] = {}
        self._hopeful: dict[Phrase, list[tuple[int, Passage]]] = {}
        self._read: dict[tuple[Phrase, tuple[str, ...]], tuple[int, dict[tuple[str, ...], tuple[int, Values]]]] = {}
        self._scanned: dict[Moment, tuple[Passage, list[Phrase]]] = {}
        self._open = set(matcher.gated.get(("", None), ()))
        """The triggers that ask nothing of the latest step, and may fire by now."""

    def add(self, step: Moment) -> None:
        """Makes it an earlier step."""
        self._length += 1
        if self._matcher.looking_back:
            passage, likely = self._scanned.get(step) or self._scan(step)
            for phrase in self._matcher.looking_back.intersection(likely):
                self._hopeful.setdefault(phrase, []).append((self._length, passage))
                self._open.update(self._matcher.gated.get(("after", phrase), ()))

    def fired(self, step: Moment, between: Sequence[Moment] = ()) -> Iterator[tuple[int, Values]]:
        """The number and the values of each trigger that fires, in order. `between` are earlier steps not yet added."""
        matcher, (action, result) = self._matcher, map(Passage, step)
        self._scanned = {one: self._scanned.get(one) or self._scan(one) for one in (*between, step)}
        recent = [self._scanned[one][0] for one in reversed([*between, step])]
        gates = [(key, phrase) for phrase in self._scanned[step][1] for key in ("result", "action")]
        gates += [("after", phrase) for one in between for phrase in self._scanned[one][1]]
        for number in sorted(self._open.union(*(matcher.gated.get(gate, ()) for gate in gates))):
            trigger = matcher.triggers[number]
            if number not in self._on_task:
                self._on_task[number] = _found(trigger["task"], self._task, {})
            values = _found(trigger["result"], result, _found(trigger["action"], action, self._on_task[number]))
            if values is not None and trigger["after"]:
                values = self._latest(trigger["after"], recent[1:], values)
            if values is not None and not (
                trigger["unless"] and self._latest(trigger["unless"], recent, values) is not None
            ):
                yield number, values

    def _scan(self, step: Moment) -> tuple[Passage, list[Phrase]]:
        passage = Passage("\n".join(step))
        return passage, self._matcher.index.likely_in(passage)

    def _latest(self, phrases: Sequence[Phrase], recent: Sequence[Passage], values: Values) -> Values | None:
        for passage in recent:
            if (found := _found(phrases, passage, values)) is not None:
                return found
        known = filter(None, (self._last_match(phrase, values) for phrase in phrases))
        latest = max(known, key=lambda match: match[0], default=None)
        return {**latest[1], **values} if latest else None

    def _last_match(self, phrase: Phrase, values: Values) -> tuple[int, Values] | None:
        """Each step is read once for a phrase. Its matches are filed under the values that they must agree in."""
        bound, hopeful = tuple(name for name in phrase.names if name in values), self._hopeful.get(phrase, [])
        read, filed = self._read.get((phrase, bound), (0, {}))
        for number, passage in hopeful[read:]:
            for match in reversed([*phrase.matches(passage)]):
                filed[_identity(match, bound)] = number, match
        self._read[phrase, bound] = len(hopeful), filed
        return filed.get(_identity(values, bound))


def on_task(phrases: Sequence[str], task: Passage) -> Values | None:
    """The values that the task gives, or None if the trigger is for other tasks."""
    return _found([*map(Phrase, spellings(phrases))], task, {})


def fault(trigger: Phrases, text: str) -> str | None:
    """Why an insight with this text and this trigger cannot work."""
    parsed = {key: [*map(Phrase, trigger.get(key, ()))] for key in KEYS}
    if not any(parsed.values()):
        return "it has no phrase"
    for written in (phrase for key in KEYS for phrase in trigger.get(key, ())):
        if reason := _phrase_fault(written):
            return f"the phrase {written!r:.80} {reason}"
    sure = {
        name for key in KEYS[:-1] for p in parsed[key] for name in p.names if all(name in q.names for q in parsed[key])
    }
    for name in (name for name in NAME.findall(text) if name not in sure):
        return (
            f"the text has {{{name}}}, which needs a value from every phrase of task, action, result or after "
            f"(write {{{{{name}}}}} for plain braces)"
        )
    for key in ("action", "result", "after"):
        needed = [Passage(phrase) for phrase in trigger.get(key, ())]
        if needed and all(any(Passage(no).folded in one.folded for no in trigger.get("unless", ())) for one in needed):
            return f"unless rules out every phrase of {key}, so it can never fire"
    return None


def _phrase_fault(phrase: str) -> str | None:
    faults = {
        "has no words of its own": not "".join(Phrase(phrase).words).strip(),
        f"is longer than {_LONGEST_PHRASE} characters": len(phrase) > _LONGEST_PHRASE,
        f"has more than {_MOST_GAPS} gaps": phrase.count("...") > _MOST_GAPS,
        "has two names with nothing between them": "\0\0" in NAME.sub("\0", phrase),
        "has a name that is not one word in braces, such as {order}": re.search(
            r"\{[^\W\d]\w*(?:[ -]\w+)+\}|\{[^\W\d]\w*(?: \w+)*$", phrase
        ),
    }
    return next((reason for reason, holds in faults.items() if holds), None)


def _found(phrases: Sequence[Phrase], passage: Passage, values: Values | None) -> Values | None:
    """The values with those of the first match that agrees with them. A key without phrases holds."""
    if values is None or not phrases:
        return values
    for match in (match for phrase in phrases for match in phrase.matches(passage)):
        bound = tuple(match.keys() & values.keys())
        if _identity(match, bound) == _identity(values, bound):
            return {**match, **values}
    return None


def _identity(values: Values, names: Iterable[str]) -> tuple[str, ...]:
    return tuple(values[name].casefold() for name in names)
