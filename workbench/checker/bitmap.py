"""Scattered bytes, as a gather touches them. Listing their runs would take far too long."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import cache, cached_property
from itertools import islice
from math import gcd
from typing import Any, TypeVar

Group = tuple[int, int, int, int]  # start, size, rows, pitch
Holder = TypeVar("Holder", bound=Any)  # it has a start and a size

LARGEST_UNIT = 1024
_STEP = 512  # bits


@dataclass(frozen=True)
class Bitmap(Sequence[Group]):
    """Each run is a group of one row. Only the bytes from `low` up to `high` count."""

    start: int
    unit: int  # the bytes that a bit stands for
    bits: bytes = field(repr=False)
    low: int  # its first byte
    high: int  # the end of its last

    @classmethod
    def of(cls, start: int, unit: int, bits: bytes) -> "Bitmap | None":
        """None has no bytes."""
        end = start + len(bits) * 8 * unit
        return cls(start, unit, bits, start, end).within(start, end)

    def __bool__(self) -> bool:
        return True

    def __len__(self) -> int:
        return self._count

    @cached_property
    def _count(self) -> int:
        bits = self._between(*self._units(self.low, self.high))
        return (bits & ~(bits << 1)).bit_count()

    @property
    def size(self) -> int:
        first, end = self._units(self.low, self.high)
        left_out = (end - first) * self.unit - (self.high - self.low)
        return self._between(first, end).bit_count() * self.unit - left_out

    def __iter__(self) -> Iterator[Group]:
        (first, end), start = self._units(self.low, self.high), self.low
        for at in range(first, end, _STEP):
            bits = self._between(at, min(at + _STEP + 1, end))
            edges = (bits ^ bits >> 1) & ((1 << _STEP) - 1)  # each bit that differs from the next
            while edges:
                lowest = edges & -edges
                edge = min(self.start + (at + lowest.bit_length()) * self.unit, self.high)
                if bits & lowest:
                    yield start, edge - start, 1, 0
                start, edges = edge, edges ^ lowest

    def __getitem__(self, index: Any) -> Any:
        if index == -1:
            start, end = self.run_at(self.high - 1)
            return start, end - start, 1, 0
        if isinstance(index, int) and index >= 0:
            for group in islice(self, index, None):
                return group
        return tuple(self)[index]

    def run_at(self, byte: int) -> tuple[int, int]:
        return self._last(self.low, byte, False), self._first(byte, self.high, False)

    def within(self, low: int, high: int) -> "Bitmap | None":
        high = min(high, self.high)
        if (low := self._first(max(low, self.low), high, True)) >= high:
            return None
        return Bitmap(self.start, self.unit, self.bits, low, self._last(low, high, True))

    def moved(self, by: int) -> "Bitmap":
        return replace(self, start=self.start + by, low=self.low + by, high=self.high + by)

    def common(self, other: "Bitmap") -> "Bitmap | None":
        low, high = max(self.low, other.low), min(self.high, other.high)
        unit = gcd(self.unit, other.unit, self.start - other.start)
        start = low - (low - self.start) % unit
        if (count := -((start - high) // unit)) <= 0:
            return None
        bits = self._finer(start, count, unit) & other._finer(start, count, unit)  # noqa: SLF001
        return Bitmap(start, unit, bits.to_bytes(count // 8 + 1, "little"), low, high).within(
            low, high
        )

    def each_byte(self, start: int, end: int) -> int:
        """A bit for each of these."""
        low, high = max(start, self.low), min(end, self.high)
        return self._finer(low, high - low, 1) << (low - start) if low < high else 0

    def split(
        self, holding: Callable[[int, int], Holder | None]
    ) -> tuple[list[tuple[Holder, "Bitmap"]], list[Group]]:
        """Its parts by what holds all of their bytes, and the runs that nothing holds whole."""
        parts, others, rest = [], [], self.within(self.low, self.high)
        while rest:
            _, end = rest.run_at(rest.low)
            holder, part = holding(rest.low, end), None
            if holder and (limit := holder.start + holder.size) >= end:
                crosses = rest.within(limit - 1, limit) and rest.within(limit, limit + 1)
                part = rest.within(rest.low, rest.run_at(limit)[0] if crosses else limit)
            if holder and part and holding(part.low, part.high) is holder:
                parts.append((holder, part))
                end = part.high
            else:
                others.append((rest.low, end - rest.low, 1, 0))
            rest = rest.within(end, rest.high)
        return parts, others

    def _units(self, low: int, high: int) -> tuple[int, int]:
        return (low - self.start) // self.unit, -((self.start - high) // self.unit)

    def _between(self, first: int, end: int) -> int:
        bits = int.from_bytes(self.bits[first // 8 : (end + 7) // 8], "little")
        return bits >> first % 8 & ((1 << (end - first)) - 1)

    def _finer(self, start: int, count: int, unit: int) -> int:
        (first, end), times = self._units(start, start + count * unit), self.unit // unit
        spread = b"".join(map(_repeated(times).__getitem__, self.bits[first // 8 : (end + 7) // 8]))
        skipped = (start - self.start) // unit - first // 8 * 8 * times
        return int.from_bytes(spread, "little") >> skipped & ((1 << count) - 1)

    def _matching(self, first: int, end: int, value: bool) -> int:
        return self._between(first, end) ^ (0 if value else (1 << (end - first)) - 1)

    def _first(self, low: int, high: int, value: bool) -> int:
        """The first of these bytes whose bit has the value, or else `high`."""
        (first, end), step = self._units(low, high), _STEP
        while low < high and first < end:
            if bits := self._matching(first, min(first + step, end), value):
                return max(low, self.start + (first + (bits & -bits).bit_length() - 1) * self.unit)
            first, step = first + step, 2 * step
        return high

    def _last(self, low: int, high: int, value: bool) -> int:
        """The end of the last such byte, or else `low`."""
        (first, end), step = self._units(low, high), _STEP
        while low < high and first < end:
            if bits := self._matching(begin := max(end - step, first), end, value):
                return min(high, self.start + (begin + bits.bit_length()) * self.unit)
            end, step = begin, 2 * step
        return low


@cache
def _repeated(times: int) -> list[bytes]:
    """Each value of a byte, with every bit that many times."""
    ones = (1 << times) - 1
    return [
        sum(ones << bit * times for bit in range(8) if byte >> bit & 1).to_bytes(times, "little")
        for byte in range(256)
    ]
