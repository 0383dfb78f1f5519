"""Each driver call as one statement of the program."""

from collections.abc import Sequence

from workbench.backends.cpp import spelling
from workbench.backends.cpp.compute import CppCompute
from workbench.backends.cpp.kernels import Kernels
from workbench.backends.cpp.listing import Listing, NotExportable
from workbench.backends.cpp.streams import CppStreams
from workbench.backends.cuda.transfers import CudaTransfers
from workbench.backends.driver import CopyEngine, Launch, Module, Pitched, Pointer, Program
from workbench.backends.sim.driver import Simulator
from workbench.backends.transfers import Transfers
from workbench.model.addresses import Grant, Location
from workbench.model.findings import Finding
from workbench.model.ranges import RangeMap
from workbench.resources.base import Stream

_GRANTS: tuple[Grant, ...] = ("none", "r", "rw")


class CppDriver(CppStreams):
    """It has a simulator's devices, and gets the calls that a GPU would."""

    name = "sim"
    simulated = True
    has_clock = False
    compute: CppCompute

    def __init__(self, simulator: Simulator, listing: Listing) -> None:
        super().__init__(listing)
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
