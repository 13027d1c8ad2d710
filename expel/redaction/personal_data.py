"""Masks email addresses, and phone, card, account and identity numbers, in text that a stranger will read.

A number is masked if the words before it say what it is, or if its form or checksum does and nothing speaks against
that. Each scan starts at a rare character and reads a bounded stretch, so the time is linear.
"""

import re
from collections.abc import Iterator
from typing import NamedTuple

EMAIL, PHONE, CARD, IBAN, IDENTITY = "[EMAIL]", "[PHONE]", "[CARD]", "[IBAN]", "[ID NUMBER]"
_MAYBE_PHONE, _MAYBE_IDENTITY, _OTHER = "maybe a phone", "maybe an identity", "other"

_LABELS = {
    name.replace("_", " "): kind
    for kind, names in {
        PHONE: """phone phones telephone tel mobile cellphone fax whatsapp sms msisdn landline telefon telefono teléfono
            téléphone tél telefone telefonnummer handy handynummer celular móvil cellulare телефон телефона тел هاتف
            هاتفي الهاتف 电话 電話 手机 手機 携帯 전화""",
        _MAYBE_PHONE: "call called calling callback dial ring reach reached contact cell text_me my_number",
        CARD: """card cards cc ccn creditcard cardnumber visa mastercard amex maestro debit credit karte kreditkarte
            kartennummer carte tarjeta cartão carta карта карты 卡 カード 카드""",
        IBAN: "iban",
        IDENTITY: """ssn social social_security itin TIN SIN social_insurance national_insurance NI nino nhs passport
            national_id tax_id personal_id citizen_id identity identity_card id_card driver_license drivers_license
            s_license s_licence driving_licence aadhaar aadhar PAN pan_card nric cpf curp dni nie nif bsn pesel
            personnummer steuer_id nir sécurité_sociale codice_fiscale tfn паспорт снилс 身份证 身分證 マイナンバー""",
        _MAYBE_IDENTITY: "my_id id_number",
        _OTHER: """id order ticket invoice tracking case ref reference booking reservation confirmation transaction sku
            part model item product serial isbn ean upc imei version build commit hash timestamp issue shipment parcel
            po rma policy claim batch seed total amount balance 订单 注文""",
    }.items()
    for name in names.split()
}
_NAMING = {*re.findall(r"\w+", "number numbers num no nr n numero número numéro nummer номер is was s it user value")}
_FILLERS = {*re.findall(r"\w+", "at on to as me us him her them my your his the a new now be can please sure yes ok")}
_FILLERS |= _NAMING | {"its", "here", "back", "changed", "de", "es", "est", "ist", "é"}
_WORD = re.compile(r"[A-Z]?[a-zß-ÿ]+|[A-Z]+(?![a-z])|\d+|[^\W\d_]+|(?<![Nn][or])[.,;!]")
_UNSPACED_LABEL = re.compile(f"({'|'.join(name for name in _LABELS if name >= chr(0x3000))}).{{0,5}}$")
_CALCULATION = re.compile(
    r"(?i)\b(?:calculate|compute|evaluate|multipl[yi]\w*|divi[dst]\w+|subtract|sum of|product of|prime|factors?"
    r"|squared?|digits of|sort|largest|smallest|modulo|remainder|sequence)\b"
    r"|\d (?:[-+*/\u00d7\u00f7^%x]|times|plus|minus) \d"
)
_PAYMENT = re.compile(r"(?i)\b(?:card|visa|mastercard|amex|cvv|cvc)\b")
_OPERATOR_BEFORE = re.compile(r"(?i)(?:[\d)] ?[+*\u00d7\u00f7^=]|[$\u20ac\u00a3\u00a5]|calculate|compute|evaluate) ?$")
_OPERATOR_AFTER = re.compile(r" ?[+*\u00d7\u00f7^=] ?[-\d(?]|%")
_ANSWER_BEFORE = re.compile(r"(?i)(?:\A|(?:answer|result)(?: is)?\W{1,4}|finish\[|boxed\{|#### |= )\Z")

_DOMAIN = re.compile(r"(?:@|%40)(?:[^\W_\u2e80-\uffff][\w-]{0,62}\.){1,8}([A-Za-z]{2,24}|рф)(?![A-Za-z\d(]|:[\w~/]+/)")
_MAILBOX_REVERSED = re.compile(r"(?:[^\W\u0e00-\uffff]|[.+%'-](?=[^\W\u0e00-\uffff]))+")
_FILE_TYPES = {"png", "jpg", "jpeg", "gif", "svg", "webp", "js", "ts", "css", "json", "service", "tgz", "patch"}

