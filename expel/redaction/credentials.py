"""Finds credentials in text: by their own shape, or by a name or a place together with a value that could be one."""

import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from itertools import pairwise

_BY_SHAPE = re.compile(
    r"""
    (?: (?<![A-Za-z0-9]) | (?<=\\[nrt]) ) (?:                          # also after a line break in JSON text
          sk- (?=[\w-]{0,200}[\dA-Z]) [\w-]{16,}                      # OpenAI, Anthropic and their like
        | [sr]k_(?:live|test)_\w{16,} | whsec_\w{16,}                 # Stripe
        | gh[pousr]_\w{20,} | github_pat_\w{20,} | gl(?:pat|rt|dt|ptt)-[\w-]{20,}
        | (?:AKIA|ASIA)[A-Z0-9]{16} | AIza[\w-]{30,} | ya29\.[\w.-]{20,} | GOCSPX-[\w-]{20,}
        | (?:xox[abeprs]|xapp)-[\w-]{10,} | pypi-[\w-]{40,} | (?:SG|hvs)\.[\w.-]{24,} | ATATT[\w=-]{40,}
        | (?:hf|gsk|npm|ntn|r8|squ|shpat|dop_v1|lin_api|lsv2_pt|dckr_pat|sbp|pcsk)_(?=[a-z_-]*+[\dA-Z])[\w-]{24,}
        | (?:xai|pplx|tvly|nvapi)-(?=[a-z_-]*+[\dA-Z])[\w-]{24,} | dapi[0-9a-f]{32} | AGE-SECRET-KEY-\w{20,}
        | (?<![_-]) eyJ[\w-]{8,}+ \. [\w-]{8,}+ \. [\w-]*             # a JSON web token
    )
    | (?<!\d) \d{8,10}:AA[\w-]{30,}                                   # a Telegram bot's
    | -----BEGIN\ [A-Z ]{0,20}PRIVATE\ KEY[A-Z ]{0,6}----- .*? (?: -----END\ [A-Z ]{0,40}----- | \Z )
    """,
    re.VERBOSE | re.DOTALL | re.ASCII,
)
_SHAPE_CUES = ("-", "_", ":aa", "akia", "asia", "aiza", "ya29", "eyj", "sg.", "hvs.", "atatt", "dapi")

_PASSWORD = (
    r"(?=[aklmprsc])(?:pass(?:word|wd|phrase|code|wort)|(?:(?<![a-z])|store|key|require)pass|(?<![a-z])(?:pwd(?!=/)|pw|psk)"
    r"|secret(?:[_.-]?(?:key(?:[_-]?base)?|string|value))?"
    r"|(?:api|access|private|account|shared|license|master)[ _.-]?key|contrase\u00f1a|mot de passe|senha)"
)
"""Names under which nearly any value is a credential."""
_TOKEN = r"(?:token|appid|key(?:[_-]data)?|auth|credentials?|sig(?:nature)?|sess(?:ion)?(?:[_-]?id)?|sid|cookie)"
"""Names that harmless values have too, so the value must look random."""
_QUOTED = (
    r"""(?:\\"(?P<a>(?:[^"\\\n]|\\\\\\?.){1,999}+)(?=\\")"""  # Within JSON text.
    r"""|"(?P<b>(?:[^"\\\n]|\\.){1,999}+)(?=")|(?P<q>['`])(?P<c>[^\n]{1,999}?)(?=(?P=q)))"""
)
_COLOUR = r"(?:\x1b|\\u001b)\[[\d;]{0,20}m"
_BARE = rf"""(?>(?:{_COLOUR}){{0,4}})(?P<d>(?>(?:(?!\\[nr]|&&|&\w+=|;[\w ]+=|</|{_COLOUR})[^\s"'`]){{1,999}}))"""
"""Its groups are atomic, since Python before 3.11.5 overruns a possessive group whose last round fails midway."""
_VALUE = rf"(?:{_QUOTED}|{_BARE})"
_IS = (
    r"""(?:\\?["'`]|\*\*|\])?(?:: ?&?(?:str|string)(?= =))?[ \t]{0,20}"""
    r"(?::=|=>|:(?!:)|=(?!=)|\uff1a)(?:\*\*)?[ \t]{0,20}"
)
_RANDOM_TEXT = r"(?P<d>[\w+/=.~%:-]{12,2000}+)"

