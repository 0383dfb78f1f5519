"""What takes HSA, the layer under HIP: a fill, a copy on a chosen engine, and some grants."""

import ctypes
import re
from collections.abc import Iterator
from contextlib import contextmanager
from ctypes import POINTER, byref, c_bool, c_char_p, c_int, c_int64, c_size_t, c_uint32, c_uint64
from ctypes import c_void_p as c_pointer
from typing import Any

from workbench.backends.driver import DriverError, Unavailable

LIBRARY = "libhsa-runtime64.so.1"

# Agents and signals are structs of one 64-bit handle, which are passed like the handle alone.
_Agent = _Signal = c_uint64
_Visitor = ctypes.CFUNCTYPE(c_int, _Agent, c_pointer)


class _Access(ctypes.Structure):
    _fields_ = (("permissions", c_int), ("agent", _Agent))


SIGNATURES: dict[str, list[Any]] = {
    "hsa_init": [],
    "hsa_status_string": [c_int, POINTER(c_char_p)],
    "hsa_iterate_agents": [_Visitor, c_pointer],
    "hsa_agent_get_info": [_Agent, c_int, c_pointer],
    "hsa_signal_create": [c_int64, c_uint32, c_pointer, POINTER(_Signal)],
    "hsa_signal_destroy": [_Signal],
    "hsa_signal_wait_scacquire": [_Signal, c_int, c_int64, c_uint64, c_int],
    "hsa_amd_memory_lock": [c_pointer, c_size_t, c_pointer, c_int, POINTER(c_pointer)],
    "hsa_amd_memory_unlock": [c_pointer],
    "hsa_amd_memory_fill": [c_pointer, c_uint32, c_size_t],
    "hsa_amd_vmem_set_access": [c_pointer, c_size_t, POINTER(_Access), c_size_t],
    "hsa_amd_memory_copy_engine_status": [_Agent, _Agent, POINTER(c_uint32)],
    "hsa_amd_memory_async_copy_on_engine": [
        c_pointer, _Agent, c_pointer, _Agent, c_size_t, c_uint32, c_pointer, _Signal, c_int, c_bool
    ],
}  # fmt: skip

HSA_AGENT_INFO_DEVICE = 17
HSA_AMD_AGENT_INFO_BDFID = 0xA006
HSA_AMD_AGENT_INFO_DOMAIN = 0xA00F
HSA_AMD_AGENT_INFO_NUM_SDMA_ENG = 0xA10A
HSA_AMD_AGENT_INFO_NUM_SDMA_XGMI_ENG = 0xA10B
HSA_DEVICE_TYPE_CPU = 0
HSA_DEVICE_TYPE_GPU = 1
HSA_SIGNAL_CONDITION_LT = 2
HSA_WAIT_STATE_ACTIVE = 1


class Hsa:
    """Open it after HIP, so that the name finds the copy of the library that HIP has loaded."""

    def __init__(self) -> None:
        try:
            self._library = ctypes.CDLL(LIBRARY)
            for name, parameters in SIGNATURES.items():
                getattr(self._library, name).argtypes = parameters
            self._library.hsa_signal_wait_scacquire.restype = c_int64
            self._call("hsa_init")
        except (OSError, AttributeError, DriverError) as error:
            raise Unavailable(f"{LIBRARY} is not usable ({error}): reinstall ROCm") from None
        agents: list[int] = []

        def visit(agent: int, _: object) -> int:
            agents.append(agent)
            return 0

        self._call("hsa_iterate_agents", _Visitor(visit), None)
        kinds = {agent: self._info(agent, HSA_AGENT_INFO_DEVICE) for agent in agents}
        self.cpu = next(agent for agent in agents if kinds[agent] == HSA_DEVICE_TYPE_CPU)
        self._gpus = [agent for agent in agents if kinds[agent] == HSA_DEVICE_TYPE_GPU]

    def _call(self, name: str, *args: Any) -> None:
        if status := getattr(self._library, name)(*args):
            text = c_char_p()
            self._library.hsa_status_string(status, byref(text))
            raise DriverError(name, (text.value or b"").decode().split(":")[0] or hex(status))

    def _info(self, agent: int, attribute: int) -> int:
        value = c_uint32()
        self._call("hsa_agent_get_info", agent, attribute, byref(value))
        return value.value

    def gpu_at(self, bus_id: str) -> int | None:
        """The agent at a PCI address. HIP can hide and reorder devices, so numbers do not match."""
        domain, bus, device, function = (int(part, 16) for part in re.split("[:.]", bus_id))
        wanted = [domain, bus << 8 | device << 3 | function]
        keys = (HSA_AMD_AGENT_INFO_DOMAIN, HSA_AMD_AGENT_INFO_BDFID)
        return next(
            (gpu for gpu in self._gpus if [self._info(gpu, k) for k in keys] == wanted), None
        )

    def engines(self, gpu: int) -> int:
        keys = (HSA_AMD_AGENT_INFO_NUM_SDMA_ENG, HSA_AMD_AGENT_INFO_NUM_SDMA_XGMI_ENG)
        return sum(self._info(gpu, key) for key in keys)

    def idle_engines(self, to_agent: int, source_agent: int) -> list[int]:
        """Of those that can copy between two agents. Some serve only the host, or only peers."""
        mask = c_uint32()  # left at 0 by an error, which is how HSA says that there are none
        self._library.hsa_amd_memory_copy_engine_status(to_agent, source_agent, byref(mask))
        return [engine for engine in range(32) if mask.value >> engine & 1]

    def set_access(self, pointer: int, size: int, agent: int, permissions: int) -> None:
        self._call("hsa_amd_vmem_set_access", pointer, size, byref(_Access(permissions, agent)), 1)

    @contextmanager
    def locked(self, pointer: int, size: int) -> Iterator[int]:
        """Pin pageable memory for a while, and give the address at which GPUs see it."""
        seen = c_pointer()
        self._call("hsa_amd_memory_lock", pointer, size, None, 0, byref(seen))
        try:
            yield seen.value or 0
        finally:
            self._call("hsa_amd_memory_unlock", pointer)

    def fill(self, pointer: int, value: int, words: int) -> None:
        self._call("hsa_amd_memory_fill", pointer, value, words)

    def copy(
        self, to: int, to_agent: int, source: int, source_agent: int, size: int, engine: int
    ) -> None:
        """The engine is the source agent's if that is a GPU, else the other's. Done on return."""
        name, done = "hsa_amd_memory_async_copy_on_engine", _Signal()
        self._call("hsa_signal_create", 1, 0, None, byref(done))
        try:
            # Unless the last argument forces it, a copy within one GPU runs as a kernel.
            ends = (to, to_agent, source, source_agent)
            self._call(name, *ends, size, 0, None, done, 1 << engine, True)
            wait, left = self._library.hsa_signal_wait_scacquire, 1
            while left > 0:  # a wait may end early
                left = wait(done, HSA_SIGNAL_CONDITION_LT, 1, (1 << 64) - 1, HSA_WAIT_STATE_ACTIVE)
            if left:
                raise DriverError(name, f"a fault in copy engine {engine}")
        finally:
            self._call("hsa_signal_destroy", done)
