"""A trigger's phrases: plain words, `{name}` for a value, and `...` for a gap."""

import re
import unicodedata
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from functools import lru_cache
from itertools import chain

from expel.triggers.passage import Passage

Values = Mapping[str, str]

GAP = 200
LONGEST_VALUE = 120
NAME = re.compile(r"(?<!\{)\{([^\W\d]\w*)\}")
_MARKS = "\u0300-\u036f\u0591-\u05c2\u064b-\u065f\u0900-\u0963\u0966-\u0ece\u102b-\u103e\u17b4-\u17d3\u200c\u200d"
"""Accents, vowel signs and joiners are parts of words, but \\w leaves them out."""
_JOINER = (
    r"(?:[./\\@+#~%-]|:(?=[/\\])|(?<=\d):(?=\d)|(?<=\d),(?=\d{3})|(?<=\w)'(?=[^\W\d])"
    r"|(?<=/)\[(?=[\w.-]{1,40}\][/.])|\](?=/|\.\w))"
)
_BODY = rf"(?=[#$@~./\\-]{{0,8}}\w)[\w#$@~./\\-](?:[\w{_MARKS}]|{_JOINER}){{0,{LONGEST_VALUE - 1}}}"
_LAST = rf"(?:(?<=[\w/{_MARKS}])|(?<=\w\+\+))"
_VALUE, _SHORTEST_VALUE = rf"({_BODY}{_LAST})", rf"({_BODY}?{_LAST})"
_VALUE_STARTS = rf"(?<![\w{_MARKS}])(?<!\w[./\\@+#~%-])"
_VALUE_ENDS = rf"(?![/{_MARKS}]|{_JOINER}{{0,8}}\w)"
_CURLY = "\u2018\u2019\u201c\u201d"
_QUOTE = f"[\"'`{_CURLY}]"
_OPENING = rf"(?:{_QUOTE}(?=[^\s,]{{1,{LONGEST_VALUE}}}?{_QUOTE}))?"
_PUNCTUATION = re.compile(r" ?([,:{}\[\]]) ?")
"""In a phrase with double quotes, which may be JSON, the spaces beside these do not matter."""
_WIDTHS = {"Q": 8, "I": 4}
_FEW = 50
"""Up to so many phrases, looking for each is quicker than taking the text apart."""


class Phrase:
    def __init__(self, text: str) -> None:
        text, self._is_json = unicodedata.normalize("NFC", " ".join(text.split())), '"' in text
        self._pieces = [piece for piece in re.split(r"\.{3,}", text) if piece.strip()]
        split = [NAME.split(piece.strip()) for piece in self._pieces]
        self._names = [parts[1::2] for parts in split]
        self.names = tuple(dict.fromkeys(name for names in self._names for name in names))
        plain = (one for parts in split for words in parts[::2] for one in _tokens(words, self._is_json))
        self.words = [words.casefold() for words in plain if words]
        """The stretches of plain text, all of which a match holds."""
        self._lead = len(self._pieces) * GAP + sum(map(len, self._names)) * LONGEST_VALUE
        """At most so many characters of a match come before the first of them."""

    def may_be_in(self, passage: Passage) -> bool:
        return all(map(passage.folded.__contains__, self.words))

    def matches(self, passage: Passage) -> Iterator[Values]:
        """The values of each match, from left to right, in time that is linear in the passage's length."""
        if self._pieces and self.may_be_in(passage):
            first = passage.folded.find(self.words[0]) if self.words and passage.flat.isascii() else 0
            yield from self._from(0, max(0, first - self._lead), {}, passage, {})

    def _from(self, number: int, at: int, values: Values, text: Passage, tried: dict[object, int]) -> Iterator[Values]:
        """Matches of the pieces from this one on. `tried` has how far each was looked for, so none is sought twice."""
        if number == len(self._pieces):
            yield values
            return
        last = len(text.flat)
        if number:
            spaces = self._pieces[number - 1].endswith(" ") + self._pieces[number].startswith(" ")
            last = at + len(text.lines[at : at + GAP + spaces].partition("\n")[0])
        names, pattern = self._names[number], _compiled(self._pieces[number], self._is_json, text.flat.isascii())
        search = (number, *(values.get(name) for later in self._names[number:] for name in later))
        at, tried[search] = max(at, tried.get(search, 0)), max(last + 1, tried.get(search, 0))
        end = last + 3 * len(self._pieces[number]) + LONGEST_VALUE * (len(names) + 1)
        while at <= last and (found := pattern.search(text.flat, at, end)) and found.start() <= last:
            at, more = found.start() + 1, dict(values)
            if all(
                more.setdefault(n, v).casefold() == v.casefold() for n, v in zip(names, found.groups(), strict=True)
            ):
                yield from self._from(number + 1, found.end(), more, text, tried)


