"""Memory as a scenario names it.

A Region is what the driver allocated or reserved. A Block is the part of a region that an
allocator handed out, a Buffer is a name for a block, and a Span is a range of a buffer.
"""

from typing import Any

import numpy as np

from workbench.model.addresses import (
    Allocation,
    Contents,
    Location,
    Mapping,
    MemoryKind,
    Piece,
    contents,
    overlap,
)
from workbench.model.footprint import Footprint, Mode
from workbench.resources.base import Resource, Stream
from workbench.text import exact_size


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


class Region:
    allocation: Allocation  # the checker's, to read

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

    __slots__ = ("offset", "region", "views")

    def __init__(self, region: Region, offset: int = 0) -> None:
        self.region = region
        self.offset = offset
        self.views: list[Buffer] = []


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
        """The device that holds it, or None for host memory."""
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
    """A byte range of a buffer. Get one from `ctx.span`, which checks it."""

    __slots__ = ("buffer", "offset", "pointer", "region", "runs", "size")

    def __init__(self, buffer: Buffer, offset: int, size: int) -> None:
        self.buffer = buffer
        self.offset = offset
        self.size = size
        self.region, start = buffer.block.region, buffer.start + offset
        self.pointer = self.region.pointer + start
        self.runs = ((start, start + size),) if size else ()

    def __str__(self) -> str:
        return range_text(self.buffer.name, self.offset, self.size)

    def footprint(self, mode: Mode) -> Footprint:
        return Footprint(mode, self.region, self.runs, self)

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

    def overlaps(self, other: "Span") -> bool:
        """Whether the two share physical bytes."""
        return overlap(self.pieces(), other.pieces())

    def same_bytes(self, other: "Span") -> bool:
        return [piece[:3] for piece in self.pieces()] == [piece[:3] for piece in other.pieces()]


def span_of(part: Buffer | Span) -> Span:
    return part if isinstance(part, Span) else Span(part, 0, part.size)


def range_text(name: str, offset: int, size: int) -> str:
    return f"{name}[{exact_size(offset)} : {exact_size(offset + size)}]"
