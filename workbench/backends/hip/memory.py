"""HIP's allocations, pools and peers."""

import ctypes
from typing import Any

from workbench.backends.hip.api import HipApi
from workbench.backends.hip.workarounds import Workarounds
from workbench.backends.host import Heap
from workbench.model.addresses import Location
from workbench.model.findings import Finding
from workbench.resources.base import Stream


class HipMemory(HipApi, Workarounds):
    def __init__(self) -> None:
        super().__init__()
        self._heap = Heap()
        self._pooled: set[int] = set()  # devices that have allocated in stream order
        self._graphed: set[int] = set()  # and those that have in a graph
        self._pools: dict[int, int] = {}  # the device of each that was created
        self._peers: set[tuple[int, int]] = set()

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
