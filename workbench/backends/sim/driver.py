"""The simulator. Device memory is real host memory, and work is done as soon as it is queued.

That is correct because the checker has refused all work whose result could depend on timing.
"""

import itertools
import mmap
import os
import tempfile
from abc import abstractmethod
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import partial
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
    Run,
    Unavailable,
)
from workbench.backends.sim.compute import SimCompute, SimTransfers
from workbench.checker.addresses import Grant, Location
from workbench.checker.capture import Capture
from workbench.checker.clocks import Clock, Lane
from workbench.findings.finding import BeyondSimulator
from workbench.resources.base import Stream

_CHUNK = 32 << 20


class SimPool:
    def __init__(self, device: int, release_threshold: int) -> None:
        self.device = device
        self.live = 0
        self.synced = False  # whether the host has waited since the last call
        self._held = 0
        self._threshold = release_threshold // _CHUNK * _CHUNK
        self._freed: dict[Lane, tuple[int, Clock]] = {}  # on each stream, and not yet waited for

    def _needed(self) -> int:
        self._freed = {at: each for at, each in self._freed.items() if each[1].tick > at.waited}
        return _whole_chunks(self.live + sum(size for size, _ in self._freed.values()))

    def held(self) -> int:
        if self.synced:  # only now has the checker heard of that wait
            self._held, self.synced = max(self._needed(), min(self._held, self._threshold)), False
        return self._held

    def allocate(self, size: int, stream: Stream) -> None:
        held, wanted = self.held(), size
        for lane, (freed, clock) in self._freed.items():
            if stream.queue.last.follows(lane, clock.tick):
                self._freed[lane], wanted = (max(freed - wanted, 0), clock), max(wanted - freed, 0)
        self.live += size
        self._held = max(held, self._needed())

    def free(self, size: int, stream: Stream | None) -> None:
        self.held()
        self.live -= size
        if stream:
            clock = stream.queue.last
            self._freed[clock.lane] = size + self._freed.get(clock.lane, (0, clock))[0], clock

    def trim(self, keep: int) -> None:
        self._held = max(self._needed(), min(self.held(), _whole_chunks(keep)))


def _whole_chunks(size: int) -> int:
    return size + -size % _CHUNK


class SimGraphs(Driver):
    def __init__(self) -> None:
        self._numbers = itertools.count(1)
        self._nodes: dict[Capture, list[Run]] = defaultdict(list)
        self._graphs: dict[int, Capture] = {}

    @abstractmethod
    def _disown(self, capture: Capture) -> None:
        """Its allocations need keep their addresses no longer."""

    def begin_capture(self, stream: Stream, relaxed: bool) -> None:
        """The checker knows which streams are captured."""

    def enqueue(self, stream: Stream, run: Run) -> None:
        if stream.capturing:
            self._nodes[stream.captures[stream]].append(run)
        else:
            run()

    @contextmanager
    def native(self, stream: Stream, writes: Sequence[range]) -> Iterator[None]:
        """A library works at once, so what it wrote is taken back, and kept for the launches."""
        targets = [host.elements(at.start, len(at)) for at in writes] if stream.capturing else []
        before = [target.copy() for target in targets]
        try:
            yield
            for target in targets:
                self.enqueue(stream, partial(target.__setitem__, ..., target.copy()))
        finally:
            for target, old in zip(targets, before, strict=True):
                target[:] = old

    def end_capture(self, stream: Stream) -> int:
        self._graphs[graph := next(self._numbers)] = stream.captures[stream]
        return graph

    def instantiate(self, graph: int, device: int) -> int:
        return graph

    def discard_graph(self, graph: int) -> None:
        self.destroy_graph(graph)

    def abandon_capture(self, stream: Stream) -> None:
        self.destroy_graph(self.end_capture(stream))

    def launch_graph(self, graph: int, stream: Stream) -> None:
        for run in self._nodes[self._graphs[graph]]:
            run()

    def destroy_graph(self, graph: int) -> None:
        self._nodes.pop(capture := self._graphs.pop(graph), None)
        self._disown(capture)


