"""Memory, from the bottom up.

A Memory is physical bytes. A Region is a range of addresses with one Memory behind it, or with
mappings of several. A Block is the part of a region that an allocator handed out, and a Buffer
is a name for a block. Hazards are judged on Memory, so every way to the same bytes collides.
"""

from collections import defaultdict
from dataclasses import dataclass, field
from enum import Enum
from typing import Any, Literal, NamedTuple

import numpy as np

from workbench.model.history import Dependents, History
from workbench.model.ranges import RangeMap
from workbench.model.resources import Resource, Stream
from workbench.text import exact_size

Location = int | Literal["host"]
MemoryKind = Literal["device", "pinned", "pageable", "mapped"]
Grant = Literal["rw", "r", "none"]


class Content(Enum):
    """What is known of written bytes. Bytes that were never written have no entry."""

    WRITTEN = 0
    MODELLED = 1  # a formula stood in for a user's kernel
    UNKNOWN = 2  # a user's kernel would have written them


class Memory:
    __slots__ = ("content", "history")

    def __init__(self) -> None:
        self.history = History()
        self.content: RangeMap[Content] = RangeMap()


class Handle(Resource):
    """Physical memory that can be mapped. It lives until released and no longer mapped."""

    kind = "handle"
    states = ("live", "released")

    def __init__(self, size: int, location: Location, handle: int) -> None:
        self.size = size
        self.location = location
        self.handle = handle
        self._memory = Memory()
        self._mappings = 0

    def facts(self) -> dict[str, Any]:
        own = {"size": self.size, "location": self.location, "mappings": self._mappings}
        return super().facts() | own


@dataclass(eq=False)
class Mapping:
    """One handle, mapped at an offset of a reserved range."""

    offset: int
    handle: Handle
    line: int
    grants: dict[Location, Grant] = field(default_factory=dict)
    dependents: dict[Location, Dependents] = field(default_factory=lambda: defaultdict(Dependents))

    @property
    def end(self) -> int:
        return self.offset + self.handle.size


class Region:
    __slots__ = (
        "armed", "device", "guard", "id", "kind", "mappings", "memory", "name", "ordered",
        "pointer", "size", "unmapped_at",
    )  # fmt: skip

    def __init__(self, kind: MemoryKind, device: int | None, pointer: int, size: int) -> None:
        self.kind = kind
        self.device = device
        self.pointer = pointer
        self.size = size
        self.id = 0
        self.name = ""
        self.ordered = False  # allocated in stream order
        self.guard = 0  # spare bytes on each side
        self.armed = False  # whether those hold the guard pattern
        self.unmapped_at = 0
        self.memory = None if kind == "mapped" else Memory()
        self.mappings: RangeMap[Mapping] = RangeMap()


class Block:
    """The bytes that an allocator handed out. Make one from another buffer with `carve`."""

    __slots__ = ("_region", "_views", "offset")

    def __init__(self, region: Region, offset: int = 0) -> None:
        self._region = region
        self.offset = offset
        self._views: list[Buffer] = []


class Piece(NamedTuple):
    """A part of a span that lies in one Memory, or in none where nothing is mapped."""

    memory: Memory | None
    start: int
    end: int
    offset: int  # of its first byte, in the buffer
    mapping: Mapping | None


class Buffer(Resource):
    """A typed range of device or host memory."""

    kind = "buffer"
    states = ("live", "freed")

    def __init__(self, block: Block, size: int, dtype: np.dtype[Any], allocator: Any) -> None:
        self.block = block
        self.size = size
        self.dtype = dtype
        self.shape: tuple[int, ...] = (size // dtype.itemsize,)
        self.allocator = allocator  # None for a view
        self.stream: Stream | None = None
        self.moves = 0
        self.start = block.offset  # in the region; a view's lies further in
        self._associated_at = 0

    @property
    def count(self) -> int:
        return self.size // self.dtype.itemsize

    @property
    def memory(self) -> MemoryKind:
        return self.block._region.kind

    @property
    def device(self) -> int | None:
        """The device that holds it, or None for host memory."""
        return self.block._region.device

    @property
    def mappings(self) -> list[Mapping]:
        """What is mapped behind it, in address order."""
        region = self.block._region
        start, end = (0, region.size) if self.allocator else (self.start, self.start + self.size)
        return [mapping for _, _, mapping in region.mappings.within(start, end)]

    def carve(self, offset: int) -> Block:
        """A block that starts this far into the buffer, for a sub-allocator to hand out."""
        return Block(self.block._region, self.start + offset)

    def facts(self) -> dict[str, Any]:
        facts: dict[str, Any] = {
            "state": "live" if self.alive else "freed",
            "size": self.size,
            "count": self.count,
            "shape": list(self.shape),
            "dtype": str(self.dtype),
            "memory": self.memory,
            "device": self.device,
            "stream": self.stream.name if self.stream else None,
            "moves": self.moves,
        }
        if self.memory == "mapped":
            handles = [mapping.handle for mapping in self.mappings]
            facts["mapped_size"] = sum(handle.size for handle in handles)
            facts["stripes"] = [handle.location for handle in handles]
        return facts


class Span:
    """A byte range of a buffer. Get one from `ctx.span`, which checks it."""

    __slots__ = ("_pieces", "_pointer", "buffer", "offset", "size")

    def __init__(self, buffer: Buffer, offset: int, size: int) -> None:
        self.buffer = buffer
        self.offset = offset
        self.size = size
        region, start = buffer.block._region, buffer.start + offset
        self._pointer = region.pointer + start
        if region.memory:
            self._pieces = [Piece(region.memory, start, start + size, offset, None)]
        else:
            self._pieces = [
                Piece(m.handle._memory, low - m.offset, high - m.offset, low - buffer.start, m)
                if m
                else Piece(None, 0, high - low, low - buffer.start, None)
                for low, high, m in region.mappings.cover(start, start + size)
            ]

    def __str__(self) -> str:
        return range_text(self.buffer.name, self.offset, self.size)

    def overlaps(self, other: "Span") -> bool:
        """Whether the two share physical bytes."""
        for a in self._pieces:
            for b in other._pieces:
                if a.memory is b.memory and a.memory and max(a.start, b.start) < min(a.end, b.end):
                    return True
        return False

    def _same_bytes(self, other: "Span") -> bool:
        return [piece[:3] for piece in self._pieces] == [piece[:3] for piece in other._pieces]

    def _content(self) -> list[tuple[int, int, Content | None]]:
        """Runs of equal content, as offsets in the span."""
        runs: list[tuple[int, int, Content | None]] = []
        for memory, start, end, offset, _ in self._pieces:
            shift = offset - self.offset - start
            for low, high, content in memory.content.cover(start, end) if memory else ():
                if runs and runs[-1][2] is content and runs[-1][1] == low + shift:
                    runs[-1] = (runs[-1][0], high + shift, content)
                else:
                    runs.append((low + shift, high + shift, content))
        return runs

    def _mark(self, content: Content | None, low: int = 0, high: int | None = None) -> None:
        high = self.size if high is None else high
        for memory, start, end, offset, _ in self._pieces:
            if memory:
                shift = start - (offset - self.offset)
                memory.content.assign(max(start, low + shift), min(end, high + shift), content)


def span_of(part: Buffer | Span) -> Span:
    return part if isinstance(part, Span) else Span(part, 0, part.size)


def range_text(name: str, offset: int, size: int) -> str:
    return f"{name}[{exact_size(offset)} : {exact_size(offset + size)}]"
