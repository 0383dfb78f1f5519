"""`ctx.memory`: buffers, views and peer access."""

import math
from collections.abc import Sequence
from functools import partial
from typing import Literal, NamedTuple

import numpy as np

from workbench.base.text import size_text
from workbench.checker.addresses import Content, Location
from workbench.checker.calls import Prefetch, Register, SetContent, SetPeerAccess, Work
from workbench.checker.footprint import Mode
from workbench.checker.ranges import RangeMap
from workbench.context import explain
from workbench.context.allocators import Allocator, DriverAllocator, check_free
from workbench.context.core import Core, Failure
from workbench.context.explain import made
from workbench.context.turns import at
from workbench.findings.finding import Finding
from workbench.formula.terms import Dtype
from workbench.resources.base import Stream
from workbench.resources.memory import Block, Buffer, Pool, Span, one_row, span_of

BYTES = np.dtype("uint8")


class Extent(NamedTuple):
    size: int
    dtype: Dtype = BYTES
    shape: tuple[int, ...] | None = None


def mark(core: Core, span: Span, content: Content | None) -> None:
    core.commit(SetContent(core.site, span.footprint(Mode.ALLOCATE), content))


def wrap(
    core: Core,
    name: str,
    block: Block,
    extent: Extent,
    allocator: Allocator | None,
    *,
    listed: bool,
) -> Buffer:
    """A buffer over a block. With no allocator it is a view."""
    buffer = Buffer(block, extent.size, extent.dtype, allocator)
    buffer.shape = extent.shape or buffer.shape
    buffer.name, buffer.line = name, core.site.line
    core.changes_state()
    return core.register(name, buffer) if listed else buffer


