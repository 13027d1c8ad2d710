"""Compares numbers by their value."""

import re
from fractions import Fraction

from expel.core.records import Attempt, Task, Verdict
from expel.evaluators.characters import in_usual_characters

_NUMBER = re.compile(
    r"""
    (?: (?<![\w)]) (?P<minus>[-\u2212\u2013]) [$\u20ac\u00a3]? )?   # In "3-4" the dash is no sign.
    (?P<value> (?: \d{1,3} (?:,\d{3}(?!\d))+ | \d+ ) (?:\.\d+)? | (?<![\w.]) \.\d+ )
    (?: [eE] (?P<power>[-+]?\d{1,3}) | / (?P<divisor>0*[1-9]\d*) )?
    """,
    re.VERBOSE | re.ASCII,
)
_LATEX_FRACTION = re.compile(r"\\[dt]?frac\{(\d+)\}\{(\d+)\}")
_MIXED = re.compile(r"(?<![\d.,/])(\d{1,9}) (\d{1,9})/([1-9]\d{0,8})(?!\d)", re.ASCII)
_POWER_OF_A_UNIT = re.compile(r"(?<=[A-Za-z}])\^\{?\d\}?")
_LONGEST = 1000


def last_number(text: str) -> Fraction | None:
    """Reads 1,200.50, -$3, 1 3/4 and 1e3. Units and a percent sign are ignored."""
    text = _LATEX_FRACTION.sub(r"\1/\2", _POWER_OF_A_UNIT.sub("", in_usual_characters(text)).replace("{,}", ","))
    text = _MIXED.sub(lambda n: f"{int(n[1]) * int(n[3]) + int(n[2])}/{n[3]}", text)
    *_, found = [None, *_NUMBER.finditer(text)]
    if found is None or len(found[0]) > _LONGEST:
        return None
    size = Fraction(f"{found['value'].replace(',', '')}e{found['power'] or 0}") / int(found["divisor"] or 1)
    return -size if found["minus"] else size


def number(task: Task, attempt: Attempt, *, tolerance: float) -> Verdict:
    """`tolerance` is a share of the expected number, and is itself the margin where that is 0."""
    given, wanted = last_number(str(attempt)), [n for n in map(last_number, task.answers) if n is not None]
    if given is None or not wanted:
        return Verdict(success=False, feedback="The answer holds no number.")
    success = any(abs(given - one) <= Fraction(str(tolerance)) * (abs(one) or 1) for one in wanted)
    return Verdict(success=success, feedback="" if success else "The number is wrong.")


def near(task: Task, attempt: Attempt) -> Verdict:
    """EvoSkill's graded score: passes at five tolerances, of which the tighter weigh more. Only exact is a success."""
    weights = {tolerance: 1 / (1 + 20 * tolerance) for tolerance in (0, 0.01, 0.025, 0.05, 0.1)}
    passed = sum(weight for share, weight in weights.items() if number(task, attempt, tolerance=share).success)
    return number(task, attempt, tolerance=0).replace(score=passed / sum(weights.values()))
