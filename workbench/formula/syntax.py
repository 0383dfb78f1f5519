"""Text to an untyped tree. Nothing here is ever handed to `eval`."""

import re
from fractions import Fraction
from functools import lru_cache
from typing import Any, NamedTuple

from workbench.base.text import did_you_mean

MAX_LENGTH = 20_000
MAX_TOKENS = 400
MAX_DEPTH = 64


class FormulaError(ValueError):
    def __init__(self, message: str, hint: str | None = None) -> None:
        super().__init__(message)
        self.hint = hint


class BadValue(FormulaError):
    """The text is well formed, but these values make no sense in it."""


class Unit(NamedTuple):
    name: str
    measures: str  # size, time or rate
    scale: Fraction


def _units() -> dict[str, Unit]:
    units = [Unit(name, "size", Fraction(1)) for name in ("B", "byte", "bytes")]
    units.append(Unit("B/s", "rate", Fraction(1)))
    for power, prefix in enumerate("KMGTP", start=1):
        binary, decimal = Fraction(1024**power), Fraction(1000**power)
        units += [Unit(prefix + suffix, "size", binary) for suffix in ("", "B", "i", "iB")]
        units += [Unit(f"{prefix}B/s", "rate", decimal), Unit(f"{prefix}iB/s", "rate", binary)]
    for name, digits in (("s", 0), ("ms", 3), ("us", 6), ("µs", 6), ("μs", 6), ("ns", 9)):
        units.append(Unit(name, "time", Fraction(1, 10**digits)))
    for seconds, names in ((1, "sec second seconds"), (60, "min minute minutes"), (3600, "h")):
        units += [Unit(name, "time", Fraction(seconds)) for name in names.split()]
    return {unit.name.lower(): unit for unit in units}


UNITS = _units()


class Expr(NamedTuple):
    op: str  # number, name, text, unit, call, neg, or a binary operator
    value: Any = None
    args: tuple["Expr", ...] = ()


COMPARISONS = ("==", "!=", "<=", ">=", "<", ">")
_LEVELS = (COMPARISONS, ("+", "-"), ("*", "/", "//", "%"))
_TOKEN = re.compile(
    r"""\s*(?:
      (?P<hex>0[xX][0-9a-fA-F](?:_?[0-9a-fA-F])*)
    | (?P<number>(?:[0-9](?:_?[0-9])*(?:\.[0-9]*)?|\.[0-9]+)(?:[eE][-+]?[0-9]+)?)
    | (?P<word>(?:[kKmMgGtTpP][iI]?)?[bB]/[sS]\b|[^\W\d]\w*)
    | (?P<text>'[^']*'|"[^"]*")
    | (?P<sign>\*\*|//|[=!<>]=|[-+*/%<>(),])
    )""",
    re.VERBOSE,
)
_STRAY_HINTS = {
    "^": "write ** for a power",
    "\N{MULTIPLICATION SIGN}": "write * to multiply",
    "\N{MINUS SIGN}": "write a plain -",
    "\N{EN DASH}": "write a plain -",
    "'": "group digits like 1_024",
    "{": "a variable is written $name",
    "$": "a variable is written $name",
}


def _tokens(text: str) -> list[tuple[str, str]]:
    if len(text) > MAX_LENGTH:
        raise FormulaError(f"an expression may have at most {MAX_LENGTH:,} characters")
    tokens: list[tuple[str, str]] = []
    at, text = 0, text.rstrip()
    while at < len(text):
        match = _TOKEN.match(text, at)
        if not match:
            stray = text[at:].lstrip()[0]
            raise FormulaError(f"cannot read {stray!r}", _STRAY_HINTS.get(stray))
        kind = str(match.lastgroup)
        tokens.append((kind, match[kind]))
        at = match.end()
        if len(tokens) > MAX_TOKENS:
            raise FormulaError(f"an expression may have at most {MAX_TOKENS} parts")
    return tokens


