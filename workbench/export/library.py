"""The helpers that a program can draw on, cut into definitions so that it gets only its own."""

import re
from collections.abc import Iterator
from functools import cache
from pathlib import Path
from typing import NamedTuple

from workbench.backends.cpp.dialects import Dialect
from workbench.formula import c

_NAME = re.compile(r"#define (\w+)|struct (\w+)|(\w+)(?:\(|;| =)")
_DECORATION = re.compile(r"template <[^>]*>|alignas\(\d+\)\s*")
_RARE_TYPES = frozenset({"f16", "bf16", "e4m3", "e5m2", "b8", "c64", "c128"})


class _Definition(NamedTuple):
    name: str
    text: str
    uses: frozenset[str]
    takes: frozenset[str]  # an overload for one of these types is of no use without that type


def needed_by(code: str, dialect: Dialect) -> str:
    """The definitions that the code uses, and those that they use, in their own order."""
    known, used = _library(dialect), set(_words(code))
    while True:
        chosen = [each for each in known if each.name in used and each.takes <= used]
        more = {word for each in chosen for word in each.uses} - used
        if not more:
            return "".join(each.text for each in chosen).strip()
        used |= more


@cache
def _library(dialect: Dialect) -> list[_Definition]:
    def own(name: str) -> list[_Definition]:
        return list(_split(dialect.spelled(Path(__file__).with_name(name).read_text())))

    # The prelude's own WB_INLINE is for the device alone.
    prelude = [each for each in _split(c.prelude()) if each.name != "WB_INLINE"]
    return [*own("checks.cuh"), *own(f"{dialect.name}.cuh"), *prelude, *own("work.cuh")]


def _split(source: str) -> Iterator[_Definition]:
    """Each top-level definition, with the comments and blank lines above it."""
    text = code = ""
    for line in source.splitlines(keepends=True):
        text, code = text + line, f"{code} {line.partition('//')[0]}".strip()
        ended = code.startswith("#") or code.endswith(("}", ";"))
        if ended and code.count("{") == code.count("}"):
            if found := _NAME.search(_DECORATION.sub("", code)):
                parameters = re.match(r"[^{]*?\(([^)]*)", code)
                takes = _RARE_TYPES & _words(parameters[1] if parameters else "")
                yield _Definition(found[found.lastindex or 0], text, _words(code), takes)
            text = code = ""


def _words(code: str) -> frozenset[str]:
    return frozenset(re.findall(r"\w+", re.sub(r'"[^"\n]*"|//.*', "", code)))
