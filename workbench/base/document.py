"""A file's bytes to nodes, within limits, and with the usual mistakes in YAML named."""

import itertools
import json
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import yaml

from workbench.base.nodes import MAX_PROBLEMS, Node, Problem
from workbench.base.text import read_text

MAX_DEPTH = 64
MAX_ALIASED = 1_000_000
MAX_CASES = 10_000

_LOADER: Any = getattr(yaml, "CSafeLoader", yaml.SafeLoader)
_NULLS = frozenset({"", "~", "null", "Null", "NULL"})
_BAD = "\ufffd"
_UNREADABLE = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f\x7f-\x9f\u2028\u2029\ufffe\uffff]")
_SURROGATES = re.compile(r"\\\\|(\\ud[89ab][0-9a-f]{2}\\ud[c-f][0-9a-f]{2})", re.IGNORECASE)
_COMMA_HINT = "write 1.5 for a fraction, 1024 or 1_024"


def read_source(path: Path) -> str:
    """What YAML cannot hold becomes U+FFFD, which is an error only outside a comment."""
    try:
        return _UNREADABLE.sub(_BAD, read_text(path))
    except OSError as error:
        raise Problem((0, 0), f"cannot read it: {error.strerror}") from None


def documents(text: str, problems: list[Problem]) -> list[Node]:
    """Raises what stops the parser, and adds what does not to `problems`."""
    if text.lstrip().startswith("{"):  # JSON spells an emoji as two escapes, which YAML refuses
        text = _SURROGATES.sub(lambda m: json.loads(f'"{m[1]}"') if m[1] else m[0], text)
    try:
        found = _Composer(problems).compose(yaml.parse(text, _LOADER))
        roots = list(itertools.islice(found, MAX_CASES + 1))
    except yaml.YAMLError as error:
        if "nesting depth" in str(error):  # the parser looks ahead, and may meet its own limit
            mark = getattr(error, "problem_mark", None)
            raise _too_deep((mark.line + 1, 1) if mark else (1, 1)) from None
        raise syntax_problem(error, text) from None
    if len(roots) > MAX_CASES:
        raise too_many_cases(roots[-1])
    return roots


def too_many_cases(at: Node) -> Problem:
    return Problem(at, f"this makes more than the limit of {MAX_CASES:,} cases")


def _too_deep(at: Node | tuple[int, int]) -> Problem:
    return Problem(at, f"this nests deeper than the limit of {MAX_DEPTH}")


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
            if len(self.problems) > MAX_PROBLEMS:
                raise self.problems.pop()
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
        if style == ">" and not text:
            message = "YAML reads this > as the start of a block of text"
            self.problems.append(Problem(node, message, QUOTE_COMPARISON))
        if _BAD in text or "\0" in text:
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
            r"tag:yaml.org,2002:(str|int|float|bool|map|seq)", event.tag
        ):
            hint = QUOTE_COMPARISON if event.tag[:2] in ("!", "!=") else None
            message = f"the tag {event.tag} has no meaning in a scenario"
            self.problems.append(Problem(node, message, hint))

    def check_depth(self, node: Node, below: int) -> None:
        if len(self.stack) + below > MAX_DEPTH:
            raise _too_deep(node)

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
                self.problems.append(Problem(parent.previous, message, _COMMA_HINT))
            elif parent.flow and node.value is None and _touches(key, node, 0) and ":" not in name:
                hint = f"write {name}: and its value; text with a comma in it goes in quotes"
                self.problems.append(Problem(key, f"{name} has no colon and no value", hint))
            else:
                items[name] = parent.previous = node

    def check_commas(self, items: list[Node]) -> None:
        """`[1,2,3]` is a list like any other, but `[1,500, 2,500]` may mean two numbers."""
        joined, spaced = None, False
        for a, b in itertools.pairwise(items):
            if not (isinstance(a.value, str) and isinstance(b.value, str)) or a.quoted or b.quoted:
                return
            if not _touches(a, b, 1):
                spaced |= a.line == b.line
            elif a.value.lstrip("-").isdigit() and re.match(r"\d+\b", b.value):
                joined = joined or (a, f"{a.value},{b.value}")
        if joined and spaced:
            hint = f"put a space after every comma, or {_COMMA_HINT}"
            self.problems.append(Problem(joined[0], f"{joined[1]} may be one number or two", hint))

    def finish(self, done: _Open) -> Node:
        if done.flow and isinstance(done.node.value, list):
            self.check_commas(done.node.value)
        for source in done.merged:
            if isinstance(source.value, dict) and isinstance(done.node.value, dict):
                for name, value in source.value.items():
                    done.node.value.setdefault(name, value)
            else:
                self.problems.append(Problem(source, "<< merges only mappings"))
        return done.node


