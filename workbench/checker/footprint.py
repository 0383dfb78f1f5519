"""Which bytes an access touches, and how."""

from bisect import bisect_right
from collections.abc import Iterable, Iterator
from enum import Enum
from typing import Any, TypeAlias

from msgspec import Struct

# Whatever the caller knows an object by: anything hashable that is not used for another one.
Id: TypeAlias = Any
Runs = tuple[tuple[int, int], ...]  # each from its start up to its end; in order, and apart


class Mode(Enum):
    READ = "reads", "read", True
    COPY = "copies", "read", True  # a copy's source: unwritten bytes are passed on
    WRITE = "writes", "write", True
    ATOMIC = "updates", "atomic", True
    ALLOCATE = "allocates", "write", False
    FREE = "frees", "write", False
    UNMAP = "unmaps", "write", False

    def __init__(self, verb: str, races_as: str, touches: bool) -> None:
        self.verb = verb
        self.races_as = races_as  # two reads do not race, and nor do two atomics
        self.touches = touches  # whether it needs access to the bytes


READ, COPY, WRITE, ATOMIC = Mode.READ, Mode.COPY, Mode.WRITE, Mode.ATOMIC


class Footprint(Struct, frozen=True):
    """Runs count from the allocation's start. `label` is the caller's, for wording a hazard."""

    mode: Mode
    allocation: Id
    runs: Runs
    label: Any = None


def scattered(runs: Iterable[tuple[int, int]]) -> Runs:
    """Runs in any order, which may overlap."""
    merged: list[tuple[int, int]] = []
    for start, end in sorted(runs):
        if merged and start <= merged[-1][1]:
            merged[-1] = merged[-1][0], max(end, merged[-1][1])
        elif start < end:
            merged.append((start, end))
    return tuple(merged)


def clipped(runs: Runs, start: int, end: int) -> Iterator[tuple[int, int]]:
    """Their parts from `start` up to `end`."""
    for at in range(bisect_right(runs, start, key=lambda run: run[1]), len(runs)):
        if runs[at][0] >= end or start >= end:
            return
        yield max(start, runs[at][0]), min(end, runs[at][1])


def strided(start: int, size: int, rows: int, pitch: int) -> Runs:
    """Rows of `size` bytes, each `pitch` bytes after the one before."""
    return scattered((start + row * pitch, start + row * pitch + size) for row in range(rows))
