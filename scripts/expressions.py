"""Grades an answer that is an arithmetic expression by its value, so that a model's arithmetic is not the limit."""

import ast
import math
import operator
import re
from collections.abc import Callable

from expel import Attempt, Task, Verdict
from expel.evaluators.number import number

INSTRUCTIONS = (
    "Solve the finance problem. Do not work out the result: reply with one line of arithmetic in Python, made of the "
    "problem's numbers, such as (120 - 45) / 1.5 ** 2. Write no names, units or words. It will be computed, and "
    "rounded to two decimal places."
)
_FUNCTIONS: dict[str, Callable[..., float]] = {"exp": math.exp, "log": math.log, "ln": math.log, "sqrt": math.sqrt}
_FUNCTIONS |= {"abs": abs, "min": min, "max": max, "round": lambda value, places=0: round(value, int(places))}
_OPERATORS: dict[type, Callable[..., float]] = {ast.Add: operator.add, ast.Sub: operator.sub, ast.Mult: operator.mul}
_OPERATORS |= {ast.Div: operator.truediv, ast.Pow: math.pow, ast.USub: operator.neg, ast.UAdd: operator.pos}


def computed(task: Task, attempt: Attempt, tolerance: float) -> Verdict:
    text = re.sub(r"```\w*|[`$]|math\.|(?<=\d),(?=\d{3}\b)", "", str(attempt)).replace("^", "**").strip()
    sides = re.sub(r"([\d.]+)%", r"(\1 / 100)", text).partition("\n")[0].split("=")  # As in "ratio = 6 / 3 = 2".
    for side in sides:
        try:
            value = f"{_value(ast.parse(side.strip(), mode='eval').body):.2f}"
        except (SyntaxError, ValueError, ArithmeticError, TypeError, KeyError):
            continue
        return number(task, Attempt(answer=value), tolerance=tolerance).replace(feedback=f"It came to {value}.")
    return Verdict(success=False, feedback="It is not an expression of numbers alone.")


def _value(node: ast.expr) -> float:
    match node:
        case ast.Constant(int() | float() as value):
            return float(value)
        case ast.Name("e"):
            return math.e
        case ast.BinOp(left, sign, right):
            return _OPERATORS[type(sign)](_value(left), _value(right))
        case ast.UnaryOp(sign, operand):
            return _OPERATORS[type(sign)](_value(operand))
        case ast.Call(ast.Name(name), arguments):
            return _FUNCTIONS[name](*map(_value, arguments))
    raise ValueError(node)
