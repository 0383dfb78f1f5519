"""Bytes that nothing touches, and blocks that lie idle before or after all their uses."""

from array import array
from collections import defaultdict
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from workbench import Call
from workbench_usage import stacks
from workbench_usage.history import Numbers
from workbench_usage.ledger import Allocation, Ledger
from workbench_usage.ranges import Ranges
from workbench_usage.words import AFTER, BEFORE, UNTOUCHED

_WORK = ("kernel", "copy", "fill", "cpu", "wait")
_LEAST_UNIT, _MOST_UNITS = 512, 4096  # in which a block's bytes count as touched
_LONG = 8  # kernels, copies and fills; in a short run, a tenth of all


class Use(NamedTuple):
    clock: int  # the ledger's
    work: int  # how much the process had done before
    call: Call


@dataclass(slots=True)
class Uses:
    """Of one allocation."""

    allocation: Allocation
    born: Use
    unit: int
    touched: bytearray | None  # a byte for each unit, until all are touched
    first: Use | None = None
    last: Use | None = None

    def touch(self, start: int, size: int, rows: int, pitch: int) -> bool:
        """From the start of the allocation. The rows may go past it, and may miss it altogether."""
        touched, unit, limit = self.touched, self.unit, self.allocation.memory.size
        pitch = pitch or size
        end = min(start + (rows - 1) * pitch + 1, limit)
        starts = range(start + max(0, -(start + size) // pitch + 1) * pitch, end, pitch)
        if touched is None or not starts:
            return bool(starts)
        if pitch - size < unit:  # no unit lies between two rows
            size, starts = starts[-1] - starts[0] + size, starts[:1]
        for at in starts:
            low, high = max(at, 0) // unit, -(-min(at + size, limit) // unit)
            touched[low:high] = b"\1" * (high - low)
        return True

    @property
    def untouched(self) -> int:
        if self.touched is None:
            return 0
        past_the_end = len(self.touched) * self.unit - self.allocation.memory.size
        return self.touched.count(0) * self.unit - past_the_end * (not self.touched[-1])


@dataclass
class Spans:
    """When the bytes of one line were of no use."""

    call: Call
    when: str
    used_at: Call | None
    # For each block: two entries of the history, its bytes, and the work between those.
    numbers: "array[int]" = field(default_factory=lambda: array("q"))


class Wasted(NamedTuple):
    call: Call
    when: str
    used_at: Call | None
    bytes: int
    blocks: int
    saves: int  # by how much the peak would fall without it


class _Process:
    def __init__(self) -> None:
        self.live: Ranges[Uses] = Ranges()
        self.work = 0
        self.unseen: int | None = None


class Waste:
    def __init__(self) -> None:
        self._processes: dict[int, _Process] = defaultdict(_Process)
        self._uses: dict[Allocation, Uses] = {}
        self._spans: dict[Ledger, dict[object, Spans]] = defaultdict(dict)

    def add(self, call: Call) -> None:
        """Before the ledgers get it."""
        process = self._processes[call.process_index]
        process.unseen = call.unseen
        if call.kind not in _WORK or call.unseen is None:
            return
        used: dict[int, Uses] = {}
        for access in call.accesses:
            hits: list[tuple[int, int, Uses]] = []
            for start, size, rows, pitch in access.groups:
                end = start + (rows - 1) * pitch + size
                if len(hits) != 1 or not hits[0][0] <= start < end <= hits[0][1]:
                    hits = process.live.within(start, end)
                for low, _, uses in hits:
                    is_known = uses.touched is None and low in used
                    if not is_known and uses.touch(start - low, size, rows, pitch):
                        used[low] = uses
        for uses in used.values():
            uses.last = Use(uses.allocation.ledger.clock, process.work, call)
            uses.first = uses.first or uses.last
            if uses.touched is not None and 0 not in uses.touched:
                uses.touched = None
        process.work += bool(call.accesses)

    def changed(self, allocation: Allocation, sign: int) -> None:
        process, memory = self._processes[allocation.call.process_index], allocation.memory
        if uses := self._uses.pop(allocation, None):
            process.live.remove(memory.address)
            if allocation.in_use:
                self._end(uses, allocation.ledger.clock - 1)
        elif sign > 0 and allocation.in_use and _can_be_judged(allocation):
            unit = max(_LEAST_UNIT, 1 << (memory.size // _MOST_UNITS).bit_length())
            born = Use(allocation.since, process.work, allocation.call)
            uses = Uses(allocation, born, unit, bytearray(-(-memory.size // unit)))
            self._uses[allocation] = uses
            process.live.add(memory.address, memory.address + memory.size, uses)

    def finish(self) -> None:
        while self._uses:
            allocation, uses = self._uses.popitem()
            self._end(uses, allocation.ledger.clock)

    def _end(self, uses: Uses, end: int) -> None:
        """Nothing is said of a time in which the process may have touched it unseen."""
        allocation, born, first, last = uses.allocation, uses.born, uses.first, uses.last
        process, size = self._processes[born.call.process_index], allocation.memory.rounded
        if allocation.exported or any(each.exported for each, _ in allocation.pieces or ()):
            return

        def note(when: str, used: Use | None, start: int, end: int, size: int, work: int) -> None:
            if size and start < end:
                origin, used_at = born.call.origin, used and used.call
                key = (
                    when,
                    stacks.line_of(origin),
                    stacks.inside(origin),
                    used_at and used_at.origin.place,
                )
                spans = self._spans[allocation.ledger].setdefault(
                    key, Spans(born.call, when, used_at)
                )
                spans.numbers.extend((start, end, size, work))

        if born.call.unseen == process.unseen:
            allocation.judged = True
            note(UNTOUCHED, None, born.clock - 1, end, uses.untouched, 0)
        if first and first.work > born.work and first.call.unseen == born.call.unseen:
            note(BEFORE, first, born.clock - 1, first.clock - 1, size, first.work - born.work)
        if last and process.work > last.work + 1 and last.call.unseen == process.unseen:
            note(AFTER, last, last.clock, end, size, process.work - last.work - 1)

    def rows(self, ledger: Ledger, in_use: Numbers) -> list[Wasted]:
        """Largest first. Acting on a line changes each of its blocks, and not only the peak's."""
        long = min(_LONG, self._processes[ledger.first.process_index].work // 10)
        peak, found = ledger.peak.clock - 1, []
        for spans in self._spans[ledger].values():
            table = np.frombuffer(spans.numbers, np.int64).reshape(-1, 4)
            is_idle = spans.when != UNTOUCHED
            starts, ends, sizes, _ = table[table[:, 3] >= long * is_idle].T
            if is_idle and not ((starts <= peak) & (peak < ends)).any():
                continue
            changes = np.zeros(len(in_use) + 1, np.int64)
            np.add.at(changes, starts, sizes)
            np.add.at(changes, ends, -sizes)
            wasted = changes.cumsum()[:-1]
            at = peak if is_idle else wasted.argmax()
            blocks = ((starts <= at) & (at < ends)).sum()
            saves = in_use.max() - (in_use - wasted).max()
            numbers = map(int, (wasted[at], blocks, saves))
            found.append(Wasted(spans.call, spans.when, spans.used_at, *numbers))
        return sorted(found, key=lambda row: -row.bytes)


def _can_be_judged(allocation: Allocation) -> bool:
    """The CPU, a graph, or a second mapping may use the others."""
    call, memory = allocation.call, allocation.memory
    is_plain = bool(call.accesses) and call.accesses[0].mode == "allocate"
    is_graphs = memory.captured or memory.pool == "private"
    return is_plain and not is_graphs and memory.kind == "device" and call.unseen is not None
