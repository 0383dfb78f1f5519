"""The events of one process, as calls for the checker."""

from collections import Counter, defaultdict
from weakref import WeakSet

from msgspec.structs import replace

from workbench.checker import calls
from workbench.checker.addresses import Memory
from workbench.checker.clocks import HOST, Clock, Lane
from workbench.checker.flags import Coherence
from workbench.checker.footprint import Footprint, Mode
from workbench.checker.sites import Stack
from workbench.checker.work import Work
from workbench.record.backlog import Backlog
from workbench.record.faults import Faults
from workbench.record.order import Order, Place
from workbench.record.sides import ATOMICS, IN_GRAPH, Part, Side
from workbench.record.tally import Tally
from workbench.trace import events
from workbench.trace.addresses import Addresses, Block, runs_in
from workbench.trace.events import Event
from workbench.trace.graphs import NOWHERE, Graph, Record, Wait

_GUESSED = ("constant", "may write")  # from a kernel's module and arguments, even if it never runs


class Replay:
    def __init__(self) -> None:
        self.tally = Tally()
        self._commit = self.tally.checker.commit
        self._state = self.tally.checker.state
        self._order = Order(self.tally.checker)
        self._addresses = Addresses()
        self._backlog = Backlog(self._state)
        self._faults = Faults(self.tally, self._addresses)
        self._played = 0
        self._graphs: dict[int, Graph] = {}
        self._retained: Counter[int] = Counter()  # handles
        self._public: WeakSet[Memory] = WeakSet()  # what the program has mapped, and not NCCL
        self._watched: dict[Lane, Clock] = {}  # the latest store to a flag in the host's memory
        self._unknown_stores: dict[Lane, tuple[int, int]] = {}  # the latest's tick and stack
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
            self._work(event, node or self._order.place(event.stream), at)
        elif isinstance(event, events.OrderEvent):
            self._order.play(event, node)
            if isinstance(event, events.Sync | events.EndSync):
                self.tally.settle()
        elif isinstance(event, events.MemoryEvent):
            self._memory(event, node, at)
        elif isinstance(event, events.Unjudged):
            self._unjudged(event, node)
        elif isinstance(event, events.Unwatched):
            self.tally.unwatched[event.stack] += 1
        elif isinstance(event, events.Fault):
            self._faults.end(event)

    def _unjudged(self, event: events.Unjudged, node: Place | None) -> None:
        self.tally.unjudged[event.reason, event.stack] += 1
        if event.reason == "host node" and node:  # it can tell any thread how far the graph is
            self._state.flags.link(self._order.advance(node.stream), HOST)
        elif event.reason in ("cpu unwatched", "shared page"):
            while self._watched:
                self._state.flags.link(self._watched.popitem()[1], HOST)

    def _work(self, event: events.Work, place: Place, at: int) -> None:
        if event.kind == "kernel":
            self.tally.launch(event.stack, event.kernel)
        clock, parts = self._order.start(place.stream, event), []
        if event.error:
            self._faults.note(event, place, clock, at)
            return
        doubt = "" if event.kind == "kernel" else place.doubt
        self._beside_unknown_stores(event, clock)
        coherent = sum(access.mode in ATOMICS for access in event.accesses)
        for access in event.accesses:
            stack, split = access.stack or event.stack, self._addresses.split(access.groups)
            side = Side(stack, access.mode, event.kind, place.name, event.kernel, at, doubt)
            if access.mode == "atomic" and coherent == len(split) == 1:
                side = replace(side, counts=True)
            for block, groups in split.items():
                self._note_flags(part := Part(side, block, groups, place.stream, clock), event)
                if not block.private:
                    parts.append(part)
        if not self._backlog.takes(parts):
            footprints = tuple(each for part in parts for each in part.footprints())
            self._commit(self._judged(Work(NOWHERE, place.stream, footprints, clock=clock)))

    def _beside_unknown_stores(self, work: events.Work, clock: Clock) -> None:
        """A kernel that may write anywhere may race with all work that has no order with it."""
        stores = self._unknown_stores
        for lane, (tick, stack) in list(stores.items()) if work.accesses else ():
            if not clock.follows(lane, tick):
                self.tally.unjudged["tensor map race", stack] += 1
            elif tick > lane.waited:
                continue
            del stores[lane]
        if work.accesses and not work.accesses[-1].groups and clock is not HOST:
            if all(clock.follows(each.lane, each.tick) for each in self._state.clocks.busy()):
                stores[clock.lane] = clock.tick, work.stack
            else:
                self.tally.unjudged["tensor map race", work.stack] += 1

    def _note_flags(self, part: Part, work: events.Work) -> None:
        if not (use := part.flag_use()):
            return
        block, flags = part.block, self._state.flags
        self._commit(calls.UseFlag(NOWHERE, block, use))
        shared = block.memory in ("pinned", "managed") and not block.private
        if not shared or use.coherence is not Coherence.VOLATILE or use.clock is HOST:
            return
        if use.loads:
            flags.poll(use.clock)
        if use.stores and work.watched:
            self._watched[use.clock.lane] = use.clock
        elif use.stores:
            flags.link(use.clock, HOST)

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
        footprints = () if block.private else (Footprint(mode, block, (run,), side),)
        clock = self._order.advance(place.stream)
        return self._judged(Work(NOWHERE, place.stream, footprints, clock=clock))

    def _memory(self, event: events.MemoryEvent, node: Place | None, at: int) -> None:
        addresses, commit, place_of = self._addresses, self._commit, self._order.place
        match event:
            case events.Allocate(stack, _, address, size, stream):
                for old in addresses.alive_within(address, address + size):  # as a graph's, again
                    self._free(old, stack)
                self._allocate(made := addresses.allocate(event))
                if stream:
                    place = node or place_of(stream)
                    commit(self._change(Mode.ALLOCATE, stack, place, at, made, (0, size)))
            case events.Free(stack, address, stream) if block := addresses.at(address):
                place = node or place_of(stream)
                if not block.freed:
                    self._change(Mode.FREE, stack, place, at, block, (0, block.size))
                    self._free(block, stack)
            case events.ForgetFreed(address, size):
                addresses.forget_freed(address, size)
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
            case events.Map():
                self._map(event)
            case events.Unmap(stack, address, size):
                for block, start, end in self._ranges(address, size):
                    self._change(Mode.UNMAP, stack, place_of(0), at, block, (start, end))
                    commit(calls.Unmap(Stack(stack), block, start, end))

    def _map(self, event: events.Map) -> None:
        memory = self._state.handles.get(event.handle)
        for block, start, end in self._ranges(event.address, event.size):
            block.on_host |= event.on_host
            block.private &= memory not in self._public  # NCCL maps registered buffers again
            if memory and not block.private:
                self._public.add(memory)
            self._commit(calls.Map(Stack(event.stack), block, start, end, event.handle))

    def _ranges(self, address: int, size: int) -> list[tuple[Block, int, int]]:
        parts = self._addresses.split([(address, size, 1, 0)])
        return [(block, *runs_in(block, groups)[0]) for block, groups in parts.items()]

    def _allocate(self, block: Block) -> None:
        mapped = block.kind == "mapped"
        self._commit(
            calls.Allocate(NOWHERE, block, "mapped" if mapped else "device", None, block.size)
        )

    def _free(self, block: Block, stack: int) -> None:
        self._commit(calls.Free(NOWHERE, block))
        self._addresses.free(block, stack)
        self._backlog.forget(block)

    def _graph(self, event: events.GraphEvent) -> None:
        match event:
            case events.CreateGraph(number):
                self._destroy(number)  # an update can change what its edges order
                self._graphs[number] = Graph(event)
            case events.DestroyGraph(number):
                self._destroy(number)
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

    def _destroy(self, number: int) -> None:
        if graph := self._graphs.pop(number, None):
            for stream in graph.streams():
                self._order.destroy_stream(stream)
            for event in graph.events():
                self._order.destroy_event(event)

    def _run(self, launch: events.LaunchGraph) -> None:
        place = self._order.place(launch.stream)
        name = IN_GRAPH + place.name
        if (graph := self._graphs.get(launch.graph)) and (
            queue := self._state.streams.get(place.stream)
        ):
            for stream in graph.streams():
                if stream not in self._state.streams:
                    self._commit(calls.CreateStream(NOWHERE, stream, queue.device, "nonblocking"))
            taken = {0} | {body for node, body in graph.bodies.items() if self._has_run(node)}
            for step in graph.launch(launch.stream):
                if isinstance(step, Record):
                    self._order.record(*step)
                elif isinstance(step, Wait):
                    self._order.wait(*step)
                else:
                    doubt = "" if graph.bodies.get(step.node, 0) in taken else "conditional node"
                    for event, at in self._nodes.pop(step.node, ()):
                        self._play(event, Place(step.stream, name, doubt), at)
        for strays in self._nodes.values():
            for event, at in strays:
                self._play(event, Place(place.stream, name), at)

    def _has_run(self, node: int) -> bool:
        """The driver announces every node of a conditional body, and only a kernel shows more."""
        return any(
            access.mode not in _GUESSED
            for event, _ in self._nodes.get(node, ())
            if isinstance(event, events.Work) and event.kind == "kernel"
            for access in event.accesses
        )