_NO_VALUE = re.compile(
    r"""(?ix) \[REDACTED\].* | \$[({a-z_].* | %\w+%? | %\(.* | \{.*\} | \{\{.* | <.* | ![a-z]+ | \[.*\]   # references
    | \W* | x+ | \w{0,8}\W?[x*.]{4,}.* | .*[_-]here                                             # placeholders
    | (?:your|my|the|insert|enter|replace|example|dummy|placeholder)[ _-].*
    | true | false | null | none | nil | required | optional | string | str | password
    | \w+://.* | [~.]{0,2}/[a-z_./-]+                                                           # where to find it"""
)
_CODE = re.compile(
    r"[A-Za-z_][\w.]*(?:[(\[][\w\s.,+*/:'\"()\[\]=-]*|(?:[-+*/][a-z_]{1,3}\d?)+)"
    r"|[a-z_]+(?:\??\.[A-Za-z_]+)+|[A-Z]+(?:_[A-Z]+)+"
)
_WORDS = re.compile(r"(?:[A-Za-z][a-z]*|[A-Z]+)(?:[/-][A-Za-z][a-z]*)*|\d{1,4}(?:[-/.:]\d{1,4})*|\d+-?[a-z]+")

_SOURCE_FILE = (
    r"[\w@./\\-]+\.(?:[cm]?[jt]sx?|vue|py|go|rs|java|kt|scala|rb|php|cs|swift|exs?|c|cc|cpp|sh|bats|robot|feature)"
    r"(?::\S*)?"
)
_FROM_A_TOOL = re.compile(
    rf"""(?x) {_SOURCE_FILE} | \(?\d{{1,5}}(?:\.\d+)?(?:[mn]?s|%) | \([\d.\#]+ | \d+->.*   # times, shares and lines
    | v?\d{{1,3}}(?:\.\d{{1,3}}){{2}}(?:-[a-z]+[.\d]*)?                                    # a version
    | \([a-z]\w*(?:\.\w+)+ | [a-z]+(?:/[a-z][a-z-]*)+(?:-\d+)?                             # a module or a branch"""
)
_PASS = re.compile(r"(?<![\w-])pass(?![\w-])", re.IGNORECASE)
_TEST = re.compile(r"(?:[Tt]est|Example|Benchmark|Fuzz)[A-Z_][\w/#.=-]*")
_PATH = re.compile(r"@?[\w.-]*[/\\_.-][\w/\\.:#-]*")


def _given(value: str) -> bool:
    """Anything but a placeholder or a reference."""
    return len(value) > 2 and not _NO_VALUE.fullmatch(value)


def _unusual(value: str) -> bool:
    """Not the next word of a sentence, an expression in code, or a figure or a file in a tool's output."""
    bare = value.rstrip(".,;:!?)}")
    usual = _is_name(bare) or any(kind.fullmatch(bare) for kind in (_CODE, _WORDS, _FROM_A_TOOL))
    return _given(bare) and len(bare) > 4 and not usual


def _with_a_digit(value: str) -> bool:
    return _unusual(value) and any(map(str.isdigit, value))


def _argument(value: str) -> bool:
    """Not the word that follows an option in its help."""
    return _given(value) and not value.isupper() and not re.fullmatch(r"(?:option|flag|argument|and|the)s?\W?", value)


def _assigned(value: str) -> bool:
    """As in a shell or a URL, and not a keyword argument in code."""
    return _given(value) and not _CODE.fullmatch(value) and not (value.endswith((",", ")")) and not _unusual(value))


def _random(value: str) -> bool:
    """Letters, capitals and digits take turns in it far more often than in words, names or numbers."""
    kinds = [(c.isdigit(), c.isupper()) for c in value if c.isalnum()]
    turns = sum(one != other and one != (False, True) for one, other in pairwise(kinds))
    return _given(value) and " " not in value and len(kinds) >= 12 and turns >= max(4, len(kinds) / 8)


def _long_random(value: str) -> bool:
    """Away from its name, a UUID or an object's id, such as `req_8Xk2`, is more likely no credential."""
    of_words = sum(map(len, re.findall(r"[A-Z][a-z]{2,}|_", value))) > 0.7 * len(value) or _TEST.fullmatch(value)
    return _random(value) and not (of_words or re.match(r"[0-9a-f]{8}-[0-9a-f]{4}-|[a-z]{2,8}_|sha\d", value))


