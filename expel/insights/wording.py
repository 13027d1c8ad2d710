"""Tells a rule from a description, a label or a pointer, by its wording alone.

The cues are English. In another language, any whole sentence counts as a rule.
"""

import re

_VERBS = """
    add adhere aim always annotate apply ask assume avoid be begin build bump call change check choose clean commit
    confirm consider consult convert create declare define delete describe disable do document edit enable ensure
    explain export favor favour fix flag follow format generate give go handle implement import include install keep
    leave let limit lint log maintain make mark match mention minimize mock move name open pass pin place prefer
    prefix preserve provide push put raise read rebase regenerate remember remove rename replace report respect return
    reuse review run save search set skip sort specify split start stay stick stop store target tell test throw treat
    try update use validate verify wait wrap write
"""
_COMMAND = re.compile(
    rf"(?:^|[.!:;,] | [-\u2013\u2014] )(?:(?:please|then|also|only|just|first) )?(?:{'|'.join(_VERBS.split())}) "
    r"(?![-\u2013\u2014]|(?:\w+ )?(?:is|are)\b)\S",
    re.IGNORECASE,
)
_DUTY = re.compile(
    r"\b(?:must|should|shall|never|always|do not|don't|avoid|prefer(?:red)?|required?s?|forbidden|prohibited|"
    r"not allowed|(?:needs?|ha(?:s|ve)) to|make sure|instead of)\b|^no ",
    re.IGNORECASE,
)
_QUALIFIER = re.compile(
    r"\b(?:never|not|don'?ts?|avoid|forbidden|prohibited|banned|disallowed|anti-?patterns?|ask first|"
    r"when|whenever|if|unless|before|after|while|only)\b|"
    r"^(?:in|for|on|under|to) .*:$|^\w+ing\b.* (?:an?|new) |禁止|不要",
    re.IGNORECASE,
)
_BOTH_WAYS = re.compile(r"\bdo'?s?\b.*(?:and|&|/|vs).*don'?t", re.IGNORECASE)
_ANY_RULES = re.compile(
    r"(?:(?:please|always) )?(?:follow|use|apply|observe|keep|remember) (?:these|the following) (?:\w+ )?"
    r"(?:rules|guidelines|conventions|principles|practices|lessons|insights|tips)(?: in mind)?:",
    re.IGNORECASE,
)
_DESCRIPTION = re.compile(
    r"(?:this|these|the|it|its|an?|here|there|welcome|below)\b"
    r"|(?:\S+ ){1,4}(?:is|are|has|uses|lives|contains|consists|implements|provides|supports) (?!\w+ed\b)",
    re.IGNORECASE,
)
_POINTER = re.compile(r"(?:see|refer to|for (?:more|details|further)|more (?:at|in|info))\b", re.IGNORECASE)
_LABEL = re.compile(r"(?:\S+ ){0,3}?\S+(?::| [-\u2013\u2014]) ")
_REFERENCE = re.compile(r"(?<!`)(`++).+?\1|!?\[[^\[\]]*\](?:\([^()]*\)|\[[^\[\]]*\])|https?://\S+")
_WORD = re.compile(
    r"[\u0e00-\u0e7f]{1,4}|[\u3040-\u30ff\u3400-\u9fff]{1,2}|[^\s\u0e00-\u0e7f\u3040-\u30ff\u3400-\u9fff]+"
)
_STOPS = (".", "!", "。", "\uff01", "।")


def is_rule(text: str, *, listed: bool) -> bool:
    """An item that is `listed` needs no full stop, and may state a convention as a fact."""
    bare = _bare(text)
    words = [word for word in _WORD.findall(bare) if word.strip("§.,:;()-\u2013\u2014|")]
    if len(words) + bare.count("§") < 2:
        return False
    if _COMMAND.search(bare) or _DUTY.search(bare):
        return True
    if _POINTER.match(bare) or (_DESCRIPTION.match(bare) and not listed):
        return False
    if label := _LABEL.match(bare):
        return "§" not in label[0] and bare.endswith(_STOPS) and len(words) > 6
    return len(words) >= 3 if bare.endswith(_STOPS) else listed and len(words) >= 4


def qualifies(heading: str) -> bool:
    """Whether it forbids what is below it, or says when that holds."""
    return bool(_QUALIFIER.search(bare := _bare(heading))) and not (_BOTH_WAYS.search(bare) or _POINTER.match(bare))


def completes(lead_in: str) -> bool:
    """Whether the items of the list below need it for their meaning."""
    return qualifies(lead_in) or (is_rule(lead_in, listed=False) and not _ANY_RULES.fullmatch(_bare(lead_in)))


def without_lead_in(text: str) -> tuple[str, str]:
    """The text before a last sentence that ends in a colon, and that sentence."""
    if not text.rstrip("*_").endswith((":", "\uff1a")):
        return text, ""
    masked = _REFERENCE.sub(lambda found: "§" * len(found[0]), text)
    start = max((stop.end() for stop in re.finditer(r"[.!?] (?=[A-Z])|。", masked)), default=0)
    return text[:start].strip(), text[start:]


def _bare(text: str) -> str:
    """With § for code or a link, and without emphasis, tags or a leading symbol."""
    text = re.sub(r"[*_]{1,3}|</?\w+>", "", _REFERENCE.sub("§", text)).replace("\u2019", "'")
    return re.sub(r"^[^\w§]+", "", text).strip()
