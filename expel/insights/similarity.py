"""How two insights stand to each other, judged by their words.

Embeddings are no help here: they put a rule as close to its own negation as to a paraphrase. `same` merges,
so it allows only rewordings that cannot change the meaning. `relation` merely flags, and may guess.
"""

import re
from collections import Counter, defaultdict
from collections.abc import Sequence
from difflib import SequenceMatcher
from functools import lru_cache
from itertools import islice, pairwise
from typing import Literal

from expel.core.text import canonical

Relation = Literal["conflict", "duplicate"]

_COMPARED = 40
_TOKEN = re.compile(
    r"""
    (?<!\w) (?: "[^"]+" | '[^']+' | `[^`]+` ) (?!\w)    # a quotation
    | [\u3040-\u9fff]                                   # one character of a script without spaces
    | \w+ (?: [-/.,:'] \w+ )*
    | [^\w\s.,;:\u3001\u3002\uff0c]                     # a symbol, such as < or +
    """,
    re.VERBOSE,
)
_PLAIN = {
    r"\b(?:do not|don['\u2019]t|(?:should|must) (?:not|never)|never)\b": "not",
    r"(?<!not )\b(?:always|please|(?:be|make) sure to|remember to|you (?:should|must))\b": "",
    r"\bavoid(?= \w+ing\b)": "not",
    r"\b(?:the|an|a(?= \w)|you(?:'ve| have)?|that|should|must)\b(?!['\"`])": "",
    r"\bthem\b": "it",
    r"\bare\b": "is",
    r"\brather than\b": "instead of",
    r"\b(?:check|verify)(?: that)?\b": "check",
    r"\b(?:entire|whole)\b": "full",
    r"\b(?:whenever|if)\b": "when",
    r"\beach\b": "every",
    r"\bprior to\b": "before",
    r"\bin order to\b": "to",
    r"\b(?:several|multiple)\b": "many",
}
_CODE = re.compile(r"`[^`]+`|(?<!\w)[-%]+[A-Za-z]\w*|\b[a-z]+[A-Z]\w*")
"""Where letter case carries meaning: -d and -D, %m and %M, mW and MW."""
_BEFORE_A_VERB = ("before", "after", "while", "not")
_OPENING = re.compile(r"\s*(first\b|(?:when|unless|before|after|while|since|for|to|in|on)\b[^,.;]*(?=,)),?([^.;]+)")
_CONDITION = re.compile(r"(?i)(?:when|if) (.+), \S")
_ANSWER = re.compile(
    r"""\b(?: (?:answer|reply|respond|say|output|return|choose|pick|select|label|category) (?:\ with|\ is|\ it)? :?
    | (?:route|send|assign|forward|escalate|transfer|label|classify|categori[sz]e|tag|mark|file|treat) \b [^,.;]{0,40}?
      \b(?:to|as|under) )
    \ + ( [^\s,.;]+ (?:\ +[^\s,.;]+){0,2}? ) (?<!ly) (?= \ +(?:when|for|unless|because)\b | \ *(?:[,.;](?:\s|$)|$) )""",
    re.VERBOSE,
)
_FRAMING = "request task question message ticket user customer about asks reports describes mentions issue problem"
_NEGATION = re.compile(r"not|no|avoid|without|instead|stop|nicht|nie|keine?n?|nunca|ne|[不别勿]")
_CLAUSE_END = re.compile(r"[,.;:](?:\s|$)|[\uff0c\u3002\uff1b]|\b(?:but|so|because)\b")
_GLUE = frozenset(
    "when to of for in on at by with as from into and or is are be it its them that this you your should must".split()  # noqa: SIM905
)
_PIVOTS = {"before", "after", "over", "to", "then", "than", "not", "instead", "into"}
_OPPOSITES = (
    "before/after first/last up/down ascending/descending high/low highest/lowest more/less most/least long/short "
    "longer/shorter longest/shortest largest/smallest newer/older newest/oldest broad/narrow include/exclude "
    "inclusive/exclusive enable/disable accept/reject allow/forbid open/close increase/decrease maximum/minimum "
    "uppercase/lowercase true/false 前/后 长/短 高/低 多/少"
)


def same(one: str, other: str) -> bool:
    """Whether the texts differ only in case, plurals, fillers, a few synonyms, or the place of an opening clause."""
    (text, words, code), (other_text, other_words, other_code) = _forms(one), _forms(other)
    return (text == other_text or () != words == other_words) and code == other_code


@lru_cache(maxsize=8)
def related_pairs(texts: tuple[str, ...]) -> list[tuple[int, int, Relation]]:
    """By their positions. In a long list, each text is compared only with some that share its rarest words."""
    counts = Counter(word for text in texts for word in _stances(text))
    holders: dict[str, list[int]] = defaultdict(list)
    found = []
    for second, text in enumerate(texts):
        words = sorted(_stances(text), key=counts.__getitem__)
        near = dict.fromkeys(first for word in words for first in holders[word][-_COMPARED:])
        for first in islice(near, _COMPARED):
            found += [(first, second, kind)] if (kind := relation(texts[first], text)) else []
        for word in words:
            holders[word].append(second)
    return sorted(found)