class PhraseIndex:
    """Narrows many phrases down to those that a passage may hold, by the rarest few bytes of each."""

    def __init__(self, phrases: Iterable[Phrase]) -> None:
        self._others = list(dict.fromkeys(phrases))
        self._by_gram: dict[str, dict[int, list[Phrase]]] = {}
        for width in _WIDTHS:
            if len(self._others) <= _FEW:
                break
            grams = {one: {gram for words in one.words for gram in _grams(words, width)} for one in self._others}
            counts = Counter(chain.from_iterable(grams.values()))
            for phrase in filter(grams.get, self._others):
                rarest = min(grams[phrase], key=counts.__getitem__)
                self._by_gram.setdefault(width, {}).setdefault(rarest, []).append(phrase)
            self._others = [phrase for phrase in self._others if not grams[phrase]]

    def likely_in(self, passage: Passage) -> list[Phrase]:
        hopeful = list(self._others)
        for width, filed in self._by_gram.items():
            hopeful += (phrase for gram in filed.keys() & _grams(passage.folded, width) for phrase in filed[gram])
        return [phrase for phrase in hopeful if phrase.may_be_in(passage)]


def filled(text: str, values: Values) -> str:
    """`{{name}}` stands for the name itself, in braces."""
    return re.sub(r"\{(\{\w+\})\}|\{(\w+)\}", lambda found: found[1] or values.get(found[2], found[0]), text)


def _grams(text: str, width: str) -> Iterator[int]:
    """Each run of so many bytes, as a number."""
    data, size = memoryview(text.encode(errors="replace")), _WIDTHS[width]
    starts = (data[start:] for start in range(size))
    return chain.from_iterable(rest[: len(rest) // size * size].cast(width) for rest in starts)  # type: ignore[call-overload]


@lru_cache(maxsize=8192)
def _compiled(piece: str, is_json: bool, for_ascii: bool) -> re.Pattern[str]:
    """Sets with characters beyond ASCII take most of the time to compile."""
    pattern = _pattern(piece, is_json)
    return re.compile(pattern.replace(_MARKS, "").replace(_CURLY, "") if for_ascii else pattern, re.IGNORECASE)


def _tokens(words: str, is_json: bool) -> list[str]:
    """Text and punctuation in turn."""
    return _PUNCTUATION.split(words) if is_json else [words]


def _literal(words: str, is_json: bool) -> str:
    return "".join(
        f" ?{re.escape(one)} ?" if n % 2 else re.escape(one) for n, one in enumerate(_tokens(words, is_json))
    )


def _pattern(piece: str, is_json: bool) -> str:
    """A space beside a gap asks only that the word ends there.

    Of two names in one word, the first ends at the first separator, so that no split is tried twice. A value may stand
    in quotes that the phrase does not have.
    """
    parts = NAME.split(piece.strip())
    body = _literal(parts[0], is_json)
    for number, words in enumerate(parts[2::2], 1):
        if " " not in words and 2 * number + 1 < len(parts):
            body += f"(?>{_SHORTEST_VALUE}{_literal(words, is_json)})"
        else:
            body += _OPENING * bool(body) + _VALUE + f"{_QUOTE}?" * bool(words) + _literal(words, is_json)
    start = r"(?:(?<!\w)|(?!\w))" * piece.startswith(" ") if parts[0] else _VALUE_STARTS
    end = r"(?:(?<!\w)|(?!\w))" * piece.endswith(" ") if parts[-1] else _VALUE_ENDS
    return start + body + end
