"""A name for a mistake that is the same in another run, rank or checkout, and after most edits."""

import hashlib
import re
from collections.abc import Iterable
from pathlib import PurePath

from workbench.findings import places
from workbench.findings.finding import Finding
from workbench.findings.sites import block_of, lacks_record_stream
from workbench.trace.calls import Frame, Origin, short_name


def key_of(new: Finding) -> str:
    """It is made from the lines that tell findings apart, without their numbers and folders."""
    origins = [site.origin for site in new.sites]
    parts: set[tuple[str, ...]]
    # Which tensor gets a freed block next depends on the allocator, and is no part of the mistake.
    if lacks_record_stream(new) and (block := block_of(new)):
        line = places.on_stream(origins[0])
        parts = {("record_stream",), *([_words(line)] if line else _parts(block.origin))}
    else:
        parts = {*map(_words, places.callers(origins))}.union(*map(_parts, origins))
    return hashlib.sha256(ascii((new.kind, sorted(parts))).encode()).hexdigest()[:16]


def lines_key(kind: str, lines: Iterable[tuple[str | None, int | None]]) -> str:
    """For a report that has no keys."""
    places = {f"{PurePath(file).name}:{line}" for file, line in lines if file and line}
    return " ".join([kind, *sorted(places)])


def _parts(origin: Origin) -> set[tuple[str, ...]]:
    more = (each for each in (places.in_library(origin), places.on_stream(origin)) if each)
    own = _words(origin.own) if origin.own else (origin.call,)
    return {own, *(_words(each) for each in more if each.text)}


def _words(frame: Frame) -> tuple[str, ...]:
    """A notebook's cell is numbered by when it ran."""
    file = re.sub(r"^cell \d+$", "cell", PurePath(frame.file).name)
    return file, short_name(frame.function), "".join(frame.text.split())
