"""Calling the CUDA driver in the right context."""

from collections.abc import Sequence
from typing import Any

from workbench.backends.driver import GRANTS, Driver, DriverError
from workbench.model.addresses import Grant, Location


class CudaApi(Driver):
    cu: Any

    def __init__(self) -> None:
        self._contexts: dict[int, Any] = {}
        self._current = 0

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
