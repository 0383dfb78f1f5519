"""Where calls lie across the screen: in the order that they were made, or in measured time."""

from abc import ABC, abstractmethod
from bisect import bisect_left
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from rich.cells import cell_len

from workbench.base.text import printable, time_text
from workbench.tui.timeline.calls import Kind, Lane, Timeline

FULL, BRIEF, CELLS = range(3)  # levels of zoom. Each one past CELLS has twice the calls in a cell
GLYPHS = {
    Kind.QUERY: "?", Kind.CAPTURE: "¦", Kind.WAIT: "○", Kind.SYNC: "◆", Kind.RECORD: "●",
    Kind.MEMORY: "±", Kind.COPY: "▒", Kind.KERNEL: "▆", Kind.GRAPH: "▸",
}  # fmt: skip
NO_WAIT = " no wait "
_LONGEST = {FULL: 22, BRIEF: 8}
_GREATEST_FIRST = sorted(Kind, reverse=True)
_TICKS_APART = 16
_CELLS_A_LABEL = 8  # roughly
_SHORTEST_TIME = 1e-7


class Box(NamedTuple):
    x: int
    width: int
    call: int
    text: str


def caption(timeline: Timeline, call: int, level: int) -> str:
    kind, (verb, subject) = Kind(timeline.kinds[call]), timeline.label(call)
    if kind == Kind.CAPTURE:
        return verb
    if kind < Kind.MEMORY:
        return printable(f"{GLYPHS[kind]} {subject * (level == FULL)}".strip()[: _LONGEST[FULL]])
    brief = verb if kind == Kind.MEMORY else subject or verb
    words = printable(f"{verb} {subject}".strip() if level == FULL else brief)
    words = words if len(words) <= _LONGEST[level] else f"{words[: _LONGEST[level] - 1]}…"
    if call in timeline.marked:
        return f"✗{timeline.marked[call]} {words} "
    if call in timeline.captured:
        return f"({words})"
    return f"{'▸' if kind == Kind.GRAPH else '▏'}{words} "


class Axis(ABC):
    calls: Sequence[int]  # those that it has a place for

    def __init__(self, timeline: Timeline, width: int) -> None:
        self.timeline, self.width = timeline, width
        self.crowded = False  # whether calls share cells, so that their waits cannot be drawn

    @abstractmethod
    def boxes(self, lane: Lane) -> Iterator[Box]: ...

    @abstractmethod
    def box(self, call: int) -> Box | None:
        """None if it is out of view."""

    @abstractmethod
    def is_busy(self, lane: Lane) -> bool: ...

    @abstractmethod
    def ruler(self) -> tuple[str, list[tuple[int, str]]]:
        """What it counts, and its ticks."""

    @abstractmethod
    def extent(self) -> str: ...

    @abstractmethod
    def zoom(self, by: int, x: int, call: int | None = None) -> None:
        """In, if it is positive. What is at `x` stays there, and so does a call that is."""

    @abstractmethod
    def pan(self, cells: int) -> int:
        """Gives how many of those cells it has used."""

    @abstractmethod
    def reveal(self, call: int) -> None: ...

    @abstractmethod
    def whole(self) -> None: ...


