"""The statements that only a HIP program has: the ways around ROCm's faults, and HSA's fill."""

from workbench.backends.cpp.driver import CppDriver
from workbench.backends.hip.workarounds import Workarounds
from workbench.checker.addresses import Grant, Location


class CppHip(Workarounds, CppDriver):
    def _reserve_anywhere(self, size: int) -> int:
        return CppDriver.reserve(self, size, 0)

    def _round_up(self, pointer: int, align: int) -> int:
        aligned = self.out.variable("aligned")
        self.out.call(f"char* {self.out.of(aligned)} = round_up({self.out.of(pointer)}, {align})")
        return aligned

    def _free_addresses(self, start: int, size: int) -> None:
        CppDriver.unreserve(self, start, size)

    def _grant(
        self, pointer: int, size: int, location: Location, grant: Grant, through_hsa_on: int | None
    ) -> None:
        args = f"{self.out.of(pointer)}, {size}, {self._place(location)}, {self._flags(grant)}"
        if through_hsa_on is None:
            self.out.check(f"set_access({args})")
        else:
            self._link_hsa()
            self.out.call(f"set_access_or_ask_hsa({args}, /* on ROCm */ {through_hsa_on})")
        self._grants.setdefault(pointer, {})[location] = grant

    def _register(self, pointer: int, size: int) -> None:
        CppDriver.register_host(self, pointer, size)

    def _require_same_address(self, pointer: int, need: str) -> None:
        name = self.out.of(pointer)
        self.out.call(f'require(device_address({name}) == {name}, "{need}")')

    def _link_hsa(self) -> None:
        self.out.headers["hsa/hsa_ext_amd.h"] = self.out.flags["-lhsa-runtime64"] = None

    def dma_fill(self, device: int, pointer: int, value: int, words: int) -> None:
        out, target = self.out, self.out.of(pointer)
        self._link_hsa()
        if out.kind(pointer) != "host":
            out.call(f"CHECK_HSA(hsa_amd_memory_fill({target}, {value:#010x}, {words}))", device)
            return
        seen = out.of(out.variable("locked"))
        lock = f"hsa_amd_memory_lock({target}, {4 * words}, nullptr, 0, &{seen})"
        out.call(f"void* {seen}; CHECK_HSA({lock})", device)
        out.call(f"CHECK_HSA(hsa_amd_memory_fill({seen}, {value:#010x}, {words}))")
        out.call(f"CHECK_HSA(hsa_amd_memory_unlock({target}))")