class MemoryCalls:
    def __init__(self, core: Core) -> None:
        self._core = core

    def extent(
        self,
        size: int | None = None,
        count: int | None = None,
        shape: Sequence[int] | None = None,
        dtype: Dtype | None = None,
    ) -> Extent:
        """Settle a size in bytes, a count or a shape."""
        if (size is None) + (count is None) + (shape is None) != 2:
            raise Finding("invalid-argument", "give exactly one of size, count and shape")
        if size is None:
            if dtype is None:
                raise Finding("invalid-argument", "a count or a shape needs a dtype")
            shape = (count,) if count is not None else tuple(shape or (0,))
            size = math.prod(shape) * dtype.itemsize if min(shape) > 0 else min(shape)
        dtype = BYTES if dtype is None else dtype
        if size <= 0:
            raise Finding("invalid-argument", f"a buffer needs a size above 0, not {size}")
        if size % dtype.itemsize:
            message = f"{size_text(size)} is not a whole number of {dtype} elements"
            raise Finding("misaligned", message, hint="give a count instead of a size")
        return Extent(size, dtype, tuple(shape) if shape else None)

    def allocator(
        self,
        memory: Literal["device", "pinned", "pageable", "managed"] = "device",
        device: int = 0,
        pool: Pool | None = None,
    ) -> Allocator:
        """With a pool, it gives that pool's memory on that pool's device."""
        if pool:
            memory, device = "device", pool.device
        self._core.device(device)
        return DriverAllocator(self._core, memory, device, pool)

    def fail(self, location: Location = 0, after: int = 0) -> None:
        """Have the driver refuse one allocation, after so many more have succeeded."""
        if location != "host":
            self._core.device(location)
        if after < 0:
            raise Finding("invalid-argument", f"after counts allocations, so it cannot be {after}")
        self._core.failures.append(Failure(self._core.site, location, after))

    def alloc(
        self,
        name: str,
        extent: Extent,
        allocator: Allocator,
        stream: Stream | None = None,
        *,
        listed: bool = True,
    ) -> Buffer:
        """Make a buffer. One that is not `listed` cannot be named by steps, and is no leak."""
        core = self._core
        if listed:
            core.claim(name)
        if stream and type(allocator) is DriverAllocator and allocator.device is not None:
            stream = core.bound(stream, allocator.device)
            self.check_stream(name, allocator.device, stream)
        allocator.preview(extent.size, None)
        block = allocator.allocate(extent.size, stream)
        block.region.name = block.region.name or name
        buffer = wrap(core, name, block, extent, allocator, listed=listed)
        if type(allocator) is not DriverAllocator:  # its blocks may have been used before
            mark(core, span_of(buffer), None)
            self._hand_out(buffer)
        if stream and block.region.ordered and allocator.touches_memory:
            core.commit(Work(core.site, stream, (span_of(buffer).footprint(Mode.ALLOCATE),)))
        if listed and stream:
            self.associate(buffer, stream)
        return buffer

    def _hand_out(self, buffer: Buffer) -> None:
        """A graph may go on using a block that was freed during its capture."""
        core, block, region = self._core, buffer.block, buffer.block.region
        block.captured = bool(core.captures)
        if core.checker.state.graphs and not block.captured:
            region.blocks = region.blocks or RangeMap()
            holder = block, at(core.site, f"gives that memory to {buffer.name}")
            region.blocks.assign(buffer.start, buffer.start + buffer.size, holder)

    def check_stream(self, name: str, device: int, stream: Stream) -> None:
        """Refuse a stream-ordered allocation on another device's stream."""
        core = self._core
        if core.checker.judge(Work(core.site, stream, device=device), ("wrong-device",)):
            core.hazard(explain.other_device(f"{name} is for device {device}", stream))

    def view(
        self, name: str, part: Span, dtype: Dtype | None, shape: Sequence[int] | None
    ) -> Buffer:
        parent = one_row(part).buffer
        dtype = parent.dtype if dtype is None else dtype
        if (parent.start + part.offset) % dtype.itemsize:
            raise Finding("misaligned", f"{part} does not start at a whole {dtype} element")
        extent = self.extent(part.size, dtype=dtype)
        if shape and (min(shape) < 1 or math.prod(shape) * dtype.itemsize != part.size):
            raise Finding(
                "invalid-argument", f"shape {list(shape)} of {dtype} does not fill {part}"
            )
        if not shape and (part.size, dtype) == (parent.size, parent.dtype):
            shape = parent.shape
        self._core.claim(name)
        extent = extent._replace(shape=tuple(shape or ()))
        view = wrap(self._core, name, parent.block, extent, None, listed=True)
        view.start, view.leaks = parent.start + part.offset, False
        parent.block.views.append(view)
        return view

    def associate(self, buffer: Buffer, stream: Stream | None) -> None:
        """Bookkeeping only: it orders nothing."""
        core = self._core
        if buffer.stream:
            buffer.stream.associated.pop(buffer, None)
        buffer.stream = stream and core.bound(stream, buffer.device or 0)
        if buffer.stream:
            buffer.stream.associated[buffer] = None
            buffer.associated_at = core.site.line
        if buffer.workbench_id:
            core.changed(buffer)

    def stream_of(self, buffer: Buffer, stream: Stream | None) -> Stream | None:
        """The named stream, else the associated one."""
        core = self._core
        return core.bound(stream, buffer.device or 0) if stream else core.association(buffer)

    def owner(self, buffer: Buffer) -> Allocator:
        allocator: Allocator | None = buffer.allocator
        if allocator is None:
            raise Finding(
                "invalid-argument",
                f"{buffer.name} is a view, so it owns no memory",
                related=[explain.made(buffer)],
                hint="name the buffer that it is a view of",
            )
        return allocator

    def waits_for(self, buffer: Buffer) -> Sequence[int]:
        """The devices that releasing the buffer with no stream waits for."""
        return self.owner(buffer).waits_for(buffer, range(len(self._core.devices)))

    def free(self, buffer: Buffer, stream: Stream | None = None) -> None:
        """Release a buffer by the rules of the `free` operation, and end its name."""
        if buffer.allocator is None or buffer.allocator.touches_memory:
            stream = self.stream_of(buffer, stream)
            if not stream and buffer.block.region.ordered:
                stream = self._core.device(buffer.device or 0).default
        self.release(buffer, stream)
        self.end(buffer, f"frees {buffer.name}")

    def end(self, buffer: Buffer, note: str) -> None:
        """End the name of a buffer whose memory has been released, or will never exist."""
        if buffer.allocator:
            self._abandon(buffer, note)
        if buffer.stream:
            self.associate(buffer, None)
        if buffer.workbench_id:
            self._core.retire(buffer, note)

    def release(self, buffer: Buffer, stream: Stream | None, *, verb: str = "frees") -> None:
        """Give the memory back in stream order, or after the waits. Its views die."""
        core, allocator = self._core, self.owner(buffer)
        allocator.check_release(buffer)
        if allocator.touches_memory:
            check_free(core, buffer, stream)
            after = () if stream else tuple(self.waits_for(buffer))
            work = Work(core.site, stream, (span_of(buffer).footprint(Mode.FREE),), after=after)
            core.submit(work, self._wait_to_release, after)
        allocator.release(buffer, stream)
        core.changes_state()
        self._abandon(buffer, f"{verb} {buffer.name}")

    def _abandon(self, buffer: Buffer, note: str) -> None:
        """Its block is no longer its own: views of it die, and graphs must not touch it."""
        buffer.block.end = buffer.block.end or at(self._core.site, note)
        self._end_views(buffer, 0, note)

    def _wait_to_release(self, devices: Sequence[int]) -> None:
        self._core.run_late_checks()
        self._core.sync_devices(devices)

    def _end_views(self, buffer: Buffer, kept: int, note: str) -> None:
        views, buffer.block.views = buffer.block.views, []
        for view in views:
            if view.start + view.size <= buffer.start + kept:
                buffer.block.views.append(view)
            else:
                self.end(view, f"{note}, which {view.name} points into")

    def move(self, buffer: Buffer, into: Buffer) -> None:
        """The buffer takes over the memory and size of an unlisted one."""
        self._abandon(buffer, f"moves {buffer.name}")
        into.block.region.name = into.block.region.name or buffer.name
        buffer.moves += (buffer.block.region, buffer.start) != (into.block.region, into.start)
        buffer.block, buffer.start = into.block, into.start
        self._set_size(buffer, into.size)

    def resize(self, buffer: Buffer, size: int) -> None:
        """The buffer changes size where it is. What it gains is unwritten."""
        self._end_views(buffer, size, f"shrinks {buffer.name}")
        if size > buffer.size:
            mark(self._core, Span(buffer, buffer.size, size - buffer.size), None)
        self._set_size(buffer, size)

    def _set_size(self, buffer: Buffer, size: int) -> None:
        if size != buffer.size:
            buffer.size, buffer.shape = size, (size // buffer.dtype.itemsize,)
        self._core.changes_state()
        if buffer.workbench_id:
            self._core.changed(buffer)

    def set_registered(self, buffer: Buffer, *, registered: bool) -> None:
        """Pin a pageable buffer, or undo that after waiting for all devices."""
        self.owner(buffer)
        (register if registered else unregister)(self._core, buffer)

    def prefetch(self, part: Buffer | Span, to: Location, stream: Stream) -> None:
        prefetch(self._core, one_row(part), to, stream)

    def can_peer(self, device: int, peer: int) -> bool:
        return device == peer or self._core.driver.can_peer(device, peer)

    def set_peer(self, device: int, peer: int, *, enabled: bool) -> None:
        """Let kernels and fills on one device touch the other's plain memory, or stop that."""
        core = self._core
        holder = core.device(device)
        core.device(peer)
        if not self.can_peer(device, peer):
            raise Finding("unsupported", f"device {device} cannot reach device {peer} as a peer")
        call = SetPeerAccess(core.site, device, peer, enabled)
        if finding := core.judge(call, ("invalid-argument",)):
            raise finding
        if not enabled and not core.judge(call):
            core.drain()  # driver copies need no peer access, but may be using it
        core.submit(call, partial(core.driver.set_peer, device, peer, enabled=enabled))
        core.changed(holder)
        core.changes_state()


def register(core: Core, buffer: Buffer) -> None:
    region = buffer.block.region
    core.check_unsafe("registering memory")
    if region.registered:
        related = [at(region.registered, "registers it")]
        core.hazard(
            Finding("invalid-argument", f"{buffer.name} is registered already", related=related)
        )
    elif region.kind != "pageable":
        message = f"only pageable memory is registered, and {buffer.name} is {region.kind}"
        core.hazard(Finding("invalid-argument", message, related=[made(buffer)]))
    core.driver.register_host(region.pointer, region.size)
    region.registered = core.site
    _follow(core, buffer)


def unregister(core: Core, buffer: Buffer) -> None:
    region = buffer.block.region
    core.check_unsafe("unregistering memory", waits=True)
    if not region.registered:
        related = [
            at(region.unregistered, "unregisters it") if region.unregistered else made(buffer)
        ]
        core.hazard(
            Finding("invalid-argument", f"{buffer.name} is not registered", related=related)
        )
    core.run_late_checks()
    core.sync_devices(range(len(core.devices)))
    core.driver.unregister_host(region.pointer)
    region.registered, region.unregistered = None, core.site
    _follow(core, buffer)


def _follow(core: Core, buffer: Buffer) -> None:
    region = buffer.block.region
    core.commit(Register(core.site, region, bool(region.registered)))
    region.kind = region.allocation.kind
    core.changes_state()
    core.changed(region)
    for each in (buffer, *buffer.block.views):
        if each.workbench_id:
            core.changed(each)


def prefetch(core: Core, span: Span, to: Location, stream: Stream) -> None:
    core.check(Prefetch(core.site, stream))
    if to != "host":
        core.device(to)
    if span.region.kind != "managed":
        message = f"{span.buffer.name} is {span.region.kind} memory, which does not migrate"
        related, hint = [made(span.buffer)], "allocate it with memory: managed"
        core.hazard(Finding("invalid-argument", message, related=related, hint=hint))
    core.changes_state()  # a second one would have nothing to move
    run = partial(core.driver.prefetch, span.pointer, span.size, to, stream)
    core.queue(Work(core.site, stream), span.size, lambda: run)
