"""A value for each of some disjoint byte ranges."""

from bisect import bisect_left, bisect_right
from typing import Generic, TypeVar

from msgspec import Struct, field

T = TypeVar("T")


class RangeMap(Struct, Generic[T], eq=False):
    """Ranges are half open. Neighbours that hold the very same object are merged."""

    starts: list[int] = field(default_factory=list)
    _ends: list[int] = field(default_factory=list)
    _values: list[T] = field(default_factory=list)

    def throughout(self, start: int, end: int) -> T | None:
        """The value, if all of [start, end) has the same one."""
        at = bisect_right(self.starts, start) - 1
        return self._values[at] if at >= 0 and end <= self._ends[at] else None

    def count(self, start: int, end: int) -> int:
        """How many parts `within` would give."""
        return bisect_left(self.starts, end) - bisect_right(self._ends, start)

    def within(self, start: int, end: int) -> list[tuple[int, int, T]]:
        """The parts of [start, end) that hold a value, in order."""
        starts, ends, values = self.starts, self._ends, self._values
        found = []
        at = bisect_right(ends, start)
        while at < len(starts) and starts[at] < end and start < end:
            low, high = starts[at], ends[at]
            found.append((low if low > start else start, high if high < end else end, values[at]))
            at += 1
        return found

    def cover(self, start: int, end: int) -> list[tuple[int, int, T | None]]:
        """All of [start, end) in order, with None for the gaps."""
        parts: list[tuple[int, int, T | None]] = []
        for part in self.within(start, end):
            if part[0] > start:
                parts.append((start, part[0], None))
            parts.append(part)
            start = part[1]
        if start < end:
            parts.append((start, end, None))
        return parts

    def assign(self, start: int, end: int, value: T | None) -> None:
        """Give [start, end) a value, or clear it with None."""
        if start >= end:
            return
        starts, ends, values = self.starts, self._ends, self._values
        if len(starts) == 1 and starts[0] == start and ends[0] == end and value is not None:
            values[0] = value
            return
        if not starts and value is not None:
            self.starts, self._ends, self._values = [start], [end], [value]
            return
        first, after = bisect_left(ends, start), bisect_right(starts, end)
        if first < after and starts[first] < start:
            if values[first] is value:
                start = starts[first]
            else:
                if ends[first] > end:  # it is cut in two
                    self._insert(after, end, ends[first], values[first])
                ends[first] = start
                first += 1
        if first < after and ends[after - 1] > end:
            if values[after - 1] is value:
                end = ends[after - 1]
            else:
                after -= 1
                starts[after] = end
        if value is not None and first == after:
            self._insert(first, start, end, value)
            return
        if value is not None:
            starts[first], ends[first], values[first] = start, end, value
            first += 1
        if first < after:
            del starts[first:after], ends[first:after], values[first:after]

    def _insert(self, at: int, start: int, end: int, value: T) -> None:
        self.starts.insert(at, start)
        self._ends.insert(at, end)
        self._values.insert(at, value)