DEVICES = 4
MOST_DEVICES = 64
MEMORY = 16 << 30


class Simulator(SimGraphs):
    name = "sim"
    simulated = True
    has_clock = runs_kernels = False

    def __init__(
        self,
        vendor: Literal["nvidia", "amd"] | None = None,
        devices: int = DEVICES,
        memory: int = MEMORY,
    ) -> None:
        super().__init__()
        self.compute = SimCompute(self)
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
        self._heap = host.Heap(16)
        self._used = [0] * devices
        self._held: dict[int, tuple[int, int]] = {}  # pointer or handle: device and size
        self._holders: dict[int, int] = {}  # handle: its mappings, and one until it is released
        self._mapped: dict[int, tuple[int, dict[Location, Grant]]] = {}
        self._pools: dict[int, SimPool] = {}
        self._pool_of: dict[int, SimPool] = {}  # each pointer's
        self._of_graph: set[int] = set()  # pointers that every launch of a graph gives again

    def for_case(self, vendor: str | None, devices: int, memory: int) -> Driver:
        """Fresh devices, as many and as large as the case asks for."""
        amd = (self._chosen or vendor) == "amd"
        devices = min(max(DEVICES, devices), MOST_DEVICES)
        return Simulator("amd" if amd else "nvidia", devices, max(MEMORY, memory))

    def free_memory(self, device: int) -> int:
        idle = sum(p.held() - p.live for p in self._pools.values() if p.device == device)
        return max(self.devices[device].memory - self._used[device] - idle, 0)

    def _take(self, device: int, size: int) -> None:
        if size > self.devices[device].memory - self._used[device]:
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

    def free(self, device: int, pointer: int, stream: Stream | None = None) -> None:
        if pool := self._pool_of.pop(pointer, None):
            pool.free(self._held[pointer][1], stream)
        self._give_back(pointer)
        if pointer not in self._of_graph:
            self._heap.free(pointer)

    def alloc_async(self, size: int, stream: Stream, pool: int | None = None) -> int:
        if stream.capturing:
            self._of_graph.add(pointer := self._heap.alloc(size))
            self.enqueue(stream, partial(self._take_again, pointer, stream.device, size))
            return pointer
        pointer = self.alloc(stream.device, size)
        if pool is not None:
            self._pool_of[pointer] = self._pools[pool]
            self._pools[pool].allocate(size, stream)
        return pointer

    def _take_again(self, pointer: int, device: int, size: int) -> None:
        self._take(device, size)
        self._held[pointer] = (device, size)

    def free_async(self, pointer: int, stream: Stream) -> None:
        self.enqueue(stream, partial(self.free, stream.device, pointer, stream))

    def _disown(self, capture: Capture) -> None:
        for region in capture.allocations:
            self._of_graph.remove(region.pointer)
            if region.pointer not in self._held:
                self._heap.free(region.pointer)

    def alloc_managed(self, device: int, size: int) -> int:
        return self._heap.alloc(size)

    def free_managed(self, pointer: int) -> None:
        self._heap.free(pointer)

    def create_pool(self, device: int, release_threshold: int) -> int:
        self._pools[pool := next(self._numbers)] = SimPool(device, release_threshold)
        return pool

    def destroy_pool(self, pool: int) -> None:
        del self._pools[pool]

    def trim_pool(self, pool: int, keep: int) -> None:
        self._pools[pool].trim(keep)

    def held_by_pool(self, pool: int) -> int:
        return self._pools[pool].held()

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

    set_peer = destroy_stream = unload = destroy_event = record = wait_event = _nothing
    query_stream = query_event = register_host = unregister_host = prefetch = _nothing

    def _sync(self, *args: Any, **kwargs: Any) -> None:
        for pool in self._pools.values():
            pool.synced = True

    sync_stream = sync_device = sync_event = _sync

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
