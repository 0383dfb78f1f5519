"""What `check` holds a fact against."""

import operator
import re
from collections.abc import Callable
from typing import Any

from workbench.formula import numbers
from workbench.formula.syntax import FormulaError
from workbench.model.findings import Finding

_COMPARISON = re.compile(r"\s*(<=|>=|==|!=|<|>)(.*)", re.DOTALL)
_OPERATORS: dict[str, Callable[[Any, Any], bool]] = {
    "<": operator.lt, "<=": operator.le, ">": operator.gt, ">=": operator.ge,
    "==": operator.eq, "!=": operator.ne,
}  # fmt: skip
BOOLEANS = {"true": True, "yes": True, "on": True, "false": False, "no": False, "off": False}


class Condition:
    """A value that a fact must have, or a comparison such as `< 2 MiB`."""

    def __init__(
        self, text: str | None, arithmetic: str = "", items: "list[Condition] | None" = None
    ) -> None:
        self._items = items
        self._sign, self._text, self._arithmetic = "==", text, arithmetic
        match = _COMPARISON.fullmatch(text or "")
        self._signed = bool(match)
        if match:
            self._sign, self._text = match[1], match[2].strip()
            self._arithmetic = arithmetic.strip().removeprefix(self._sign)

    def __str__(self) -> str:
        if self._items is not None:
            return f"[{', '.join(map(str, self._items))}]"
        text = "null" if self._text is None else self._text
        return text if self._sign == "==" else f"{self._sign} {text}"

    def holds(self, actual: Any, *, ignore_case: bool = False) -> bool:
        if self._items is not None:
            values = list(actual) if isinstance(actual, list | tuple) else None
            return (
                values is not None
                and len(values) == len(self._items)
                and all(
                    item.holds(value, ignore_case=ignore_case)
                    for item, value in zip(self._items, values, strict=True)
                )
            )
        if isinstance(actual, list | tuple):
            if len(actual) != 1:
                return self._sign == "!="
            return self.holds(actual[0], ignore_case=ignore_case)
        compare, text = _OPERATORS[self._sign], self._text
        ordering = self._sign not in ("==", "!=")
        if isinstance(actual, int | float) and not isinstance(actual, bool) and text:
            try:
                wanted = numbers.number(self._arithmetic, None)
                return compare(actual, wanted if isinstance(actual, int) else float(wanted))
            except FormulaError as error:
                # A location is a number or `host`. Any other word differs from every number.
                vacuous = self._sign == "!=" and text.lower() not in ("host", "null")
                if ordering or vacuous or not text.isidentifier():
                    raise Finding("invalid-argument", f"{text}: {error}", hint=error.hint) from None
        if ordering:
            raise Finding("invalid-argument", f"{actual} is not a number, so it cannot be {self}")
        if text is None or actual is None:
            return compare(
                actual is None, text is None or (self._signed and text.lower() == "null")
            )
        if isinstance(actual, bool):
            if text.lower() not in BOOLEANS and text.lower() != "null":
                raise Finding("invalid-argument", f"this fact is true or false, never {text}")
            return compare(actual, BOOLEANS.get(text.lower()))
        return (
            compare(str(actual).lower(), text.lower())
            if ignore_case
            else compare(str(actual), text)
        )