def _is_a_result(found: re.Match[str], value: str) -> bool:
    """Whether the name is the word "pass" as test runners print it: before a test, a file or a count."""
    if not (word := _PASS.match(found.string, found.start())):
        return False
    if value.rstrip(",}").isdigit():
        return bool(re.search(r"(?i)fail|skip|total", found.string[max(0, found.start() - 80) : found.end() + 80]))
    is_test = _TEST.fullmatch(value) or (_PATH.fullmatch(value) and not _long_random(value))
    return word[0] == "PASS" and "=" not in found[0].removesuffix(value) and bool(is_test)


def _is_name(value: str) -> bool:
    return re.fullmatch(r"[a-z]+(?:_[a-z]+|[A-Z][a-z]+)+|[A-Z][a-z]+-[A-Z][A-Za-z]+", value) is not None


def _quoted_value(value: str) -> bool:
    """A whole sentence under such a name is a message about a password."""
    return (
        _given(value)
        and value.count(" ") < 6
        and not re.search(r"(?i)\b(?:password|must|cannot|can't|is|too)\b", value)
    )


@dataclass(frozen=True)
class _Place:
    cues: tuple[str, ...]
    """Most text has none of these, which are far quicker to look for than the pattern."""
    pattern: str
    bare: Callable[[str], bool]
    quoted: Callable[[str], bool] = _quoted_value