_IBAN_LENGTHS = {
    country: int(length)
    for country, length in re.findall(
        r"(\w\w)(\d\d)",
        """
        AD24 AE23 AL28 AT20 AZ28 BA20 BE16 BG22 BH22 BI27 BR29 BY28 CH21 CR22 CY28 CZ24 DE22 DJ27 DK18 DO28 EE20 EG29
        ES24 FI18 FK18 FO18 FR27 GB22 GE22 GI23 GL18 GR27 GT28 HN28 HR21 HU28 IE22 IL23 IQ23 IS26 IT27 JO30 KW30 KZ20
        LB28 LC32 LI21 LT20 LU20 LV21 LY25 MC27 MD24 ME22 MK19 MN20 MR27 MT31 MU30 NI28 NL18 NO15 OM23 PK24 PL28 PS29
        PT25 QA29 RO24 RS22 RU33 SA24 SC31 SD18 SE24 SI19 SK24 SM27 SO23 ST25 SV28 TL23 TN24 TR26 UA29 VA22 VG24 XK20
        YE30
        """,
    )
}
_IBAN_START = re.compile(r"\d(?<=[A-Za-z]{2}\d)(?<![A-Za-z\d-]{4})\d(?:[ -]?[A-Za-z\d]){11,30}", re.ASCII)
_WITH_LETTERS = re.compile(
    r"""[A-Z] (?<![A-Za-z\d_-].) (?:
        (?P<italian> [A-Z]{5} \d\d [A-EHLMPRST] [0-7]\d [A-Z] \d{3} [A-Z] )
      | (?P<mexican> [A-Z]{3} \d{6} [HM] [A-Z]{5} [A-Z\d] \d )
      | (?P<british> [A-Z] (?: [ ]\d\d ){3} [ ][A-D] | [A-Z] \d{6} [A-D] )
      | (?P<spanish> (?<=[XYZ]) -? \d{7} -? [A-Z] )
      | [A-Z]{0,4} \d{4,14} [A-Z]?
    ) (?![A-Za-z\d_])""",
    re.VERBOSE | re.ASCII,
)

_SPELLING = str.maketrans(
    "\u00a0\u202f\u2010\u2011\u2013\uff0b\uff0d\uff08\uff09\uff20"
    + "".join(chr(zero + digit) for zero in (0x660, 0x6F0, 0x966, 0xFF10) for digit in range(10)),
    "  ---+-()@" + "0123456789" * 4,
)
_OTHER_SPELLING = re.compile(f"[{''.join(map(chr, _SPELLING))}]")
_DIGITS = re.compile(r"[0-9](?>(?:[ .()/-]{0,3}+[0-9]){6,})")
_START = r"(?: (?<![A-Za-z\d_]) (?<![A-Za-z\d][-./]) (?<!\d[,:]) | (?<=\\[nt]) | (?<=\d{4}[,/]) | (?<=[Tt]el\.) )"
_END = r"(?= x\d | (?! [A-Za-z\d_] | [-.:]\d | -[A-Za-z] | ,\d{3}(?!\d) ) )"
_DATE_OR_DECIMAL = r"""(?:19|20)\d\d (?: [-./] [01]?\d [-./] [0-3]?\d | [-/] (?:19|20)\d\d )
    | (?: [0-3]?\d [-./] ){2} (?:19|20)\d\d | \d+ \. \d+"""
