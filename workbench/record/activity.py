"""What each stream of a process did, and how much memory there was, in a fixed number of slices."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator

from workbench.record import events
from workbench.record.sides import StreamNames

_MOST_SLICES = 1024
# Where a slice has several, the greatest shows.
IDLE, WAIT, RECORD, COPY, KERNEL = range(5)


class Activity:
    def __init__(self) -> None:
        self.events = 0
        self.per_slice = 1  # events
        self.names = {0: ""}
        self.lanes: dict[int, dict[int, int]] = defaultdict(dict)  # by stream and slice
        self.work: Counter[int] = Counter()  # by stream
        self.used: dict[str, dict[int, tuple[int, int]]] = defaultdict(dict)  # its most, and last
        self._name = StreamNames()
        self._live: dict[int, tuple[str, int]] = {}
        self._totals: Counter[str] = Counter()

    def add(self, recorded: list[events.Event]) -> None:
        while (self.events + len(recorded)) // self.per_slice >= _MOST_SLICES:
            self._halve()
        for at, event in enumerate(recorded, self.events):
            self._add(event, at // self.per_slice)
        self.events += len(recorded)

    def _add(self, event: events.Event, at: int) -> None:
        match event:
            case events.Work():
                self.work[event.stream] += 1
                moves = event.kind in ("copy", "staged copy", "fill")
                self._mark(event.stream, at, COPY if moves else KERNEL)
            case events.RecordEvent():
                self._mark(event.stream, at, RECORD)
            case events.WaitEvent():
                self._mark(event.stream, at, WAIT)
            case events.SyncStream() | events.SyncEvent() | events.SyncDevice():
                self._mark(0, at, WAIT)
            case events.CreateStream():
                self.names[event.stream] = self._name(event)
            case events.Allocate(kind="mapped"):
                pass  # only addresses
            case events.Allocate() | events.Map():
                self._release(event.address, at)
                self._live[event.address] = kind, _ = getattr(event, "kind", "device"), event.size
                self._change(kind, event.size, at)
            case events.Free():
                self._release(event.address, at)
            case events.Unmap():
                for start in [a for a in self._live if 0 <= a - event.address < event.size]:
                    self._release(start, at)

    def _mark(self, stream: int, at: int, what: int) -> None:
        if (lane := self.lanes[stream]).get(at, IDLE) < what:
            lane[at] = what

    def _release(self, address: int, at: int) -> None:
        if live := self._live.pop(address, None):
            self._change(live[0], -live[1], at)

    def _change(self, kind: str, by: int, at: int) -> None:
        self._totals[kind] = now = self._totals[kind] + by
        self.used[kind][at] = max(now, self.used[kind].get(at, (0, 0))[0]), now

    def _halve(self) -> None:
        self.per_slice *= 2
        for stream, lane in list(self.lanes.items()):
            self.lanes[stream] = {}
            for at, what in lane.items():
                self._mark(stream, at // 2, what)
        for kind, used in list(self.used.items()):
            halved: dict[int, tuple[int, int]] = {}
            for at, (most, last) in used.items():
                halved[at // 2] = max(most, halved.get(at // 2, (0, 0))[0]), last
            self.used[kind] = halved

    @property
    def slices(self) -> int:
        return max(1, -(-self.events // self.per_slice))

    def use(self, kind: str) -> list[int]:
        """The most memory of this kind in each slice."""
        values, last = [], 0
        for at in range(self.slices):
            most, last = self.used[kind].get(at, (last, last))
            values.append(most)
        return values

    def columns(self, at: int, width: int) -> range:
        """Those of this slice, when all are drawn in `width`."""
        first = at * width // self.slices
        return range(first, max(first + 1, (at + 1) * width // self.slices))


def noting(records: Iterable[events.Record], into: dict[int, Activity]) -> Iterator[events.Record]:
    for record in records:
        if isinstance(record, events.Events):
            into.setdefault(record.process, Activity()).add(record.events)
        yield record
