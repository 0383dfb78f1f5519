"""Arithmetic on single numbers. It is exact, so that `0.1 * 30` is a whole number."""

import math
import operator
import re
from collections.abc import Callable
from fractions import Fraction
from functools import lru_cache
from typing import Any

from workbench.formula.syntax import BadValue, Expr, FormulaError, parse

Exact = int | Fraction | float
MAX_BITS = 4096

_BINARY: dict[str, Callable[[Any, Any], Any]] = {
    "+": operator.add,
    "-": operator.sub,
    "*": operator.mul,
    "/": lambda a, b: (Fraction(a) if isinstance(a, int) else a) / b,
    "//": operator.floordiv,
    "%": operator.mod,
}
_FUNCTIONS: dict[str, Callable[..., Any]] = {"min": min, "max": max, "abs": abs, "int": int}


@lru_cache(maxsize=1024)
def number(text: str, measures: str | None = "size") -> Exact:
    """The value of some arithmetic whose units, if any, measure the given thing (None: any)."""
    if text.isascii() and text.isdigit() and len(text) < 20 and (text[0] != "0" or text == "0"):
        return int(text)
    return evaluate(parse(text), measures)


def whole(text: str) -> int:
    value = number(text)
    if isinstance(value, int):
        return value
    if re.fullmatch(r"[1-9][0-9]{0,2}\.000", text):
        raise FormulaError("this may mean thousands", f"write {text[:-4]} or {text[:-4]}000")
    if (isinstance(value, float) and not math.isfinite(value)) or value != int(value):
        raise BadValue(f"this must be a whole number, but it comes to {real(value):g}")
    return int(value)


def parse_size(text: str) -> int:
    """A size as scenarios write it, such as `1.5GiB`. It raises ValueError for any other text."""
    if not 0 <= (value := number(text)) < math.inf:
        raise BadValue("a size must be 0 or more")
    return int(value)


def real(value: Exact) -> float:
    try:
        return float(value)
    except OverflowError:
        raise BadValue("this number is too large") from None


def evaluate(tree: Expr, measures: str | None = "size") -> Exact:
    try:
        return _value(tree, measures)
    except ZeroDivisionError:
        raise BadValue("this divides by zero") from None
    except FormulaError:
        raise
    except (OverflowError, ValueError):
        raise BadValue("this does not come to a number of a usable size") from None


def _bits(value: Exact) -> int:
    if isinstance(value, float):
        return 0
    return max(value.numerator.bit_length(), value.denominator.bit_length())


def _value(tree: Expr, measures: str | None) -> Exact:
    op, value, args = tree
    values = [_value(arg, measures) for arg in args]
    result: Exact
    if op == "number":
        result = value
    elif op == "unit":
        if measures not in (None, value.measures):
            raise FormulaError(
                f"{value.name} measures a {value.measures}, but this is a {measures}"
            )
        result = values[0] * value.scale
        if isinstance(result, Fraction) and result.denominator == 1:
            result = int(result)
    elif op == "neg":
        result = -values[0]
    elif op in _BINARY:
        result = _BINARY[op](*values)
    elif op == "**":
        result = power(*values)
    elif op == "name" and value.lower() in ("nan", "inf"):
        result = float(value)
    elif op == "name":
        raise FormulaError(f"{value} is not a number", f"a variable is written ${value}")
    elif op == "call" and value in _FUNCTIONS and (len(args) > 1) == (value in ("min", "max")):
        result = _FUNCTIONS[value](*values)
    else:
        raise FormulaError("this is not a number", "use + - * / // % **, min, max, abs and int")
    if _bits(result) > MAX_BITS:
        raise OverflowError
    return result


def power(base: Exact, exponent: Exact) -> Exact:
    if isinstance(base, float) or exponent != int(exponent):
        return math.pow(base, exponent)
    if (_bits(base) - 1) * abs(int(exponent)) > MAX_BITS:
        raise OverflowError
    result = Fraction(base) ** int(exponent)
    return int(result) if isinstance(base, int) and exponent >= 0 else result
