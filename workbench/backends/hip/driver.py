"""AMD GPUs, through hip-python, and through HSA where HIP has no call."""

from contextlib import AbstractContextManager, nullcontext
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
from workbench.backends.hip.memory import HipMemory
from workbench.backends.hip.streams import HipStreams
from workbench.backends.transfers import Transfers
from workbench.model.addresses import Grant, Location
from workbench.model.findings import Finding
from workbench.resources.base import Stream
from workbench.text import listed

Home = Location | Literal["pageable"]


class Hip(HipMemory, HipStreams):
    name = "hip"
    vendor = "amd"

    def __init__(self) -> None:
        super().__init__()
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


@cache
def _rocm_cupy() -> Any:
    try:
        import cupy
    except ImportError:
        return None
    return cupy if cupy.cuda.runtime.is_hip else None
