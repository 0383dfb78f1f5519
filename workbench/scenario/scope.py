"""Variables, and putting their values into text."""

import re
from collections.abc import Callable, Mapping
from pathlib import Path

from workbench.base.nodes import Node, Problem
from workbench.base.text import counted, did_you_mean, shortened
from workbench.formula import numbers
from workbench.formula.syntax import MAX_LENGTH, BadValue, FormulaError

BUILT_IN = ("granule", "devices")
MEMORY = "$memory"  # how `used` notes the built-in one, as against a scenario's own

_WHOLE = re.compile(r"\$(?:([^\W\d]\w*)|\{\s*([^\W\d]\w*)\s*\})")
_MENTION = re.compile(r"\$(?:\$|([^\W\d]\w*)|\{([^{}]*)\}|(\{))")
_NAME = re.compile(r"(?<![\w$.])[^\W\d]\w*")
_INDEXED = re.compile(r"(?<![\w$.])\$?([^\W\d]\w*)((?:\s*\[[^\[\]]*\])+)(?!\s*\[)")
_LENGTH = re.compile(r"\blen\(\s*\$?([^\W\d]\w*)\s*\)")
_SIMPLE = re.compile(r"[\w.]*")
_MOST_NESTED = 32
_MOST_LOOKUPS = 50_000
_LONGEST = 16 << 20


