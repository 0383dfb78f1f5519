"""AMD GPUs, through hip-python, and through HSA where HIP has no call."""

import ctypes
from contextlib import AbstractContextManager, nullcontext, suppress
from functools import cache
from itertools import permutations
from typing import Any, Literal

from workbench.backends.driver import (
    GRANTS,
    CopyEngine,
    DriverError,
    KernelArguments,
    Launch,
    Module,
    Pitched,
    Program,
)
from workbench.backends.gpu_compute import GpuCompute
from workbench.backends.hip import hiprtc
from workbench.backends.hip.runtime import Runtime
from workbench.backends.hip.workarounds import Workarounds
from workbench.backends.host import Heap
from workbench.backends.transfers import Transfers
from workbench.base.text import listed
from workbench.checker.addresses import Grant, Location
from workbench.findings.finding import Finding
from workbench.resources.base import Stream

Home = Location | Literal["pageable"]


class Hip(Workarounds):
    name = "hip"
    vendor = "amd"

    def __init__(self) -> None:
        self._runtime = runtime = Runtime()
        self.hip, self._call = runtime.api, runtime.call
        self.versions, self.devices = runtime.versions, runtime.devices
        self._touched: set[int] = set()
        self._heap = Heap()
        self._pooled: set[int] = set()  # devices that have allocated in stream order
        self._graphed: set[int] = set()  # and those that have in a graph
        self._pools: dict[int, int] = {}  # the device of each that was created
        self._peers: set[tuple[int, int]] = set()
        self.compute = GpuCompute(self, self._tick_rate, _rocm_cupy)
        self.transfers = Transfers(self)
        self._hsa = self._runtime.hsa
        self._agents = [self._hsa.gpu_at(info.bus_id) or 0 for info in self.devices]
        # HSA names only idle engines, so it is asked before there is any work.
        pairs = permutations({self._hsa.cpu, *filter(None, self._agents)}, 2)
        self._engines = {pair: self._hsa.idle_engines(*pair) for pair in pairs}
        self._mapped: dict[int, int] = {}  # the size at each address
        self._host_grants: dict[int, Grant] = {}
        self._images: dict[int, bytes] = {}

    def _tick_rate(self, device: int) -> float:
        return 1e3 * self._runtime.attribute(device, "WallClockRate") or 1e8

    def memset(self, pointer: int, value: int, width: int, count: int, stream: Stream) -> None:
        if value >= 1 << 31:  # the 32-bit call takes a signed value
            value -= 1 << 32
        self._on(stream.device, f"hipMemsetD{8 * width}Async", pointer, value, count, stream.handle)

    def memset_2d(
        self, to: Pitched, value: int, width: int, count: int, rows: int, stream: Stream
    ) -> None:
        if width == 1:  # the wider calls are missing from most releases
            self._on(stream.device, "hipMemset2DAsync", *to, value, count, rows, stream.handle)
        else:
            super().memset_2d(to, value, width, count, rows, stream)

    def copy_2d(self, to: Pitched, source: Pitched, size: int, rows: int, stream: Stream) -> None:
        kind = self.hip.hipMemcpyKind.hipMemcpyDefault
        self._on(stream.device, "hipMemcpy2DAsync", *to, *source, size, rows, kind, stream.handle)

    def copy(
        self, to: int, source: int, size: int, stream: Stream, engine: CopyEngine = None
    ) -> None:
        if isinstance(engine, int):
            self._copy_on_engine(to, source, size, stream, engine)
            return
        kinds = self.hip.hipMemcpyKind
        kind = kinds.hipMemcpyDeviceToDeviceNoCU if engine else kinds.hipMemcpyDefault
        self._on(stream.device, "hipMemcpyAsync", to, source, size, kind, stream.handle)

    def _copy_on_engine(self, to: int, source: int, size: int, stream: Stream, engine: int) -> None:
        device, to_home, source_home = stream.device, self._home(to), self._home(source)
        # The agents only choose whose engine works: the source's, or for an upload the target's.
        upload = to_home == device and not isinstance(source_home, int)
        source_agent = self._hsa.cpu if upload else self._agents[device]
        to_agent = self._agents[to_home] if isinstance(to_home, int) else self._hsa.cpu
        serving = self._engines.get((to_agent, source_agent), [engine])  # any, within one GPU
        if engine not in serving:
            others = f"only {listed(serving, most=32)} can" if serving else "none can"
            message = f"engine {engine} of device {device} cannot copy between these two: {others}"
            raise Finding("unsupported", message)
        for home in {to_home, source_home} - {device}:
            if isinstance(home, int):
                if not self.can_peer(device, home):
                    message = f"the copy engines of device {device} cannot reach device {home}"
                    raise Finding("unsupported", message)
                self.set_peer(device, home, enabled=True)
        # HSA knows no streams, so the host keeps the order. Unlike a wait for the stream, an
        # event also comes after the default stream's work.
        event = self.create_event(device)
        try:
            self.record(event, stream)
            self.sync_event(event)
        finally:
            self.destroy_event(event)
        with self._seen(to, size, to_home) as to, self._seen(source, size, source_home) as source:
            self._hsa.copy(to, to_agent, source, source_agent, size, engine)

    def dma_fill(self, device: int, pointer: int, value: int, words: int) -> None:
        with self._seen(pointer, 4 * words, self._home(pointer)) as target:
            self._hsa.fill(target, value, words)

    def _home(self, pointer: int) -> Home:
        found, kinds = self._call("hipPointerGetAttributes", pointer), self.hip.hipMemoryType
        if found.type == kinds.hipMemoryTypeUnregistered:
            return "pageable"
        return "host" if found.type == kinds.hipMemoryTypeHost else int(found.device)

    def _seen(self, pointer: int, size: int, home: Home) -> AbstractContextManager[int]:
        """The address at which HSA can use the memory."""
        return self._hsa.locked(pointer, size) if home == "pageable" else nullcontext(pointer)

    def _reserve_anywhere(self, size: int) -> int:
        return int(self._call("hipMemAddressReserve", size, 0, None, 0))

    def _round_up(self, pointer: int, align: int) -> int:
        return pointer + -pointer % align

    def _free_addresses(self, start: int, size: int) -> None:
        self._call("hipMemAddressFree", start, size)

    def create_handle(self, size: int, location: Location) -> int:
        device, properties = (
            0 if location == "host" else location,
            self._runtime.properties(location),
        )
        return int(self._on(device, "hipMemCreate", size, properties, 0))

    def release_handle(self, handle: int) -> None:
        self._call("hipMemRelease", handle)

    def map(self, pointer: int, size: int, handle: int) -> None:
        self._call("hipMemMap", pointer, size, 0, handle, 0)
        self._mapped[pointer] = size

    def unmap(self, pointer: int, size: int) -> None:
        self._call("hipMemUnmap", pointer, size)
        self._mapped.pop(pointer, None)
        self._host_grants.pop(pointer, None)

    def _grant(
        self, pointer: int, size: int, location: Location, grant: Grant, through_hsa_on: int | None
    ) -> None:
        try:
            self._call("hipMemSetAccess", pointer, size, self._descriptor(location, grant), 1)
        except DriverError:
            if not self.versions["hip"].startswith(f"{through_hsa_on}."):
                raise
            agent = self._hsa.cpu if location == "host" else self._agents[location]
            self._hsa.set_access(pointer, size, agent, GRANTS[grant])
        if location == "host":
            self._host_grants[pointer] = grant

    def get_access(self, pointer: int, location: Location) -> Grant:
        if location == "host":  # HIP answers only for devices
            return self._host_grants.get(pointer, "none")
        where = self._runtime.place(self.hip.hipMemLocation(), location)
        flags = self._call("hipMemGetAccess", where, pointer)
        return next(grant for grant, value in GRANTS.items() if value == flags)

    def load(self, program: Program, device: int, *, trusted: bool) -> Module:
        binary = hiprtc.build(program, self.devices[device].arch)
        self.loads += 1
        module = int(self._on(device, "hipModuleLoadData", binary.image))
        self._images[module] = binary.image  # HIP does not promise to have copied it
        functions = [int(self._call("hipModuleGetFunction", module, s)) for s in binary.symbols]
        return Module(program, device, module, tuple(functions), binary.parameter_sizes)

    def unload(self, module: Module) -> None:
        self.sync_device(module.device)  # HIP would unload a kernel that is still running
        self._on(module.device, "hipModuleUnload", module.handle)
        del self._images[module.handle]

    def launch(self, launch: Launch, stream: Stream) -> None:
        function, args = launch.module.functions[launch.entry], KernelArguments(launch.args)
        shape = (*launch.grid, *launch.block, launch.shared)
        queue = stream.handle
        self._on(
            stream.device, "hipModuleLaunchKernel", function, *shape, queue, args.address, None
        )

    # Calling HIP on the right device

    def _on(self, device: int, name: str, *args: Any) -> Any:
        # Set every time: CuPy and the libraries under test change it too.
        self.make_current(device)
        return self._call(name, *args)

    def make_current(self, device: int) -> None:
        self._touched.add(device)
        self._call("hipSetDevice", device)

    def _descriptor(self, location: Location, grant: Grant) -> Any:
        descriptors = self.hip.hipMemAccessDesc.allocate(1)
        self._runtime.place(descriptors.get_location(0), location)
        descriptors.set_flags(0, self.hip.hipMemAccessFlags(GRANTS[grant]))
        return descriptors

    # Memory

    def _pool(self, device: int) -> Any:
        return self._call("hipDeviceGetDefaultMemPool", device)

    def free_memory(self, device: int) -> int:
        self.compute.tidy(fully=True)
        if device in self._pooled and not self.capturing:
            self.sync_device(device)
            self._call("hipMemPoolTrimTo", self._pool(device), 0)
            if device in self._graphed:
                self._call("hipDeviceGraphMemTrim", device)
        return int(self._on(device, "hipMemGetInfo")[0])

    def alloc(self, device: int, size: int) -> int:
        return int(self._on(device, "hipMalloc", size))

    def free(self, device: int, pointer: int) -> None:
        self._on(device, "hipFree", pointer)

    def alloc_async(self, size: int, stream: Stream, pool: int | None = None) -> int:
        self._pooled.add(device := stream.device)
        if stream.capturing:
            self._graphed.add(device)
        if pool is None:
            return int(self._on(device, "hipMallocAsync", size, stream.handle))
        return int(self._on(device, "hipMallocFromPoolAsync", size, pool, stream.handle))

    def free_async(self, pointer: int, stream: Stream) -> None:
        self._on(stream.device, "hipFreeAsync", pointer, stream.handle)

    def alloc_host(self, size: int, *, pinned: bool) -> int:
        if not pinned:
            return self._heap.alloc(size)
        flags = self.hip.hipHostMallocPortable | self.hip.hipHostMallocMapped
        return int(self._call("hipHostMalloc", size, flags))

    def free_host(self, pointer: int, *, pinned: bool) -> None:
        if pinned:
            self._call("hipHostFree", pointer)
        else:
            self._heap.free(pointer)

    def _register(self, pointer: int, size: int) -> None:
        flags = self.hip.hipHostRegisterPortable | self.hip.hipHostRegisterMapped
        self._call("hipHostRegister", pointer, size, flags)

    def _require_same_address(self, pointer: int, need: str) -> None:
        if int(self._call("hipHostGetDevicePointer", pointer, 0)) != pointer:
            self.unregister_host(pointer)
            raise Finding("unsupported", f"this step needs {need}")

    def unregister_host(self, pointer: int) -> None:
        self._call("hipHostUnregister", pointer)

    def alloc_managed(self, device: int, size: int) -> int:
        return int(self._on(device, "hipMallocManaged", size, self.hip.hipMemAttachGlobal))

    def free_managed(self, pointer: int) -> None:
        self._call("hipFree", pointer)

    def prefetch(self, pointer: int, size: int, to: Location, stream: Stream) -> None:
        device = self.hip.hipCpuDeviceId if to == "host" else to
        self._on(stream.device, "hipMemPrefetchAsync", pointer, size, device, stream.handle)

    def create_pool(self, device: int, release_threshold: int) -> int:
        properties = self.hip.hipMemPoolProps()
        properties.allocType = self.hip.hipMemAllocationType.hipMemAllocationTypePinned
        self._runtime.place(properties.location, device)
        pool = int(self._on(device, "hipMemPoolCreate", properties))
        self._pools[pool] = device
        threshold = self.hip.hipMemPoolAttr.hipMemPoolAttrReleaseThreshold
        value = ctypes.c_uint64(release_threshold)
        self._call("hipMemPoolSetAttribute", pool, threshold, ctypes.addressof(value))
        for reader in (reader for reader, peer in self._peers if peer == device):
            self._call("hipMemPoolSetAccess", pool, self._descriptor(reader, "rw"), 1)
        return pool

    def destroy_pool(self, pool: int) -> None:
        self._pools.pop(pool, None)
        self._call("hipMemPoolDestroy", pool)

    def trim_pool(self, pool: int, keep: int) -> None:
        self._call("hipMemPoolTrimTo", pool, keep)

    def held_by_pool(self, pool: int) -> int:
        reserved = self.hip.hipMemPoolAttr.hipMemPoolAttrReservedMemCurrent
        value = ctypes.c_uint64()
        self._call("hipMemPoolGetAttribute", pool, reserved, ctypes.addressof(value))
        return value.value

    def can_peer(self, device: int, peer: int) -> bool:
        return bool(self._call("hipDeviceCanAccessPeer", device, peer))

    def set_peer(self, device: int, peer: int, *, enabled: bool) -> None:
        if enabled == ((device, peer) in self._peers):  # a copy engine may have needed it already
            return
        if enabled:
            self._on(device, "hipDeviceEnablePeerAccess", peer, 0)
        else:
            self._on(device, "hipDeviceDisablePeerAccess", peer)
        self._peers ^= {(device, peer)}
        # HIP refuses to take a pool's access back. The checker stops work that would use it.
        if enabled and self.devices[peer].pools:
            for pool in (self._pool(peer), *(p for p, at in self._pools.items() if at == peer)):
                self._call("hipMemPoolSetAccess", pool, self._descriptor(device, "rw"), 1)

    # Streams, events and graphs

    def create_stream(self, device: int, *, nonblocking: bool, priority: int) -> int:
        return int(self._on(device, "hipStreamCreateWithPriority", int(nonblocking), priority))

    def destroy_stream(self, stream: Stream) -> None:
        self._on(stream.device, "hipStreamDestroy", stream.handle)

    def sync_stream(self, stream: Stream) -> None:
        self._on(stream.device, "hipStreamSynchronize", stream.handle)

    def sync_device(self, device: int) -> None:
        if device in self._touched:  # else nothing has run there, and its queues are slow to make
            self._on(device, "hipDeviceSynchronize")

    def create_event(self, device: int) -> int:
        return int(self._on(device, "hipEventCreate"))

    def destroy_event(self, event: int) -> None:
        self._call("hipEventDestroy", event)

    def record(self, event: int, stream: Stream) -> None:
        self._on(stream.device, "hipEventRecord", event, stream.handle)

    def wait_event(self, stream: Stream, event: int) -> None:
        self._on(stream.device, "hipStreamWaitEvent", stream.handle, event, 0)

    def sync_event(self, event: int) -> None:
        self._call("hipEventSynchronize", event)

    def elapsed(self, start: int, end: int) -> float:
        return float(self._call("hipEventElapsedTime", start, end)) / 1e3

    def _query(self, name: str, handle: int, until_done: bool) -> None:
        while True:
            try:
                self._call(name, handle)
                return
            except DriverError as error:
                if error.error != "hipErrorNotReady":
                    raise
                if not until_done:
                    return

    def query_stream(self, stream: Stream, until_done: bool) -> None:
        self.make_current(stream.device)
        self._query("hipStreamQuery", stream.handle, until_done)

    def query_event(self, event: int, until_done: bool) -> None:
        self._query("hipEventQuery", event, until_done)

    def launch_host_function(self, address: int, stream: Stream) -> None:
        self._on(stream.device, "hipLaunchHostFunc", stream.handle, address, None)

    def begin_capture(self, stream: Stream, relaxed: bool) -> None:
        # hip-python cannot set a thread's mode for our own calls. The checker keeps global's rules.
        mode = self.hip.hipStreamCaptureMode.hipStreamCaptureModeRelaxed
        self._on(stream.device, "hipStreamBeginCapture", stream.handle, mode)

    def end_capture(self, stream: Stream) -> int:
        return int(self._on(stream.device, "hipStreamEndCapture", stream.handle))

    def instantiate(self, graph: int, device: int) -> int:
        instance = self._on(device, "hipGraphInstantiateWithFlags", graph, 0)
        self.discard_graph(graph)
        return int(instance)

    def discard_graph(self, graph: int) -> None:
        self._call("hipGraphDestroy", graph)

    def abandon_capture(self, stream: Stream) -> None:
        with suppress(DriverError):
            self.discard_graph(self.end_capture(stream))

    def launch_graph(self, graph: int, stream: Stream) -> None:
        self._on(stream.device, "hipGraphLaunch", graph, stream.handle)

    def destroy_graph(self, graph: int) -> None:
        self._call("hipGraphExecDestroy", graph)


@cache
def _rocm_cupy() -> Any:
    try:
        import cupy
    except ImportError:
        return None
    return cupy if cupy.cuda.runtime.is_hip else None
