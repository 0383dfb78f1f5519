"""What a program asks of a GPU driver, as frozen values. `apply` is what each one changes.

A call is applied even if it is a mistake, so it ignores whatever is no longer alive.
"""

from collections import defaultdict

from msgspec import Struct

from workbench.checker.addresses import (
    Allocation,
    Content,
    Grant,
    Location,
    Mapping,
    Memory,
    MemoryKind,
)
from workbench.checker.capture import Capture
from workbench.checker.clocks import HOST, Queue, StreamKind
from workbench.checker.flags import FlagUse
from workbench.checker.footprint import Footprint, Id, scattered
from workbench.checker.history import Dependents, History
from workbench.checker.sites import Site
from workbench.checker.state import Event, Module, State


class Call(Struct, frozen=True):
    site: Site

    def apply(self, state: State) -> None:
        """Some calls change nothing."""


# Memory


class Allocate(Call, frozen=True):
    """Or reserve, if the kind is `mapped`. In stream order, work with an ALLOCATE follows it."""

    allocation: Id
    kind: MemoryKind
    device: int | None
    size: int
    address: int = 0  # if it is known
    granule: int = 1
    stream: Id = None  # if that is being captured, the graph owns the allocation

    def apply(self, state: State) -> None:
        memory = None if self.kind == "mapped" else Memory()
        made = Allocation(self.kind, self.device, self.size, self.address, self.granule, memory)
        state.allocations[self.allocation] = made
        if capture := state.captures.get(self.stream):
            made.memory, made.address, made.of_graph = None, 0, True
            capture.allocations[self.allocation] = made, Memory()
        elif self.address:
            state.addresses.assign(self.address, self.address + self.size, self.allocation)


class Free(Call, frozen=True):
    allocation: Id
    stream: Id = None

    def apply(self, state: State) -> None:
        if freed := state.allocations.pop(self.allocation, None):
            # Its labels may lead back to it, and collecting cycles is slow.
            if freed.memory and not freed.of_graph:
                freed.memory.history = History()
            if freed.address:
                state.addresses.assign(freed.address, freed.address + freed.size, None)
            state.ended.append((self.allocation, self.site))


class Slice(Call, frozen=True):
    """Take a part of a buffer of `length` bytes, which lies at `start` in its allocation."""

    buffer: Id
    start: int
    length: int
    offset: int
    size: int
    unit: int = 1


class SetContent(Call, frozen=True):
    """Say what bytes hold, as a sub-allocator must of a block that it hands out again."""

    footprint: Footprint
    content: Content | None

    def apply(self, state: State) -> None:
        for memory, start, end, _ in state.resolve((self.footprint,))[0][2]:
            if memory:
                memory.content.assign(start, end, self.content)


class UseFlag(Call, frozen=True):
    """Work that is being queued loads or stores bytes through which it could be ordered."""

    allocation: Id
    use: FlagUse

    def apply(self, state: State) -> None:
        allocation, runs = state.allocations.get(self.allocation), defaultdict(list)
        for memory, start, end, _ in allocation.pieces(self.use.runs) if allocation else ():
            if memory:
                runs[memory].append((start, end))
        for memory, own in runs.items():
            state.flags.use(memory, self.use._replace(runs=scattered(own)))


class Register(Call, frozen=True):
    """Pin pageable memory, or undo that."""

    allocation: Id
    pinned: bool

    def apply(self, state: State) -> None:
        if allocation := state.allocations.get(self.allocation):
            allocation.kind = "pinned" if self.pinned else "pageable"


class Prefetch(Call, frozen=True):
    """Work with no footprints follows it."""

    stream: Id


class SetPeerAccess(Call, frozen=True):
    device: int
    peer: int
    enabled: bool

    def apply(self, state: State) -> None:
        if self.enabled:
            state.peers[self.device].setdefault(self.peer, Dependents())
        else:
            state.peers[self.device].pop(self.peer, None)


# Mapping


class CreateHandle(Call, frozen=True):
    handle: Id
    size: int
    granule: int = 1

    def apply(self, state: State) -> None:
        state.handles[self.handle] = Memory()


class ReleaseHandle(Call, frozen=True):
    handle: Id

    def apply(self, state: State) -> None:
        if state.handles.pop(self.handle, None):
            state.ended.append((self.handle, self.site))


class Map(Call, frozen=True):
    allocation: Id
    start: int
    end: int
    handle: Id

    def apply(self, state: State) -> None:
        if reserved := state.allocations.get(self.allocation):
            memory = state.handles.get(self.handle) or Memory()
            mapping = Mapping(self.site, self.start, self.end, self.handle, memory)
            reserved.mappings.assign(self.start, self.end, mapping)


class Unmap(Call, frozen=True):
    allocation: Id
    start: int
    end: int

    def apply(self, state: State) -> None:
        if reserved := state.allocations.get(self.allocation):
            reserved.mappings.assign(self.start, self.end, None)


class SetAccess(Call, frozen=True):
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


