"""What a program asks of a GPU driver, as frozen values. `apply` is what each one changes.

A call is applied even if it is a mistake, so it ignores whatever is no longer alive.
"""

from typing import NamedTuple, Protocol

from workbench.model.addresses import (
    Allocation,
    Content,
    Grant,
    Location,
    Mapping,
    Memory,
    MemoryKind,
)
from workbench.model.clocks import HOST, Queue, StreamKind
from workbench.model.footprint import Footprint, Id
from workbench.model.history import Dependents
from workbench.model.sites import Site
from workbench.model.state import Event, Module, State


class Call(Protocol):
    @property
    def site(self) -> Site: ...
    def apply(self, state: State) -> None: ...


# Memory


class Allocate(NamedTuple):
    """Or reserve, if the kind is `mapped`. In stream order, work with an ALLOCATE follows it."""

    site: Site
    allocation: Id
    kind: MemoryKind
    device: int | None
    size: int
    address: int = 0  # if it is known
    granule: int = 1

    def apply(self, state: State) -> None:
        _, allocation, kind, device, size, address, granule = self
        state.allocations[allocation] = Allocation(kind, device, size, address, granule)
        if address:
            state.addresses.assign(address, address + size, allocation)


class Free(NamedTuple):
    site: Site
    allocation: Id
    stream: Id = None

    def apply(self, state: State) -> None:
        if freed := state.allocations.pop(self.allocation, None):
            if freed.address:
                state.addresses.assign(freed.address, freed.address + freed.size, None)
            state.ended.append((self.allocation, self.site))


class Slice(NamedTuple):
    """Take a part of a buffer of `length` bytes, which lies at `start` in its allocation."""

    site: Site
    buffer: Id
    start: int
    length: int
    offset: int
    size: int
    unit: int = 1

    def apply(self, state: State) -> None:
        """It changes nothing."""


class SetContent(NamedTuple):
    """Say what bytes hold, as a sub-allocator must of a block that it hands out again."""

    site: Site
    footprint: Footprint
    content: Content | None

    def apply(self, state: State) -> None:
        for memory, start, end, _ in state.resolve((self.footprint,))[0][2]:
            if memory:
                memory.content.assign(start, end, self.content)


class SetPeerAccess(NamedTuple):
    site: Site
    device: int
    peer: int
    enabled: bool

    def apply(self, state: State) -> None:
        if self.enabled:
            state.peers[self.device].setdefault(self.peer, Dependents())
        else:
            state.peers[self.device].pop(self.peer, None)


# Mapping


class CreateHandle(NamedTuple):
    site: Site
    handle: Id
    size: int
    granule: int = 1

    def apply(self, state: State) -> None:
        state.handles[self.handle] = Memory()


class ReleaseHandle(NamedTuple):
    site: Site
    handle: Id

    def apply(self, state: State) -> None:
        if state.handles.pop(self.handle, None):
            state.ended.append((self.handle, self.site))


class Map(NamedTuple):
    site: Site
    allocation: Id
    start: int
    end: int
    handle: Id

    def apply(self, state: State) -> None:
        site, allocation, start, end, handle = self
        if reserved := state.allocations.get(allocation):
            mapping = Mapping(site, start, end, handle, state.handles.get(handle) or Memory())
            reserved.mappings.assign(start, end, mapping)


class Unmap(NamedTuple):
    site: Site
    allocation: Id
    start: int
    end: int

    def apply(self, state: State) -> None:
        if reserved := state.allocations.get(self.allocation):
            reserved.mappings.assign(self.start, self.end, None)


class SetAccess(NamedTuple):
    site: Site
    allocation: Id
    start: int
    end: int
    locations: tuple[Location, ...]
    grant: Grant

    def apply(self, state: State) -> None:
        if reserved := state.allocations.get(self.allocation):
            for _, _, mapping in reserved.mappings.within(self.start, self.end):
                grants = mapping.grants | dict.fromkeys(self.locations, self.grant)
                mapping.grants = {at: grant for at, grant in grants.items() if grant != "none"}


# Streams and events


class CreateStream(NamedTuple):
    """A device's default stream is created too, as `legacy`."""

    site: Site
    stream: Id
    device: int = 0
    kind: StreamKind = "blocking"

    def apply(self, state: State) -> None:
        state.streams[self.stream] = Queue(self.device, self.kind)


class DestroyStream(NamedTuple):
    site: Site
    stream: Id

    def apply(self, state: State) -> None:
        if self.stream in state.streams:
            state.clocks.destroy(self.stream)
            state.ended.append((self.stream, self.site))


class SyncStream(NamedTuple):
    site: Site
    stream: Id

    def apply(self, state: State) -> None:
        if queue := state.streams.get(self.stream):
            state.clocks.sync_stream(queue)


class SyncDevice(NamedTuple):
    site: Site
    device: int

    def apply(self, state: State) -> None:
        state.clocks.sync_device(self.device)


class CreateEvent(NamedTuple):
    site: Site
    event: Id
    device: int = 0

    def apply(self, state: State) -> None:
        state.events[self.event] = Event(self.device)


class DestroyEvent(NamedTuple):
    site: Site
    event: Id

    def apply(self, state: State) -> None:
        if state.events.pop(self.event, None):
            state.ended.append((self.event, self.site))


class RecordEvent(NamedTuple):
    site: Site
    event: Id
    stream: Id

    def apply(self, state: State) -> None:
        if (event := state.events.get(self.event)) and (queue := state.streams.get(self.stream)):
            event.clock = state.clocks.advance(queue)


class WaitEvent(NamedTuple):
    site: Site
    stream: Id
    event: Id

    def apply(self, state: State) -> None:
        if (event := state.events.get(self.event)) and (queue := state.streams.get(self.stream)):
            state.clocks.advance(queue, event.clock or HOST)


class SyncEvent(NamedTuple):
    site: Site
    event: Id

    def apply(self, state: State) -> None:
        if (event := state.events.get(self.event)) and event.clock:
            event.clock.wait()


# Modules


class LoadModule(NamedTuple):
    site: Site
    module: Id
    device: int = 0
    most_shared: int = 48 << 10
    parameter_sizes: tuple[int, ...] | None = None

    def apply(self, state: State) -> None:
        state.modules[self.module] = Module(self, {})


class UnloadModule(NamedTuple):
    """The host first waits for its launches."""

    site: Site
    module: Id

    def apply(self, state: State) -> None:
        if module := state.modules.pop(self.module, None):
            for clock in module.launches.values():
                clock.wait()
            state.ended.append((self.module, self.site))


# Objects that the driver does not know: views, a pool's blocks, a library's handles


class Create(NamedTuple):
    site: Site
    subject: Id

    def apply(self, state: State) -> None:
        state.objects.add(self.subject)


class Use(NamedTuple):
    site: Site
    subject: Id

    def apply(self, state: State) -> None:
        """It changes nothing."""


class Release(NamedTuple):
    site: Site
    subject: Id

    def apply(self, state: State) -> None:
        if self.subject in state.objects:
            state.objects.remove(self.subject)
            state.ended.append((self.subject, self.site))