@lru_cache(maxsize=65_536)
def relation(one: str, other: str) -> Relation | None:
    """A guess, for two texts that are not the `same`."""
    first, second = _stances(one), _stances(other)
    shared = first.keys() & second.keys()
    smaller, larger = sorted((len(first), len(second)))
    if len(shared) < max(min(2, larger), smaller / 2, 1):
        return None
    a, b = _stems(one), _stems(other)
    negated = any(first[word] != second[word] for word in shared)
    own_figures = all(any(map(_is_figure, side.keys() - shared)) for side in (first, second))
    if (negated and len(shared) >= 0.7 * smaller and not own_figures) or _other_value(a, b) or _reversed(a, b):
        return "conflict"
    alike = len(shared) >= 0.6 * larger and len(shared) >= 0.7 * smaller
    if negated or _other_topics(one, other):
        return None
    if all(answers := [_answer(one), _answer(other)]) and not (answers[0] <= answers[1] or answers[1] <= answers[0]):
        own, others = first.keys() - answers[0], second.keys() - answers[1]
        return "conflict" if len(own & others) >= 0.75 * max(len(own), len(others)) else None
    return "duplicate" if alike else None


def content_words(text: str) -> set[str]:
    return set(_stances(text))


@lru_cache(maxsize=8192)
def _forms(text: str) -> tuple[str, tuple[str, ...], list[str]]:
    return canonical(text), _words(text), _CODE.findall(text)


@lru_cache(maxsize=4096)
def _stems(text: str) -> list[str]:
    return list(map(_stem, _words(text)))


@lru_cache(maxsize=4096)
def _words(text: str) -> tuple[str, ...]:
    """The words in their order, but for an opening clause, which goes to the end."""
    plain = _plain(text)
    if opening := _OPENING.fullmatch(plain):
        plain = f"{opening[2]} {opening[1]}"
    words = _TOKEN.findall(plain)
    return tuple(_stem(word) if last in _BEFORE_A_VERB else _singular(word) for last, word in pairwise(["", *words]))


@lru_cache(maxsize=4096)
def _stances(text: str) -> dict[str, bool]:
    """Each word of substance, and whether a negation stands before it in its clause."""
    stances = {}
    for clause in _CLAUSE_END.split(_plain(text)):
        negated = False
        for word in _TOKEN.findall(clause):
            if _NEGATION.fullmatch(word):
                negated = True
            elif word not in _GLUE:
                stances[_stem(word)] = negated
    return stances


def _plain(text: str) -> str:
    text = re.sub(r"(?<=\w )A\b", "A_", text)  # An option's name, not an article.
    text = canonical(re.sub(r"(?<=\s)[.,;:](?=\s|.$)", lambda mark: f"mark{ord(mark[0])}", text))  # One spoken of.
    for pattern, replacement in _PLAIN.items():
        text = re.sub(pattern, replacement, text)
    return text


def _singular(word: str) -> str:
    return re.sub(r"(?<=[a-z]{2}[^su])s$|(?:(?<=x)|(?<=[cs]h))es$", "", word) if word.isalpha() else word


@lru_cache(maxsize=8192)
def _stem(word: str) -> str:
    """Quotations and names from code keep their endings."""
    inflects = re.fullmatch(r"[a-z'-]+[a-z]", word) and word[0] != "'" and word not in _GLUE
    stem = re.sub(r"(?<=[a-z]{3})(?:ing|ed|es|e|s|'s)$|(?<=^us)(?:ing|ed|es|e)$", "", word)
    return stem if inflects and stem != "not" else word


def _is_figure(word: str) -> bool:
    return any(map(str.isdigit, word)) or word in ("two", "thre", "four", "fiv", "ten")


def _answer(text: str) -> set[str]:
    """The words of the answer that a rule prescribes, as in "When X, answer Y" or "Send X to Y"."""
    return {
        word.strip("\"'`")
        for found in _ANSWER.findall(_plain(text))[-1:]
        for word in content_words(found.strip("\"'`"))
    }


def _other_topics(one: str, other: str) -> bool:
    """Two rules of the form "When X, answer Y" can share most of their words and still be about different things."""
    conditions = [_CONDITION.match(text) for text in (one, other)]
    topics = [content_words(found[1]) - content_words(_FRAMING) if found else set() for found in conditions]
    return all(topics) and topics[0].isdisjoint(topics[1])


def _other_value(a: Sequence[str], b: Sequence[str]) -> bool:
    """One sentence with one part replaced: by its opposite, another figure, or another destination at the end."""
    edits = [edit for edit in SequenceMatcher(None, a, b, autojunk=False).get_opcodes() if edit[0] != "equal"]
    if len(edits) != 1 or edits[0][0] != "replace":
        return False
    _, start, end, other_start, other_end = edits[0]
    old, new = set(a[start:end]), set(b[other_start:other_end])
    opposites = [[_stem(word) for word in pair.split("/")] for pair in _OPPOSITES.split()]
    return (
        any((x in old and y in new) or (y in old and x in new) for x, y in opposites)
        or (any(map(_is_figure, old)) and any(map(_is_figure, new)))
        or (start > 2 and a[start - 1] in ("to", "as", "with", "in", "into") and len(a) - end <= 1)
    )


def _reversed(a: Sequence[str], b: Sequence[str]) -> bool:
    """The same words, of which two have changed sides round one such as "before"."""
    if set(a) != set(b):
        return False
    for pivot in {_stem(word) for word in _PIVOTS} & set(a):
        left, other_left = set(a[: a.index(pivot)]), set(b[: b.index(pivot)])
        if left - other_left and other_left - left:
            return True
    return False
