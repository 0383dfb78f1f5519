"""Calling HIP on the right device."""

from typing import Any

from workbench.backends.driver import GRANTS, Driver
from workbench.backends.hip.runtime import Runtime
from workbench.model.addresses import Grant, Location


class HipApi(Driver):
    def __init__(self) -> None:
        self._runtime = runtime = Runtime()
        self.hip, self._call = runtime.api, runtime.call
        self.versions, self.devices = runtime.versions, runtime.devices
        self._touched: set[int] = set()

    def _on(self, device: int, name: str, *args: Any) -> Any:
        # Set every time: CuPy and the libraries under test change it too.
        self.make_current(device)
        return self._call(name, *args)

    def make_current(self, device: int) -> None:
        self._touched.add(device)
        self._call("hipSetDevice", device)

    def _descriptor(self, location: Location, grant: Grant) -> Any:
        descriptors = self.hip.hipMemAccessDesc.allocate(1)
        self._runtime.place(descriptors.get_location(0), location)
        descriptors.set_flags(0, self.hip.hipMemAccessFlags(GRANTS[grant]))
        return descriptors
