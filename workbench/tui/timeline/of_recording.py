"""The timeline of each recorded process, from the checker's calls."""

from array import array
from bisect import bisect_right
from collections.abc import Iterable
from typing import NamedTuple

from workbench.base.text import counted, rough_size
from workbench.checker import calls
from workbench.checker.footprint import Id
from workbench.trace.calls import UNKNOWN, Origin, short_name
from workbench.trace.process import CudaStream
from workbench.tui.timeline.calls import NONE, Amount, Kind, Lane, Timeline

_MemoryCall = calls.Allocate | calls.Map | calls.Free | calls.Forget | calls.Unmap
_COPIES = ("copy", "staged copy", "fill", "discard")


class Recorded(NamedTuple):
    """A loop repeats its calls, so equal ones are kept once."""

    kind: Kind
    verb: str
    origin: Origin = UNKNOWN
    subject: str = ""
    read: int = 0
    written: int = 0


class Node(NamedTuple):
    chain: Id  # its stream
    call: Recorded
    at: int  # its call's index
    edge: Id = None  # the event that it records or waits for


class Launch(NamedTuple):
    size: int
    nodes: list[Node]


class RecordedTimeline(Timeline):
    def __init__(self) -> None:
        super().__init__()
        self._calls: list[Recorded] = []
        self._indexes = array("q")  # which call of the recording each one is
        self.launches: dict[int, Launch] = {}
        self._accesses: list[tuple[str, int]] = []

    def append(self, lane: Lane, call: Recorded, index: int, waited: int = NONE) -> int:
        self._calls.append(call)
        self._indexes.append(index)
        return self.add(lane, call.kind, waited)

    def mark(self, accesses: list[tuple[str, int]], *, race: bool) -> None:
        """Each access has a letter, and its call's index. A node's is marked on its launch."""
        self.marked, self.races, self._accesses = {}, [], accesses
        found = [bisect_right(self._indexes, index) - 1 for _, index in accesses]
        if race and len(found) == 2:
            self.mark_race(*found)
            return
        for (letter, _), call in zip(accesses, found, strict=True):
            self.marked[call] = self.marked.get(call, "") + letter

    def label(self, call: int) -> tuple[str, str]:
        own = self._calls[call]
        return (
            ("", short_name(own.subject))
            if own.verb == "kernel" and own.subject
            else (own.verb, own.subject)
        )

    def line(self, call: int) -> int:
        own = self._calls[call].origin.own
        return own.line if own else 0

    def place(self, call: int) -> str:
        origin = self._calls[call].origin
        return "an unknown line" if origin is UNKNOWN else origin.place

    def source(self, call: int) -> str:
        return self._calls[call].origin.text.strip()

    def facts(self, call: int) -> list[str]:
        own, launch = self._calls[call], self.launches.get(call)
        sizes = {"reads": own.read, "writes": own.written}
        facts = [f"{verb} {rough_size(size)}" for verb, size in sizes.items() if size]
        return [counted(launch.size, "node")] if launch else facts

    def nodes(self, call: int) -> Timeline | None:
        nodes = self.launches[call].nodes if call in self.launches else []
        if all(node.edge for node in nodes):
            return None
        graph = RecordedTimeline()
        graph.title = f"the nodes of the launch at {self.place(call)}"
        awaited = {node.edge for node in nodes if node.call.kind is Kind.WAIT}
        lanes: dict[Id, Lane] = {}
        placed: dict[Id, int] = {}  # by index, or by edge
        for chain, own, index, edge in nodes:
            if edge and edge not in (placed if own.kind is Kind.WAIT else awaited):
                continue
            if chain not in lanes:
                name = (
                    "order unknown" if isinstance(chain, CudaStream) else f"branch {len(lanes) + 1}"
                )
                graph.streams.append(lanes.setdefault(chain, Lane(name)))
            at = graph.append(lanes[chain], own, index, placed.get(edge, NONE))
            placed.setdefault(edge or index, at)
        inside = [(letter, placed[index]) for letter, index in self._accesses if index in placed]
        graph.marked = {node: letter for letter, node in inside}
        if len(inside) == 2 and inside[0][1] != inside[1][1]:
            graph.races.append((min(graph.marked), max(graph.marked)))
        return graph


