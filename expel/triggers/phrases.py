"""A trigger's phrases: plain words, `{name}` for a value, and `...` for a gap."""

import re
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from functools import cached_property

Values = Mapping[str, str]

GAP = 200
LONGEST_VALUE = 120
NAME = re.compile(r"(?<!\{)\{([^\W\d]\w*)\}")
_JOINER = r"(?:[./\\@+#~%-]|:(?=[/\\])|(?<=\d):(?=\d)|(?<=\d),(?=\d{3})|(?<=\w)'(?=[^\W\d]))"
_VALUE = rf"((?=[#$@~./\\-]{{0,8}}\w)[\w#$@~./\\-](?:\w|{_JOINER}){{0,{LONGEST_VALUE - 1}}}(?<=[\w/]))"
_VALUE_STARTS = r"(?<!\w)(?<!\w[./\\@+#~%-])"
_VALUE_ENDS = rf"(?!/|{_JOINER}{{0,8}}\w)"
_GRAM = 4
_FEW = 50
"""Up to so many phrases, looking for each is quicker than taking the text apart."""


class Passage:
    """A text that phrases are looked for in. `lines` and `flat` differ only in their line breaks."""

    def __init__(self, text: str) -> None:
        self.lines = "\n".join(filter(None, (" ".join(line.split()) for line in text.splitlines())))
        self.flat = self.lines.replace("\n", " ")
        self.folded = self.flat.casefold()


class Phrase:
    def __init__(self, text: str) -> None:
        self._pieces = [piece for piece in re.split(r"\.{3,}", " ".join(text.split())) if piece.strip()]
        split = [NAME.split(piece.strip()) for piece in self._pieces]
        self._names = [parts[1::2] for parts in split]
        self.names = tuple(dict.fromkeys(name for names in self._names for name in names))
        self.words = [words.casefold() for parts in split for words in parts[::2] if words]
        """The stretches of plain text, all of which a match holds."""

    def matches(self, passage: Passage) -> Iterator[Values]:
        """The values of each match, from left to right, in time that is linear in the passage's length."""
        if self._pieces and all(words in passage.folded for words in self.words):
            yield from self._from(0, 0, {}, passage, {})

    def _from(self, number: int, at: int, values: Values, text: Passage, tried: dict[object, int]) -> Iterator[Values]:
        """Matches of the pieces from this one on. `tried` has how far each was looked for, so none is sought twice."""
        if number == len(self._pieces):
            yield values
            return
        last = len(text.flat)
        if number:
            spaces = self._pieces[number - 1].endswith(" ") + self._pieces[number].startswith(" ")
            last = at + len(text.lines[at : at + GAP + spaces].partition("\n")[0])
        names, pattern = self._names[number], self._patterns[number]
        search = (number, *(values.get(name) for later in self._names[number:] for name in later))
        at, tried[search] = max(at, tried.get(search, 0)), max(last + 1, tried.get(search, 0))
        end = last + len(self._pieces[number]) + LONGEST_VALUE * (len(names) + 1)
        while at <= last and (found := pattern.search(text.flat, at, end)) and found.start() <= last:
            at, more = found.start() + 1, dict(values)
            if all(
                more.setdefault(n, v).casefold() == v.casefold() for n, v in zip(names, found.groups(), strict=True)
            ):
                yield from self._from(number + 1, found.end(), more, text, tried)

    @cached_property
    def _patterns(self) -> list[re.Pattern[str]]:
        return [re.compile(_pattern(piece), re.IGNORECASE) for piece in self._pieces]


class PhraseIndex:
    """Narrows many phrases down to those that a passage may hold, by the rarest four characters of each."""

    def __init__(self, phrases: Iterable[Phrase]) -> None:
        listed = dict.fromkeys(phrases)
        grams = {p: {g for words in p.words for g in _grams(words)} if len(listed) > _FEW else () for p in listed}
        counts = Counter(gram for own in grams.values() for gram in own)
        self._by_gram: dict[tuple[str, ...], list[Phrase]] = {}
        for phrase, own in grams.items():
            self._by_gram.setdefault(min(own, key=counts.__getitem__, default=()), []).append(phrase)
        self._others = self._by_gram.pop((), [])

    def likely_in(self, passage: Passage) -> list[Phrase]:
        grams = self._by_gram.keys() & _grams(passage.folded) if self._by_gram else ()
        hopeful = [*self._others, *(phrase for gram in grams for phrase in self._by_gram[gram])]
        return [phrase for phrase in hopeful if all(words in passage.folded for words in phrase.words)]


def filled(text: str, values: Values) -> str:
    """`{{name}}` stands for the name itself, in braces."""
    return re.sub(r"\{(\{\w+\})\}|\{(\w+)\}", lambda found: found[1] or values.get(found[2], found[0]), text)


def _grams(text: str) -> Iterator[tuple[str, ...]]:
    return zip(*(text[start:] for start in range(_GRAM)), strict=False)


def _pattern(piece: str) -> str:
    """A space beside a gap asks only that the word ends there."""
    parts = NAME.split(piece.strip())
    body = "".join(_VALUE if number % 2 else re.escape(part) for number, part in enumerate(parts))
    start = r"(?:(?<!\w)|(?!\w))" * piece.startswith(" ") if parts[0] else _VALUE_STARTS
    end = r"(?:(?<!\w)|(?!\w))" * piece.endswith(" ") if parts[-1] else _VALUE_ENDS
    return start + body + end