def _touches(first: Node, then: Node, gap: int) -> bool:
    return (then.line, then.column) == (first.line, first.column + len(first.value or "") + gap)


QUOTE_COMPARISON = 'a comparison goes in quotes: "> 4"'

_Mistakes = tuple[tuple[str, str, str], ...]
_NEAR = 400  # characters of a line that are searched, so that a huge one costs no more
# What to look for in a line, the message and the fix. The first that fits is reported.
# The parser takes these for text, and stumbles only on a later line.
_NOTICED_LATE: _Mistakes = (
    (
        "(^ *|[-:,])[\xa0\u2000-\u200b\u202f\u3000]",
        "this line holds a no-break or other odd space",
        "replace it with a plain one",
    ),
    (r"^ *(//|/\*)", "this is not how YAML writes a comment", "start it with #"),
)
_MISTAKES: _Mistakes = (
    *_NOTICED_LATE,
    (r"[{\[][^\"']*\$\{", "inside { } or [ ], ${...} needs quotes", 'write "${n}", or $n'),
    (
        r"(?i)^ *(expect|measure|label) *:",
        "{word} is not indented as part of its step",
        "line it up with the operation's name, and give the operation a colon",
    ),
    (r"^[ -]*-\t", "a tab follows this -", "YAML indents with spaces"),
    (r"^ *-[^\s-]", "this - has no space after it", "write - and a space before each step"),
    (r": +>=? *[\w$(-]", "YAML reads this > as the start of a block of text", QUOTE_COMPARISON),
    (r": +\*\w*[./:*]", "YAML reads this * as the start of an alias", "put the text in quotes"),
    (r"^ *```", "this is a Markdown fence", "copy only what is between the fences"),
    (r"^(<{7}|={7}|>{7})", "this is a merge conflict marker", "resolve the conflict"),
    (
        r"(?i)^ *(name|description|label): +[^\s\"'{\[].*: ",
        "the second colon starts another mapping",
        "put the text in quotes",
    ),
)


def syntax_problem(error: Any, text: str) -> Problem:
    lines = text.split("\n")
    mark, context = getattr(error, "problem_mark", None), getattr(error, "context_mark", None)
    row = min(mark.line, len(lines) - 1) if mark else 0
    at, line = (row + 1, mark.column + 1 if mark else 1), lines[row]
    if "\t" in line[: at[1]] and not line[: at[1] - 1].strip():
        return Problem(at, "this line is indented with a tab", "YAML indents with spaces")
    suspects = [(at, _MISTAKES)]
    if context and "simple key" in str(error.context):  # noticed only at the next line
        suspects.insert(0, ((context.line + 1, context.column + 1), _MISTAKES))
    suspects += [((number, 1), _NOTICED_LATE) for number in range(row, max(row - 3, 0), -1)]
    for place, mistakes in suspects:
        near = lines[place[0] - 1][max(0, place[1] - _NEAR) : place[1] + _NEAR]
        for pattern, message, hint in mistakes:
            if found := re.search(pattern, near):
                word = found[1] if found.lastindex else ""
                return Problem(place, message.replace("{word}", word), hint)
    if "mapping values are not" in str(error) and re.match(r" +(- +)?[\w.]+:$", line[: at[1]]):
        hint = "line it up; with several arguments, each is named: {name: s, nonblocking: true}"
        return Problem(at, "this line is indented under one that already has its value", hint)
    start = f" ({error.context}, from line {context.line + 1})" if context and error.context else ""
    return Problem(at, f"this is not valid YAML: {getattr(error, 'problem', error)}{start}")
