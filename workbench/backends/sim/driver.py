"""The simulator. Device memory is real host memory, and work is done as soon as it is queued.

That is sound because the model has refused all work whose result could depend on timing.
"""

import itertools
import mmap
import os
import tempfile
from collections.abc import Sequence
from typing import Any, Literal

import numpy as np

from workbench.backends import host
from workbench.backends.cuda import nvrtc
from workbench.backends.driver import (
    CopyEngine,
    DeviceInfo,
    Driver,
    DriverError,
    Launch,
    Module,
    Program,
    Unavailable,
)
from workbench.backends.sim.compute import SimCompute, SimTransfers
from workbench.model.addresses import Grant, Location
from workbench.model.findings import BeyondSimulator
from workbench.resources.base import Stream

DEVICES = 4
MOST_DEVICES = 64
MEMORY = 16 << 30


class Simulator(Driver):
    name = "sim"
    simulated = True
    has_clock = runs_kernels = False

    def __init__(
        self,
        vendor: Literal["nvidia", "amd"] | None = None,
        devices: int = DEVICES,
        memory: int = MEMORY,
    ) -> None:
        self.compute = SimCompute()
        self.transfers = SimTransfers(self)
        self._chosen, self.vendor = vendor, vendor or "nvidia"
        if vendor == "amd":
            granule = max(4096, mmap.PAGESIZE)
            info = DeviceInfo(
                "Simulated AMD GPU", memory, granule, copy_engines=8, max_shared=64 << 10
            )
        else:
            info = DeviceInfo("Simulated NVIDIA GPU", memory, 2 << 20, max_shared=227 << 10)
        self.devices = [info] * devices
        self.versions = {"numpy": np.__version__}
        self._heap = host.Heap()
        self._numbers = itertools.count(1)
        self._used = [0] * devices
        self._held: dict[int, tuple[int, int]] = {}  # pointer or handle: device and size
        self._holders: dict[int, int] = {}  # handle: its mappings, and one until it is released
        self._mapped: dict[int, tuple[int, dict[Location, Grant]]] = {}

    def for_case(self, vendor: str | None, devices: int, memory: int) -> Driver:
        """Fresh devices, as many and as large as the case asks for."""
        amd = (self._chosen or vendor) == "amd"
        devices = min(max(DEVICES, devices), MOST_DEVICES)
        return Simulator("amd" if amd else "nvidia", devices, max(MEMORY, memory))

    def free_memory(self, device: int) -> int:
        return self.devices[device].memory - self._used[device]

    def _take(self, device: int, size: int) -> None:
        if size > self.free_memory(device):
            raise DriverError("the simulated allocation", "no memory left", out_of_memory=True)
        self._used[device] += size

    def _give_back(self, key: int) -> None:
        device, size = self._held.pop(key, (0, 0))
        self._used[device] -= size

    def alloc(self, device: int, size: int) -> int:
        self._take(device, size)
        pointer = self._heap.alloc(size)
        self._held[pointer] = (device, size)
        return pointer

    def free(self, device: int, pointer: int) -> None:
        self._give_back(pointer)
        self._heap.free(pointer)

    def alloc_async(self, size: int, stream: Stream) -> int:
        return self.alloc(stream.device, size)

    def free_async(self, pointer: int, stream: Stream) -> None:
        self.free(stream.device, pointer)

    def alloc_host(self, size: int, *, pinned: bool) -> int:
        return self._heap.alloc(size)

    def free_host(self, pointer: int, *, pinned: bool) -> None:
        self._heap.free(pointer)

    def can_peer(self, device: int, peer: int) -> bool:
        return True

    def memset(
        self, pointer: int, value: int, width: int, count: int, stream: Stream | None
    ) -> None:
        self.compute.about_to_touch(pointer, width * count)
        host.fill(pointer, width * count, value.to_bytes(width, "little"))

    def dma_fill(self, device: int, pointer: int, value: int, words: int) -> None:
        self.memset(pointer, value, 4, words, None)

    def copy(
        self, to: int, source: int, size: int, stream: Stream, engine: CopyEngine = None
    ) -> None:
        self.compute.host_copy(to, source, size)

    def reserve(self, size: int, align: int) -> int:
        raw = host.map_pages(size + align, usable=False)
        pointer = -(-raw // align) * align
        host.libc.munmap(raw, pointer - raw)
        host.libc.munmap(pointer + size, raw + align - pointer)
        return pointer

    def unreserve(self, pointer: int, size: int) -> None:
        host.libc.munmap(pointer, size)

    def create_handle(self, size: int, location: Location) -> int:
        try:
            handle = _memory_file()
        except OSError as error:
            raise BeyondSimulator(f"the simulator cannot make another handle: {error}") from None
        try:
            if location != "host":
                self._take(location, size)
                self._held[handle] = (location, size)
            os.ftruncate(handle, size)
        except Exception:
            os.close(handle)
            raise
        self._holders[handle] = 1
        return handle

    def release_handle(self, handle: int) -> None:
        self._holders[handle] -= 1
        if not self._holders[handle]:
            self._give_back(handle)
            os.close(handle)

    def map(self, pointer: int, size: int, handle: int) -> None:
        host.map_pages(size, at=pointer, file=handle)
        self._holders[handle] += 1
        self._mapped[pointer] = (handle, {})

    def unmap(self, pointer: int, size: int) -> None:
        host.map_pages(size, at=pointer, usable=False)
        Simulator.release_handle(self, self._mapped.pop(pointer)[0])

    def set_access(
        self, pointer: int, size: int, locations: Sequence[Location], grant: Grant
    ) -> None:
        self._mapped[pointer][1].update(dict.fromkeys(locations, grant))

    def get_access(self, pointer: int, location: Location) -> Grant:
        return self._mapped[pointer][1].get(location, "none")

    def create_stream(self, device: int, *, nonblocking: bool, priority: int) -> int:
        return next(self._numbers)

    def create_event(self, device: int) -> int:
        return next(self._numbers)

    def _nothing(self, *args: Any, **kwargs: Any) -> None:
        """With all work done at once, there is nothing to order, wait for or unload."""

    set_peer = destroy_stream = sync_stream = sync_device = unload = _nothing
    destroy_event = record = wait_event = sync_event = _nothing

    def elapsed(self, start: int, end: int) -> float:
        raise BeyondSimulator("the simulator does not keep time")

    def load(self, program: Program, device: int, *, trusted: bool) -> Module:
        if trusted:
            return Module(program, device)
        try:
            if self.vendor == "nvidia":
                sizes = nvrtc.build(program, "compute_90").parameter_sizes
                return Module(program, device, parameter_sizes=sizes)
        except Unavailable:
            pass
        return Module(program, device, compiled=False)

    def launch(self, launch: Launch, stream: Stream) -> None:
        if launch.twin:
            launch.twin()


def _memory_file() -> int:
    if hasattr(os, "memfd_create"):
        return os.memfd_create("workbench")
    with tempfile.TemporaryFile() as file:
        return os.dup(file.fileno())
