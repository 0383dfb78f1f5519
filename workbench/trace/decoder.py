"""One process's events, as the checker's calls. This is the only code that interprets them."""

from collections import defaultdict
from collections.abc import Callable
from typing import Any, get_args

from workbench.checker import calls
from workbench.trace import events, kernels
from workbench.trace.calls import Call, CallKind, Memory
from workbench.trace.graphs import RecordedGraph
from workbench.trace.memory import ProcessMemory
from workbench.trace.process import IN_GRAPH, ON_HOST, CudaEvent, Place, Process

_KINDS: dict[str, CallKind] = {
    "kernel": "kernel", "copy": "copy", "staged copy": "copy", "other": "copy", "fill": "fill",
    "discard": "fill", "value": "fill", "host function": "cpu", "cpu": "cpu",
}  # fmt: skip
_GUESSED = ("constant", "may write")  # from a kernel's module and arguments, even if it never runs
_SYNCS = ("cuStreamSynchronize", "cuEventSynchronize", "cuCtxSynchronize")
# These count as finding that work has ended. The host does not wait in them.
_QUERIES = ("Query", "ElapsedTime", "CtxRecordEvent", "CtxWaitEvent")


class Decoder:
    """Each method takes an event and, if that is of a graph's node, the node's place."""

    def __init__(self, process: Process) -> None:
        self._process, self._emit = process, process.emit
        self._memory = memory = ProcessMemory(process)
        self._events: dict[int, CudaEvent] = {}
        self._graphs: dict[int, RecordedGraph] = {}
        self._syncs: dict[int, tuple[events.Sync, object]] = {}  # that have begun
        # While a graph is being launched: the events of each node, and of the one last named.
        self._launch: events.LaunchGraph | None = None
        self._nodes: dict[int | None, list[events.Event]] = defaultdict(list)
        self._node: int | None = None
        self._bindings: dict[int, int] = {}
        self._methods: dict[type, Callable[[Any, Place | None], None]] = {
            **dict.fromkeys(get_args(events.OrderEvent), self._order),
            **dict.fromkeys(get_args(events.MemoryEvent), memory.decode),
            **dict.fromkeys(get_args(events.BlockEvent), memory.blocks.decode),
            **dict.fromkeys(get_args(events.GraphEvent), self._graph),
            **dict.fromkeys((events.ExportMemory, events.ImportMemory), memory.decode),
            **dict.fromkeys((events.ExportEvent, events.ImportEvent), self._share),
            **dict.fromkeys(get_args(events.Remark), self._note),
            events.AllocateBlock: memory.blocks.allocate,
            events.FreeBlock: memory.blocks.free,
            events.Work: self._work,
            events.Window: self._window,
            events.Caller: process.on_caller,
            events.Ranges: process.on_ranges,
        }

    def decode(self, event: events.Event) -> None:
        if self._launch and not isinstance(event, events.GraphEvent):
            self._nodes[self._node].append(event)
        else:
            self._methods[type(event)](event, None)

    def end(self, *, unfinished: bool) -> None:
        process = self._process
        self._emit(calls.EndProcess(process.site("", 0), unfinished))
        for number in list(self._graphs):
            self._destroy_graph(number)
        for handle in list(self._events):
            self._destroy_event(handle)
        for place in process.places.values():
            if place.queue:
                self._emit(calls.DestroyStream(process.nowhere, place.queue, with_context=True))
        self._memory.end()

    def _work(self, event: events.Work, node: Place | None) -> None:
        process, memory, is_kernel = self._process, self._memory, event.kind == "kernel"
        place, fault = node or process.place(event.stream), None
        if is_kernel and process.calls_only and place.stream:
            name = process.kernels.get(event.kernel, "")
            site = process.site("kernel", event.stack, place, (), "kernel", name)
            self._emit(
                calls.Work(site, place.queue, by_kernel=True, grid_wait="first", unmeasured=True)
            )
            return
        if not event.error:
            accesses, footprints, flags = memory.touched(event, "" if is_kernel else place.doubt)
        else:
            accesses = memory.accesses(event)
            known = memory.at_fault(accesses[0]) if accesses and accesses[0].groups else ()
            footprints, flags, graph = known[:1], (), place.launch and place.name
            fault = calls.Fault(event.error, event.begun, graph, *known[1:])
        in_blocks = memory.blocks.touched(event, accesses, place) if process.has_blocks else ()
        if fault and fault.nearest and not in_blocks:  # it ran off the end of the block's segment
            in_blocks = (fault.nearest,) * (
                fault.nearest.allocation.holder is footprints[0].allocation
            )
        if memory.outlives_exporter(footprints):
            process.unseen("other process", event.stack, place)
        kind, name = _KINDS[event.kind], process.kernels.get(event.kernel, "") if is_kernel else ""
        if event.kind == "value" and accesses and accesses[0].mode == "read":
            kind = "wait"
        anywhere = bool(accesses) and not accesses[-1].groups
        process.unseen_count += anywhere or event.partial or bool(fault)
        site = process.site(kind, event.stack, place, accesses, event.kind, name)
        reads_back: bool | None = False
        whole_maps = False
        if is_kernel and in_blocks and not event.loads_first:
            signals = any(each.flag and each.flag.stores for each in flags)
            reads_back = kernels.reads_back(name, site.origin, signals=signals)
            whole_maps = kernels.is_library(name, site.origin)
        self._emit(
            calls.Work(
                site,
                place.queue,
                footprints,
                place.stream.context if place.stream and kind != "cpu" else None,
                kind == "copy",
                by_kernel=is_kernel,
                early=event.early,
                grid_wait=event.grid_wait if is_kernel else "never",
                flags=flags,
                watched=event.watched,
                anywhere=anywhere,
                fault=fault,
                in_blocks=in_blocks,
                replay=place.launch,
                partial=event.partial or bool(fault),
                reads_back=reads_back,
                whole_maps=whole_maps,
            )
        )

    def _note(self, event: events.Event, node: Place | None) -> None:
        process = self._process
        match event:
            case events.Unjudged(stack, reason):
                process.unseen(reason, stack, node or ON_HOST)
            case events.Unwatched(stack):
                self._emit(calls.Unwatched(process.site("", stack)))
            case events.Fault(stack, error):
                self._emit(calls.LoseContext(process.site("", stack), error))
            case events.PoolSize(pool, size, device):
                memory = Memory(
                    pool, size, "device", device, size, pool="stream" if pool else "graph"
                )
                self._emit(calls.Note(process.site("pool", 0, memory=memory)))
            case events.OutOfMemory(stack, allocator, size, stream, on_host, free, total):
                memory = Memory(
                    0, size, "pinned" if on_host else "device", process.device, size, stream=stream,
                    free=free if total else None, total=total or None,
                )  # fmt: skip
                detail = "block" if allocator else ""
                site = process.site("out-of-memory", stack, ON_HOST, (), detail, allocator, memory)
                self._emit(calls.Note(site))
            case events.Exit(uncaught):
                self._emit(calls.Note(process.site("exit", 0, detail=uncaught)))

    def _window(self, event: events.Window, node: Place | None) -> None:
        """Outside, the process may wait unseen for those that it shares events with."""
        process, shared = self._process, [each for each in self._events.values() if each.sharers]
        process.in_window = event.opens
        process.unseen_count += 1
        awaited = {process, *(sharer for each in shared for sharer in each.sharers)}
        contexts = tuple(context for each in awaited for context in each.contexts.values())
        site = process.site("window", 0, detail="open" if event.opens else "close")
        self._emit(calls.PassEdge(site, event.opens, contexts))
        for each in shared:
            self._emit(calls.ShareEvent(process.nowhere, each, each.is_known))

    def _order(self, event: events.OrderEvent, node: Place | None) -> None:
        process, emit = self._process, self._emit
        match event:
            case events.RecordEvent(handle, stream, stack, port):
                if (place := node or process.places.get(stream, ON_HOST)).queue:
                    made, site = self._event(handle), process.site("record", stack, place)
                    emit(calls.RecordEvent(site, made, place.queue, port))
            case events.WaitEvent(stream, handle, stack):
                if (place := node or process.places.get(stream, ON_HOST)).queue:
                    made, site = self._event(handle), process.site("wait", stack, place)
                    emit(calls.WaitEvent(site, place.queue, made, if_recorded=True))
            case events.SyncStream() | events.SyncEvent() | events.SyncDevice():
                self._sync(event)
            case events.EndSync(number, stack, succeeded, poller) if number in self._syncs:
                sync, key = self._syncs.pop(number)
                site = self._sync_site(sync, stack, poller) if succeeded else process.nowhere
                emit(calls.EndSync(site, key, succeeded, poller))
            case events.DestroyEvent(handle):
                self._destroy_event(handle)
            case events.CreateStream(stream) if stream:
                own = process.new_stream(event)
                emit(calls.CreateStream(process.nowhere, own, own.context, own.kind))
            case events.TakeStream(stream, stack):
                if taken := process.places.get(stream, ON_HOST).stream:
                    taken.origin = taken.made_at = process.origins.get(stack, taken.origin)
            case events.DestroyStream(stream) if stream and stream in process.places:
                own = process.places.pop(stream).queue
                emit(calls.DestroyStream(process.nowhere, own, with_context=own.kind == "legacy"))

    def _sync(self, sync: events.Sync) -> None:
        process, key = self._process, object() if sync.begins else None
        if (
            isinstance(sync, events.SyncStream)
            and not process.places.get(sync.stream, ON_HOST).queue
        ):
            return
        if key:
            self._syncs[sync.begins] = sync, key
        poller = getattr(sync, "poller", "")
        site = process.nowhere if key else self._sync_site(sync, sync.stack, poller)
        if isinstance(sync, events.SyncStream):
            self._emit(calls.SyncStream(site, process.places[sync.stream].queue, key))
        elif isinstance(sync, events.SyncEvent):
            self._emit(calls.SyncEvent(site, self._event(sync.handle), key, True, poller))
        else:
            self._emit(calls.SyncDevice(site, process.context(sync.context), key))

    def _sync_site(self, sync: events.Sync, stack: int, poller: str) -> Call:
        process, place = self._process, ON_HOST
        by = sync.by or (process.origins[stack].call if stack in process.origins else "")
        if isinstance(sync, events.SyncStream):
            place = process.places.get(sync.stream, ON_HOST)
        # The shim gives each host function an event, which has ended once the function begins.
        if by.endswith(_QUERIES) or (isinstance(sync, events.SyncEvent) and not (by or stack)):
            return process.site("query", stack, place, (), poller, by)
        return process.site("sync", stack, place, (), "" if by in _SYNCS else "implicit", by)

    def _event(self, handle: int) -> CudaEvent:
        """Its creation is not recorded."""
        if handle not in self._events:
            self._events[handle] = CudaEvent()
            self._emit(calls.CreateEvent(self._process.nowhere, self._events[handle], None))
        return self._events[handle]

    def _destroy_event(self, handle: int) -> None:
        if event := self._events.pop(handle, None):
            event.holders -= 1
            if not event.holders:
                self._emit(calls.DestroyEvent(self._process.nowhere, event))
                if self._process.group.events.get((self._process.boot, event.exported)) is event:
                    self._process.withdraw(event.exported)

    def _share(self, event: events.ExportEvent | events.ImportEvent, node: Place | None) -> None:
        process, group, key = self._process, self._process.group, (self._process.boot, event.name)
        if isinstance(event, events.ExportEvent):
            if group.events.get(key) is not (own := self._event(event.handle)):
                group.events[key], group.unopened[key] = own, process.site("", event.stack)
                own.exported, own.sharers = event.name, own.sharers or (process,)
                self._emit(calls.ShareEvent(process.nowhere, own, own.is_known))
        elif shared := group.events.get(key):
            shared.holders += 1
            shared.sharers += (process,)
            self._destroy_event(event.handle)
            self._events[event.handle] = shared
            group.unopened.pop(key, None)
            self._emit(calls.ShareEvent(process.nowhere, shared, shared.is_known))
        else:
            self._emit(calls.ShareEvent(process.nowhere, self._event(event.handle), known=False))
            process.unseen("other process", event.stack)

    def _graph(self, event: events.GraphEvent, node: Place | None) -> None:
        match event:
            case events.CreateGraph(number):
                self._destroy_graph(number)  # an update can change what its edges order
                self._graphs[number] = RecordedGraph(event)
            case events.DestroyGraph(number):
                self._destroy_graph(number)
            case events.LaunchGraph():
                self._launch, self._node = event, None
            case events.Node(index, binding):
                self._node, self._bindings[index] = index, binding
            case events.StrayNode():
                self._node = None
            case events.EndGraph() if launch := self._launch:
                self._launch = None
                self._run(launch)
                self._nodes.clear()
                self._bindings.clear()

    def _destroy_graph(self, number: int) -> None:
        if graph := self._graphs.pop(number, None):
            self._process.group.decoded.extend(graph.destroy(self._process.nowhere))

    def _run(self, launch: events.LaunchGraph) -> None:
        place, graph = self._process.place(launch.stream), self._graphs.get(launch.graph)
        site = self._process.site("graph", launch.stack, place)
        name = IN_GRAPH + place.name
        self._emit(calls.LaunchNodes(site, graph, place.queue))
        if strays := self._nodes.pop(None, []):
            # A first launch announces what outlives it twice: ahead of all nodes, and in its node.
            inside = (event for own in self._nodes.values() for event in own)
            made = {event.address for event in inside if type(event) is events.Allocate}
            self._nodes[None] = [
                e for e in strays if type(e) is not events.Allocate or e.address not in made
            ]
        if graph and place.stream:
            taken = {0} | {body for node, body in graph.bodies.items() if self._has_run(node)}
            for step in graph.launch(site, place.stream):
                if isinstance(step, calls.Call):
                    self._emit(step)
                    continue
                node, chain = step
                doubt = "" if graph.bodies.get(node, 0) in taken else "conditional node"
                own = Place(
                    chain, place.stream, name, site, doubt, self._bindings.get(node, 0), node
                )
                for event in self._nodes.pop(node, ()):
                    self._methods[type(event)](event, own)
        for strays in self._nodes.values():
            for event in strays:
                self._methods[type(event)](event, Place(place.queue, place.stream, name, site))

    def _has_run(self, node: int) -> bool:
        """The driver announces every node of a conditional body, and only a kernel shows more."""
        return any(
            access.mode not in _GUESSED
            for event in self._nodes.get(node, ())
            if isinstance(event, events.Work) and event.kind == "kernel"
            for access in event.accesses
        )
