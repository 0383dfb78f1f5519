"""A file's bytes to nodes, within limits, and with the usual slips of YAML named."""

import codecs
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import yaml

from workbench.scenario.nodes import Node, Problem

MAX_FILE = 16 << 20
MAX_DEPTH = 64
MAX_ALIASED = 1_000_000

_LOADER: Any = getattr(yaml, "CSafeLoader", yaml.SafeLoader)
_NULLS = frozenset({"", "~", "null", "Null", "NULL"})
_MARKS = (
    (codecs.BOM_UTF32_LE, "utf-32"),
    (codecs.BOM_UTF32_BE, "utf-32"),
    (codecs.BOM_UTF16_LE, "utf-16"),
    (codecs.BOM_UTF16_BE, "utf-16"),
)
_BAD = "\ufffd"
_UNREADABLE = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f\x7f-\x9f\u2028\u2029\ufffe\uffff]")


def read_text(path: Path) -> str:
    """What cannot be read becomes U+FFFD, which is an error only outside a comment."""
    try:
        with path.open("rb") as file:
            data = file.read(MAX_FILE + 1)
    except OSError as error:
        raise Problem((0, 0), f"cannot read it: {error.strerror}") from None
    if len(data) > MAX_FILE:
        raise Problem((0, 0), "the file is larger than the limit of 16 MiB")
    encoding = next((name for mark, name in _MARKS if data.startswith(mark)), "utf-8-sig")
    if encoding == "utf-8-sig" and data[:4].count(0) == 2:
        encoding = "utf-16-be" if data[0] == 0 else "utf-16-le"
    text = re.sub("\r+\n|\r", "\n", data.decode(encoding, errors="replace"))
    return _UNREADABLE.sub(_BAD, text)


def documents(text: str, problems: list[Problem]) -> list[Node]:
    """Raises what stops the parser, and adds what does not to `problems`."""
    try:
        return list(_Composer(problems).compose(yaml.parse(text, _LOADER)))
    except yaml.YAMLError as error:
        raise _syntax_problem(error, text.split("\n")) from None


class _Open:
    """A list or mapping that is being read."""

    def __init__(self, node: Node, anchor: str | None, flow: bool) -> None:
        self.node = node
        self.anchor = anchor
        self.flow = flow
        self.key: Node | None = None
        self.previous: Node | None = None
        self.merged: list[Node] = []
        self.size = 1
        self.depth = 1


