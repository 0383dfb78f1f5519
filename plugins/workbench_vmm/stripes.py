"""Buffers that are striped over locations, and that grow by mapping more."""

from collections import Counter
from collections.abc import Callable, Iterable, Mapping
from contextlib import ExitStack
from functools import partial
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
    Size,
    Stream,
    operation,
)
from workbench_vmm.steps import Locations, rounded, spelled_out

Grants = Mapping[Location, Literal["rw", "r", "none"]]


class Striped(Allocator):
    def __init__(
        self,
        ctx: Context,
        resident: list[Location],
        mapped: list[Location],
        reserve: int,
        align: int,
    ) -> None:
        self.ctx = ctx
        self.resident = resident
        self.grants: Grants = dict.fromkeys(mapped, "rw")
        self.device = next((at for at in mapped if at != "host"), 0)
        self.reserve = rounded(reserve, ctx.mapping.granule)
        self.align = align
        self.handles: dict[Block, list[Handle]] = {}

    def _stripe(self, size: int) -> int:
        """The size of each of the equal stripes that hold so many bytes."""
        return rounded(-(-size // len(self.resident)), self.ctx.mapping.granule)

    def _check_room(self, size: int, freed: Iterable[Handle] = ()) -> None:
        for location, stripes in Counter(self.resident).items():
            spare = sum(handle.size for handle in freed if handle.location == location)
            self.ctx.mapping.check_room(location, stripes * self._stripe(size), spare)

    def preview(self, size: int, replacing: Buffer | None) -> None:
        self._check_room(size, self.handles[replacing.block] if replacing else ())

    def _create(self, size: int, undo: ExitStack) -> list[Handle]:
        handles = []
        for location in self.resident if size > 0 else ():
            handles.append(
                self.ctx.mapping.create("stripe", self._stripe(size), location, listed=False)
            )
            undo.callback(self.ctx.mapping.release, handles[-1])
        return handles

    def _reserve(self, size: int, undo: ExitStack) -> Block:
        block = self.ctx.mapping.reserve(max(size, self.reserve), self.align, self.device)
        undo.callback(self.ctx.mapping.unreserve, block)
        return block

    def _map(
        self, block: Block, handles: list[Handle], offset: int, grants: Grants, undo: ExitStack
    ) -> None:
        mapping = self.ctx.mapping
        for handle in handles:
            undo.callback(mapping.drop, block, [mapping.map(block, handle, offset)], None)
            for mode in set(grants.values()):
                locations = [at for at in grants if grants[at] == mode]
                mapping.grant(block, locations, mode, offset, handle.size)
            offset += handle.size

    def allocate(self, size: int, stream: Stream | None) -> Block:
        with ExitStack() as undo:
            handles = self._create(size, undo)
            block = self._reserve(sum(handle.size for handle in handles), undo)
            self._map(block, handles, 0, self.grants, undo)
            undo.pop_all()
        self.handles[block] = handles
        return block

    def release(self, buffer: Buffer, stream: Stream | None) -> None:
        mapping = self.ctx.mapping
        mapping.drop(buffer, buffer.mappings, stream)
        for handle in self.handles.pop(buffer.block, ()):
            mapping.release(handle)
        mapping.unreserve(buffer)

    def resize(self, buffer: Buffer, size: int, stream: Stream | None) -> Callable[[], None]:
        mapping, mappings = self.ctx.mapping, buffer.mappings
        end = mappings[-1].end if mappings else 0
        total = end + len(self.resident) * self._stripe(max(size - end, 0))
        moving = size > end and total > mapping.reserved(buffer)
        going = [each for each in mappings if moving or each.offset >= size]
        for each in going if moving else ():
            if not each.handle.alive:
                message = f"{buffer.name} cannot move: handle {each.handle.name} is released"
                raise Finding("invalid-argument", message, related=[(each.line, "maps it")])
        mapping.check_unmap(buffer, going, stream, () if stream else [self.device])
        self._check_room(max(size - end, 0))
        return partial(self._resize, buffer, size, stream, total if moving else None)

    def _resize(
        self, buffer: Buffer, size: int, stream: Stream | None, move_to: int | None
    ) -> None:
        ctx, mappings, block = self.ctx, buffer.mappings, buffer.block
        end, grants = (mappings[-1].end, mappings[-1].grants) if mappings else (0, self.grants)
        with ExitStack() as undo:
            added = self._create(size - end, undo)
            if move_to:
                block = self._reserve(move_to, undo)
                for each in mappings:
                    self._map(block, [each.handle], each.offset, each.grants, undo)
            self._map(block, added, end, grants, undo)
            undo.pop_all()
        if not stream:
            ctx.streams.sync_device(self.device)
        going = [each for each in mappings if move_to or each.offset >= size]
        if going:
            ctx.mapping.unmap_each(buffer, going, stream)
        handles = self.handles.pop(buffer.block) + added
        if move_to:
            ctx.mapping.unreserve(buffer)
            ctx.memory.move(buffer, Buffer(block, buffer.size, buffer.dtype, self))
        else:
            for handle in (each.handle for each in going if each.handle in handles):
                handles.remove(handle)
                ctx.mapping.release(handle)
        self.handles[block] = handles
        ctx.memory.resize(buffer, size)


@operation("vmm.alloc", one_of=("size", "count", "shape"))
def alloc(
    ctx: Context,
    name: Name,
    size: Size | None = None,
    count: int | None = None,
    shape: list[int] | None = None,
    dtype: np.dtype[Any] | None = None,
    resident: Locations | None = None,
    mapped: Locations | None = None,
    reserve: Size = 0,
    align: Size = 0,
) -> None:
    """Allocate one range of addresses whose memory is spread over several locations.

    A location is a device or `host`. The range is divided into equal stripes, one for each location
    in `resident`. Each stripe is rounded up to a multiple of the mapping granularity, `$granule`.

    Wherever its stripes are, the buffer is treated as device memory. It counts as held by the first
    device in `mapped`, or by device 0 if `mapped` has none.

    Args:
        resident: The location of each stripe, in address order. The default is `[0]`.
        mapped: The locations that may read and write the buffer. The default is the devices in
            `resident`, or device 0 if it has none.
        reserve: How many bytes of addresses to reserve, so that `realloc` with `strategy: remap`
            can grow the buffer in place.
        align: The buffer's address is a multiple of this, which must be a power of two.
    """
    homes = [0] if resident is None else spelled_out(ctx, resident)
    devices: list[Location] = [at for at in homes if at != "host"] or [0]
    users = devices if mapped is None else spelled_out(ctx, mapped)
    ctx.mapping.check_reach(homes, users)
    if align > 0 and align & (align - 1):
        raise Finding("misaligned", f"align must be a power of two, not {align}")
    extent = ctx.memory.extent(size, count, shape, dtype)
    if not homes or align < 0 or (reserve and reserve < extent.size):
        message = "vmm.alloc needs a resident location, and a reserve no smaller than its size"
        raise Finding("invalid-argument", message)
    ctx.memory.alloc(name, extent, Striped(ctx, list(homes), users, reserve, align))
