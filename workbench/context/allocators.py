"""Where a buffer's memory comes from, and where it goes back to."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence

from workbench.checker.addresses import MemoryKind
from workbench.checker.calls import Allocate, Free
from workbench.context.core import Core
from workbench.findings.finding import Finding
from workbench.resources.base import Stream
from workbench.resources.memory import Block, Buffer, Pool, Region

GUARD = 4096


class Allocator(ABC):
    """`free` and `realloc` reach a buffer's memory through this. A plugin can bring its own."""

    #: Whether allocating and releasing count as writes. A pool that only keeps books says no.
    touches_memory = True

    @abstractmethod
    def allocate(self, size: int, stream: Stream | None) -> Block: ...

    @abstractmethod
    def release(self, buffer: Buffer, stream: Stream | None) -> None:
        """Take the memory back. The stream orders the release, or the waits are over."""

    def preview(self, size: int, replacing: Buffer | None) -> Block | None:
        """Raise `out-of-memory` if `size` would not fit once `replacing` is released.

        If it would land on memory that has been used before, return where.
        """
        return None

    def check_release(self, buffer: Buffer) -> None:  # noqa: B027 - optional
        """Raise a finding if the buffer cannot be released now."""

    def check_movable(self, buffer: Buffer) -> None:  # noqa: B027 - optional
        """Raise a finding if `realloc` cannot give the buffer new memory."""

    def waits_for(self, buffer: Buffer, devices: Sequence[int]) -> Sequence[int]:
        """Of all devices, those that a release with no stream waits for."""
        if buffer.memory == "device" and buffer.device is not None:
            return [buffer.device]
        return () if buffer.memory == "pageable" else devices

    def resize(self, buffer: Buffer, size: int, stream: Stream | None) -> Callable[[], None]:
        """Check a resize that copies nothing, and return the function that does it."""
        raise Finding(
            "invalid-argument",
            f"{buffer.name} cannot be remapped",
            related=[(buffer.line, f"makes {buffer.name}")],
            hint="make it with vmm.alloc, or use strategy: copy",
        )


def add_region(core: Core, region: Region, granule: int = 1, stream: Stream | None = None) -> Block:
    """Once the driver has made it, since only then is its address known."""
    extent = region.size, region.pointer, granule, stream
    core.commit(Allocate(core.site, region, region.kind, region.device, *extent))
    region.allocation = core.checker.state.allocations[region]
    region.id = next(core.ids)
    if not region.allocation.of_graph:  # else its launches see to that
        core.regions[region] = None
        core.changed(region)
    core.changes_state()
    return Block(region)


def drop_region(core: Core, region: Region, stream: Stream | None = None) -> None:
    core.commit(Free(core.site, region, stream))
    core.regions.pop(region, None)
    core.changes_state()
    if core.journal:
        core.journal.forget(region)


class DriverAllocator(Allocator):
    """Plain, stream-ordered, managed, pinned and pageable memory."""

    def __init__(self, core: Core, kind: MemoryKind, device: int, pool: Pool | None = None) -> None:
        self._core = core
        self._kind = kind
        self._asked = device
        self._pool = pool
        self.device = device if kind == "device" else None

    def preview(self, size: int, replacing: Buffer | None) -> None:
        if self._pool and (finding := self._core.judge_use(self._pool)):
            self._core.hazard(finding)
        if self.device is not None:
            self._core.check_room(self.device, size, replacing.size if replacing else 0)
        elif size >= 1 << 56:
            raise Finding("out-of-memory", f"no host has {size} bytes of memory")

    def allocate(self, size: int, stream: Stream | None) -> Block:
        core, kind, device = self._core, self._kind, self._asked
        if kind != "device":
            stream = None
        elif self._pool:
            stream = stream or core.device(device).default
        captured, info = bool(stream and stream.capturing), core.driver.devices[device]
        if kind != "pageable" and not captured:
            core.check_unsafe(f"allocating {kind} memory", stream)
        if stream and not info.pools:
            raise Finding("unsupported", f"device {device} cannot allocate in stream order")
        if kind == "managed" and not info.managed:
            raise Finding(
                "unsupported", f"device {device} cannot share managed memory with the CPU"
            )
        if core.failures:
            core.count_allocation(device if kind in ("device", "managed") else "host", size)
        guard = GUARD if core.guarded and kind != "pageable" and not captured else 0
        region = Region(kind, self.device, self._pointer(size + 2 * guard, stream) + guard, size)
        region.guard, region.ordered = guard, bool(stream)
        if kind == "device" and not captured:
            region.pool = self._pool
            _charge(core, region, size)
        return add_region(core, region, stream=stream)

    def _pointer(self, size: int, stream: Stream | None) -> int:
        driver, kind, pool = self._core.driver, self._kind, self._pool
        if stream:
            return driver.alloc_async(size, stream, pool.handle if pool else None)
        if kind == "device":
            return driver.alloc(self._asked, size)
        if kind == "managed":
            return driver.alloc_managed(self._asked, size)
        return driver.alloc_host(size, pinned=kind == "pinned")

    def release(self, buffer: Buffer, stream: Stream | None) -> None:
        release_region(self._core, buffer.block.region, stream)


def _charge(core: Core, region: Region, size: int) -> None:
    core.charge(region.device or 0, size)
    if region.pool:
        region.pool.used += size
        core.changed(region.pool)


def check_free(core: Core, buffer: Buffer, stream: Stream | None) -> None:
    """What a capture makes of a free in another stream's order."""
    if core.captures and stream and not stream.capturing:
        if buffer.memory != "device":
            core.check_unsafe(f"freeing {buffer.memory} memory", waits=True)
        elif type(buffer.allocator) is DriverAllocator:
            core.check_unsafe("freeing memory", stream)


def release_region(core: Core, region: Region, stream: Stream | None) -> None:
    driver, pointer = core.driver, region.pointer - region.guard
    in_order = stream and region.device is not None and driver.devices[stream.device].pools
    if stream and not in_order:
        core.drain(stream)  # drivers have a stream-ordered free only for device memory
    if region.registered:
        driver.unregister_host(pointer)
    if stream and in_order:
        driver.free_async(pointer, stream)
    elif region.device is not None:
        driver.free(region.device, pointer)
    elif region.kind == "managed":
        driver.free_managed(pointer)
    else:
        driver.free_host(pointer, pinned=region.kind == "pinned" and not region.registered)
    if stream and stream.capturing:
        return  # each launch does it
    if region.device is not None:
        _charge(core, region, -region.size)
    drop_region(core, region, stream)