def _number(kind: str, text: str) -> int | Fraction:
    if len(text) > 400 or (re.search(r"[eE][-+]?0*[1-9][0-9]{3}", text) and kind != "hex"):
        raise FormulaError("this number is too large, or too small")
    if kind == "hex":
        return int(text, 16)
    if re.match(r"0[0-9_]", text):
        raise FormulaError(
            f"{text} has a leading zero, which some read as octal", "drop the zero, or write hex"
        )
    digits = text.replace("_", "")
    return int(digits) if digits.isdigit() else Fraction(digits)


class _Parser:
    def __init__(self, text: str) -> None:
        self.tokens = [("end", ""), *reversed(_tokens(text))]
        self.depth = 0

    def take(self, *signs: str) -> str | None:
        kind, text = self.tokens[-1]
        return self.tokens.pop()[1] if kind == "sign" and text in signs else None

    def unexpected(self) -> FormulaError:
        kind, text = self.tokens[-1]
        if text == ",":
            return FormulaError(
                "a comma is ambiguous in a number", "write 1.5 for a fraction, 1024 or 1_024"
            )
        if kind == "number":
            return FormulaError(
                f"did not expect {text!r}", "group digits like 1_024, with no space"
            )
        return FormulaError("it ends too early" if kind == "end" else f"did not expect {text!r}")

    def binary(self, level: int = 0) -> Expr:
        if level == len(_LEVELS):
            return self.unary()
        left = self.binary(level + 1)
        while sign := self.take(*_LEVELS[level]):
            left = Expr(sign, args=(left, self.binary(level + 1)))
            if level == 0 and self.take(*COMPARISONS):
                raise FormulaError("comparisons do not chain", "write (a < b) * (b < c)")
        return left

    def unary(self) -> Expr:
        self.depth += 1
        if self.depth > MAX_DEPTH:
            raise FormulaError(f"an expression may nest at most {MAX_DEPTH} deep")
        if sign := self.take("-", "+"):
            result = Expr("neg", args=(self.unary(),)) if sign == "-" else self.unary()
        else:
            result = self.atom()
            if self.take("**"):
                result = Expr("**", args=(result, self.unary()))
        self.depth -= 1
        return result

    def atom(self) -> Expr:
        if self.take("("):
            inner = self.binary()
            self.close()
            return self.with_unit(inner)
        kind, text = self.tokens[-1]
        if kind in ("sign", "end"):
            raise self.unexpected()
        self.tokens.pop()
        if kind == "text":
            return Expr("text", text[1:-1])
        if kind != "word":
            return self.with_unit(Expr("number", _number(kind, text)))
        if not self.take("("):
            return Expr("name", text)
        args = [self.binary()]
        while self.take(","):
            args.append(self.binary())
        self.close()
        return Expr("call", text.lower(), tuple(args))

    def close(self) -> None:
        if not self.take(")"):
            unclosed = self.tokens[-1][0] == "end"
            raise FormulaError("a bracket is not closed") if unclosed else self.unexpected()

    def with_unit(self, amount: Expr) -> Expr:
        kind, word = self.tokens[-1]
        if kind != "word":
            return amount
        self.tokens.pop()
        if word == "j":
            return Expr("imaginary", args=(amount,))
        if re.fullmatch(r"[KMGTP]i?b/s", word):
            raise FormulaError(f"{word} reads as bits", f"rates are bytes: write {word[:-3]}B/s")
        if word.lower() not in UNITS:
            known = (unit.name for unit in UNITS.values())
            hint = did_you_mean(word, known) or "units are like KiB, MiB, ms and GB/s"
            raise FormulaError(f"{word} is not a unit", hint)
        if _has_unit(amount):
            raise FormulaError(f"{word} follows a value that has a unit already")
        return Expr("unit", UNITS[word.lower()], (amount,))


def _has_unit(tree: Expr) -> bool:
    return tree.op == "unit" or any(map(_has_unit, tree.args))


@lru_cache(maxsize=1024)
def parse(text: str) -> Expr:
    parser = _Parser(text)
    tree = parser.binary()
    if parser.tokens[-1][0] != "end":
        raise parser.unexpected()
    return tree
