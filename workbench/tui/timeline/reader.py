"""From a recording's events to a timeline for each process."""

from collections.abc import Iterable

from workbench.base.text import rough_size
from workbench.record.origins import origin_of
from workbench.record.sides import StreamNames, order_of
from workbench.trace import events
from workbench.trace.graphs import Graph
from workbench.tui.timeline.calls import NONE, Amount, Kind, Lane
from workbench.tui.timeline.of_recording import Launch, Recorded, RecordedTimeline

_KINDS = dict.fromkeys(("copy", "staged copy", "fill", "discard"), Kind.COPY)
_READS = ("read", "may read", "atomic load", "constant")


class _Reader:
    def __init__(self) -> None:
        self.timeline = RecordedTimeline()
        self._read = 0
        self._name = StreamNames()
        self._lanes = {0: self.timeline.host}
        self._known: dict[Recorded, Recorded] = {}
        self._records: dict[int, int] = {}  # the latest of each event
        self._graphs: dict[int, tuple[list[list[int]], int]] = {}  # its edges, and latest launch
        self._syncs: dict[int, tuple[str, int]] = {}  # that have begun, and what each waits for
        self._live: dict[int, tuple[Amount, int]] = {}
        self._launch: Launch | None = None  # that is being read
        self._node = NONE

    def read(self, recorded: list[events.Event]) -> None:
        for self._read, event in enumerate(recorded, self._read + 1):  # noqa: B020
            if isinstance(event, events.Work):
                self._work(event)
            elif isinstance(event, events.OrderEvent):
                self._order(event)
            elif isinstance(event, events.GraphEvent):
                self._graph(event)
            elif isinstance(event, events.MemoryEvent):
                self._memory(event)

    def _add(self, stream: int, call: Recorded, waited: int = NONE) -> int:
        """A node counts as its launch."""
        call, timeline = self._known.setdefault(call, call), self.timeline
        if self._launch:
            self._launch.nodes.append((self._node, self._read - 1, call))
            return len(timeline.kinds) - 1
        return timeline.append(self._lanes.get(stream, timeline.host), call, self._read - 1, waited)

    def _work(self, work: events.Work) -> None:
        sizes = [0, 0]
        for access in work.accesses:
            sizes[access.mode not in _READS] += sum(g[1] * g[2] for g in access.groups)
        kernel = work.kernel if work.kind == "kernel" else None
        stack = work.stack or next((access.stack for access in work.accesses), 0)
        kind = _KINDS.get(work.kind, Kind.KERNEL)
        call = self._add(work.stream, Recorded(kind, work.kind, stack, "", kernel, *sizes))
        if work.early and not self._launch and (kernel is None or work.grid_wait == "never"):
            self.timeline.early.add(call)

    def _order(self, event: events.OrderEvent) -> None:
        match event:
            case events.RecordEvent(handle, stream, stack, port):
                self._records[handle] = self._add(stream, Recorded(Kind.RECORD, "record", stack))
                if port != "end":
                    self.timeline.early.add(self._records[handle])
            case events.WaitEvent(stream, handle, stack):
                self._add(
                    stream, Recorded(Kind.WAIT, "wait", stack), self._records.get(handle, NONE)
                )
            case events.SyncEvent(handle):
                self._sync(event, "event", self._records.get(handle, NONE))
            case events.SyncStream(stream) if lane := self._lanes.get(stream):
                self._sync(event, lane.name, lane.calls[-1] if lane.calls else NONE)
            case events.SyncDevice(device):
                self._sync(event, f"device{device}", NONE)
            case events.EndSync(number, stack, True) if number in self._syncs:
                subject, waited = self._syncs.pop(number)
                self._add(0, Recorded(Kind.SYNC, "sync", stack, subject), waited)
            case events.EndSync(number):
                self._syncs.pop(number, None)
            case events.DestroyEvent(handle):
                self._records.pop(handle, None)
            case events.CreateStream(stream, device):
                self._lanes[stream] = Lane(self._name(event), order_of(event), device)
                self.timeline.streams.append(self._lanes[stream])

    def _sync(self, sync: events.Sync, subject: str, waited: int) -> None:
        if sync.begins:
            self._syncs[sync.begins] = subject, waited
        else:
            self._add(0, Recorded(Kind.SYNC, "sync", sync.stack, subject), waited)

    def _memory(self, event: events.MemoryEvent) -> None:
        match event:
            case events.Allocate(kind="mapped"):
                pass  # only addresses
            case events.Allocate(stack, kind, address, size, stream):
                self._take(
                    stream,
                    Recorded(Kind.MEMORY, "alloc", stack, rough_size(size)),
                    kind,
                    address,
                    size,
                )
            case events.Map(stack, address, size):
                self._take(
                    0,
                    Recorded(Kind.MEMORY, "map", stack, rough_size(size)),
                    "device",
                    address,
                    size,
                )
            case events.Free(stack, address, stream):
                self._release(self._add(stream, Recorded(Kind.MEMORY, "free", stack)), address)
            case events.Unmap(stack, address, size):
                call = self._add(0, Recorded(Kind.MEMORY, "unmap", stack))
                for start in [each for each in self._live if 0 <= each - address < size]:
                    self._release(call, start)

    def _take(self, stream: int, call: Recorded, memory: str, address: int, size: int) -> None:
        self._release(at := self._add(stream, call), address)  # a graph takes its own again
        amount = self.timeline.amounts.setdefault(memory, Amount())
        amount.add(at, size)
        self._live[address] = amount, size

    def _release(self, call: int, address: int) -> None:
        if live := self._live.pop(address, None):
            live[0].add(call, -live[1])

    def _graph(self, event: events.GraphEvent) -> None:
        match event:
            case events.CreateGraph(number, after):
                Graph(event)  # which refuses damaged edges
                self._graphs[number] = after, NONE
            case events.DestroyGraph(number):
                self._graphs.pop(number, None)
            case events.LaunchGraph(number, stream, stack):
                after, last = self._graphs.get(number, ([], NONE))
                self._launch, self._node = Launch(after, []), NONE
                lane, call = (
                    self._lanes.get(stream, self.timeline.host),
                    Recorded(Kind.GRAPH, "graph", stack),
                )
                self._graphs[number] = (
                    after,
                    self.timeline.launch(lane, call, self._read - 1, last, self._launch),
                )
            case events.Node(index):
                self._node = index
            case events.StrayNode():
                self._node = NONE
            case events.EndGraph():
                self._launch = None


def timelines(records: Iterable[events.Record]) -> dict[int, RecordedTimeline]:
    """By process."""
    readers: dict[int, _Reader] = {}
    for record in records:
        if isinstance(record, events.Events):
            readers.setdefault(record.process, _Reader()).read(record.events)
        elif isinstance(record, events.Sources) and record.process in readers:
            for stack in record.stacks:
                origin_of(stack, record)  # a damaged one must not wait until it is drawn
            readers[record.process].timeline.sources = record
    return {process: reader.timeline for process, reader in readers.items()}
