"""Where CUDA and HIP are spelled differently. Elsewhere `gpuMalloc` stands for either's call."""

import re
from typing import Literal, NamedTuple


class Dialect(NamedTuple):
    name: str
    vendor: Literal["nvidia", "amd"]
    headers: tuple[str, ...]
    suffix: str
    compiler: tuple[str, ...]  # with flags that keep a formula's multiplies and adds apart
    # The next four are for the calls that CUDA has only in its driver API.
    driver_call: str
    address: str
    handle: str
    grants: tuple[str, str, str]  # none, read, and read and write
    host_alloc: str
    host_free: str

    def spelled(self, code: str) -> str:
        return re.sub(r"\bgpu(?=[A-Z])", self.name, code)


CUDA = Dialect(
    name="cuda",
    vendor="nvidia",
    headers=("cuda.h", "cuda_runtime.h"),
    suffix=".cu",
    compiler=("nvcc", "-std=c++17", "-arch=native", "-fmad=false", "-Xcompiler=-ffp-contract=off"),
    driver_call="DRIVER(cu{})",
    address="CUdeviceptr",
    handle="CUmemGenericAllocationHandle",
    grants=(
        "CU_MEM_ACCESS_FLAGS_PROT_NONE",
        "CU_MEM_ACCESS_FLAGS_PROT_READ",
        "CU_MEM_ACCESS_FLAGS_PROT_READWRITE",
    ),
    host_alloc="cudaHostAlloc(&{}, {}, cudaHostAllocPortable | cudaHostAllocMapped)",
    host_free="cudaFreeHost",
)
HIP = Dialect(
    name="hip",
    vendor="amd",
    headers=("hip/hip_runtime.h",),
    suffix=".hip",
    compiler=("hipcc", "-std=c++17", "-ffp-contract=off"),
    driver_call="hip{}",
    address="void*",
    handle="hipMemGenericAllocationHandle_t",
    grants=(
        "hipMemAccessFlagsProtNone",
        "hipMemAccessFlagsProtRead",
        "hipMemAccessFlagsProtReadWrite",
    ),
    host_alloc="hipHostMalloc(&{}, {}, hipHostMallocPortable | hipHostMallocMapped)",
    host_free="hipHostFree",
)
DIALECTS = {dialect.name: dialect for dialect in (CUDA, HIP)}
