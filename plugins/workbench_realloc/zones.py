"""Zones: one device allocation, carved first-fit."""

from bisect import bisect_left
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

Hole = tuple[int, int]


class Zone(Resource, Allocator):
    kind = "zone"
    states = ("live", "destroyed")
    touches_memory = False

    def __init__(self, backing: Buffer, unit: int) -> None:
        self.backing = backing
        self.unit = unit
        self.capacity = backing.size // unit * unit
        self.used = 0
        self.holes: list[Hole] = [(0, self.capacity)]

    def facts(self) -> dict[str, Any]:
        return {
            "state": "live" if self.alive else "destroyed",
            "size": self.backing.size,
            "device": self.backing.device,
            "used": self.used,
            "free": self.capacity - self.used,
            "largest_free": max((end - start for start, end in self.holes), default=0),
        }

    def _rounded(self, size: int) -> int:
        return -(-size // self.unit) * self.unit

    def _extent(self, buffer: Buffer) -> Hole:
        start = buffer.start - self.backing.start
        return start, start + self._rounded(buffer.size)

    def _first_fit(self, holes: list[Hole], size: int) -> int:
        needed = self._rounded(size)
        for at, (start, end) in enumerate(holes):
            if end - start >= needed:
                return at
        sizes = [end - start for start, end in holes]
        raise Finding(
            "out-of-memory",
            f"{size_text(needed)} does not fit in zone {self.name}: {size_text(sum(sizes))} is "
            f"free, and the largest hole is {size_text(max(sizes, default=0))}",
            related=[(self.line, f"makes {self.name}, {size_text(self.backing.size)}")],
        )

    def preview(self, size: int, replacing: Buffer | None) -> Block:
        holes = self.holes
        if replacing:
            holes = list(holes)
            _open(holes, *self._extent(replacing))
        return self.backing.carve(holes[self._first_fit(holes, size)][0])

    def allocate(self, size: int, stream: Stream | None) -> Block:
        at, taken = self._first_fit(self.holes, size), self._rounded(size)
        start, end = self.holes[at]
        self.holes[at : at + 1] = [(start + taken, end)] if start + taken < end else []
        self.used += taken
        return self.backing.carve(start)

    def release(self, buffer: Buffer, stream: Stream | None) -> None:
        _open(self.holes, *self._extent(buffer))
        self.used -= self._rounded(buffer.size)


def _open(holes: list[Hole], start: int, end: int) -> None:
    """Add a hole, merged with its neighbours."""
    first = after = bisect_left(holes, (start, end))
    if first and holes[first - 1][1] == start:
        first -= 1
        start = holes[first][0]
    if after < len(holes) and holes[after][0] == end:
        end = holes[after][1]
        after += 1
    holes[first:after] = [(start, end)]


@operation("zone.create")
def create(ctx: Context, name: Name, size: Size, unit: Size = 512, device: int = 0) -> None:
    """Make a zone: one device allocation, carved first-fit, with free neighbours merged.

    Args:
        unit: Blocks take whole multiples of this.
    """
    extent = ctx.memory.extent(size)
    if not 0 < unit <= size:
        raise Finding("invalid-argument", f"the unit must be from 1 to the zone's size, not {unit}")
    ctx.claim(name)
    backing = ctx.memory.alloc(name, extent, ctx.memory.allocator("device", device), listed=False)
    ctx.register(name, Zone(backing, unit))


@operation("zone.destroy")
def destroy(ctx: Context, zone: Released[Zone]) -> None:
    """Wait for the device and free a zone. Blocks that are still alive are a `leak`."""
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
    """Take a block from a zone. It is a buffer for `free` and `realloc` like any other."""
    ctx.memory.alloc(name, ctx.memory.extent(size, count, shape, dtype), zone)
