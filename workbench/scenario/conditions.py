"""What `check` holds a fact against."""

import re
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import yaml

from workbench.findings.finding import Finding
from workbench.formula import numbers
from workbench.formula.arrays import COMPARE
from workbench.formula.syntax import FormulaError

_COMPARISON = re.compile(r"\s*(<=|>=|==|!=|<|>)(.*)", re.DOTALL)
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

    def excluded(self) -> list[list[str]]:
        """What each `!=` in it rules out: one value, or the items of a list."""
        if self._items is not None:
            return [values for item in self._items for values in item.excluded()]
        if self._sign != "!=":
            return []
        return [_split(self._text) if self._is_list else [self._text or ""]]

    @property
    def _is_list(self) -> bool:
        return self._signed and (self._text or "").startswith("[")

    def _against_list(self, actual: Sequence[Any], ignore_case: bool) -> bool:
        """A single value counts as a list of one."""
        if self._sign not in ("==", "!="):
            return len(actual) == 1 and self.holds(actual[0], ignore_case=ignore_case)
        items, sign = [self], self._sign
        if self._is_list:
            pairs = zip(_split(self._text), _split(self._arithmetic), strict=True)
            items = [Condition(sign + text, sign + arithmetic) for text, arithmetic in pairs]
        # Even where the lengths differ, so that an item that means nothing is refused.
        held = [
            item.holds(value, ignore_case=ignore_case)
            for item, value in zip(items, actual, strict=False)
        ]
        if sign == "==":
            return len(items) == len(actual) and all(held)
        return len(items) != len(actual) or any(held)

    def holds(self, actual: Any, *, ignore_case: bool = False) -> bool:
        if isinstance(actual, np.generic | np.ndarray):
            actual = actual.tolist()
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
            return self._against_list(actual, ignore_case)
        if self._is_list and not str(actual).startswith("["):
            raise Finding("invalid-argument", f"{actual} is not a list, so it cannot be {self}")
        compare: Callable[[Any, Any], bool] = COMPARE[self._sign]
        text = self._text
        ordering = self._sign not in ("==", "!=")
        if isinstance(actual, int | float) and not isinstance(actual, bool) and text:
            try:
                wanted = numbers.number(self._arithmetic, None)
                if wanted != wanted and not ordering:  # NaN differs even from itself
                    return compare(actual != actual, True)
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


def _split(text: str | None) -> list[str]:
    """The items of a list after a sign. One that is a list itself stays text."""
    try:
        items = yaml.compose(text or "", yaml.BaseLoader)
    except (yaml.YAMLError, RecursionError):
        items = None
    if not isinstance(items, yaml.SequenceNode):
        raise Finding("invalid-argument", f"{text} is not a list", hint='write it like "!= [2, 3]"')
    return [
        item.value
        if isinstance(item, yaml.ScalarNode)
        else (text or "")[item.start_mark.index : item.end_mark.index]
        for item in items.value
    ]