_NUMBER = re.compile(
    _START
    + f"(?: (?P<no> {_DATE_OR_DECIMAL} )"
    + r"""
      | (?P<card> (?<!\b\d{4}[ ]) \d{4} (?P<gap>[ .-])
          (?: \d{4} (?P=gap) \d{4} (?P=gap) \d{4} | \d{6} (?P=gap) \d{4,5} ) )
      | (?P<identity> (?!000|666) \d{3} - \d\d - \d{4}                   # United States
          | \d{3} \. \d{3} \. \d{3} - \d\d                               # Brazil
          | \d\d [01]\d [0-3]\d - [1-4]\d{6}                             # South Korea
          | 756 \. \d{4} \. \d{4} \. \d\d                                # Switzerland
          | \d\d \. \d\d \. \d\d - \d{3} \. \d\d                         # Belgium
          | [12] (?: [ ]\d\d ){3} (?: [ ]\d{3} ){2} [ ]\d\d )            # France
      | (?P<chinese> [1-8]\d{5} (?:19|20)\d\d [01]\d [0-3]\d{4} [\dXx] )
      | (?P<spanish> \d{8} -? [A-Z] )
      | (?P<phone> (?:\+?1[ .-]?)?
            (?: \(\d{3}\)[ -]? \d{3} [ .-]? | [2-9]\d\d (?P<dash>[.-]) \d{3} (?P=dash) ) \d{4}
          | (?: \+1[ ] | (?<!\d[ ]) ) [2-9]\d\d [ ] \d{3} [ ] \d{4} (?![ ]\d+\b)
          | \+ (?!\d+\.\d+(?![.\d])) [2-9] (?: [ .()-]{0,3} \d ){8,14} | \+1 [ -]? \d{10}
          | \( \d{2,5} \) [ ]? \d{3,5} [ -] \d{4} | 1[3-9]\d - \d{4} - \d{4}
          | (?<!\d[ ]) 1[3-9]\d [ ] \d{4} [ ] \d{4} (?![ ]\d) )
      | (?P<national> (?<!\d[ ]) 0[1-9]\d{0,3} (?P<space>[ .-]) \d{2,8} (?: (?P=space) \d{2,4} ){0,3} )
      | (?P<bare> \d{7,19} )
    )"""
    + _END,
    re.VERBOSE | re.ASCII,
)
_ANY_GROUPS = re.compile(
    rf"{_START} (?: (?P<no> {_DATE_OR_DECIMAL} ) | [+(]? \d++ (?: [ .()/-]{{1,3}} \d++ ){{1,5}} | \+\d+ ) {_END}",
    re.VERBOSE | re.ASCII,
)
_ISSUED = re.compile(r"(?:4|5[1-5]|2[2-7]|35|6[0245])\d{14,15}|3[47]\d{13}|3[0689]\d{12}|(?:4\d|62)\d{17}")


class _Found(NamedTuple):
    start: int
    end: int
    kind: str | None
    """None where nothing at this place says that it is personal."""
    guessed: bool = False
    """Whether a checksum alone says so, which one number in ten passes by chance."""


def masked(text: str, keep: str = "") -> str:
    """The text with a placeholder, such as `[EMAIL]`, for each personal value that does not also stand in `keep`.

    A value that is recognised once is masked wherever it stands, so pass a whole transcript and not its parts.
    """
    plain = _plain(text)
    found = [(one, _value(plain, one)) for one in _candidates(plain)]
    if not any(one.kind for one, _ in found):
        return text
    answers = {value for one, value in found if one.guessed and _ANSWER_BEFORE.search(_before(plain, one.start))}
    kinds = {value: one.kind for one, value in found if one.kind and not (one.guessed and value in answers)}
    keep = _plain(keep)
    kept = {_value(keep, one) for one in _candidates(keep)}
    parts, done = [], 0
    for one, value in sorted(found, key=lambda pair: (pair[0].start, -pair[0].end)):
        if one.start >= done and value in kinds:
            parts += [text[done : one.start], text[one.start : one.end] if value in kept else kinds[value]]
            done = one.end
    return "".join([*parts, text[done:]])


def _plain(text: str) -> str:
    """Of the same length, with ASCII digits and separators."""
    return text if text.isascii() else _OTHER_SPELLING.sub(lambda found: found[0].translate(_SPELLING), text)


def _value(text: str, found: _Found) -> str:
    written = text[found.start : found.end].casefold().replace("%40", "@")
    return written if "@" in written else "".join(filter(str.isalnum, written))


def _before(text: str, place: int, length: int = 64) -> str:
    return text[max(0, place - length) : place]


def _candidates(text: str) -> Iterator[_Found]:
    yield from _emails(text) if "@" in text or "%40" in text else ()
    yield from _ibans(text)
    for code in _WITH_LETTERS.finditer(text):
        label = _label(text, code.start())
        evident = _has_its_letter(code[0]) if code["spanish"] else code.lastgroup
        yield _Found(*code.span(), IDENTITY if label == IDENTITY or (evident and label != _OTHER) else None)
    for run in _DIGITS.finditer(text):
        start, end = max(0, run.start() - 1), run.end() + 5
        groups = _ANY_GROUPS.match(text, start, end) or _ANY_GROUPS.match(text, run.start(), end)
        for number in (*_NUMBER.finditer(text, start, end), groups):
            if number and number.start() < run.end() and number.lastgroup != "no":
                yield _number(text, number)