class Scope:
    """`variables` are fixed for a case. `counters` are `$granule`, `$devices` and loop counters.

    `standing` has the factories of the resources that exist from the start. `memory` gives
    `$memory` where that is neither a variable nor a counter.
    """

    def __init__(
        self,
        variables: Mapping[str, Node],
        counters: dict[str, int],
        folder: Path,
        standing: Mapping[str, object] | None = None,
        memory: Callable[[], int] = lambda: 16 << 30,
    ) -> None:
        self.variables = variables
        self.counters = counters
        self.folder = folder
        self.standing = standing or {}
        self.used: set[str] = set()
        self.ever_used: set[str] = set()  # of the variables, in all values so far
        self._memory = memory
        self._lookups = 0

    def begin(self) -> None:
        """Start on another value, and note afresh which names it uses."""
        self.used = set()
        self._lookups = 0

    def _value(self, name: str, at: Node, depth: int) -> Node:
        self.used.add(name)
        self._lookups += 1
        if depth > _MOST_NESTED or self._lookups > _MOST_LOOKUPS:
            raise Problem(at, f"${name} is defined through itself, or expands too far")
        if name in self.counters:
            return at.with_text(str(self.counters[name]))
        if name == "memory" and name not in self.variables:
            self.used.add(MEMORY)
            return at.with_text(str(self._memory()))
        if name not in self.variables:
            hint = did_you_mean(
                f"${name}", (f"${known}" for known in (*self.variables, *self.counters))
            )
            raise Problem(at, f"there is no variable ${name}", hint or "define it under vars")
        self.ever_used.add(name)
        return self.variables[name]

    def resolve(self, node: Node, depth: int = 0) -> Node:
        """A value that is only `$name` stands for the whole variable, a list or mapping too."""
        text = node.value
        if isinstance(text, str) and text[:1] == "$" and (match := _WHOLE.fullmatch(text)):
            found = self.resolve(self._value(match[1] or match[2], node, depth), depth + 1)
        elif isinstance(text, str) and text[:2] == "${" and text[-1] == "}" and "[" in text:
            inner = self._flattened(text[2:-1], node, depth)
            if not (match := _INDEXED.fullmatch(inner)):
                return node
            found = self._item(match, node, depth)
        else:
            return node
        return Node(found.value, node.line, node.column, node.end_line, found.quoted)

    def _items(self, name: str, value: Node, at: Node, depth: int) -> list[Node]:
        items = self.resolve(value, depth + 1).value
        if not isinstance(items, list):
            raise Problem(at, f"${name} is not a list")
        return items

    def _item(self, match: re.Match[str], at: Node, depth: int) -> Node:
        name, found = match[1], self._value(match[1], at, depth)
        for text in re.findall(r"\[(.*?)\]", match[2], re.DOTALL):
            items, index = self._items(name, found, at, depth), self._computed(text, at, depth)
            if not re.fullmatch(r"-?\d+", index) or not -len(items) <= int(index) < len(items):
                message = f"${name} has {counted(len(items), 'item')}, so no index {index}"
                raise Problem(at, message, "indices count from 0", of_value=True)
            name, found = f"{name}[{index}]", items[int(index)]
        return self.resolve(found, depth + 1)

    def _flattened(self, inner: str, at: Node, depth: int) -> str:
        """With numbers for lengths and for items, innermost first, unless one item is all of it."""

        def length(match: re.Match[str]) -> str:
            return str(len(self._items(match[1], self._value(match[1], at, depth), at, depth)))

        def item(match: re.Match[str]) -> str:
            value = self._item(match, at, depth).value
            if not isinstance(value, str):
                raise Problem(at, f"{match[0]} is not a number")
            return f"({self.text(at.with_text(value), arithmetic=True, depth=depth + 1)})"

        inner = _LENGTH.sub(length, inner.strip())
        while _INDEXED.search(inner) and not _INDEXED.fullmatch(inner):
            inner = _INDEXED.sub(item, inner)
        return inner

    def text(self, node: Node, *, arithmetic: bool = False, depth: int = 0) -> str:
        """In arithmetic a value gets brackets, so that `2 * $n` is right when n is `1 + 1`."""
        text = node.value
        if not isinstance(text, str):
            raise Problem(node, f"this must be a single value, not {node.shape}")
        if "$" not in text:
            return text
        length = len(text)
        if arithmetic and length > MAX_LENGTH:
            return text  # for the parser to refuse

        def replace(match: re.Match[str]) -> str:
            nonlocal length
            name, inner = match[1] or (match[2] or "").strip(), match[2]
            if match[3]:
                raise Problem(node, "this ${ is not closed")
            if match[0] == "$$":
                return "$"
            indexed = None
            if inner and ("[" in inner or "len(" in inner):
                indexed = _INDEXED.fullmatch(inner := self._flattened(inner, node, depth))
            if name in self.counters:
                self.used.add(name)
                part = str(self.counters[name])
            elif indexed or inner is None or name.isidentifier():
                if indexed:
                    value = self._item(indexed, node, depth)
                else:
                    value = self.resolve(self._value(name, node, depth), depth + 1)
                if not isinstance(value.value, str):
                    raise Problem(
                        node, f"${name} is {value.shape}, which cannot be a part of a value"
                    )
                part = self.text(
                    node.with_text(value.value), arithmetic=arithmetic, depth=depth + 1
                )
            else:
                part = self._computed(inner, node, depth)
            if (length := length + len(part)) > _LONGEST:
                raise Problem(node, "this expands too far")
            if not arithmetic or _SIMPLE.fullmatch(part):
                return part
            in_quotes = any(text.count(quote, 0, match.start()) % 2 for quote in "'\"")
            return part if in_quotes else f"({part})"

        return _MENTION.sub(replace, text)

    def _computed(self, inner: str, node: Node, depth: int) -> str:
        def mark(word: re.Match[str]) -> str:
            known = word[0] in self.counters or word[0] in self.variables or word[0] == "memory"
            return "$" * known + word[0]

        source = self.text(node.with_text(_NAME.sub(mark, inner)), arithmetic=True, depth=depth + 1)
        try:
            value = numbers.number(source, None)
            return str(value if isinstance(value, int) else numbers.real(value)).removesuffix(".0")
        except FormulaError as error:
            raise problem(node, source, error) from None


def problem(node: Node, text: str, error: FormulaError) -> Problem:
    shown = shortened(text, 60)
    return Problem(node, f"{shown}: {error}", error.hint, of_value=isinstance(error, BadValue))