class CreateStream(Call, frozen=True):
    """A device's default stream is created too, as `legacy`."""

    stream: Id
    device: int = 0
    kind: StreamKind = "blocking"

    def apply(self, state: State) -> None:
        state.streams[self.stream] = Queue(self.device, self.kind)


class DestroyStream(Call, frozen=True):
    stream: Id

    def apply(self, state: State) -> None:
        if self.stream in state.streams:
            state.clocks.destroy(self.stream)
            state.captures.pop(self.stream, None)
            state.ended.append((self.stream, self.site))


class SyncStream(Call, frozen=True):
    stream: Id

    def apply(self, state: State) -> None:
        if queue := state.streams.get(self.stream):
            state.clocks.sync_stream(queue)


class QueryStream(Call, frozen=True):
    """It orders nothing, since the answer may be no. Asking until it is yes is a SyncStream."""

    stream: Id


class SyncDevice(Call, frozen=True):
    device: int

    def apply(self, state: State) -> None:
        state.clocks.sync_device(self.device)


class CreateEvent(Call, frozen=True):
    event: Id
    device: int = 0

    def apply(self, state: State) -> None:
        state.events[self.event] = Event(self.device)


class DestroyEvent(Call, frozen=True):
    event: Id

    def apply(self, state: State) -> None:
        if state.events.pop(self.event, None):
            state.ended.append((self.event, self.site))


class RecordEvent(Call, frozen=True):
    event: Id
    stream: Id

    def apply(self, state: State) -> None:
        if (event := state.events.get(self.event)) and (queue := state.streams.get(self.stream)):
            event.capture = capture = state.captures.get(self.stream)
            event.clock = capture.advance(self.stream) if capture else state.clocks.advance(queue)


class WaitEvent(Call, frozen=True):
    stream: Id
    event: Id
    if_recorded: bool = False  # the caller knows that it may not be

    def apply(self, state: State) -> None:
        event, queue = state.events.get(self.event), state.streams.get(self.stream)
        if not event or not queue or (self.if_recorded and not event.clock):
            return
        if not (capture := event.capture):
            if self.stream not in state.captures:
                state.clocks.advance(queue, event.clock or HOST)
        elif capture.open and state.captures.setdefault(self.stream, capture) is capture:
            if self.stream not in capture.joined:
                capture.join(self.site, self.stream)
            capture.advance(self.stream, event.clock or HOST)


class SyncEvent(Call, frozen=True):
    event: Id

    def apply(self, state: State) -> None:
        if (event := state.events.get(self.event)) and event.clock and not event.capture:
            event.clock.wait()


class QueryEvent(Call, frozen=True):
    event: Id


# Graphs. Their launch is in replay.py


class BeginCapture(Call, frozen=True):
    graph: Id
    stream: Id
    relaxed: bool = False

    def apply(self, state: State) -> None:
        if self.stream in state.streams and self.stream not in state.captures:
            capture = Capture(self.site, self.graph, self.stream, relaxed=self.relaxed)
            capture.join(self.site, self.stream)
            state.captures[self.stream] = capture


class EndCapture(Call, frozen=True):
    stream: Id

    def apply(self, state: State) -> None:
        if capture := state.captures.get(self.stream):
            for stream in capture.joined:
                state.captures.pop(stream, None)
            for allocation in capture.freed.intersection(capture.allocations):
                Free(self.site, allocation).apply(state)
            capture.open, state.graphs[capture.graph] = False, capture


class DestroyGraph(Call, frozen=True):
    graph: Id

    def apply(self, state: State) -> None:
        if capture := state.graphs.pop(self.graph, None):
            state.ended.append((self.graph, self.site))
            for key, (allocation, _) in capture.allocations.items():
                if not allocation.memory:
                    Free(self.site, key).apply(state)


class Unsafe(Call, frozen=True):
    """One of the calls that CUDA refuses during a capture in global mode, such as cuMemAlloc."""

    label: str = ""  # the caller's, for wording a hazard
    stream: Id = None  # if it is in stream order
    waits: bool = False  # for whole devices, which no mode allows


# Modules


class LoadModule(Call, frozen=True):
    module: Id
    device: int = 0
    most_shared: int = 48 << 10
    parameter_sizes: tuple[int, ...] | None = None

    def apply(self, state: State) -> None:
        state.modules[self.module] = Module(self, {})


class UnloadModule(Call, frozen=True):
    """The host first waits for its launches."""

    module: Id

    def apply(self, state: State) -> None:
        if module := state.modules.pop(self.module, None):
            for clock in module.launches.values():
                clock.wait()
            state.ended.append((self.module, self.site))


# Objects that the driver does not know: views, a pool's blocks, a library's handles


class Create(Call, frozen=True):
    subject: Id

    def apply(self, state: State) -> None:
        state.objects.add(self.subject)


class Use(Call, frozen=True):
    subject: Id


class Release(Call, frozen=True):
    subject: Id

    def apply(self, state: State) -> None:
        if self.subject in state.objects:
            state.objects.remove(self.subject)
            state.ended.append((self.subject, self.site))
