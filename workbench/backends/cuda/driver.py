"""NVIDIA GPUs, through the driver API of cuda-bindings."""

from collections.abc import Sequence
from typing import Any
from uuid import UUID

from workbench.backends.cuda import nvrtc
from workbench.backends.cuda.memory import CudaMemory
from workbench.backends.cuda.streams import CudaStreams
from workbench.backends.cuda.transfers import CudaTransfers
from workbench.backends.driver import (
    GRANTS,
    DeviceInfo,
    DriverError,
    KernelArguments,
    Launch,
    Module,
    Program,
    Unavailable,
)
from workbench.backends.gpu_compute import GpuCompute
from workbench.model.addresses import Grant, Location
from workbench.model.findings import Finding
from workbench.resources.base import Stream

_INSTALL = "install gpu-workbench with its cuda extra (cuda12 for a driver older than 580)"


class Cuda(CudaMemory, CudaStreams):
    name = "cuda"
    vendor = "nvidia"

    def __init__(self) -> None:
        super().__init__()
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
