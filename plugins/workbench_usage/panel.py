"""The terminal UI's Memory panel: what each line and each stream holds, as the program runs."""

from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field

from workbench import Call, Panel, Row, Table, rough_size
from workbench_usage import words
from workbench_usage.growth import Growth
from workbench_usage.ledger import Allocation, Ledger, Moment
from workbench_usage.snapshot import Snapshot
from workbench_usage.stacks import line_of
from workbench_usage.usage import Process, Usage

_MOST_SAMPLES = 512
_LASTS = 3.0  # seconds
_DEFAULT = "the default stream"


@dataclass
class _Run:
    """Of one process."""

    latest: Call
    streams: dict[int | None, str] = field(default_factory=dict)
    in_use: list[int] = field(default_factory=list)  # the most, in each part of the run
    samples: int = 0
    width: int = 1  # samples in a part

    def sample(self, in_use: int) -> None:
        if self.samples % self.width:
            self.in_use[-1] = max(self.in_use[-1], in_use)
        else:
            if len(self.in_use) == _MOST_SAMPLES:
                self.in_use = list(map(max, self.in_use[::2], self.in_use[1::2]))
                self.width *= 2
            self.in_use.append(in_use)
        self.samples += 1


class MemoryPanel(Panel):
    title = "Memory"

    def __init__(self) -> None:
        self._usage = Usage()
        self._runs: dict[int, _Run] = {}
        self._peaks: dict[Ledger, tuple[Moment, Snapshot]] = {}
        self._rising: dict[Ledger, dict[str, float]] = {}  # since when each line has been

    def add(self, call: Call) -> None:
        (process := self._usage[call.process_index]).add(call)
        if not (run := self._runs.get(call.process_index)):
            run = self._runs[call.process_index] = _Run(call)
        run.latest = call
        if call.kind in ("kernel", "copy", "fill"):  # a new segment is in use until its block comes
            run.sample(sum(each.in_use for each in process.ledgers.values() if not each.on_host))
        if call.stream and not call.launch:
            run.streams[call.stream] = call.stream_name

    def tables(self, process_index: int, ended: bool) -> list[Table]:
        process, run = self._usage[process_index], self._runs.get(process_index)
        if not run or not process.ledgers:
            return []
        notes, by_line, by_stream, growth = [], list[Row](), list[Row](), list[Growth]()
        for ledger in sorted(process.ledgers.values(), key=lambda each: each.on_host):
            now = Snapshot(ledger.now(run.latest))
            peak = max(self._peak(ledger), now, key=lambda each: each.bytes)
            name = "pinned" if ledger.on_host else f"GPU {ledger.device}"
            notes.append(
                f"{name}: {rough_size(now.bytes)} in use of {rough_size(now.reserved)} reserved, "
                f"and {rough_size(peak.bytes)} at its peak"
            )
            rising = process.growth(ledger)
            growth += (lasting := rising if ended else self._lasting(ledger, rising))
            by_line += _by_line(name, ledger, (now, peak), rising, lasting)
            by_stream += _by_stream(name, ledger, run)
        by_line.sort(key=lambda row: not row.bad)
        notes += _doubts(process)
        fix = words.fix(max(growth, key=lambda each: each.bytes)) if growth else ""
        lines = {
            "line": "text", "in use": "bytes", "history": "plot", "grows by": "text",
            "at peak": "bytes", "source": "text", "blocks": "count", "on": "text",
        }  # fmt: skip
        streams = {
            "stream": "text", "in use": "bytes", "reserved": "bytes", "blocks": "count",
            "on": "text", "most at": "text",
        }  # fmt: skip
        return [
            Table("by line", lines, by_line, notes, fix, run.in_use),
            Table("by stream", streams, by_stream, notes, fix, run.in_use),
        ]

    def _lasting(self, ledger: Ledger, rising: list[Growth]) -> list[Growth]:
        """A loop that sets the program up looks like a leak until it has ended."""
        before, times = self._rising.get(ledger, {}), {}
        for each in rising:
            times[line_of(each.call.origin)] = each.call.time or 0
        since = self._rising[ledger] = {line: before.get(line, times[line]) for line in times}
        lasting = {line for line in times if times[line] - since[line] >= _LASTS}
        return [each for each in rising if line_of(each.call.origin) in lasting]

    def _peak(self, ledger: Ledger) -> Snapshot:
        if ledger not in self._peaks or self._peaks[ledger][0] is not ledger.peak:
            self._peaks[ledger] = ledger.peak, Snapshot(ledger.peak)
        return self._peaks[ledger][1]


def _doubts(process: Process) -> list[str]:
    return ["outside a window, only the allocations that last are seen"] * process.has_windows


def _by_line(
    name: str,
    ledger: Ledger,
    now_and_peak: tuple[Snapshot, Snapshot],
    growth: list[Growth],
    lasting: list[Growth],
) -> Iterator[Row]:
    held, at_peak = ({line_of(row.call.origin): row for row in then.held} for then in now_and_peak)
    grows = {line_of(each.call.origin): each for each in growth}
    histories: dict[str, list[int]] = {}
    for holder in ledger.holders.values():
        line, history = line_of(holder.call.origin), holder.history
        if holder.repeats and max(history) >= max(histories.get(line, [0])):
            histories[line] = history
    for line in grows | held | at_peak:
        row, then, rising = held.get(line), at_peak.get(line), grows.get(line)
        call = (row or then or grows[line]).call
        cells = (
            line, row.bytes if row else 0, histories.get(line, []),
            f"{rough_size(rising.per_round)} a round" if rising else "",
            then.bytes if then else 0, call.origin.text.strip(), row.blocks if row else 0, name,
        )  # fmt: skip
        yield Row(cells, line, bad=any(each is rising for each in lasting))


def _by_stream(name: str, ledger: Ledger, run: _Run) -> Iterator[Row]:
    lines: dict[str, Counter[str]] = defaultdict(Counter)
    reserved, blocks = Counter[str](), Counter[str]()
    for each in ledger.live:
        stream = _stream_of(each, run)
        reserved[stream] += each.memory.rounded * (each.pieces is None)
        if each.in_use:
            lines[stream][line_of(each.call.origin)] += each.memory.rounded
            blocks[stream] += 1
    for stream, size in reserved.most_common():
        most = "".join(line for line, _ in lines[stream].most_common(1))
        yield Row((stream, lines[stream].total(), size, blocks[stream], name, most), most)


def _stream_of(allocation: Allocation, run: _Run) -> str:
    if allocation.ledger.on_host or (allocation.pieces is None and not allocation.serves):
        return run.streams.get(allocation.call.stream, "no stream")
    stream = (allocation.serves or allocation.memory).stream
    return run.streams.get(stream, "a stream with no work yet") if stream else _DEFAULT
