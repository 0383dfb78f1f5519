"""CUDA's allocations, pools, peers, memsets and copies."""

from typing import Any

from workbench.backends.cuda.api import CudaApi
from workbench.backends.driver import CopyEngine, Pitched
from workbench.backends.host import Heap
from workbench.model.addresses import Location
from workbench.model.findings import Finding
from workbench.resources.base import Stream

_PORTABLE_AND_MAPPED = 3
_ATTACH_GLOBAL = 1


class CudaMemory(CudaApi):
    def __init__(self) -> None:
        super().__init__()
        self._heap = Heap()
        self._pooled: set[int] = set()  # devices that have allocated in stream order
        self._pools: dict[int, int] = {}  # the device of each that was created
        self._peers: set[tuple[int, int]] = set()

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
