"""One process's work and waits, summed by line, kernel and stream over the whole run."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field

from workbench.findings import places
from workbench.tables import Row, Table
from workbench.trace.process import DEFAULT_STREAM, CudaStream
from workbench.tui.feed.messages import CALLS, STREAMS, Recorded
from workbench.tui.timeline.calls import Kind

_MOST_STREAMS = 64  # from one line. A program may make one for each request
_FIGURES = {
    "launches": "count", "bytes": "bytes", "host waits": "count", "waited": "seconds",
}  # fmt: skip


@dataclass(eq=False, slots=True)
class _Sum:
    call: Recorded
    stream: str
    count: int = 0
    bytes: int = 0
    seconds: float = 0


@dataclass(eq=False, slots=True)
class _Stream:
    name: str
    made: CudaStream | None
    sums: dict[int, _Sum] = field(default_factory=dict)
    latest: _Sum | None = None


class Totals:
    def __init__(self, recorded: list[Recorded]) -> None:
        self._recorded = recorded
        self._alive: dict[CudaStream | None, _Stream] = {None: _Stream("", None)}
        self._by_origin: dict[object, list[_Stream]] = defaultdict(list)
        self._sums: list[_Sum] = []

    @property
    def kernels(self) -> int:
        return sum(each.count for each in self._sums if each.call.verb == "kernel")

    def add(self, what: int, stream: CudaStream | None, size: int = 0, seconds: float = 0) -> None:
        own = self._alive.get(stream) or self._begin(stream)
        if not (total := own.sums.get(what)):
            self._sums.append(total := _Sum(self._recorded[what], own.name))
            own.sums[what] = total
        total.count += 1
        total.bytes += size
        total.seconds += seconds
        own.latest = total

    def _begin(self, stream: CudaStream | None) -> _Stream:
        assert stream
        alike = self._by_origin[stream.made_at]
        if len(alike) <= _MOST_STREAMS:
            alike.append(_Stream(stream.name if len(alike) < _MOST_STREAMS else "others", stream))
        return self._alive.setdefault(stream, alike[-1])

    def forget(self, stream: CudaStream) -> None:
        self._alive.pop(stream, None)

    def tables(self) -> dict[str, list[Table]]:
        return {STREAMS: [self._streams()], CALLS: [self._by_both(), self._by_line()]}

    def _grouped(self, key: Callable[[_Sum], object]) -> list[list[_Sum]]:
        """The busiest first."""
        groups = defaultdict(list)
        for each in self._sums:
            groups[key(each)].append(each)
        return sorted(groups.values(), key=lambda sums: -sum(each.count for each in sums))

    def _by_both(self) -> Table:
        rows = []
        for sums in self._grouped(lambda each: (each.call.place, _name(each.call), each.stream)):
            call, stream = sums[0].call, sums[0].stream
            cells = call.place, _name(call), *_figures(sums), stream, call.source
            rows.append(Row(cells, ", ".join(filter(None, [call.place, _name(call), stream]))))
        columns = {"line": "text", "kernel": "text", **_FIGURES, "stream": "text", "source": "text"}
        return Table("by line and kernel", columns, rows)

    def _by_line(self) -> Table:
        rows = [
            Row((sums[0].call.place, *_figures(sums), sums[0].call.source), sums[0].call.place)
            for sums in self._grouped(lambda each: each.call.place)
        ]
        return Table("by line", {"line": "text", **_FIGURES, "source": "text"}, rows)

    def _streams(self) -> Table:
        rows = []
        for stream in (each for alike in self._by_origin.values() for each in alike):
            assert stream.made and stream.latest
            sums, lines = stream.sums.values(), Counter[str]()
            for each in sums:
                lines[each.call.place] += each.count
            launches, size, *_ = _figures(sums)
            busiest, latest = lines.most_common(1)[0][0], _name(stream.latest.call)
            cells = stream.name, _made_at(stream.made), launches, busiest, latest, size
            rows.append(Row(cells, stream.name))
        columns = {
            "stream": "text", "made at": "text", "launches": "count", "most at": "text",
            "latest": "text", "bytes": "bytes",
        }  # fmt: skip
        return Table("", columns, rows)


def _name(call: Recorded) -> str:
    return call.name if call.verb == "kernel" and call.name else call.verb


def _figures(sums: Iterable[_Sum]) -> tuple[int, int, int, float]:
    launches = size = waits = 0
    seconds = 0.0
    for each in sums:
        if each.call.kind is Kind.SYNC:
            waits, seconds = waits + each.count, seconds + each.seconds
        else:
            launches, size = launches + each.count, size + each.bytes
    return launches, size, waits, seconds


def _made_at(stream: CudaStream) -> str:
    origin = stream.made_at
    if stream.name == DEFAULT_STREAM or not origin.own:
        return "a library's pool" * (origin is not stream.origin)
    return places.place(line) if (line := places.in_library(origin)) else origin.place