class Timelines:
    def __init__(self) -> None:
        self.by_process: dict[int, RecordedTimeline] = {}
        self._lanes: dict[Id, Lane] = {}
        self._last_block = 0  # the index of its call
        self._known: dict[Recorded, Recorded] = {}
        self._latest: dict[Id, tuple[RecordedTimeline, int]] = {}  # record or launch of each
        self._syncs: dict[Id, tuple[str, int]] = {}  # that have begun, and what each waits for
        self._held: dict[Id, tuple[Amount, dict[int, int]]] = {}  # each one's sizes, by offset

    def read(self, decoded: Iterable[calls.Call]) -> None:
        for call in decoded:
            if not (timeline := self.by_process.get(call.site.process_index)):
                if not call.site.index and not isinstance(call, calls.CreateStream):
                    continue
                timeline = self.by_process[call.site.process_index] = RecordedTimeline()
            if isinstance(call, calls.Work):
                self._work(timeline, call)
            elif isinstance(call, calls.AllocateBlock | calls.FreeBlock):
                self._block(timeline, call)
            elif isinstance(call, _MemoryCall):
                self._memory(timeline, call)
            else:
                self._order(timeline, call)

    def _add(
        self,
        timeline: RecordedTimeline,
        call: calls.Call,
        stream: Id,
        own: Recorded,
        waited: int = NONE,
    ) -> int:
        """A node counts as its launch."""
        own, site = self._known.setdefault(own, own), call.site
        if not site.launch:
            return timeline.append(self._lanes.get(stream, timeline.host), own, site.index, waited)
        timeline.launches[len(timeline.kinds) - 1].nodes.append(Node(stream, own, site.index))
        return len(timeline.kinds) - 1

    def _before(self, timeline: RecordedTimeline, subject: Id) -> int:
        """Another process's call is on another timeline."""
        owner, call = self._latest.get(subject, (None, NONE))
        return call if owner is timeline else NONE

    def _work(self, timeline: RecordedTimeline, work: calls.Work) -> None:
        site, sizes = work.site, [0, 0]
        if site.kind == "allocate":
            return
        for access in site.accesses:
            sizes[access.mode != "read"] += access.size
        origin = site.origin
        if origin is UNKNOWN and site.accesses:
            origin = site.accesses[0].origin or UNKNOWN
        kind = Kind.COPY if site.detail in _COPIES else Kind.KERNEL
        at = self._add(
            timeline, work, work.stream, Recorded(kind, site.detail, origin, site.kernel, *sizes)
        )
        if work.early and not site.launch and work.grid_wait == "never":
            timeline.early.add(at)

    def _order(self, timeline: RecordedTimeline, call: calls.Call) -> None:
        site = call.site
        match call:
            case calls.RecordEvent() | calls.WaitEvent() if site.kind == "graph":
                edge = Recorded(
                    Kind.WAIT if isinstance(call, calls.WaitEvent) else Kind.RECORD, "edge"
                )
                if call.stream not in self._lanes and getattr(call, "port", "end") == "end":
                    node = Node(call.stream, self._known.setdefault(edge, edge), 0, call.event)
                    timeline.launches[len(timeline.kinds) - 1].nodes.append(node)
            case calls.RecordEvent(_, event, stream, port):
                at = self._add(timeline, call, stream, Recorded(Kind.RECORD, "record", site.origin))
                self._latest[event] = timeline, at
                if port != "end":
                    timeline.early.add(at)
            case calls.WaitEvent(_, stream, event):
                wait = Recorded(Kind.WAIT, "wait", site.origin)
                self._add(timeline, call, stream, wait, self._before(timeline, event))
            case calls.SyncEvent(_, event):
                self._sync(timeline, call, call.begins, "event", self._before(timeline, event))
            case calls.SyncStream(_, stream):
                lane = self._lanes[stream]
                self._sync(
                    timeline, call, call.begins, lane.name, lane.calls[-1] if lane.calls else NONE
                )
            case calls.SyncDevice():
                self._sync(timeline, call, call.begins, f"device{site.device or 0}", NONE)
            case calls.EndSync(_, sync, succeeded) if begun := self._syncs.pop(sync, None):
                if succeeded:
                    self._sync(timeline, call, None, *begun)
            case calls.DestroyEvent(_, event):
                self._latest.pop(event, None)
            case calls.CreateStream(_, CudaStream() as stream):
                self._lanes[stream] = Lane(stream.name, stream.kind, stream.context)
                timeline.streams.append(self._lanes[stream])
            case calls.LaunchNodes(_, graph, stream):
                launch = Recorded(Kind.GRAPH, "graph", site.origin)
                at = self._add(timeline, call, stream, launch, self._before(timeline, graph))
                timeline.launches[at] = Launch(len(graph.after) if graph else 0, [])
                self._latest[graph] = timeline, at

    def _sync(
        self, timeline: RecordedTimeline, call: calls.Call, begins: Id, subject: str, waited: int
    ) -> None:
        if begins:
            self._syncs[begins] = subject, waited
        elif getattr(call, "poller", ""):
            self._add(timeline, call, None, Recorded(Kind.QUERY, "poll", call.site.origin, subject))
        else:
            self._add(
                timeline, call, None, Recorded(Kind.SYNC, "sync", call.site.origin, subject), waited
            )

    def _block(
        self, timeline: RecordedTimeline, call: calls.AllocateBlock | calls.FreeBlock
    ) -> None:
        site, takes = call.site, isinstance(call, calls.AllocateBlock)
        if site.detail == "block" and site.index > self._last_block:  # a free can end several
            self._last_block = site.index
            size = rough_size(call.block.size) * takes
            own = Recorded(
                Kind.MEMORY, "alloc" if takes else "free", site.origin, f"{size} block".strip()
            )
            self._add(timeline, call, None, own)

    def _memory(self, timeline: RecordedTimeline, call: _MemoryCall) -> None:
        site, block, at = call.site, call.allocation, len(timeline.kinds)
        start, end = (
            (call.start, call.end) if isinstance(call, calls.Map | calls.Unmap) else (0, block.size)
        )
        takes = isinstance(call, calls.Allocate | calls.Map)
        if site.index and site.accesses[0].mode != "reserve":  # which takes only addresses
            verb = site.accesses[0].mode.replace("allocate", "alloc")
            own = Recorded(Kind.MEMORY, verb, site.origin, rough_size(end - start) * takes)
            at = self._add(timeline, call, getattr(call, "stream", None), own)
            if takes:
                memory = "device" if block.kind == "mapped" else block.kind
                amount = timeline.amounts.setdefault(memory, Amount())
                self._held.setdefault(block, (amount, {}))[1][start] = end - start
                amount.add(at, end - start)
        if not takes and block in self._held and (site.index or site.origin is not UNKNOWN):
            amount, sizes = self._held[block]
            amount.add(at, -sum(sizes.pop(each) for each in list(sizes) if start <= each < end))
            if not sizes:
                del self._held[block]
