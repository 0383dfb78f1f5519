"""Each driver call as one statement of the program."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from workbench.backends.cpp import spelling
from workbench.backends.cpp.compute import CppCompute
from workbench.backends.cpp.kernels import Kernels
from workbench.backends.cpp.listing import Listing, NotExportable
from workbench.backends.cuda.transfers import CudaTransfers
from workbench.backends.driver import CopyEngine, Driver, Launch, Module, Pitched, Pointer, Program
from workbench.backends.sim.driver import Simulator
from workbench.backends.transfers import Transfers
from workbench.checker.addresses import Grant, Location
from workbench.checker.ranges import RangeMap
from workbench.findings.finding import Finding
from workbench.resources.base import Stream

_GRANTS: tuple[Grant, ...] = ("none", "r", "rw")


class CppDriver(Driver):
    """It has a simulator's devices, and gets the calls that a GPU would."""

    name = "sim"
    simulated = True
    has_clock = False
    compute: CppCompute

    def __init__(self, simulator: Simulator, listing: Listing) -> None:
        self.out = listing
        self.busy: set[int] = set()  # devices with work that the host may not have waited for
        self.simulator = simulator
        self.vendor, self.devices = simulator.vendor, simulator.devices
        self.versions = simulator.versions
        self.compute = CppCompute(self)
        self.transfers = (CudaTransfers if self.vendor == "nvidia" else Transfers)(self)
        self.line = 0  # of the scenario's step
        self.expect: str | None = None  # what the step expects
        self.measured_memory = False
        self._kernels = Kernels(listing)
        self._grants: dict[int, dict[Location, Grant]] = {}
        self._mapped: dict[int, int] = {}  # the size at each address
        self._homes: RangeMap[tuple[int, bool]] = RangeMap()  # the device, and whether its pool
        self._pools: dict[int, int] = {}  # the device of each that was created
        self._peers: set[tuple[int, int]] = set()

    # Memory

    def free_memory(self, device: int) -> int:
        self.measured_memory = True
        return self.devices[device].memory

    def alloc(self, device: int, size: int, kind: str = "device") -> int:
        pointer = self._make(kind, "char*", f"gpuMalloc(&{{}}, {size})", device)
        self._homes.assign(pointer, pointer + size, (device, False))
        return pointer

    def free(self, device: int, pointer: int) -> None:
        self.out.check(f"gpuFree({self.out.of(pointer)})", device)

    def alloc_async(self, size: int, stream: Stream, pool: int | None = None) -> int:
        call = f"gpuMallocAsync((void**)&{{}}, {size}, {self.queue(stream)})"
        if pool is not None:
            source = f"{self.out.of(pool)}, {self.queue(stream)}"
            call = f"gpuMallocFromPoolAsync((void**)&{{}}, {size}, {source})"
        pointer = self._make("device", "char*", call, stream.device)
        self._homes.assign(pointer, pointer + size, (stream.device, True))
        return pointer

    def free_async(self, pointer: int, stream: Stream) -> None:
        self.out.check(f"gpuFreeAsync({self.out.of(pointer)}, {self.queue(stream)})", stream.device)

    def alloc_host(self, size: int, *, pinned: bool) -> int:
        if pinned:
            return self._make("pinned", "char*", self.out.dialect.host_alloc.format("{}", size))
        pointer = self.out.variable("host")
        self.out.call(f"char* {self.out.of(pointer)} = pageable({size})")
        return pointer

    def free_host(self, pointer: int, *, pinned: bool) -> None:
        if pinned:
            self.out.check(f"{self.out.dialect.host_free}({self.out.of(pointer)})")
        else:
            self.out.call(f"free({self.out.of(pointer)})")

    def register_host(self, pointer: int, size: int) -> None:
        flags = "gpuHostRegisterPortable | gpuHostRegisterMapped"
        self.out.check(f"gpuHostRegister({self.out.of(pointer)}, {size}, {flags})")

    def unregister_host(self, pointer: int) -> None:
        self.out.check(f"gpuHostUnregister({self.out.of(pointer)})")

    def alloc_managed(self, device: int, size: int) -> int:
        call = f"gpuMallocManaged((void**)&{{}}, {size}, gpuMemAttachGlobal)"
        return self._make("managed", "char*", call, device)

    def free_managed(self, pointer: int) -> None:
        self.out.check(f"gpuFree({self.out.of(pointer)})")

    def prefetch(self, pointer: int, size: int, to: Location, stream: Stream) -> None:
        args = f"{self.out.of(pointer)}, {size}, {self._place(to)}, {self.queue(stream)}"
        self.out.call(f"prefetch({args})", stream.device)

    def create_pool(self, device: int, release_threshold: int) -> int:
        name = self.out.of(pool := self.out.variable("pool"))
        self.out.call(
            f"gpuMemPool_t {name} = create_pool({device}, {release_threshold}ull)", device
        )
        self._pools[pool] = device
        for reader in sorted(reader for reader, peer in self._peers if peer == device):
            self.out.call(f"set_pool_access({name}, {reader}, gpuMemAccessFlagsProtReadWrite)")
        return pool

    def destroy_pool(self, pool: int) -> None:
        self._pools.pop(pool, None)
        self.out.check(f"gpuMemPoolDestroy({self.out.of(pool)})")

    def trim_pool(self, pool: int, keep: int) -> None:
        self.out.check(f"gpuMemPoolTrimTo({self.out.of(pool)}, {keep}ull)")

    def held_by_pool(self, pool: int) -> int:
        self.measured_memory = True
        return 0

    def can_peer(self, device: int, peer: int) -> bool:
        return self.simulator.can_peer(device, peer)

    def set_peer(self, device: int, peer: int, *, enabled: bool) -> None:
        self.out.needs(peer)
        if enabled:
            self.out.check(f"gpuDeviceEnablePeerAccess({peer}, 0)", device)
        else:
            self.out.check(f"gpuDeviceDisablePeerAccess({peer})", device)
        flags = "ReadWrite" if enabled else "None"
        self._peers ^= {(device, peer)}
        own = [self.out.of(pool) for pool, at in self._pools.items() if at == peer]
        if enabled or self.vendor == "nvidia":  # HIP refuses to take a pool's access back
            for pool in (f"default_pool({peer})", *own):
                self.out.call(f"set_pool_access({pool}, {device}, gpuMemAccessFlagsProt{flags})")

    def memset(self, pointer: int, value: int, width: int, count: int, stream: Stream) -> None:
        args = self._address(pointer), f"{value:#0{2 + 2 * width}x}", count, self.queue(stream)
        self._driver(f"MemsetD{8 * width}Async", *args, device=stream.device)

    def memset_2d(
        self, to: Pitched, value: int, width: int, count: int, rows: int, stream: Stream
    ) -> None:
        args = f"{to.pitch}, {value:#0{2 + 2 * width}x}, {count}, {rows}, {self.queue(stream)}"
        if width == 1:
            self.out.check(f"gpuMemset2DAsync({self.out.of(to.pointer)}, {args})", stream.device)
        elif self.vendor == "nvidia":
            name = f"MemsetD2D{8 * width}Async"
            self._driver(name, self._address(to.pointer), args, device=stream.device)
        else:
            super().memset_2d(to, value, width, count, rows, stream)

    def copy_2d(self, to: Pitched, source: Pitched, size: int, rows: int, stream: Stream) -> None:
        if self.out.devices > 1:  # a row may need the peer copy
            super().copy_2d(to, source, size, rows, stream)
            return
        ends = ", ".join(f"{self.out.of(end.pointer)}, {end.pitch}" for end in (to, source))
        call = f"gpuMemcpy2DAsync({ends}, {size}, {rows}, gpuMemcpyDefault, {self.queue(stream)})"
        self.out.check(call, stream.device)

    def copy(
        self, to: int, source: int, size: int, stream: Stream, engine: CopyEngine = None
    ) -> None:
        if isinstance(engine, int):
            raise NotExportable("HIP has no call that takes an engine_index")
        homes = [home for at in (to, source) for _, _, home in self._homes.within(at, at + 1)]
        if self.vendor == "nvidia" and len(homes) == 2:
            devices, pooled = zip(*homes, strict=True)
            if any(pooled) and set(devices) != {stream.device}:  # as the CUDA back end does
                args = f"{self.out.of(to)}, {devices[0]}, {self.out.of(source)}, {devices[1]}"
                call = f"gpuMemcpyPeerAsync({args}, {size}, {self.queue(stream)})"
                self.out.check(call, stream.device)
                return
        kind = "DeviceToDeviceNoCU" if engine and self.vendor == "amd" else "Default"
        args = f"{self.out.of(to)}, {self.out.of(source)}, {size}, gpuMemcpy{kind}"
        self.out.check(f"gpuMemcpyAsync({args}, {self.queue(stream)})", stream.device)

    def make_current(self, device: int) -> None:
        raise NotExportable("it calls a library of its own (ctx.native)")

    # Mapping

    def reserve(self, size: int, align: int) -> int:
        dialect = self.out.dialect
        function = dialect.driver_call.format("MemAddressReserve")
        call = f"{function}(({dialect.address}*)&{{}}, {size}, {align}, 0, 0)"
        return self._make("range", "char*", call)

    def unreserve(self, pointer: int, size: int) -> None:
        self._driver("MemAddressFree", self._address(pointer), size)

    def create_handle(self, size: int, location: Location) -> int:
        name = self.out.of(handle := self.out.variable("handle"))
        call = f"{self.out.dialect.handle} {name} = create_handle({size}, {self._place(location)})"
        self.out.call(call, None if location == "host" else location)
        return handle

    def release_handle(self, handle: int) -> None:
        self._driver("MemRelease", self.out.of(handle))

    def map(self, pointer: int, size: int, handle: int) -> None:
        self._driver("MemMap", self._address(pointer), size, 0, self.out.of(handle), 0)
        self._grants[pointer], self._mapped[pointer] = {}, size

    def unmap(self, pointer: int, size: int) -> None:
        self._driver("MemUnmap", self._address(pointer), size)
        self._mapped.pop(pointer, None)

    def _flags(self, grant: Grant) -> str:
        return self.out.dialect.grants[_GRANTS.index(grant)]

    def set_access(
        self, pointer: int, size: int, locations: Sequence[Location], grant: Grant
    ) -> None:
        places = ", ".join(self._place(location) for location in locations)
        flags = self._flags(grant)
        self.out.call(f"set_access({self.out.of(pointer)}, {size}, {{{places}}}, {flags})")
        self._grants.setdefault(pointer, {}).update(dict.fromkeys(locations, grant))

    def get_access(self, pointer: int, location: Location) -> Grant:
        grant = self._grants[pointer].get(location, "none")
        # HIP answers only for devices, and a device that is only asked about need not exist.
        if self.vendor == "nvidia" if location == "host" else location < self.out.devices:
            flags = self._flags(grant)
            args = f"{self.line}, {self.out.of(pointer)}, {self._place(location)}, {flags}"
            self.out.call(f"verify_access({args})")
        return grant

    # Kernels

    def load(self, program: Program, device: int, *, trusted: bool) -> Module:
        if self.expect == "compile-error":  # it would take the whole program with it
            raise Finding("compile-error", "the kernel is not meant to compile")
        self.out.needs(device)
        return self.simulator.load(program, device, trusted=trusted)

    def unload(self, module: Module) -> None:
        """A kernel is a part of the program."""

    def launch(self, launch: Launch, stream: Stream) -> None:
        kernel = self._kernels.entry(launch.module.program, launch.entry)
        if launch.shared > 48 << 10 and self.vendor == "nvidia":
            limit = f"gpuFuncAttributeMaxDynamicSharedMemorySize, {launch.shared}"
            self.out.check(f"gpuFuncSetAttribute((const void*){kernel}, {limit})", stream.device)
        sizes = ["dim3({}, {}, {})".format(*each) for each in (launch.grid, launch.block)]
        values = [
            self.out.of(arg.address) if isinstance(arg, Pointer) else spelling.literal(arg)
            for arg in launch.args
        ]
        args = [kernel, *sizes, str(launch.shared), self.queue(stream), *values]
        self.out.call(f"launch({', '.join(args)})", stream.device)

    # Writing a call down

    def queue(self, stream: Stream) -> str:
        """The expression for a stream that is about to get work."""
        self.busy.add(stream.device)
        return self.out.of(stream.handle)

    def _driver(self, name: str, *args: object, device: int | None = None) -> None:
        function = self.out.dialect.driver_call.format(name)
        self.out.check(f"{function}({', '.join(map(str, args))})", device)

    def _address(self, pointer: int) -> str:
        return self.out.of(pointer, self.out.dialect.address)

    def _make(self, kind: str, type_: str, call: str, device: int | None = None) -> int:
        """A new variable, which the call sets through its `{}`."""
        name = self.out.of(value := self.out.variable(kind))
        self.out.check(call.format(name), device, declares=f"{type_} {name}")
        return value

    def _place(self, location: Location) -> str:
        if location == "host":
            return "HOST"
        self.out.needs(location)
        return str(location)

    # Streams, events and graphs

    _last_wait = (0, -1)  # the device, and how many calls had been made
    _relaxed = False

    def create_stream(self, device: int, *, nonblocking: bool, priority: int) -> int:
        flags = "gpuStreamNonBlocking" if nonblocking else "gpuStreamDefault"
        call = f"gpuStreamCreateWithPriority(&{{}}, {flags}, {priority})"
        return self._make("stream", "gpuStream_t", call, device)

    def destroy_stream(self, stream: Stream) -> None:
        self.out.check(f"gpuStreamDestroy({self.out.of(stream.handle)})", stream.device)

    def sync_stream(self, stream: Stream) -> None:
        self.out.check(f"gpuStreamSynchronize({self.out.of(stream.handle)})", stream.device)

    def sync_device(self, device: int) -> None:
        # Freeing pinned memory waits for unused devices too, and tidying up waits twice.
        if device < self.out.devices and self._last_wait != (device, self.out.calls):
            self.out.check("gpuDeviceSynchronize()", device)
            self._last_wait = device, self.out.calls
        self.busy.discard(device)

    def create_event(self, device: int) -> int:
        return self._make("event", "gpuEvent_t", "gpuEventCreate(&{})", device)

    def destroy_event(self, event: int) -> None:
        self.out.check(f"gpuEventDestroy({self.out.of(event)})")

    def record(self, event: int, stream: Stream) -> None:
        self.out.check(f"gpuEventRecord({self.out.of(event)}, {self.queue(stream)})", stream.device)

    def wait_event(self, stream: Stream, event: int) -> None:
        call = f"gpuStreamWaitEvent({self.queue(stream)}, {self.out.of(event)}, 0)"
        self.out.check(call, stream.device)

    def sync_event(self, event: int) -> None:
        self.out.check(f"gpuEventSynchronize({self.out.of(event)})")

    def elapsed(self, start: int, end: int) -> float:
        raise NotExportable("it needs a time that only a run can give")

    def query_stream(self, stream: Stream, until_done: bool) -> None:
        self._query(f"gpuStreamQuery({self.out.of(stream.handle)})", until_done, stream.device)

    def query_event(self, event: int, until_done: bool) -> None:
        self._query(f"gpuEventQuery({self.out.of(event)})", until_done, None)

    def _query(self, call: str, until_done: bool, device: int | None) -> None:
        self.out.call(f"while (!DONE({call})) {{}}" if until_done else f"DONE({call})", device)

    def begin_capture(self, stream: Stream, relaxed: bool) -> None:
        mode = f"gpuStreamCaptureMode{'Relaxed' if relaxed else 'Global'}"
        self.out.check(f"gpuStreamBeginCapture({self.queue(stream)}, {mode})", stream.device)

    def end_capture(self, stream: Stream) -> int:
        call = f"gpuStreamEndCapture({self.queue(stream)}, &{{}})"
        return self._make("captured", "gpuGraph_t", call, stream.device)

    def instantiate(self, graph: int, device: int) -> int:
        call = f"gpuGraphInstantiateWithFlags(&{{}}, {self.out.of(graph)}, 0)"
        instance = self._make("graph", "gpuGraphExec_t", call, device)
        self.discard_graph(graph)
        return instance

    def discard_graph(self, graph: int) -> None:
        self.out.check(f"gpuGraphDestroy({self.out.of(graph)})")

    def abandon_capture(self, stream: Stream) -> None:
        self.out.call(f"abandon_capture({self.queue(stream)})", stream.device)

    def launch_graph(self, graph: int, stream: Stream) -> None:
        self.out.check(f"gpuGraphLaunch({self.out.of(graph)}, {self.queue(stream)})", stream.device)

    def destroy_graph(self, graph: int) -> None:
        self.out.check(f"gpuGraphExecDestroy({self.out.of(graph)})")

    @contextmanager
    def relaxed(self) -> Iterator[None]:
        out, needed = self.out, self.capturing and not self._relaxed
        first, self._relaxed = len(out.lines), self._relaxed or needed
        try:
            yield
        finally:
            self._relaxed &= not needed
            if needed and len(out.lines) > first:
                out.lines.insert(first, "relax_capture(true);")
                out.call("relax_capture(false)")
