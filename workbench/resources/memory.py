"""Memory as a scenario names it.

A Region is what the driver allocated or reserved. A Block is the part of a region that an
allocator handed out, a Buffer is a name for a block, and a Span is a range of a buffer.
"""

from collections.abc import Callable
from typing import Any

import numpy as np

from workbench.base.text import exact_size
from workbench.checker.addresses import (
    Allocation,
    Contents,
    Location,
    Mapping,
    MemoryKind,
    Part,
    Piece,
    contents,
)
from workbench.checker.footprint import Footprint, Mode
from workbench.checker.ranges import RangeMap
from workbench.checker.runs import Runs, strided
from workbench.checker.sites import Line
from workbench.findings.finding import Finding, Related
from workbench.resources.base import Resource, Stream


class Handle(Resource):
    """Physical memory that can be mapped. It lives until released and no longer mapped."""

    kind = "handle"
    states = ("live", "released")

    def __init__(self, size: int, location: Location, handle: int) -> None:
        self.size = size
        self.location = location
        self.handle = handle
        self.mapping_count = 0

    def facts(self) -> dict[str, Any]:
        own = {"size": self.size, "location": self.location, "mappings": self.mapping_count}
        return super().facts() | own


class Pool(Resource):
    """A driver's pool of stream-ordered memory. `handle` is the driver's raw pool."""

    kind = "pool"
    states = ("live", "destroyed")
    used = 0

    def __init__(self, device: int, handle: int, held: Callable[[], int]) -> None:
        self.device = device
        self.handle = handle
        self._held = held

    def facts(self) -> dict[str, Any]:
        state, held = ("live", self._held()) if self.alive else ("destroyed", 0)
        return {"state": state, "device": self.device, "used": self.used, "held": held}


class Region:
    allocation: Allocation  # the checker's, to read
    pool: Pool | None = None
    registered: Line | None = None  # where pageable memory was pinned
    unregistered: Line | None = None
    # What a sub-allocator has handed out while a graph was alive.
    blocks: "RangeMap[tuple[Block, Related]] | None" = None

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

    @property
    def mappings(self) -> list[Mapping]:
        return [mapping for _, _, mapping in self.allocation.mappings.within(0, self.size)]


class Block:
    """The bytes that an allocator handed out. Make one from another buffer with `carve`."""

    __slots__ = ("captured", "end", "offset", "region", "views")

    def __init__(self, region: Region, offset: int = 0) -> None:
        self.region = region
        self.offset = offset
        self.views: list[Buffer] = []
        self.captured = False  # handed out during a capture
        self.end: Related | None = None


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
        self.associated_at = 0

    @property
    def count(self) -> int:
        return self.size // self.dtype.itemsize

    @property
    def memory(self) -> MemoryKind:
        return self.block.region.kind

    @property
    def device(self) -> int | None:
        """The device that holds it, or None for host and managed memory."""
        return self.block.region.device

    @property
    def mappings(self) -> list[Mapping]:
        """What is mapped behind it, in address order."""
        region = self.block.region
        if self.allocator:
            return region.mappings
        parts = region.allocation.mappings.within(self.start, self.start + self.size)
        return [mapping for _, _, mapping in parts]

    def carve(self, offset: int) -> Block:
        """A block that starts this far into the buffer, for a sub-allocator to hand out."""
        return Block(self.block.region, self.start + offset)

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
    """A byte range of a buffer, or rows of that size. Get one from `ctx.span`, which checks it."""

    __slots__ = ("block", "buffer", "offset", "pitch", "pointer", "region", "rows", "runs", "size")

    def __init__(
        self, buffer: Buffer, offset: int, size: int, rows: int = 1, pitch: int | None = None
    ) -> None:
        self.buffer, self.block = buffer, buffer.block
        self.offset = offset
        self.size = size
        self.rows, self.pitch = rows, size if pitch is None else pitch
        self.region, start = buffer.block.region, buffer.start + offset
        self.pointer = self.region.pointer + start
        self.runs: Runs = ((start, start + rows * size),) if size else ()
        if rows > 1 and self.pitch != size:
            self.runs = strided(start, size, rows, self.pitch)

    def __str__(self) -> str:
        text = range_text(self.buffer.name, self.offset, self.size)
        if self.rows == 1:
            return text
        return f"{self.rows} rows from {text} at a pitch of {exact_size(self.pitch)}"

    @property
    def total(self) -> int:
        """The bytes of all its rows."""
        return self.rows * self.size

    def each_row(self) -> "list[Span]":
        if self.rows == 1:
            return [self]
        starts = (self.offset + row * self.pitch for row in range(self.rows))
        return [Span(self.buffer, start, self.size) for start in starts]

    def footprint(self, mode: Mode) -> Footprint:
        return Footprint(mode, self.region, self.runs, self)

    def parts(self) -> list[Part]:
        return self.region.allocation.parts(self.runs)

    def pieces(self) -> list[Piece]:
        """The physical bytes behind it, in address order."""
        return self.region.allocation.pieces(self.runs)

    def stripes(self) -> list[tuple[int, int, Mapping | None]]:
        """Its parts that each lie in one mapping or in none, as offsets in the span."""
        start = self.pointer - self.region.pointer
        parts = self.region.allocation.mappings.cover(start, start + self.size)
        return [(low - start, high - start, mapping) for low, high, mapping in parts]

    def contents(self) -> Contents:
        """Runs of equal content, as offsets in the span."""
        return contents(self.pieces())

    def same_bytes(self, other: "Span") -> bool:
        return [piece[:3] for piece in self.pieces()] == [piece[:3] for piece in other.pieces()]


def span_of(part: Buffer | Span) -> Span:
    return part if isinstance(part, Span) else Span(part, 0, part.size)


def one_row(part: Buffer | Span) -> Span:
    if (span := span_of(part)).rows > 1:
        raise Finding("invalid-argument", f"this takes one range of bytes, not {span}")
    return span


def range_text(name: str, offset: int, size: int) -> str:
    return f"{name}[{exact_size(offset)} : {exact_size(offset + size)}]"
