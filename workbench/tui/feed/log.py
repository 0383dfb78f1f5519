"""One process's timeline and tensors, as rows, from the checker's calls."""

from collections import deque

from workbench.checker import calls
from workbench.checker.footprint import Id, Mode
from workbench.trace.addresses import Level
from workbench.trace.calls import UNKNOWN, Call, Origin, short_name
from workbench.trace.process import CudaStream
from workbench.tui.feed import messages
from workbench.tui.feed.messages import CALL, CHANGE, NO_CHAIN, NODE, TENSOR, TOUCH, Recorded, Verb
from workbench.tui.feed.totals import Totals
from workbench.tui.timeline.calls import NONE, Kind

_MemoryCall = calls.Allocate | calls.Map | calls.Free | calls.Forget | calls.Unmap
_COPIES = ("copy", "staged copy", "fill", "discard")
_VERBS = {Mode.WRITE: Verb.WRITTEN, Mode.FREE: Verb.WRITTEN, Mode.ATOMIC: Verb.UPDATED}
_PLOTTED = {"torch": "tensor", "cupy": "array", "program": "block"}
_HOST = 0
_MOST_PAGES = 4096  # of an expandable segment, for one block


class Numbered(dict[tuple[Kind, str, str, Origin], int]):
    """The number of each Recorded, for all processes."""

    def __init__(self) -> None:
        self.all: list[Recorded] = []

    def __missing__(self, key: tuple[Kind, str, str, Origin]) -> int:
        kind, verb, subject, origin = key
        callers = (f"{f.file}:{f.line}" for f in origin.frames if f.users and f.line)
        self.all.append(
            Recorded(
                kind, verb, subject, short_name(subject) if verb == "kernel" else subject,
                "an unknown line" if origin is UNKNOWN else origin.place,
                origin.own.line if origin.own else 0, origin.text.strip(), " ".join(callers),
            )
        )  # fmt: skip
        return self.setdefault(key, len(self.all) - 1)


