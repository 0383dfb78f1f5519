"""Spelling a call of the runtime or the driver."""

from workbench.backends.cpp.listing import Listing
from workbench.backends.driver import Driver
from workbench.model.addresses import Location
from workbench.resources.base import Stream


class CppApi(Driver):
    def __init__(self, listing: Listing) -> None:
        self.out = listing
        self.busy: set[int] = set()  # devices with work that the host may not have waited for

    def queue(self, stream: Stream) -> str:
        """The expression for a stream that is about to get work."""
        self.busy.add(stream.device)
        return self.out.of(stream.handle)

    def _driver(self, name: str, *args: object, device: int | None = None) -> None:
        function = self.out.dialect.driver_call.format(name)
        self.out.check(f"{function}({', '.join(map(str, args))})", device)

    def _address(self, pointer: int) -> str:
        return self.out.of(pointer, self.out.dialect.address)

    def _make(self, kind: str, type_: str, call: str, device: int | None = None) -> int:
        """A new variable, which the call sets through its `{}`."""
        name = self.out.of(value := self.out.variable(kind))
        self.out.check(call.format(name), device, declares=f"{type_} {name}")
        return value

    def _place(self, location: Location) -> str:
        if location == "host":
            return "HOST"
        self.out.needs(location)
        return str(location)
