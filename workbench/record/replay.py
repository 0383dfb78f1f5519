"""The events of one process, as calls for the checker."""

from collections import Counter, defaultdict
from typing import NamedTuple

from workbench.model import calls
from workbench.model.clocks import HOST, Clock
from workbench.model.footprint import Footprint, Id, Mode
from workbench.model.sites import Stack
from workbench.model.work import Work
from workbench.record import events
from workbench.record.addresses import Addresses, Block, runs_in
from workbench.record.backlog import Backlog
from workbench.record.events import Damaged, Event
from workbench.record.graphs import NOWHERE, Graph
from workbench.record.sides import IN_GRAPH, Part, Side, StreamNames
from workbench.record.tally import Tally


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
        self._backlog = Backlog(self._state)
        self._played = 0
        self._places = {0: Place(None, "")}
        self._name = StreamNames()
        self._graphs: dict[int, Graph] = {}
        self._retained: Counter[int] = Counter()  # handles
        # While a graph is being launched: the events of each node, and of the one last named.
        self._launch: events.LaunchGraph | None = None
        self._nodes: dict[int | None, list[tuple[Event, int]]] = defaultdict(list)
        self._node: int | None = None
        self._allocate(self._addresses.elsewhere)

    def play(self, recorded: list[Event]) -> None:
        for at, event in enumerate(recorded, self._played):
            if isinstance(event, events.GraphEvent):
                self._graph(event)
            elif self._launch:
                self._nodes[self._node].append((event, at))
            else:
                self._play(event, None, at)
        self._played += len(recorded)

    def _play(self, event: Event, node: Place | None, at: int) -> None:
        """A node's events take the node's stream for their own."""
        if isinstance(event, events.Work):
            self._work(event, node or self._place(event.stream), at)
        elif isinstance(event, events.OrderEvent):
            self._order(event, node)
        elif isinstance(event, events.MemoryEvent):
            self._memory(event, node, at)
        elif isinstance(event, events.Unjudged):
            self.tally.unjudged[event.reason, event.stack] += 1

    def _place(self, stream: int) -> Place:
        if stream not in self._places:
            raise Damaged("it is damaged (it uses a stream that was never created)")
        return self._places[stream]

    def _work(self, event: events.Work, place: Place, at: int) -> None:
        self.tally.launches += event.kind == "kernel"
        clock, parts = self._advance(place), []
        for access in event.accesses:
            stack = access.stack or event.stack
            side = Side(stack, access.mode, event.kind, place.name, event.kernel, at)
            for block, groups in self._addresses.split(access.groups).items():
                parts.append(Part(side, block, groups, place.stream, clock))
        if not self._backlog.takes(parts):
            footprints = tuple(each for part in parts for each in part.footprints())
            self._commit(self._judged(Work(NOWHERE, place.stream, footprints, clock=clock)))

    def _advance(self, place: Place) -> Clock:
        queue = self._state.streams.get(place.stream)
        return self._state.clocks.advance(queue) if queue else HOST

    def _judged(self, work: Work) -> Work:
        for footprint in work.footprints:
            if not footprint.allocation.freed:
                self._backlog.hand_over(footprint.allocation, work.clock or HOST)
        self.tally.judge(work)
        return work

    def _change(
        self, mode: Mode, stack: int, place: Place, at: int, block: Block, run: tuple[int, int]
    ) -> Work:
        """Allocating, freeing and unmapping race as a write of all the bytes does."""
        side = Side(stack, mode.name.lower(), "", place.name, at=at)
        footprints = (Footprint(mode, block, (run,), side),)
        return self._judged(Work(NOWHERE, place.stream, footprints, clock=self._advance(place)))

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
                self._places[stream] = Place(stream, self._name(event))
                known = "blocking" if kind == "per-thread" else kind
                commit(calls.CreateStream(NOWHERE, stream, device, known))
            case events.DestroyStream(stream) if stream:
                self._places.pop(stream, None)
                self._state.clocks.destroy(stream)

    def _memory(self, event: events.MemoryEvent, node: Place | None, at: int) -> None:
        addresses, commit = self._addresses, self._commit
        match event:
            case events.Allocate(stack, _, address, size, stream):
                for old in addresses.alive_within(address, address + size):  # as a graph's, again
                    self._free(old, stack)
                self._allocate(made := addresses.allocate(event))
                if stream:
                    place = node or self._place(stream)
                    commit(self._change(Mode.ALLOCATE, stack, place, at, made, (0, size)))
            case events.Free(stack, address, stream) if block := addresses.at(address):
                place = node or self._place(stream)
                if not block.freed:
                    self._change(Mode.FREE, stack, place, at, block, (0, block.size))
                    self._free(block, stack)
            case events.ForgetFreed(address, size):
                addresses.forget_freed(address, address + size)
            case events.CreateHandle(handle):
                commit(calls.CreateHandle(NOWHERE, handle, 0))
            case events.RetainHandle(handle, address) if block := addresses.at(address):
                self._retained[handle] += handle in self._state.handles
                reserved, offset = self._state.allocations.get(block), address - block.start
                if mapping := reserved and reserved.mappings.throughout(offset, offset + 1):
                    self._state.handles[handle] = mapping.memory
            case events.ReleaseHandle(handle):
                if not self._retained[handle]:
                    self._state.handles.pop(handle, None)
                self._retained -= Counter([handle])
            case events.Map(stack, address, size, handle):
                for block, start, end in self._ranges(address, size):
                    commit(calls.Map(Stack(stack), block, start, end, handle))
            case events.Unmap(stack, address, size):
                for block, start, end in self._ranges(address, size):
                    self._change(Mode.UNMAP, stack, self._places[0], at, block, (start, end))
                    commit(calls.Unmap(Stack(stack), block, start, end))

    def _ranges(self, address: int, size: int) -> list[tuple[Block, int, int]]:
        parts = self._addresses.split([(address, size, 1, 0)])
        return [(block, *runs_in(block, groups)[0]) for block, groups in parts.items()]

    def _allocate(self, block: Block) -> None:
        mapped = block.kind == "mapped"
        self._commit(
            calls.Allocate(NOWHERE, block, "mapped" if mapped else "device", None, block.size)
        )

    def _free(self, block: Block, stack: int) -> None:
        self._commit(calls.Free(Stack(stack), block))
        self._addresses.free(block)
        self._backlog.forget(block)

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
                    for event, at in self._nodes.pop(step[0], ()):
                        self._play(event, Place(step[1], name), at)
        for strays in self._nodes.values():
            for event, at in strays:
                self._play(event, Place(place.stream, name), at)
