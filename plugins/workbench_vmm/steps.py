"""Mapping, one driver call at a time."""

from typing import Any, Literal

import numpy as np

from workbench import (
    Allocator,
    Block,
    Buffer,
    Context,
    Finding,
    Handle,
    Location,
    Name,
    Released,
    Size,
    Stream,
    operation,
)

Locations = list[Location] | Literal["all"]


def spelled_out(ctx: Context, locations: Locations) -> list[Location]:
    return list(range(len(ctx.devices))) if locations == "all" else list(locations)


def rounded(size: int, unit: int) -> int:
    return -(-size // unit) * unit


class Reservation(Allocator):
    touches_memory = False

    def __init__(self, ctx: Context) -> None:
        self.ctx = ctx

    def allocate(self, size: int, stream: Stream | None) -> Block:
        return self.ctx.mapping.reserve(rounded(size, self.ctx.mapping.granule))

    def check_movable(self, buffer: Buffer) -> None:
        message = f"{buffer.name} is only a range of addresses, so it has no memory to move"
        raise Finding("invalid-argument", message, hint="make it with vmm.alloc")

    def check_release(self, buffer: Buffer) -> None:
        if buffer.mappings:
            finding = Finding(
                "invalid-argument",
                f"{buffer.name} still has memory mapped",
                related=[(mapping.line, "maps it") for mapping in buffer.mappings[:4]],
                hint=f"put vmm.unmap: {buffer.name} first",
            )
            self.ctx.hazard(finding)

    def release(self, buffer: Buffer, stream: Stream | None) -> None:
        self.ctx.mapping.unreserve(buffer)


@operation("vmm.reserve", one_of=("size", "count", "shape"))
def reserve(
    ctx: Context,
    name: Name,
    size: Size | None = None,
    count: int | None = None,
    shape: list[int] | None = None,
    dtype: np.dtype[Any] | None = None,
) -> None:
    """Make a buffer with nothing behind it. `free` takes it only once nothing is mapped."""
    ctx.memory.alloc(name, ctx.memory.extent(size, count, shape, dtype), Reservation(ctx))


@operation("vmm.create")
def create(ctx: Context, name: Name, size: Size, location: Location = 0) -> None:
    """Make a handle to physical memory, of whole granules, on a device or the host."""
    ctx.mapping.create(name, size, location)


@operation("vmm.map")
def map_(ctx: Context, buffer: Buffer, handle: Handle, offset: Size = 0) -> None:
    """Map a whole handle. A new mapping has no grants."""
    ctx.mapping.map(buffer, handle, offset)


@operation("vmm.unmap")
def unmap(ctx: Context, buffer: Buffer, offset: Size = 0, size: Size | None = None) -> None:
    """Unmap whole mappings. It waits for nothing, and counts as a write by the host."""
    ctx.mapping.unmap(buffer, offset, size)


@operation("vmm.access")
def access(
    ctx: Context,
    buffer: Buffer,
    locations: Locations,
    mode: Literal["rw", "r", "none"] = "rw",
    offset: Size = 0,
    size: Size | None = None,
) -> None:
    """Set what some locations may do with whole mappings. Other locations keep their grants.

    Taking access away is a `stream-race` with work that needs it, until the host has waited.
    """
    ctx.mapping.grant(buffer, spelled_out(ctx, locations), mode, offset, size)


@operation("vmm.release")
def release(ctx: Context, handle: Released[Handle]) -> None:
    """Release a handle. Its memory, with what was written, lives until its last mapping goes."""
    ctx.mapping.release(handle)
