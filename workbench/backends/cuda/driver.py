"""NVIDIA GPUs, through the driver API of cuda-bindings."""

from collections.abc import Sequence
from typing import Any

from workbench.backends.cuda import nvrtc
from workbench.backends.cuda.transfers import CudaTransfers
from workbench.backends.driver import (
    GRANTS,
    CopyEngine,
    DeviceInfo,
    Driver,
    DriverError,
    KernelArguments,
    Launch,
    Module,
    Program,
    Unavailable,
)
from workbench.backends.gpu_compute import GpuCompute
from workbench.backends.host import Heap
from workbench.model.addresses import Grant, Location
from workbench.model.findings import Finding
from workbench.resources.base import Stream

_INSTALL = "install gpu-workbench with its cuda extra (cuda12 for a driver older than 580)"
_PORTABLE_AND_MAPPED = 3


class Cuda(Driver):
    name = "cuda"
    vendor = "nvidia"

    def __init__(self) -> None:
        self.compute = GpuCompute(self, lambda device: 1e9, _import_cupy)
        self.transfers = CudaTransfers(self)
        self._heap = Heap()
        try:
            from cuda import bindings
            from cuda.bindings import driver
        except ImportError:
            raise Unavailable(f"cuda-bindings is missing: {_INSTALL}") from None
        self.cu: Any = driver
        try:
            self._call(driver.cuInit, 0)
        except RuntimeError:
            raise Unavailable("libcuda.so.1 does not load: install the NVIDIA driver") from None
        except DriverError as error:
            fix = "check nvidia-smi and CUDA_VISIBLE_DEVICES"
            raise Unavailable(f"{error}: {fix}") from None
        level = self._call(driver.cuDriverGetVersion)
        self.versions = {
            "driver": _driver_release(),
            "cuda": f"{level // 1000}.{level % 1000 // 10}",
            "nvrtc": nvrtc.version(),
            "cuda-bindings": bindings.__version__,
        }
        if int(self.versions["nvrtc"].split(".")[0]) > level // 1000:
            raise Unavailable(f"the driver supports CUDA {self.versions['cuda']} only: {_INSTALL}")
        self._contexts: dict[int, Any] = {}
        self._current = 0
        self._pooled: set[int] = set()
        self.devices = [self._describe(d) for d in range(self._call(driver.cuDeviceGetCount))]
        reasons = [nvrtc.too_old(device.arch) for device in self.devices]
        if reasons and all(reasons):
            raise Unavailable(reasons[0])

    def _call(self, function: Any, *args: Any) -> Any:
        status, *values = function(*args)
        if status:
            no_memory = status == self.cu.CUresult.CUDA_ERROR_OUT_OF_MEMORY
            raise DriverError(function.__name__, status.name, out_of_memory=no_memory)
        return values[0] if len(values) == 1 else values

    def _context(self, device: int) -> Any:
        if device not in self._contexts:
            self._contexts[device] = self._call(self.cu.cuDevicePrimaryCtxRetain, device)
        return self._contexts[device]

    def _on(self, device: int | None, function: Any, *args: Any) -> Any:
        """Call with a device's context current, or with any if the device is None."""
        # Set every time: CuPy and the libraries under test change it too.
        self.make_current(self._current if device is None else device)
        return self._call(function, *args)

    def make_current(self, device: int) -> None:
        self._current = device
        self.cu.cuCtxSetCurrent(self._context(device))

    def _describe(self, device: int) -> DeviceInfo:
        cu = self.cu

        def attribute(name: str) -> int:
            key = getattr(cu.CUdevice_attribute, f"CU_DEVICE_ATTRIBUTE_{name}", None)
            status, value = (1, 0) if key is None else cu.cuDeviceGetAttribute(key, device)
            return 0 if status else int(value)

        def text(function: Any) -> str:
            return str(self._call(function, 256, device).split(b"\0")[0].decode())

        smallest = cu.CUmemAllocationGranularity_flags.CU_MEM_ALLOC_GRANULARITY_MINIMUM
        status, granule = cu.cuMemGetAllocationGranularity(self._properties(device), smallest)
        transfers = 2e3 * attribute("MEMORY_CLOCK_RATE")
        return DeviceInfo(
            name=text(cu.cuDeviceGetName),
            memory=self._call(cu.cuDeviceTotalMem, device),
            granule=2 << 20 if status else granule,
            arch=f"sm_{attribute('COMPUTE_CAPABILITY_MAJOR')}{attribute('COMPUTE_CAPABILITY_MINOR')}",
            bus_id=text(cu.cuDeviceGetPCIBusId),
            processors=attribute("MULTIPROCESSOR_COUNT"),
            l2_size=attribute("L2_CACHE_SIZE"),
            peak_bandwidth=transfers * attribute("GLOBAL_MEMORY_BUS_WIDTH") / 8 or None,
            host_mapping=not cu.cuMemGetAllocationGranularity(self._properties("host"), smallest)[
                0
            ],
            max_shared=attribute("MAX_SHARED_MEMORY_PER_BLOCK_OPTIN"),
            pools=bool(attribute("MEMORY_POOLS_SUPPORTED")),
            mapping=bool(attribute("VIRTUAL_MEMORY_MANAGEMENT_SUPPORTED")),
        )

    def _pool(self, device: int) -> Any:
        return self._on(device, self.cu.cuDeviceGetDefaultMemPool, device)

    def free_memory(self, device: int) -> int:
        self.compute.tidy(fully=True)
        if device in self._pooled:
            self.sync_device(device)
            self._call(self.cu.cuMemPoolTrimTo, self._pool(device), 0)
        return int(self._on(device, self.cu.cuMemGetInfo)[0])

    def alloc(self, device: int, size: int) -> int:
        return int(self._on(device, self.cu.cuMemAlloc, size))

    def free(self, device: int, pointer: int) -> None:
        self._on(device, self.cu.cuMemFree, pointer)

    def alloc_async(self, size: int, stream: Stream) -> int:
        self._pooled.add(stream.device)
        return int(self._on(stream.device, self.cu.cuMemAllocAsync, size, stream.handle))

    def free_async(self, pointer: int, stream: Stream) -> None:
        self._on(stream.device, self.cu.cuMemFreeAsync, pointer, stream.handle)

    def alloc_host(self, size: int, *, pinned: bool) -> int:
        if not pinned:
            return self._heap.alloc(size)
        return int(self._on(None, self.cu.cuMemHostAlloc, size, _PORTABLE_AND_MAPPED))

    def free_host(self, pointer: int, *, pinned: bool) -> None:
        if pinned:
            self._on(None, self.cu.cuMemFreeHost, pointer)
        else:
            self._heap.free(pointer)

    def can_peer(self, device: int, peer: int) -> bool:
        return bool(self._call(self.cu.cuDeviceCanAccessPeer, device, peer))

    def set_peer(self, device: int, peer: int, *, enabled: bool) -> None:
        if enabled:
            self._on(device, self.cu.cuCtxEnablePeerAccess, self._context(peer), 0)
        else:
            self._on(device, self.cu.cuCtxDisablePeerAccess, self._context(peer))
        if self.devices[device].pools and self.devices[peer].pools:
            descriptors = self._descriptors([device], "rw" if enabled else "none")
            self._call(self.cu.cuMemPoolSetAccess, self._pool(peer), descriptors, 1)

    def memset(self, pointer: int, value: int, width: int, count: int, stream: Stream) -> None:
        function = getattr(self.cu, f"cuMemsetD{8 * width}Async")
        self._on(stream.device, function, pointer, value, count, stream.handle)

    def copy(
        self, to: int, source: int, size: int, stream: Stream, engine: CopyEngine = None
    ) -> None:
        cu, device = self.cu, stream.device
        # Without access to a pool on another device, only the peer copy finds its memory.
        if self._pooled and len(self._contexts) > 1:
            (to_home, to_pool), (home, pool) = self._home(to), self._home(source)
            if (to_pool or pool) and None not in (to_home, home) and {to_home, home} != {device}:
                ends = (to, self._context(to_home), source, self._context(home))
                self._on(device, cu.cuMemcpyPeerAsync, *ends, size, stream.handle)
                return
        self._on(device, cu.cuMemcpyAsync, to, source, size, stream.handle)

    def _home(self, pointer: int) -> tuple[Any, bool]:
        """The device that holds some memory, or None for the host, and whether a pool does."""
        names = ("MEMORY_TYPE", "DEVICE_ORDINAL", "MEMPOOL_HANDLE")
        keys = [getattr(self.cu.CUpointer_attribute, f"CU_POINTER_ATTRIBUTE_{n}") for n in names]
        kind, device, pool = self._on(None, self.cu.cuPointerGetAttributes, 3, keys, pointer)
        on_device = kind == self.cu.CUmemorytype.CU_MEMORYTYPE_DEVICE
        return (int(device), bool(int(pool))) if on_device else (None, False)

    def _place(self, target: Any, location: Location) -> Any:
        kinds = self.cu.CUmemLocationType
        if location == "host":
            target.type, target.id = kinds.CU_MEM_LOCATION_TYPE_HOST_NUMA, 0
        else:
            target.type, target.id = kinds.CU_MEM_LOCATION_TYPE_DEVICE, location
        return target

    def _properties(self, location: Location) -> Any:
        properties = self.cu.CUmemAllocationProp()
        properties.type = self.cu.CUmemAllocationType.CU_MEM_ALLOCATION_TYPE_PINNED
        self._place(properties.location, location)
        return properties

    def _descriptors(self, locations: Sequence[Location], grant: Grant) -> list[Any]:
        descriptors = [self.cu.CUmemAccessDesc() for _ in locations]
        for descriptor, location in zip(descriptors, locations, strict=True):
            self._place(descriptor.location, location)
            descriptor.flags = self.cu.CUmemAccess_flags(GRANTS[grant])
        return descriptors

    def reserve(self, size: int, align: int) -> int:
        return int(self._on(None, self.cu.cuMemAddressReserve, size, align, 0, 0))

    def unreserve(self, pointer: int, size: int) -> None:
        self._on(None, self.cu.cuMemAddressFree, pointer, size)

    def create_handle(self, size: int, location: Location) -> int:
        return int(self._on(None, self.cu.cuMemCreate, size, self._properties(location), 0))

    def release_handle(self, handle: int) -> None:
        self._on(None, self.cu.cuMemRelease, handle)

    def map(self, pointer: int, size: int, handle: int) -> None:
        self._on(None, self.cu.cuMemMap, pointer, size, 0, handle, 0)

    def unmap(self, pointer: int, size: int) -> None:
        self._on(None, self.cu.cuMemUnmap, pointer, size)

    def set_access(
        self, pointer: int, size: int, locations: Sequence[Location], grant: Grant
    ) -> None:
        descriptors = self._descriptors(locations, grant)
        self._on(None, self.cu.cuMemSetAccess, pointer, size, descriptors, len(descriptors))

    def get_access(self, pointer: int, location: Location) -> Grant:
        where = self._place(self.cu.CUmemLocation(), location)
        flags = int(self._on(None, self.cu.cuMemGetAccess, where, pointer))
        return next(grant for grant, value in GRANTS.items() if value == flags)

    def create_stream(self, device: int, *, nonblocking: bool, priority: int) -> int:
        return int(self._on(device, self.cu.cuStreamCreateWithPriority, int(nonblocking), priority))

    def destroy_stream(self, stream: Stream) -> None:
        self._on(stream.device, self.cu.cuStreamDestroy, stream.handle)

    def sync_stream(self, stream: Stream) -> None:
        self._on(stream.device, self.cu.cuStreamSynchronize, stream.handle)

    def sync_device(self, device: int) -> None:
        if device in self._contexts:  # else nothing has run there, and a context is slow to make
            self._on(device, self.cu.cuCtxSynchronize)

    def create_event(self, device: int) -> int:
        return int(self._on(device, self.cu.cuEventCreate, 0))

    def destroy_event(self, event: int) -> None:
        self._on(None, self.cu.cuEventDestroy, event)

    def record(self, event: int, stream: Stream) -> None:
        self._on(stream.device, self.cu.cuEventRecord, event, stream.handle)

    def wait_event(self, stream: Stream, event: int) -> None:
        self._on(stream.device, self.cu.cuStreamWaitEvent, stream.handle, event, 0)

    def sync_event(self, event: int) -> None:
        self._on(None, self.cu.cuEventSynchronize, event)

    def elapsed(self, start: int, end: int) -> float:
        return float(self._on(None, self.cu.cuEventElapsedTime, start, end)) / 1e3

    def load(self, program: Program, device: int, *, trusted: bool) -> Module:
        if reason := nvrtc.too_old(self.devices[device].arch):
            raise Finding("driver-error", reason)
        binary = nvrtc.build(program, self.devices[device].arch)
        self.loads += 1
        module = self._on(device, self.cu.cuModuleLoadData, binary.image)
        functions = [self._call(self.cu.cuModuleGetFunction, module, s) for s in binary.symbols]
        return Module(
            program, device, int(module), tuple(map(int, functions)), binary.parameter_sizes
        )

    def unload(self, module: Module) -> None:
        self._on(module.device, self.cu.cuModuleUnload, module.handle)

    def launch(self, launch: Launch, stream: Stream) -> None:
        cu, function = self.cu, launch.module.functions[launch.entry]
        if launch.shared > 48 << 10:
            limit = cu.CUfunction_attribute.CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES
            self._on(stream.device, cu.cuFuncSetAttribute, function, limit, launch.shared)
        args = KernelArguments(launch.args)
        shape = (*launch.grid, *launch.block, launch.shared)
        self._on(stream.device, cu.cuLaunchKernel, function, *shape, stream.handle, args.address, 0)


def _import_cupy() -> Any:
    try:
        import cupy
    except ImportError:
        raise Finding("driver-error", "CuPy does not load", hint=_INSTALL) from None
    return cupy


def _driver_release() -> str:
    try:
        import pynvml

        pynvml.nvmlInit()
        return str(pynvml.nvmlSystemGetDriverVersion())
    except Exception:  # only for the record, so a machine without NVML still runs
        return "unknown"
