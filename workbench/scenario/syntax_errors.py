"""From the YAML parser's complaint to the mistake that most likely caused it."""

import re
from typing import Any

from workbench.scenario.nodes import Problem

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
