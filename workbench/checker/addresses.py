"""Which physical bytes an allocation's addresses mean now, and who may touch them.

History and contents belong to a Memory, so every way to the same bytes collides.
"""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from enum import Enum
from typing import Literal

import msgspec

from workbench.checker.footprint import Id
from workbench.checker.history import Dependents, History
from workbench.checker.ranges import RangeMap
from workbench.checker.runs import Runs, extent, shared, within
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
        line: int = self.site.line
        return line


# A start and an end in one Memory. Where nothing is mapped, they count in the allocation.
Piece = tuple[Memory | None, int, int, Mapping | None]
Part = tuple[Memory | None, Runs, Mapping | None]  # the same, for all the runs there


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

    def parts(self, runs: Runs) -> list[Part]:
        if self.memory:
            return [(self.memory, runs, None)]
        return [
            (mapping.memory if mapping else None, own, mapping)
            for start, end, mapping in self.mappings.cover(*extent(runs))
            if (own := within(runs, start, end, mapping.offset if mapping else 0))
        ]

    def pieces(self, runs: Runs) -> list[Piece]:
        if memory := self.memory:
            pieces: list[Piece] = []
            for start, end in runs:  # faster than a comprehension, for the usual single run
                pieces.append((memory, start, end, None))
            return pieces
        parts = self.parts(runs)
        return [(memory, *run, mapping) for memory, own, mapping in parts for run in own]


def in_allocation(piece: Piece) -> tuple[int, int]:
    _, start, end, mapping = piece
    return (start + mapping.offset, end + mapping.offset) if mapping else (start, end)


def overlap(some: Iterable[Part], others: Iterable[Part]) -> bool:
    """Whether they share physical bytes."""
    taken = defaultdict(list)
    for memory, runs, _ in some:
        taken[memory].append(runs)
    return any(shared(runs, own) for memory, runs, _ in others if memory for own in taken[memory])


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