_PASSWORD_CUES = ("pass", "pw", "psk", "secret", "key", "contrase", "senha")
_LOGINS = ("login", "auth", "credential")
_TOKEN_CUES = ("token", "appid", "key", "auth", "credential", "sig", "sess", "sid", "cookie")
_CLIENT = r"\b(?:mysql|mysqldump|mariadb|sqlcmd|sshpass|mongo[a-z]*|login|twine)\b[^\n|]{0,200}? -p"
_OTHER_CLIENT = r"\bredis-cli\b[^\n|]{0,200}? -a|\bldap[a-z]+\b[^\n|]{0,200}? -w"
_WEBHOOK = r"(?:hooks\.slack\.com/\w+|discord(?:app)?\.com/api/webhooks|webhook\.office\.com/\w+)/"
_IN_A_SENTENCE = (
    r"(?: (?:for|of|is generated for) [^\n:]{1,40}?(?::| is)| (?:is|was|to|es|ist|lautet|est)(?: now)?:?)? "
)
_IN_A_PAIR = (
    r"""(?:(?: \w+="[^"]*")*>|["'] ?, ?(?:"\w*value": ?)?(?=["'])(?!"\w+":)"""
    r"""|["']? value=|</name>\s*<value>|["']?\s+value: |[ \t]{2,20}+)"""
)
_HARMLESS = r"(?<!public[_ ])(?<!cache_)(?<!idempotency[_-])(?<!page[_-])(?<!page)(?<!primary[_ ])"
_SOON_AFTER = (
    r"(?:(?!\b(?:commit|sha\d*|hash|fingerprint|uuid|order|ticket|https?)\b|(?:\b|_)id\b)[\s\S]){1,50}?"
    r"(?<![\w+/.-])(?=[\w+/=-]{24})"
)
_SCHEME = r"""\\?["']?(?:bearer|basic|token|bot|apikey) """
_HOST = r"""(?=@[\w.\[-]+(?:[:/?\s"'\\),;]|$))"""
_PLACES = (
    _Place(("authorization",), rf"authorization{_IS}{_SCHEME}(?P<d>[\w.~+/=-]{{6,}})", _given),
    _Place(("bearer",), rf"bearer {_RANDOM_TEXT}", _random),
    _Place(("://",), rf"""://[^\s/:@"']{{0,100}}:(?!\d+[/?#])(?P<d>[^\s"']{{1,200}}){_HOST}""", _given),
    _Place(("://",), r"://(?P<d>\w{20,200})(?=@)", _random),
    _Place(("@tcp(",), r"\w:(?P<d>[^\s:]{1,200})(?=@tcp\()", _given),
    _Place(("hook",), rf"{_WEBHOOK}(?P<d>[\w/@-]{{16,}})", _given),
    _Place(("curl",), rf"""curl\b[^|]{{0,300}}? (?:-u ?|--user[ =])["']?[^\s:]{{1,100}}:{_BARE}""", _given),
    _Place(_PASSWORD_CUES, rf"(?:(?<!\w)--?[\w-]{{0,30}}?{_PASSWORD} |\bpass:)(?!-){_VALUE}", _argument),
    _Place((" -p", " -a", " -w"), rf"(?:{_CLIENT}|{_OTHER_CLIENT}) ?(?!-){_VALUE}", _unusual),
    _Place((*_PASSWORD_CUES, "token"), rf"(?:(?-i:[A-Z]PASS|TOKEN)|{_PASSWORD})=(?![=\\]){_BARE}", _assigned),
    _Place(_PASSWORD_CUES, rf"{_PASSWORD}{_IS}{_VALUE}", _unusual),
    _Place(_PASSWORD_CUES, rf"{_PASSWORD}{_IN_A_PAIR}{_VALUE}", _unusual, _unusual),
    _Place((*_PASSWORD_CUES, " pin"), rf"(?:{_PASSWORD}| pin){_IN_A_SENTENCE}{_VALUE}", _with_a_digit, _unusual),
    _Place(_PASSWORD_CUES, rf"(?<=\s){_BARE} as (?:the|my|a|your) {_PASSWORD}", _with_a_digit),
    _Place(("securestring",), rf"ConvertTo-SecureString (?:-String )?{_QUOTED}", _given),
    _Place(("chpasswd",), r"\w:(?P<d>[^\s'\"]{1,200})(?=['\"]? ?\| ?(?:sudo )?chpasswd)", _given),
    _Place(("identified",), rf"identified (?:with \w+ )?by {_QUOTED}", _given),
    _Place(_LOGINS, rf"""(?:{"|".join(_LOGINS)})\w{{0,20}}=?\(["'][^"'\n]{{1,100}}["'], ?{_QUOTED}""", _given),
    _Place(_TOKEN_CUES, rf"""{_HARMLESS}{_TOKEN}(?:{_IS}|>| is:? | )\\?["'`]?{_RANDOM_TEXT}""", _random),
    _Place((*_PASSWORD_CUES, "token"), rf"(?:{_PASSWORD}|token|signing.?key){_SOON_AFTER}{_RANDOM_TEXT}", _long_random),
)
_CUES = tuple({*_SHAPE_CUES, *(cue for place in _PLACES for cue in place.cues)})
_LONG_RUN = re.compile(r"[\w+/=.~%:-]{12}(?<![a-z.]{10})")
_PATTERNS = [(place, re.compile(place.pattern, re.IGNORECASE | re.ASCII)) for place in _PLACES]
_PASSWORD_FIELD, _TOKEN_FIELD = (
    re.compile(f"{name}$", re.IGNORECASE) for name in (f"(?:{_PASSWORD}|authorization)", _TOKEN)
)


def find(text: str) -> Iterator[tuple[int, int]]:
    """Where each starts and ends. They may overlap."""
    lowered = text.lower()
    if not (cues := {cue for cue in _CUES if cue in lowered}):
        return
    if not cues.isdisjoint(_SHAPE_CUES):
        yield from (found.span() for found in _BY_SHAPE.finditer(text))
    for place, pattern in _PATTERNS:
        if cues.isdisjoint(place.cues) or (place.bare in (_random, _long_random) and not _LONG_RUN.search(text)):
            continue
        for found in pattern.finditer(text):
            value = found[group := str(found.lastgroup)]
            if (place.bare if group == "d" else place.quoted)(value) and not _is_a_result(found, value):
                yield found.start(group), found.start(group) + len(value.rstrip(".,;") if group == "d" else value)


def is_credential(field: str, value: object) -> bool:
    """For a value of structured data, under the name of its field."""
    if isinstance(value, bool) or value is None:
        return False
    if _PASS.fullmatch(field) and re.fullmatch(rf"\d{{1,4}}(?:\.\d+)?|{_SOURCE_FILE}", str(value)):
        return False
    return bool(_PASSWORD_FIELD.search(field) and _quoted_value(str(value))) or bool(
        _TOKEN_FIELD.search(field) and _random(str(value))
    )