class Log:
    def __init__(self, first: Call, numbered: Numbered) -> None:
        self._numbered, self._totals = numbered, Totals(numbered.all)
        self._name = f"process {first.process or first.process_index + 1}"
        if first.rank is not None:
            self._name = f"rank {first.rank}"
        self._new = messages.Process(self._name)
        self._count = self._streams = self._last_block = 0
        self._ranges: tuple[str, ...] = ()
        self._lanes: dict[Id, int] = {None: _HOST}
        self._last_on: dict[Id, int] = {}  # the latest call on each stream
        self._latest: dict[Id, int] = {}  # the record of each event, and the launch of each graph
        self._in_graph: dict[Id, int] = {}  # the chains and edges of the latest launch
        self._launched: Id = None  # its stream
        self._syncs: dict[Id, tuple[str, int]] = {}  # that have begun, and what each waits for
        self._held: dict[Id, tuple[str, dict[int, int]]] = {}  # each allocation's sizes, by offset
        self._tensors: dict[int, tuple[str, int]] = {}  # that are alive: their plot and their size
        self._unchecked: dict[tuple[str, int], int] = {}  # with --calls-only, by address
        # What the driver has allocated since the last block. The next may show it to be a segment.
        self._fresh: deque[tuple[int, int, int]] = deque(maxlen=_MOST_PAGES)
        self._ended = self._in_window = False
        self._measured = True

    def take(self) -> messages.Process:
        new, self._new = self._new, messages.Process(self._name)
        new.tables, new.launches = self._totals.tables(), self._totals.kernels
        new.ended, new.in_window, new.measured = self._ended, self._in_window, self._measured
        return new

    def add(self, call: calls.Call) -> None:
        if type(call) is calls.Work:
            self._work(call)
        elif type(call) is calls.AllocateBlock:
            self._allocate_block(call.site)
        elif type(call) is calls.FreeBlock:
            self._free(call.site, getattr(call.block, "allocated", None))
        elif type(call) is calls.Note:
            self._note(call.site)
        elif isinstance(call, _MemoryCall):
            self._memory(call)
        else:
            self._order(call)

    def _append(
        self,
        site: Call,
        stream: Id,
        what: int,
        waited: int = NONE,
        read: int = 0,
        written: int = 0,
        *,
        early: bool = False,
    ) -> int:
        """A node counts as its launch."""
        new = self._new
        if site.launch:
            chain = NO_CHAIN if type(stream) is CudaStream else self._part(stream)
            new.nodes += NODE.pack(self._count - 1, chain, 0, what, site.index, read, written)
            return self._count - 1
        if (lane := self._lanes.get(stream)) is None:
            lane = self._lanes[stream] = self._streams = self._streams + 1
            new.streams.append(messages.Stream(stream.name, stream.kind, stream.context))
        if site.ranges is not None and site.ranges != self._ranges:
            self._ranges = site.ranges
            new.ranges.append((self._count, site.ranges))
        new.calls += CALL.pack(lane, what, site.index, waited, site.time or 0, read, written, early)
        self._last_on[stream] = self._count
        self._count += 1
        return self._count - 1

    def _part(self, chain_or_edge: Id) -> int:
        return self._in_graph.setdefault(chain_or_edge, len(self._in_graph) + 1)

    def _work(self, work: calls.Work) -> None:
        site, sizes = work.site, [0, 0]
        if site.kind == "allocate":
            return
        for access in site.accesses:
            sizes[access.mode != "read"] += access.size
        origin = site.origin
        if origin is UNKNOWN and site.accesses:
            origin = site.accesses[0].origin or UNKNOWN
        kind = Kind.COPY if site.detail in _COPIES else Kind.KERNEL
        what = self._numbered[kind, site.detail, site.kernel, origin]
        early = work.early and work.grid_wait == "never"
        at = self._append(site, work.stream, what, NONE, *sizes, early=early)
        self._totals.add(what, self._launched if site.launch else work.stream, sum(sizes))
        self._measured &= not work.unmeasured
        for footprint in work.in_blocks or work.footprints:
            if (made := footprint.allocation.allocated) and footprint.mode is not Mode.CONSTANT:
                verb = _VERBS.get(footprint.mode, Verb.READ)
                self._new.touches += TOUCH.pack(at, made.index, what, verb)

    def _order(self, call: calls.Call) -> None:
        site = call.site
        match call:
            case calls.RecordEvent() | calls.WaitEvent() if site.kind == "graph":
                if type(call.stream) is not CudaStream and getattr(call, "port", "end") == "end":
                    kind = Kind.WAIT if type(call) is calls.WaitEvent else Kind.RECORD
                    self._new.nodes += NODE.pack(
                        self._count - 1, self._part(call.stream), self._part(call.event),
                        self._numbered[kind, "edge", "", UNKNOWN], 0, 0, 0,
                    )  # fmt: skip
            case calls.RecordEvent(_, event, stream, port):
                what = self._numbered[Kind.RECORD, "record", "", site.origin]
                self._latest[event] = self._append(site, stream, what, early=port != "end")
            case calls.WaitEvent(_, stream, event):
                what = self._numbered[Kind.WAIT, "wait", "", site.origin]
                self._append(site, stream, what, self._latest.get(event, NONE))
            case calls.SyncEvent(_, event):
                self._sync(call, call.begins, "event", self._latest.get(event, NONE))
            case calls.SyncStream(_, stream):
                self._sync(call, call.begins, stream.name, self._last_on.get(stream, NONE))
            case calls.SyncDevice():
                self._sync(call, call.begins, f"device{site.device or 0}", NONE)
            case calls.EndSync(_, sync, succeeded) if begun := self._syncs.pop(sync, None):
                if succeeded:
                    self._sync(call, None, *begun)
            case calls.LaunchNodes(_, graph, stream):
                what, size = self._numbered[Kind.GRAPH, "graph", "", site.origin], 0
                if graph:
                    size = len(graph.after)
                waited = self._latest.get(graph, NONE)
                self._latest[graph] = self._append(site, stream, what, waited, size)
                self._launched, self._in_graph = stream, {}
                self._totals.add(what, stream)
            case calls.DestroyEvent(_, event):
                self._latest.pop(event, None)
                if type(event) is tuple:  # a graph's edge
                    self._latest.pop(event[0], None)
            case calls.DestroyStream(_, stream):
                self._lanes.pop(stream, None)
                self._last_on.pop(stream, None)
                self._totals.forget(stream)
            case calls.PassEdge(_, opens):
                self._in_window = opens
            case calls.EndProcess():
                self._ended, self._in_window = True, False

    def _sync(self, call: calls.Call, begins: Id, subject: str, waited: int) -> None:
        site = call.site
        if begins:
            self._syncs[begins] = subject, waited
        elif getattr(call, "poller", ""):
            self._append(site, None, self._numbered[Kind.QUERY, "poll", subject, site.origin])
        else:
            what = self._numbered[Kind.SYNC, "sync", subject, site.origin]
            self._append(site, None, what, waited)
            if site.kind == "sync":
                self._totals.add(what, None, seconds=site.seconds or 0)

    def _change(self, memory: str, at: int, size: int) -> None:
        self._new.changes.setdefault(memory, bytearray()).extend(CHANGE.pack(at, size))

    def _note(self, site: Call) -> None:
        if site.detail == "block" and site.memory and site.kind in ("allocate", "free"):
            key = site.name, site.memory.address
            if site.kind == "allocate":
                self._measured = False
                self._unchecked[key] = site.index
                self._allocate_block(site)
            else:
                self._end(site, self._unchecked.pop(key, 0))
        elif site.kind == "out-of-memory" and site.memory:
            what = self._numbered[Kind.MEMORY, "failed alloc", "", site.origin]
            self._append(site, None, what, NONE, 0, site.memory.size)

    def _allocate_block(self, site: Call) -> None:
        if site.detail == "block" and (memory := site.memory):
            what = self._numbered[Kind.MEMORY, "alloc", "block", site.origin]
            at = self._append(site, None, what, NONE, 0, memory.size)
            level = Level.OWN if site.name == "program" else Level.FRAMEWORK
            self._new.tensors += TENSOR.pack(
                at, site.index, what, site.time or 0, memory.address, memory.size, level
            )
            while self._fresh:
                tensor, start, end = self._fresh.pop()
                if (
                    start < memory.address + memory.rounded + memory.padding
                    and memory.address < end
                ):
                    self._new.touches += TOUCH.pack(at, tensor, what, Verb.DIVIDED)
            plot = _PLOTTED.get(site.name, "") * (memory.kind != "pinned")
            self._tensors[site.index] = plot, memory.size
            if plot:
                self._change(plot, at, memory.size)

    def _free(self, site: Call, allocated: Call | None) -> None:
        self._end(site, allocated.index if allocated else 0)

    def _end(self, site: Call, tensor: int) -> None:
        """Memory that only ends with its process was not freed."""
        is_block = site.detail == "block"
        what = self._numbered[Kind.MEMORY, "free", "block" * is_block, site.origin]
        if is_block and site.kind == "free" and site.index > self._last_block:
            self._last_block = site.index  # a free can end several
            self._append(site, None, what)
        if (held := self._tensors.pop(tensor, None)) and site.index:
            self._new.touches += TOUCH.pack(self._count - 1, tensor, what, Verb.FREED)
            if held[0]:
                self._change(held[0], self._count - 1, -held[1])

    def _memory(self, call: _MemoryCall) -> None:
        site, block, at = call.site, call.allocation, self._count - 1
        start, end = (
            (call.start, call.end) if isinstance(call, calls.Map | calls.Unmap) else (0, block.size)
        )
        takes = isinstance(call, calls.Allocate | calls.Map)
        if site.index and site.accesses[0].mode != "reserve":  # which takes only addresses
            verb = site.accesses[0].mode.replace("allocate", "alloc")
            what, size = self._numbered[Kind.MEMORY, verb, "", site.origin], (end - start) * takes
            at = self._append(site, getattr(call, "stream", None), what, NONE, 0, size)
            if takes:
                memory = "device" if block.kind == "mapped" else block.kind
                self._held.setdefault(block, (memory, {}))[1][start] = size
                self._change(memory, at, size)
                self._tensors[site.index] = "", size
                self._fresh.append((site.index, block.start + start, block.start + end))
                self._new.tensors += TENSOR.pack(
                    at, site.index, what, site.time or 0, block.start + start, size, Level.DRIVER
                )
        if isinstance(call, calls.Free | calls.Forget):
            self._free(site, block.allocated)
        if not takes and block in self._held and (site.index or site.origin is not UNKNOWN):
            memory, sizes = self._held[block]
            freed = sum(sizes.pop(each) for each in list(sizes) if start <= each < end)
            self._change(memory, at, -freed)
            if not sizes:
                del self._held[block]
