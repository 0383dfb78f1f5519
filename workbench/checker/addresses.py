"""Which physical bytes an allocation's addresses mean now, and who may touch them.

History and contents belong to a Memory, so every way to the same bytes collides.
"""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field
from enum import Enum
from typing import Literal

import msgspec

from workbench.checker.footprint import Id, Runs
from workbench.checker.history import Dependents, History
from workbench.checker.ranges import RangeMap
from workbench.checker.sites import Site

Location = int | Literal["host"]
MemoryKind = Literal["device", "pinned", "pageable", "managed", "mapped"]
Grant = Literal["rw", "r", "none"]


class Content(Enum):
    """What is known of written bytes. Bytes that were never written have none."""

    WRITTEN = 0
    MODELLED = 1  # a formula stood in for a user's kernel
    UNKNOWN = 2  # a user's kernel would have written them


WRITTEN = Content.WRITTEN
Contents = list[tuple[int, int, Content | None]]


class Memory(msgspec.Struct, eq=False, weakref=True):
    history: History = msgspec.field(default_factory=History)
    content: RangeMap[Content] = msgspec.field(default_factory=RangeMap)


@dataclass(eq=False)
class Mapping:
    """One handle, mapped from `offset` up to `end` of a reserved range."""

    site: Site
    offset: int
    end: int
    handle: Id
    memory: Memory
    grants: dict[Location, Grant] = field(default_factory=dict)
    dependents: dict[Location, Dependents] = field(default_factory=lambda: defaultdict(Dependents))

    @property
    def line(self) -> int:
        return self.site.line


# A start and an end in one Memory. Where nothing is mapped, they count in the allocation.
Piece = tuple[Memory | None, int, int, Mapping | None]


class Allocation(msgspec.Struct, eq=False):
    """A range of addresses with one Memory behind it, or with mappings."""

    kind: MemoryKind
    device: int | None
    size: int
    address: int
    granule: int
    memory: Memory | None
    mappings: RangeMap[Mapping] = msgspec.field(default_factory=RangeMap)
    of_graph: bool = False  # it has no memory until its graph is launched

    def pieces(self, runs: Runs) -> list[Piece]:
        found: list[Piece] = []
        for start, end in runs:
            if self.memory:
                found.append((self.memory, start, end, None))
                continue
            for low, high, mapping in self.mappings.cover(start, end):
                memory, shift = (mapping.memory, mapping.offset) if mapping else (None, 0)
                found.append((memory, low - shift, high - shift, mapping))
        return found


def in_allocation(piece: Piece) -> tuple[int, int]:
    _, start, end, mapping = piece
    return (start + mapping.offset, end + mapping.offset) if mapping else (start, end)


def overlap(some: Sequence[Piece], others: Sequence[Piece]) -> bool:
    """Whether they share physical bytes."""
    if len(some) == len(others) == 1:
        (memory, start, end, _), (other, low, high, _) = some[0], others[0]
        return memory is other and memory is not None and start < high and low < end
    taken: dict[Memory | None, RangeMap[bool]] = defaultdict(RangeMap)
    for memory, start, end, _ in some:
        taken[memory].assign(start, end, True)
    return any(memory and taken[memory].within(start, end) for memory, start, end, _ in others)


def contents(pieces: Sequence[Piece]) -> Contents:
    """Runs of equal content, counted as if the pieces lay end to end."""
    runs: Contents = []
    at = 0
    for memory, start, end, _ in pieces:
        shift, at = at - start, at + end - start
        for low, high, content in memory.content.cover(start, end) if memory else ():
            if runs and runs[-1][2] is content and runs[-1][1] == low + shift:
                runs[-1] = (runs[-1][0], high + shift, content)
            else:
                runs.append((low + shift, high + shift, content))
    return runs


def set_contents(pieces: Sequence[Piece], runs: Contents) -> None:
    """The reverse of `contents`."""
    at = first = 0
    for memory, start, end, _ in pieces:
        shift, at = start - at, at + end - start
        while first < len(runs) and runs[first][0] < at:
            low, high, content = runs[first]
            if memory:
                memory.content.assign(max(start, low + shift), min(end, high + shift), content)
            if high > at:
                break
            first += 1


def all_written(pieces: Sequence[Piece]) -> bool:
    """The common case, found quickly."""
    for memory, start, end, _ in pieces:
        if not memory or memory.content.throughout(start, end) is not WRITTEN:
            return False
    return True


def least_certain(pieces: Sequence[Piece], worst: Content = WRITTEN) -> Content:
    for _, _, content in () if all_written(pieces) else contents(pieces):
        if content and content.value > worst.value:
            worst = content
    return worst