class OrderAxis(Axis):
    def __init__(self, timeline: Timeline, width: int) -> None:
        super().__init__(timeline, width)
        self.calls = range(len(timeline.kinds))
        self.level = FULL
        self._later = {later for _, later in timeline.races}
        self._go(0)

    @property
    def _per_cell(self) -> int:
        return 1 << max(self.level - CELLS, 0)

    def _lead(self, call: int) -> int:
        """Room for the missing wait."""
        return (len(NO_WAIT) + 3) * (call in self._later)

    def _size(self, call: int) -> int:
        return self._lead(call) + cell_len(caption(self.timeline, call, self.level)) + 1

    def _start(self, end: int, cells: int) -> int:
        """The first call to show, for those up to `end` to fill this many cells."""
        if self.level >= CELLS:
            return max(-(-end // self._per_cell) - cells, 0) * self._per_cell
        while end and (cells := cells - self._size(end - 1)) >= 0:
            end -= 1
        return end

    def _go(self, first: int) -> None:
        count = len(self.calls)
        first = max(min(first, self._start(count, self.width), count - 1), 0)
        self.first = self.end = first - first % self._per_cell
        self.crowded = self.level > CELLS
        self._boxes: dict[int, Box] = {}
        if self.level >= CELLS:
            self.end = min(self.first + self.width * self._per_cell, count)
            return
        x = 0
        while self.end < count and (not x or x + self._size(self.end) <= self.width):
            text, lead = caption(self.timeline, self.end, self.level), self._lead(self.end)
            self._boxes[self.end] = Box(x + lead, cell_len(text), self.end, text)
            x, self.end = x + lead + cell_len(text) + 1, self.end + 1

    def show(self, first: int, last: int, farthest: int = 64) -> None:
        """Zoom out no more than it takes to have both in view, with the last near the right."""
        for self.level in range(farthest + 1):
            if self._start(last + 1, self.width) <= first:
                break
        start = self._start(last + 1, self.width * 3 // 4)
        self._go(max(min(start, first), self._start(last + 1, self.width)))

    def go_to(self, first: int, level: int) -> None:
        self.level = level
        self._go(first)

    def columns(self) -> Iterator[tuple[int, int, int]]:
        """The width of each, and its calls from the first up to an end."""
        if self.level < CELLS:
            yield from ((self._size(call), call, call + 1) for call in self._boxes)
        else:
            starts = range(self.first, self.end, self._per_cell)
            yield from ((1, first, first + self._per_cell) for first in starts)

    def boxes(self, lane: Lane) -> Iterator[Box]:
        own = lane.between(self.first, self.end)
        if self.level < CELLS:
            yield from (self._boxes[lane.calls[at]] for at in own)
            return
        at, per_cell = own.start, self._per_cell
        while at < own.stop:
            x = (lane.calls[at] - self.first) // per_cell
            end = bisect_left(lane.calls, self.first + (x + 1) * per_cell, at)
            for kind in _GREATEST_FIRST:
                if (found := lane.kinds.find(kind, at, end)) >= 0:
                    yield Box(x, 1, lane.calls[found], GLYPHS[kind])
                    break
            at = end

    def box(self, call: int) -> Box | None:
        if self.level < CELLS or not self.first <= call < self.end:
            return self._boxes.get(call)
        glyph = GLYPHS[Kind(self.timeline.kinds[call])]
        if call in self.timeline.marked:
            glyph = self.timeline.marked[call][-1:] or "✗"
        return Box((call - self.first) // self._per_cell, 1, call, glyph)

    def is_busy(self, lane: Lane) -> bool:
        return bool(lane.between(self.first, self.end))

    def ruler(self) -> tuple[str, list[tuple[int, str]]]:
        if self.level < CELLS:
            lines = ((box.x, self.timeline.line(call)) for call, box in self._boxes.items())
            return "line", [(x, str(line)) for x, line in lines if line]
        calls = range(self.first, self.end, self._per_cell * _TICKS_APART)
        before = self.timeline.dropped + 1
        return "call", [(at * _TICKS_APART, f"╷{before + c:,}") for at, c in enumerate(calls)]

    def extent(self) -> str:
        before = self.timeline.dropped
        shown = f"{before + self.first + 1:,} to {before + self.end:,}"
        scale = f", {self._per_cell:,} calls per column" * self.crowded
        return f"calls {shown} of {before + len(self.calls):,}{scale}"

    def zoom(self, by: int, x: int, call: int | None = None) -> None:
        if by < 0 and self.level >= CELLS and (self.first, self.end) == (0, len(self.calls)):
            return
        if call is None and self.level < CELLS:
            call = max(
                (each for each, box in self._boxes.items() if box.x <= x), default=self.first
            )
        elif call is None:
            call = min(self.first + x * self._per_cell, len(self.calls) - 1)
        self.level = max(self.level - by, FULL)
        self._go(self._start(call, x))
        self.reveal(call)

    def pan(self, cells: int) -> int:
        if self.level >= CELLS:
            self._go(self.first + cells * self._per_cell)
            return cells
        self._go(self.first + (calls := int(cells / _CELLS_A_LABEL)))
        return calls * _CELLS_A_LABEL

    def reveal(self, call: int) -> None:
        if call < self.first:
            self._go(self._start(call, self.width // 4))
        elif call >= self.end:
            self._go(min(self._start(call + 1, self.width * 3 // 4), call))

    def whole(self) -> None:
        self.show(0, len(self.calls) - 1)


class TimeAxis(Axis):
    def __init__(self, timeline: Timeline, width: int) -> None:
        super().__init__(timeline, width)
        self.calls = sorted(timeline.times)
        self.crowded = True  # a wait has no time of its own
        self._origin = min(start for start, _ in timeline.times.values())
        self._total = max(max(e for _, e in timeline.times.values()) - self._origin, _SHORTEST_TIME)
        self.whole()

    def _go(self, start: float, span: float) -> None:
        self._span = min(max(span, _SHORTEST_TIME), self._total)
        self._start = max(min(start, self._total - self._span), 0)

    def box(self, call: int) -> Box | None:
        if not (times := self.timeline.times.get(call)):
            return None
        low, high = ((t - self._origin - self._start) / self._span * self.width for t in times)
        if high < 0 or low > self.width:
            return None
        x = min(max(round(low), 0), self.width - 1)
        width = max(min(round(high), self.width) - x, 1)
        captions = (caption(self.timeline, call, level).rstrip() for level in (FULL, BRIEF))
        text = next((text for text in captions if cell_len(text) <= width), "▏")
        return Box(x, width, call, text + " " * (width - cell_len(text)))

    def boxes(self, lane: Lane) -> Iterator[Box]:
        return filter(None, map(self.box, lane.calls))

    def is_busy(self, lane: Lane) -> bool:
        return any(self.boxes(lane))

    def ruler(self) -> tuple[str, list[tuple[int, str]]]:
        ticks = range(0, self.width, _TICKS_APART)
        return "time", [(x, f"╷{time_text(self._time(x))}") for x in ticks]

    def _time(self, x: float) -> float:
        return self._start + self._span * x / self.width

    def extent(self) -> str:
        return f"{time_text(self._span)} of {time_text(self._total)}"

    def zoom(self, by: int, x: int, call: int | None = None) -> None:
        span = max(self._span / 2**by, _SHORTEST_TIME)
        self._go(self._time(x) - span * x / self.width, span)

    def pan(self, cells: int) -> int:
        self._go(self._time(cells), self._span)
        return cells

    def reveal(self, call: int) -> None:
        if not self.box(call):
            self._go(self.timeline.times[call][0] - self._origin - self._span / 4, self._span)

    def whole(self) -> None:
        self._go(0, self._total)
