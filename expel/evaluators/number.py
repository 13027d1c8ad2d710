"""Compares numbers by their value."""

import re
from fractions import Fraction

from expel.core.records import Attempt, Task, Verdict

_NUMBER = re.compile(
    r"""
    (?: (?<![\w)]) (?P<minus>[-\u2212]) [$\u20ac\u00a3]? )?   # In "3-4" the dash is no sign.
    (?P<value> (?: \d{1,3} (?:,\d{3}(?!\d))+ | \d+ ) (?:\.\d+)? | (?<![\w.]) \.\d+ )
    (?: [eE] (?P<power>[-+]?\d{1,3}) | / (?P<divisor>0*[1-9]\d*) )?
    """,
    re.VERBOSE | re.ASCII,
)
_LATEX_FRACTION = re.compile(r"\\[dt]?frac\{(\d+)\}\{(\d+)\}")
_LONGEST = 1000


def last_number(text: str) -> Fraction | None:
    """Reads 1,200.50, -$3, 3/4 and 1e3. Units and a percent sign are ignored."""
    *_, found = [None, *_NUMBER.finditer(_LATEX_FRACTION.sub(r"\1/\2", text))]
    if found is None or len(found[0]) > _LONGEST:
        return None
    size = Fraction(f"{found['value'].replace(',', '')}e{found['power'] or 0}") / int(found["divisor"] or 1)
    return -size if found["minus"] else size


def number(task: Task, attempt: Attempt, *, tolerance: float) -> Verdict:
    """`tolerance` is a share of the expected number, and is itself the margin where that is 0."""
    given, wanted = last_number(str(attempt)), last_number(str(task.expected))
    if given is None or wanted is None:
        return Verdict(success=False, feedback="The answer holds no number.")
    success = abs(given - wanted) <= Fraction(str(tolerance)) * (abs(wanted) or 1)
    return Verdict(success=success, feedback="" if success else "The number is wrong.")
