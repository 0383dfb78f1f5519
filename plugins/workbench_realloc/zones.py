"""Zones: one device allocation, carved first-fit."""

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


class Zone(Resource, Allocator):
    kind = "zone"
    states = ("live", "destroyed")
    touches_memory = False

    def __init__(self, backing: Buffer, unit: int) -> None:
        self.backing = backing
        self.unit = unit
        self.capacity = backing.size // unit * unit
        self.used = 0
        self.holes = FreeList(backing.size // unit)  # it counts in units

    def facts(self) -> dict[str, Any]:
        return {
            "state": "live" if self.alive else "destroyed",
            "size": self.backing.size,
            "device": self.backing.device,
            "used": self.used,
            "free": self.capacity - self.used,
            "largest_free": self.holes.largest * self.unit,
        }

    def _units(self, size: int) -> int:
        return -(-size // self.unit)

    def _extent(self, buffer: Buffer) -> tuple[int, int]:
        start = (buffer.start - self.backing.start) // self.unit
        return start, start + self._units(buffer.size)

    def _first_fit(self, size: int, replacing: Buffer | None) -> int:
        needed, free, largest = self._units(size), self.capacity - self.used, self.holes.largest
        at = self.holes.first_fit(needed)
        if replacing:
            start, end = self.holes.merged(*self._extent(replacing))
            free += self._units(replacing.size) * self.unit
            largest = max(largest, end - start)
            if end - start >= needed and (at is None or start < at):
                at = start
        if at is None:
            raise Finding(
                "out-of-memory",
                f"{size_text(needed * self.unit)} does not fit in zone {self.name}: "
                f"{size_text(free)} is free, "
                f"and the largest hole is {size_text(largest * self.unit)}",
                related=[(self.line, f"makes {self.name}, {size_text(self.backing.size)}")],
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
        self.holes.free(*self._extent(buffer))
        self.used -= self._units(buffer.size) * self.unit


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
