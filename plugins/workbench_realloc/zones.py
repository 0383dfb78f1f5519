"""Zones: one device allocation, carved first-fit."""

from collections import defaultdict, deque
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from workbench import (
    Allocator,
    Block,
    Buffer,
    Context,
    Finding,
    Name,
    Released,
    Resource,
    Size,
    Stream,
    operation,
    size_text,
)
from workbench_realloc.free_list import FreeList


@dataclass
class _Deferred:
    """A freed block, and how many of its recorded streams the host has yet to wait for."""

    start: int
    end: int
    streams: int


class Zone(Resource, Allocator):
    kind = "zone"
    states = ("live", "destroyed")
    touches_memory = False

    def __init__(self, ctx: Context, backing: Buffer, unit: int) -> None:
        self.ctx = ctx
        self.backing = backing
        self.unit = unit
        self.capacity = backing.size // unit * unit
        self.used = 0
        self.holes = FreeList(backing.size // unit)  # it counts in units
        self.recorded: dict[Block, dict[Stream, None]] = defaultdict(dict)
        self.deferred = 0
        self._waiting: dict[Stream, deque[tuple[Callable[[], bool], _Deferred]]] = {}

    def _reclaim(self) -> None:
        for stream, waiting in list(self._waiting.items()):
            while waiting and not waiting[0][0]():
                block = waiting.popleft()[1]
                block.streams -= 1
                if not block.streams:
                    self.holes.free(block.start, block.end)
                    self.deferred -= (block.end - block.start) * self.unit
            if not waiting:
                del self._waiting[stream]

    def _busy_streams(self, buffer: Buffer) -> dict[Stream, Callable[[], bool]]:
        asks = ((s, self.ctx.streams.unfinished(s)) for s in self.recorded.get(buffer.block, ()))
        return {stream: unfinished for stream, unfinished in asks if unfinished()}

    def facts(self) -> dict[str, Any]:
        self._reclaim()
        return {
            "state": "live" if self.alive else "destroyed",
            "size": self.backing.size,
            "unit": self.unit,
            "device": self.backing.device,
            "used": self.used,
            "deferred": self.deferred,
            "free": self.capacity - self.used - self.deferred,
            "largest_free": self.holes.largest * self.unit,
        }

    def _units(self, size: int) -> int:
        return -(-size // self.unit)

    def _extent(self, buffer: Buffer) -> tuple[int, int]:
        start = (buffer.start - self.backing.start) // self.unit
        return start, start + self._units(buffer.size)

    def _first_fit(self, size: int, replacing: Buffer | None) -> int:
        if self._waiting:
            self._reclaim()
        needed, largest = self._units(size), self.holes.largest
        at, free = self.holes.first_fit(needed), self.capacity - self.used - self.deferred
        if replacing and not self._busy_streams(replacing):
            start, end = self.holes.merged(*self._extent(replacing))
            free += self._units(replacing.size) * self.unit
            largest = max(largest, end - start)
            if end - start >= needed and (at is None or start < at):
                at = start
        if at is None:
            streams = " and ".join(stream.name for stream in self._waiting)
            hint = "free some blocks, or make the zone larger"
            if streams:
                hint = (
                    f"{size_text(self.deferred)} comes back once the host has waited for {streams}"
                )
            elif free >= needed * self.unit:
                hint = "the zone is fragmented: free neighbouring blocks, or take large ones first"
            raise Finding(
                "out-of-memory",
                f"{size_text(needed * self.unit)} does not fit in zone {self.name}: "
                f"{size_text(free)} is free, "
                f"and the largest hole is {size_text(largest * self.unit)}",
                related=[(self.line, f"makes {self.name}, {size_text(self.backing.size)}")],
                hint=hint,
            )
        return at

    def preview(self, size: int, replacing: Buffer | None) -> Block:
        return self.backing.carve(self._first_fit(size, replacing) * self.unit)

    def allocate(self, size: int, stream: Stream | None) -> Block:
        start, units = self._first_fit(size, None), self._units(size)
        self.holes.take(start, units)
        self.used += units * self.unit
        return self.backing.carve(start * self.unit)

    def release(self, buffer: Buffer, stream: Stream | None) -> None:
        size, busy = self._units(buffer.size) * self.unit, self._busy_streams(buffer)
        self.recorded.pop(buffer.block, None)
        self.used -= size
        if not busy:
            self.holes.free(*self._extent(buffer))
            return
        self.deferred += size
        block = _Deferred(*self._extent(buffer), len(busy))
        for each, unfinished in busy.items():
            self._waiting.setdefault(each, deque()).append((unfinished, block))


@operation("zone.create")
def create(ctx: Context, name: Name, size: Size, unit: Size = 512, device: int = 0) -> None:
    """Create a zone: one device allocation from which blocks are handed out.

    A zone stands for a program's own allocator, such as PyTorch's caching allocator. Each block
    goes into the first free range that is large enough, and neighbouring free ranges are merged.

    Args:
        unit: The size of each block is rounded up to a multiple of this.
    """
    extent = ctx.memory.extent(size)
    if not 0 < unit <= size:
        raise Finding("invalid-argument", f"the unit must be from 1 to the zone's size, not {unit}")
    ctx.claim(name)
    backing = ctx.memory.alloc(name, extent, ctx.memory.allocator("device", device), listed=False)
    ctx.register(name, Zone(ctx, backing, unit))


@operation("zone.destroy")
def destroy(ctx: Context, zone: Released[Zone]) -> None:
    """Wait for the zone's device, and free the zone.

    If one of the zone's blocks has not been freed, that is a `leak`.
    """
    ctx.check(None, frees=zone.backing, after=ctx.memory.waits_for(zone.backing))
    if zone.used:
        blocks = [r for r in ctx.resources() if isinstance(r, Buffer) and r.allocator is zone][:8]
        raise Finding(
            "leak",
            f"zone {zone.name} still holds {', '.join(block.name for block in blocks)}",
            related=[(block.line, f"makes {block.name}") for block in blocks],
            hint="free its blocks first",
        )
    ctx.memory.free(zone.backing)
    ctx.retire(zone, "destroys")


@operation("zone.alloc", one_of=("size", "count", "shape"))
def alloc(
    ctx: Context,
    name: Name,
    zone: Zone,
    size: Size | None = None,
    count: int | None = None,
    shape: list[int] | None = None,
    dtype: np.dtype[Any] | None = None,
) -> None:
    """Allocate a block from a zone.

    The block is a buffer like any other, and `free` and `realloc` work on it.
    """
    ctx.memory.alloc(name, ctx.memory.extent(size, count, shape, dtype), zone)


@operation("zone.record_stream")
def record_stream(ctx: Context, buffer: Buffer, stream: Stream) -> None:
    """Note that a stream uses a zone's block, as PyTorch's `record_stream` does.

    When the block is freed, the zone holds it back until the host has waited for the work that was
    queued on this stream at the time of the `free`. If `buffer` is a view, the step applies to the
    block that the view points into.
    """
    zone = buffer.allocator
    if zone is None:
        buffers = (each for each in ctx.resources() if isinstance(each, Buffer) and each.allocator)
        zone = next((each.allocator for each in buffers if each.block is buffer.block), None)
    if not isinstance(zone, Zone):
        message = f"{buffer.name} is not a block of a zone"
        hint = "free it on that stream, or make its free wait for that stream"
        raise Finding("invalid-argument", message, related=[(buffer.line, "makes it")], hint=hint)
    device = buffer.device if stream.is_default else None
    zone.recorded[buffer.block][ctx.where(stream, device)] = None