class _Composer:
    def __init__(self, problems: list[Problem]) -> None:
        self.problems = problems
        self.stack: list[_Open] = []
        self.anchors: dict[str, tuple[Node, int, int]] = {}
        self.aliased = 0

    def compose(self, events: Iterator[Any]) -> Iterator[Node]:
        stack = self.stack
        for event in events:
            kind, size, depth = type(event), 1, 0
            line, column = event.start_mark.line + 1, event.start_mark.column + 1
            if kind is yaml.ScalarEvent:
                node, anchor = self.scalar(event, line, column), event.anchor
            elif kind is yaml.MappingStartEvent or kind is yaml.SequenceStartEvent:
                node = Node({} if kind is yaml.MappingStartEvent else [], line, column, line)
                self.check_tag(event, node)
                stack.append(_Open(node, event.anchor, bool(event.flow_style)))
                self.check_depth(node, 0)
                continue
            elif kind is yaml.MappingEndEvent or kind is yaml.SequenceEndEvent:
                done = stack.pop()
                node, anchor, size, depth = self.finish(done), done.anchor, done.size, done.depth
                node.end_line = line if done.flow else node.end_line
            elif kind is yaml.AliasEvent:
                (node, size, depth), anchor = self.alias(event.anchor, line, column), None
            else:
                continue
            if anchor:
                self.anchors[anchor] = (node, size, depth)
            if stack:
                self.add(stack[-1], node, size, depth)
            elif node.value is not None:
                yield node

    def scalar(self, event: Any, line: int, column: int) -> Node:
        text, style, end = event.value, event.style, event.end_mark
        value = None if not style and text in _NULLS else text
        block = style in ("|", ">")
        node = Node(value, line, column, max(line, end.line + (end.column > 0)), bool(style), block)
        if event.tag:
            self.check_tag(event, node)
        if _BAD in text:
            hint = "save the file as UTF-8"
            self.problems.append(Problem(node, "this holds a byte that is not text", hint))
        if (
            not style
            and "(" in text
            and self.stack
            and self.stack[-1].flow
            and text.count("(") > text.count(")")
        ):
            message = "inside { } or [ ], a comma ends the value, so this bracket is left open"
            raise Problem(node, message, 'put the whole value in quotes: "max(a, 0)"')
        return node

    def check_tag(self, event: Any, node: Node) -> None:
        if event.tag and not re.fullmatch(
            r"!|tag:yaml.org,2002:(str|int|float|bool|map|seq)", event.tag
        ):
            self.problems.append(Problem(node, f"the tag {event.tag} has no meaning in a scenario"))

    def check_depth(self, node: Node, below: int) -> None:
        if len(self.stack) + below > MAX_DEPTH:
            raise Problem(node, f"this nests deeper than the limit of {MAX_DEPTH}")

    def alias(self, name: str, line: int, column: int) -> tuple[Node, int, int]:
        if name not in self.anchors:
            raise Problem((line, column), f"no complete anchor &{name} stands above this alias")
        target, size, depth = self.anchors[name]
        node = Node(target.value, line, column, line, target.quoted)
        self.aliased += size
        if self.aliased > MAX_ALIASED:
            raise Problem(node, "aliases expand past the limit of a million nodes")
        self.check_depth(node, depth)
        return node, size, depth

    def add(self, parent: _Open, node: Node, size: int, depth: int) -> None:
        parent.size += size
        if depth >= parent.depth:
            parent.depth = depth + 1
        if node.end_line > parent.node.end_line and node.value is not None:
            parent.node.end_line = node.end_line
        items, key = parent.node.value, parent.key
        if isinstance(items, list):
            items.append(node)
        elif key is None:
            parent.key = node
        else:
            assert isinstance(items, dict)
            parent.key, node.key = None, key
            name = "null" if key.value is None else key.value
            if not isinstance(name, str):
                self.problems.append(Problem(key, f"a key cannot be {key.shape}"))
            elif name == "<<" and not key.quoted:
                parent.merged += node.value if isinstance(node.value, list) else [node]
            elif name in items:
                message = f"{name} is given twice, first on line {(items[name].key or key).line}"
                self.problems.append(Problem(key, message, "a new step starts with its own -"))
            elif parent.flow and node.value is None and name[:1].isdigit() and parent.previous:
                message = f"the comma in {parent.previous.value},{name} ends the value"
                hint = "write 1.5 for a fraction, 1024 or 1_024"
                self.problems.append(Problem(parent.previous, message, hint))
            else:
                items[name] = parent.previous = node

    def finish(self, done: _Open) -> Node:
        for source in done.merged:
            if isinstance(source.value, dict) and isinstance(done.node.value, dict):
                for name, value in source.value.items():
                    done.node.value.setdefault(name, value)
            else:
                self.problems.append(Problem(source, "<< merges only mappings"))
        return done.node


def _syntax_problem(error: Any, lines: list[str]) -> Problem:
    mark = getattr(error, "problem_mark", None)
    row = min(mark.line, len(lines) - 1) if mark else 0
    at, text = (row + 1, mark.column + 1 if mark else 1), lines[row]
    if "\t" in text[: len(text) - len(text.lstrip())]:
        return Problem(at, "this line is indented with a tab", "YAML indents with spaces")
    if text[: at[1]].endswith("${") or re.search(r"[{\[][^\"']*\$\{", text):
        return Problem(at, "inside { } or [ ], ${...} needs quotes", 'write "${n}", or $n')
    if re.match(r"\s*(expect|measure|label)\s*:", text, re.IGNORECASE):
        hint = "line it up with the operation's name, and give the operation a colon"
        return Problem(
            at, f"{text.split(':')[0].strip()} is not indented as part of its step", hint
        )
    if "\xa0" in text:
        return Problem(at, "this line holds a no-break space", "replace it with a plain space")
    context = getattr(error, "context_mark", None)
    start = f" ({error.context}, from line {context.line + 1})" if context and error.context else ""
    return Problem(at, f"this is not valid YAML: {getattr(error, 'problem', error)}{start}")
