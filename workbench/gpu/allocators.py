"""Where a buffer's memory comes from, and where it goes back to."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence

from workbench.gpu.core import Core
from workbench.model.addresses import MemoryKind
from workbench.model.calls import Allocate, Free
from workbench.model.findings import Finding
from workbench.resources.base import Stream
from workbench.resources.memory import Block, Buffer, Region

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


def add_region(core: Core, region: Region, granule: int = 1) -> Block:
    """Once the driver has made it, since only then is its address known."""
    extent = region.size, region.pointer, granule
    core.commit(Allocate(core.site, region, region.kind, region.device, *extent))
    region.allocation = core.checker.state.allocations[region]
    region.id = next(core.ids)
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
    """Plain, stream-ordered, pinned and pageable memory."""

    def __init__(self, core: Core, kind: MemoryKind, device: int | None) -> None:
        self._core = core
        self._kind = kind
        self.device = device

    def preview(self, size: int, replacing: Buffer | None) -> None:
        if self.device is not None:
            self._core.check_room(self.device, size, replacing.size if replacing else 0)
        elif size >= 1 << 56:
            raise Finding("out-of-memory", f"no host has {size} bytes of memory")

    def allocate(self, size: int, stream: Stream | None) -> Block:
        core, device = self._core, self.device
        guard = GUARD if core.guarded and self._kind != "pageable" else 0
        if device is None:
            pointer = core.driver.alloc_host(size + 2 * guard, pinned=self._kind == "pinned")
        else:
            driver, whole = core.driver, size + 2 * guard
            if stream and not driver.devices[device].pools:
                raise Finding("unsupported", f"device {device} cannot allocate in stream order")
            pointer = driver.alloc_async(whole, stream) if stream else driver.alloc(device, whole)
            core.charge(device, size)
        region = Region(self._kind, device, pointer + guard, size)
        region.guard, region.ordered = guard, bool(stream and device is not None)
        return add_region(core, region)

    def release(self, buffer: Buffer, stream: Stream | None) -> None:
        release_region(self._core, buffer.block.region, stream)


def release_region(core: Core, region: Region, stream: Stream | None) -> None:
    driver, pointer = core.driver, region.pointer - region.guard
    if region.device is None:
        if stream:
            core.drain(stream)  # drivers have no stream-ordered free for host memory
        driver.free_host(pointer, pinned=region.kind == "pinned")
    else:
        if stream and driver.devices[stream.device].pools:
            driver.free_async(pointer, stream)
        else:
            if stream:
                core.drain(stream)
            driver.free(region.device, pointer)
        core.charge(region.device, -region.size)
    drop_region(core, region, stream)
