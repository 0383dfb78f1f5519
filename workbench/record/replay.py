"""The events of one process, as calls for the checker."""

from collections import Counter, defaultdict
from collections.abc import Iterable
from typing import NamedTuple

from msgspec.structs import replace

from workbench.model import calls
from workbench.model.footprint import ATOMIC, COPY, READ, WRITE, Footprint, Id, Mode
from workbench.model.sites import Stack
from workbench.model.work import Work
from workbench.record import events
from workbench.record.addresses import Addresses, Block
from workbench.record.events import Damaged, Event
from workbench.record.graphs import NOWHERE, Graph
from workbench.record.tally import IN_GRAPH, IN_PLACE, Side, Tally

_MODES = {
    "read": READ, "may read": READ, "atomic load": READ, "constant": READ,
    "write": WRITE, "may write": WRITE, "atomic store": WRITE,
    "atomic": ATOMIC, "system atomic": ATOMIC,
}  # fmt: skip


class Place(NamedTuple):
    """A stream of the checker's, and what the user would call it."""

    stream: Id
    name: str


class Replay:
    def __init__(self) -> None:
        self.tally = Tally()
        self._commit = self.tally.checker.commit
        self._state = self.tally.checker.state
        self._addresses = Addresses()
        self._places = {0: Place(None, "")}
        self._created: Counter[str] = Counter()  # streams
        self._graphs: dict[int, Graph] = {}
        self._retained: Counter[int] = Counter()  # handles
        # While a graph is being launched: the events of each node, and of the one last named.
        self._launch: events.LaunchGraph | None = None
        self._nodes: dict[int | None, list[Event]] = defaultdict(list)
        self._node: int | None = None
        self._allocate(self._addresses.elsewhere)

    def play(self, recorded: Iterable[Event]) -> None:
        for event in recorded:
            if isinstance(event, events.GraphEvent):
                self._graph(event)
            elif self._launch:
                self._nodes[self._node].append(event)
            else:
                self._play(event, None)

    def _play(self, event: Event, node: Place | None) -> None:
        """A node's events take the node's stream for their own."""
        if isinstance(event, events.Work):
            self._work(event, node or self._place(event.stream))
        elif isinstance(event, events.OrderEvent):
            self._order(event, node)
        elif isinstance(event, events.MemoryEvent):
            self._memory(event, node)
        elif isinstance(event, events.Unjudged):
            self.tally.unjudged[event.reason, event.stack] += 1

    def _place(self, stream: int) -> Place:
        if stream not in self._places:
            raise Damaged("it is damaged (it uses a stream that was never created)")
        return self._places[stream]

    def _work(self, event: events.Work, place: Place) -> None:
        self.tally.launches += event.kind == "kernel"
        footprints = []
        for access in event.accesses:
            side = Side(
                access.stack or event.stack, access.mode, event.kind, place.name, event.kernel
            )
            mode = COPY if (event.kind, access.mode) == ("copy", "read") else _MODES[access.mode]
            for block, runs in self._addresses.split(access.groups):
                footprints.append(Footprint(mode, block, runs, side))
                if access.mode == "may read":  # as an atomic, it hides no earlier write
                    footprints.append(Footprint(ATOMIC, block, runs, replace(side, mode=IN_PLACE)))
        work = Work(Stack(event.stack), place.stream, tuple(footprints))
        self.tally.judge(work)
        self._commit(work)

    def _order(self, event: events.OrderEvent, node: Place | None) -> None:
        commit = self._commit
        match event:
            case events.RecordEvent(handle, stream):
                commit(calls.CreateEvent(NOWHERE, handle))
                commit(calls.RecordEvent(NOWHERE, handle, node.stream if node else stream))
            case events.WaitEvent(stream, handle):
                commit(calls.WaitEvent(NOWHERE, node.stream if node else stream, handle))
            case events.SyncStream(stream):
                commit(calls.SyncStream(NOWHERE, stream))
            case events.SyncEvent(handle):
                commit(calls.SyncEvent(NOWHERE, handle))
            case events.SyncDevice(device):
                commit(calls.SyncDevice(NOWHERE, device))
            case events.DestroyEvent(handle):
                self._state.events.pop(handle, None)
            case events.CreateStream(stream, device, kind):
                noun = "per-thread stream" if kind == "per-thread" else "stream"
                self._created[noun] += kind != "legacy"
                name = "the default stream" if kind == "legacy" else f"{noun} {self._created[noun]}"
                self._places[stream] = Place(stream, name)
                known = "blocking" if kind == "per-thread" else kind
                commit(calls.CreateStream(NOWHERE, stream, device, known))
            case events.DestroyStream(stream) if stream:
                self._places.pop(stream, None)
                self._state.clocks.destroy(stream)

    def _memory(self, event: events.MemoryEvent, node: Place | None) -> None:
        addresses, commit = self._addresses, self._commit
        match event:
            case events.Allocate(stack, _, address, size, stream):
                for old in addresses.alive_within(address, address + size):  # as a graph's, again
                    self._free(old, stack)
                self._allocate(made := addresses.allocate(event))
                if stream:
                    place = node or self._place(stream)
                    commit(_change(Mode.ALLOCATE, stack, place, made, 0, size))
            case events.Free(stack, address, stream) if block := addresses.at(address):
                place = node or self._place(stream)
                if not block.freed:
                    self.tally.judge(_change(Mode.FREE, stack, place, block, 0, block.size))
                    commit(Work(NOWHERE, place.stream))
                    self._free(block, stack)
            case events.ForgetFreed(address, size):
                addresses.forget_freed(address, address + size)
            case events.CreateHandle(handle):
                commit(calls.CreateHandle(NOWHERE, handle, 0))
            case events.RetainHandle(handle, address) if block := addresses.at(address):
                self._retained[handle] += handle in self._state.handles
                reserved, at = self._state.allocations.get(block), address - block.start
                if mapping := reserved and reserved.mappings.throughout(at, at + 1):
                    self._state.handles[handle] = mapping.memory
            case events.ReleaseHandle(handle):
                if not self._retained[handle]:
                    self._state.handles.pop(handle, None)
                self._retained -= Counter([handle])
            case events.Map(stack, address, size, handle):
                for block, ((start, end), *_) in addresses.split([(address, size, 1, 0)]):
                    commit(calls.Map(Stack(stack), block, start, end, handle))
            case events.Unmap(stack, address, size):
                for block, ((start, end), *_) in addresses.split([(address, size, 1, 0)]):
                    self.tally.judge(_change(Mode.UNMAP, stack, self._places[0], block, start, end))
                    commit(calls.Unmap(Stack(stack), block, start, end))

    def _allocate(self, block: Block) -> None:
        mapped = block.kind == "mapped"
        self._commit(
            calls.Allocate(NOWHERE, block, "mapped" if mapped else "device", None, block.size)
        )

    def _free(self, block: Block, stack: int) -> None:
        self._commit(calls.Free(Stack(stack), block))
        self._addresses.free(block)

    def _graph(self, event: events.GraphEvent) -> None:
        match event:
            case events.CreateGraph(number, after):
                self._graphs[number] = Graph(after)
            case events.DestroyGraph(number) if graph := self._graphs.pop(number, None):
                for call in graph.destroy():
                    self._commit(call)
            case events.LaunchGraph():
                self._launch, self._node = event, None
            case events.Node(index):
                self._node = index
            case events.StrayNode():
                self._node = None
            case events.EndGraph() if self._launch:
                self._run(self._launch)
                self._launch = None
                self._nodes.clear()

    def _run(self, launch: events.LaunchGraph) -> None:
        place = self._place(launch.stream)
        name = IN_GRAPH + place.name
        if (graph := self._graphs.get(launch.graph)) and (
            queue := self._state.streams.get(place.stream)
        ):
            for step in graph.launch(launch.stream, queue.device):
                if isinstance(step, calls.Call):
                    self._commit(step)
                else:
                    for event in self._nodes.pop(step[0], ()):
                        self._play(event, Place(step[1], name))
        for strays in self._nodes.values():
            for event in strays:
                self._play(event, Place(place.stream, name))


def _change(mode: Mode, stack: int, place: Place, block: Block, start: int, end: int) -> Work:
    """Allocating, freeing and unmapping race as a write of all the bytes does."""
    side = Side(stack, mode.name.lower(), "", place.name)
    return Work(Stack(stack), place.stream, (Footprint(mode, block, ((start, end),), side),))
