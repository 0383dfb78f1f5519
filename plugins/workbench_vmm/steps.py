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
    """Reserve a range of addresses, as a buffer with no memory mapped.

    `free` accepts the buffer only when nothing is mapped in it.
    """
    ctx.memory.alloc(name, ctx.memory.extent(size, count, shape, dtype), Reservation(ctx))


@operation("vmm.create")
def create(ctx: Context, name: Name, size: Size, location: Location = 0) -> None:
    """Allocate physical memory on a device or the host, and give its handle a name.

    Args:
        size: It must be a multiple of the mapping granularity, `$granule`.
    """
    ctx.mapping.create(name, size, location)


@operation("vmm.map")
def map_(ctx: Context, buffer: Buffer, handle: Handle, offset: Size = 0) -> None:
    """Map all of a handle's memory into a buffer, at `offset`.

    Nothing may access the new mapping until `vmm.access` allows it.
    """
    ctx.mapping.map(buffer, handle, offset)


@operation("vmm.unmap")
def unmap(ctx: Context, buffer: Buffer, offset: Size = 0, size: Size | None = None) -> None:
    """Unmap the mappings in a range of a buffer.

    The range must cover whole mappings. The step waits for nothing, and counts as a write by the
    host.
    """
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
    """Set the access that some devices, or the host, have to a range of a buffer.

    The range must cover whole mappings. Locations that the step does not name keep the access that
    they have.

    If the step takes away access that queued work needs, and the host has not waited for that work,
    the step is a `stream-race`.
    """
    ctx.mapping.grant(buffer, spelled_out(ctx, locations), mode, offset, size)


@operation("vmm.release")
def release(ctx: Context, handle: Released[Handle]) -> None:
    """Release a handle.

    The handle's memory keeps its contents, and is freed when its last mapping is unmapped.
    """
    ctx.mapping.release(handle)