def _emails(text: str) -> Iterator[_Found]:
    for domain in _DOMAIN.finditer(text):
        mailbox = _MAILBOX_REVERSED.match(_before(text, domain.start())[::-1])
        if mailbox and domain[1] not in _FILE_TYPES and mailbox[0] != "git"[::-1]:
            start = domain.start() - mailbox.end()
            yield _Found(start + (text[max(0, start - 1) : start + 1] in ("\\n", "\\t")), domain.end(), EMAIL)


def _ibans(text: str) -> Iterator[_Found]:
    place = 0
    while rest := _IBAN_START.search(text, place):
        start, place = rest.start() - 2, rest.start() + 2
        if length := _IBAN_LENGTHS.get(text[start : rest.start()].upper()):
            places = [at for at in range(start, rest.end()) if text[at].isalnum()][:length]
            code, end = "".join(text[at] for at in places), places[-1] + 1
            checks = int("".join(str(int(character, 36)) for character in code[4:] + code[:4])) % 97 == 1
            whole = len(code) == length and not re.match(r"-?[A-Za-z0-9]", text[end : end + 2])
            if whole and (checks or _label(text, start) == IBAN):
                yield _Found(start, end, IBAN)


def _number(text: str, number: re.Match[str]) -> _Found:
    (start, end), form, digits = number.span(), number.lastgroup, "".join(filter(str.isdigit, number[0]))
    if not 7 <= len(digits) <= 19:
        return _Found(start, end, None)
    label, evident = _label(text, start), _evident_kind(number[0], form, digits)
    if (label == _OTHER and text[start] != "+") or _OPERATOR_AFTER.match(text, end):
        return _Found(start, end, None)
    if label == IDENTITY or (label == CARD and len(digits) >= 13):
        return _Found(start, end, CARD if evident == CARD else label)
    if label in (PHONE, _MAYBE_PHONE) and (10 if label != PHONE and form == "bare" else 7) <= len(digits) <= 15:
        return _Found(start, end, evident or PHONE)
    if label or not evident:
        return _Found(start, end, evident)
    if _OPERATOR_BEFORE.search(_before(text, start, 12)):
        return _Found(start, end, None)
    around = text[max(0, start - 200) : end + 24]
    if form != "bare" or _PAYMENT.search(around):
        return _Found(start, end, evident)
    return _Found(start, end, None if _CALCULATION.search(around) else evident, guessed=True)


def _evident_kind(written: str, form: str | None, digits: str) -> str | None:
    match form:
        case "card" | "bare" if _ISSUED.fullmatch(digits) and _passes_luhn(digits):
            return CARD
        case "chinese" if _passes_mod_11(written):
            return IDENTITY
        case "spanish" if _has_its_letter(written):
            return IDENTITY
        case "identity":
            return IDENTITY
        case "phone" if not digits.endswith("000000"):
            return PHONE
        case "national" if 10 <= len(digits) <= 12:
            return PHONE
    return None


def _label(text: str, place: int) -> str | None:
    """What the last word that says anything calls the value here. "The order is" names it; "the order to" does not."""
    before = _before(text, place).replace("\\n", " ")
    if not before.isascii() and (unspaced := _UNSPACED_LABEL.search(before)):
        return _LABELS[unspaced[1]]
    words, names_it = ["", *_WORD.findall(before)], True
    while written := words.pop():
        word = written.lower()
        if kind := _LABELS.get(f"{words[-1].lower()} {word}") or _LABELS.get(written) or _LABELS.get(word):
            return kind if names_it or kind != _OTHER else None
        if word not in _FILLERS and word not in ".,;!":
            break
        names_it = names_it and word in _NAMING
    return None


def _passes_luhn(digits: str) -> bool:
    return sum(sum(divmod(int(digit) << place % 2, 10)) for place, digit in enumerate(reversed(digits))) % 10 == 0


def _passes_mod_11(code: str) -> bool:
    """The check of a Chinese resident's number, ISO 7064 MOD 11-2."""
    return sum("0123456789X".index(one) << place for place, one in enumerate(reversed(code.upper()))) % 11 == 1


def _has_its_letter(code: str) -> bool:
    """The check of a Spanish DNI or NIE."""
    number = code[:-1].translate(str.maketrans("XYZ", "012", "-"))
    return "TRWAGMYFPDXBNJZSQVHLCKE"[int(number) % 23] == code[-1]
