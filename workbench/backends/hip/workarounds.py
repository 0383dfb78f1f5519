"""Ways around faults of ROCm. The HIP back end and exported HIP programs both take them from here.

This decides which calls to make. A subclass makes each of them, or writes it down as C++.
"""

from abc import abstractmethod
from collections.abc import Sequence
from functools import cached_property

from workbench.backends.driver import Driver
from workbench.checker.addresses import Grant, Location

# ROCm 7.0 to 7.2 compare a grant's size with the range's first mappings, not with the one granted.
_REFUSES_GRANTS = 7


class Workarounds(Driver):
    _mapped: dict[int, int]  # the size of the mapping at each address, which a subclass keeps

    @cached_property
    def _reservations(self) -> dict[int, tuple[int, int]]:
        """For each address that `reserve` gave, the start and the size that HIP knows."""
        return {}

    def reserve(self, size: int, align: int) -> int:
        # Not every release honours an alignment, so this reserves enough to align within.
        spare = align if align > self.devices[0].granule else 0
        start = self._reserve_anywhere(size + spare)
        pointer = self._round_up(start, align) if spare else start
        self._reservations[pointer] = start, size + spare
        return pointer

    def unreserve(self, pointer: int, size: int) -> None:
        self._free_addresses(*self._reservations.pop(pointer))

    def set_access(
        self, pointer: int, size: int, locations: Sequence[Location], grant: Grant
    ) -> None:
        # Any other range is a mistake made on purpose, and HIP's own answer is wanted.
        release = _REFUSES_GRANTS if self._mapped.get(pointer) == size else None
        for location in locations:  # given several, ROCm 6.1 reads past the first of them
            self._grant(pointer, size, location, grant, through_hsa_on=release)

    def register_host(self, pointer: int, size: int) -> None:
        # Kernels and copies are given the host's address, which a GPU need not share.
        self._register(pointer, size)
        self._require_same_address(pointer, "a GPU that sees registered memory at the same address")

    @abstractmethod
    def _reserve_anywhere(self, size: int) -> int: ...
    @abstractmethod
    def _round_up(self, pointer: int, align: int) -> int: ...
    @abstractmethod
    def _free_addresses(self, start: int, size: int) -> None: ...
    @abstractmethod
    def _register(self, pointer: int, size: int) -> None: ...

    @abstractmethod
    def _grant(
        self, pointer: int, size: int, location: Location, grant: Grant, through_hsa_on: int | None
    ) -> None:
        """Ask HIP. If that major release of HIP refuses, ask HSA."""

    @abstractmethod
    def _require_same_address(self, pointer: int, need: str) -> None:
        """Give up unless the device address of this registered memory is the host's."""
