"""NVIDIA GPUs, through the driver API of cuda-bindings."""

import ctypes
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from typing import Any
from uuid import UUID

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
    Pitched,
    Program,
    Unavailable,
)
from workbench.backends.gpu_compute import GpuCompute
from workbench.backends.host import Heap
from workbench.checker.addresses import Grant, Location
from workbench.findings.finding import Finding
from workbench.resources.base import Stream

_INSTALL = "install gpu-workbench with its cuda extra (cuda12 for a driver older than 580)"
_PORTABLE_AND_MAPPED = 3
_ATTACH_GLOBAL = 1
_LEGACY_STREAM = 1
_LaunchHostFunc = ctypes.CFUNCTYPE(ctypes.c_int, *[ctypes.c_void_p] * 3)


class Cuda(Driver):
    name = "cuda"
    vendor = "nvidia"
    cu: Any

    def __init__(self) -> None:
        self._contexts: dict[int, Any] = {}
        self._current = 0
        self._heap = Heap()
        self._pooled: set[int] = set()  # devices that have allocated in stream order
        self._pools: dict[int, int] = {}  # the device of each that was created
        self._peers: set[tuple[int, int]] = set()
        self.compute = GpuCompute(self, lambda device: 1e9, _import_cupy)
        self.transfers = CudaTransfers(self)
        try:
            from cuda import bindings
            from cuda.bindings import driver
        except ImportError:
            raise Unavailable(f"cuda-bindings is missing: {_INSTALL}") from None
        self.cu = driver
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
        self.devices = [self._describe(d) for d in range(self._call(driver.cuDeviceGetCount))]
        reasons = [nvrtc.too_old(device.arch) for device in self.devices]
        if reasons and all(reasons):
            raise Unavailable(reasons[0])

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
            managed=bool(attribute("CONCURRENT_MANAGED_ACCESS")),
            uuid=f"GPU-{UUID(bytes=bytes(self._call(cu.cuDeviceGetUuid, device).bytes))}",
        )

    def _properties(self, location: Location) -> Any:
        properties = self.cu.CUmemAllocationProp()
        properties.type = self.cu.CUmemAllocationType.CU_MEM_ALLOCATION_TYPE_PINNED
        self._place(properties.location, location)
        return properties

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

    # Calling the driver in the right context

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

    def _place(self, target: Any, location: Location) -> Any:
        kinds = self.cu.CUmemLocationType
        if location == "host":
            target.type, target.id = kinds.CU_MEM_LOCATION_TYPE_HOST_NUMA, 0
        else:
            target.type, target.id = kinds.CU_MEM_LOCATION_TYPE_DEVICE, location
        return target

    def _descriptors(self, locations: Sequence[Location], grant: Grant) -> list[Any]:
        descriptors = [self.cu.CUmemAccessDesc() for _ in locations]
        for descriptor, location in zip(descriptors, locations, strict=True):
            self._place(descriptor.location, location)
            descriptor.flags = self.cu.CUmemAccess_flags(GRANTS[grant])
        return descriptors

    # Memory

    def _pool(self, device: int) -> Any:
        return self._on(device, self.cu.cuDeviceGetDefaultMemPool, device)

    def free_memory(self, device: int) -> int:
        self.compute.tidy(fully=True)
        if device in self._pooled and not self.capturing:
            self.sync_device(device)
            self._call(self.cu.cuMemPoolTrimTo, self._pool(device), 0)
            self._call(self.cu.cuDeviceGraphMemTrim, device)
        return int(self._on(device, self.cu.cuMemGetInfo)[0])

    def alloc(self, device: int, size: int) -> int:
        return int(self._on(device, self.cu.cuMemAlloc, size))

    def free(self, device: int, pointer: int) -> None:
        self._on(device, self.cu.cuMemFree, pointer)

    def alloc_async(self, size: int, stream: Stream, pool: int | None = None) -> int:
        cu, device = self.cu, stream.device
        self._pooled.add(device)
        if pool is None:
            return int(self._on(device, cu.cuMemAllocAsync, size, stream.handle))
        return int(self._on(device, cu.cuMemAllocFromPoolAsync, size, pool, stream.handle))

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

    def register_host(self, pointer: int, size: int) -> None:
        self._on(None, self.cu.cuMemHostRegister, pointer, size, _PORTABLE_AND_MAPPED)
        if int(self._call(self.cu.cuMemHostGetDevicePointer, pointer, 0)) != pointer:
            self.unregister_host(pointer)
            raise Finding("unsupported", "this GPU sees registered memory at another address")

    def unregister_host(self, pointer: int) -> None:
        self._on(None, self.cu.cuMemHostUnregister, pointer)

    def alloc_managed(self, device: int, size: int) -> int:
        return int(self._on(device, self.cu.cuMemAllocManaged, size, _ATTACH_GLOBAL))

    def free_managed(self, pointer: int) -> None:
        self._on(None, self.cu.cuMemFree, pointer)

    def prefetch(self, pointer: int, size: int, to: Location, stream: Stream) -> None:
        cu = self.cu
        function = getattr(cu, "cuMemPrefetchAsync_v2", cu.cuMemPrefetchAsync)  # in CUDA 12
        where = self._place(cu.CUmemLocation(), to)
        if to == "host":
            where.type = cu.CUmemLocationType.CU_MEM_LOCATION_TYPE_HOST
        self._on(stream.device, function, pointer, size, where, 0, stream.handle)

    def create_pool(self, device: int, release_threshold: int) -> int:
        cu, properties = self.cu, self.cu.CUmemPoolProps()
        properties.allocType = cu.CUmemAllocationType.CU_MEM_ALLOCATION_TYPE_PINNED
        self._place(properties.location, device)
        pool = int(self._on(device, cu.cuMemPoolCreate, properties))
        self._pools[pool] = device
        threshold = cu.CUmemPool_attribute.CU_MEMPOOL_ATTR_RELEASE_THRESHOLD
        self._call(cu.cuMemPoolSetAttribute, pool, threshold, cu.cuuint64_t(release_threshold))
        for reader in (reader for reader, peer in self._peers if peer == device):
            self._call(cu.cuMemPoolSetAccess, pool, self._descriptors([reader], "rw"), 1)
        return pool

    def destroy_pool(self, pool: int) -> None:
        self._on(self._pools.pop(pool, None), self.cu.cuMemPoolDestroy, pool)

    def trim_pool(self, pool: int, keep: int) -> None:
        self._on(None, self.cu.cuMemPoolTrimTo, pool, keep)

    def held_by_pool(self, pool: int) -> int:
        reserved = self.cu.CUmemPool_attribute.CU_MEMPOOL_ATTR_RESERVED_MEM_CURRENT
        with self.relaxed():
            return int(self._on(None, self.cu.cuMemPoolGetAttribute, pool, reserved))

    def can_peer(self, device: int, peer: int) -> bool:
        return bool(self._call(self.cu.cuDeviceCanAccessPeer, device, peer))

    def set_peer(self, device: int, peer: int, *, enabled: bool) -> None:
        if enabled:
            self._on(device, self.cu.cuCtxEnablePeerAccess, self._context(peer), 0)
        else:
            self._on(device, self.cu.cuCtxDisablePeerAccess, self._context(peer))
        self._peers ^= {(device, peer)}
        if self.devices[device].pools and self.devices[peer].pools:
            descriptors = self._descriptors([device], "rw" if enabled else "none")
            for pool in (self._pool(peer), *(p for p, at in self._pools.items() if at == peer)):
                self._call(self.cu.cuMemPoolSetAccess, pool, descriptors, 1)

    def memset(self, pointer: int, value: int, width: int, count: int, stream: Stream) -> None:
        function = getattr(self.cu, f"cuMemsetD{8 * width}Async")
        self._on(stream.device, function, pointer, value, count, stream.handle)

    def memset_2d(
        self, to: Pitched, value: int, width: int, count: int, rows: int, stream: Stream
    ) -> None:
        function = getattr(self.cu, f"cuMemsetD2D{8 * width}Async")
        self._on(stream.device, function, *to, value, count, rows, stream.handle)

    def copy_2d(self, to: Pitched, source: Pitched, size: int, rows: int, stream: Stream) -> None:
        if self._pooled and len(self._contexts) > 1:  # a row may need the peer copy
            super().copy_2d(to, source, size, rows, stream)
            return
        copy = self.cu.CUDA_MEMCPY2D()
        copy.srcMemoryType = copy.dstMemoryType = self.cu.CUmemorytype.CU_MEMORYTYPE_UNIFIED
        (copy.dstDevice, copy.dstPitch), (copy.srcDevice, copy.srcPitch) = to, source
        copy.WidthInBytes, copy.Height = size, rows
        self._on(stream.device, self.cu.cuMemcpy2DAsync, copy, stream.handle)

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

    # Streams, events and graphs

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

    def _query(self, device: int | None, function: Any, handle: int, until_done: bool) -> None:
        while True:
            try:
                self._on(device, function, handle)
                return
            except DriverError as error:
                if error.error != "CUDA_ERROR_NOT_READY":
                    raise
                if not until_done:
                    return

    def query_stream(self, stream: Stream, until_done: bool) -> None:
        self._query(stream.device, self.cu.cuStreamQuery, stream.handle, until_done)

    def query_event(self, event: int, until_done: bool) -> None:
        self._query(None, self.cu.cuEventQuery, event, until_done)

    def launch_host_function(self, address: int, stream: Stream) -> None:
        # Older cuda-bindings wrap the function for one call, so a graph's second launch crashes.
        found = self._call(self.cu.cuGetProcAddress, b"cuLaunchHostFunc", 10000, _LEGACY_STREAM)
        self.make_current(stream.device)
        if status := _LaunchHostFunc(found[0])(stream.handle, address, None):
            raise DriverError("cuLaunchHostFunc", self.cu.CUresult(status).name)

    def _mode(self, relaxed: bool) -> Any:
        name = "RELAXED" if relaxed else "GLOBAL"
        return getattr(self.cu.CUstreamCaptureMode, f"CU_STREAM_CAPTURE_MODE_{name}")

    def begin_capture(self, stream: Stream, relaxed: bool) -> None:
        self._on(stream.device, self.cu.cuStreamBeginCapture, stream.handle, self._mode(relaxed))

    def end_capture(self, stream: Stream) -> int:
        return int(self._on(stream.device, self.cu.cuStreamEndCapture, stream.handle))

    def instantiate(self, graph: int, device: int) -> int:
        instance = self._on(device, self.cu.cuGraphInstantiate, graph, 0)
        self.discard_graph(graph)
        return int(instance)

    def discard_graph(self, graph: int) -> None:
        self._on(None, self.cu.cuGraphDestroy, graph)

    def abandon_capture(self, stream: Stream) -> None:
        with suppress(DriverError), self.relaxed():
            self.discard_graph(self.end_capture(stream))

    def launch_graph(self, graph: int, stream: Stream) -> None:
        self._on(stream.device, self.cu.cuGraphLaunch, graph, stream.handle)

    def destroy_graph(self, graph: int) -> None:
        self._on(None, self.cu.cuGraphExecDestroy, graph)

    @contextmanager
    def relaxed(self) -> Iterator[None]:
        if not self.capturing:
            yield
            return
        before = self._call(self.cu.cuThreadExchangeStreamCaptureMode, self._mode(True))
        try:
            yield
        finally:
            self._call(self.cu.cuThreadExchangeStreamCaptureMode, before)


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
