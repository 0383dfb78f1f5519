"""Sets of bytes. Evenly spaced runs stay one value, so a column costs no more than a row."""

from bisect import bisect_right
from collections.abc import Iterable, Iterator, Sequence
from itertools import islice

from msgspec import Struct

from workbench.checker.bitmap import Bitmap
from workbench.checker.bitmap import Group as Group

Run = tuple[int, int]  # from its start up to its end


class Rows(Struct, frozen=True, gc=False):
    """The runs of some groups, counted from `base`. There is at least one."""

    groups: Sequence[Group]
    base: int

    def __bool__(self) -> bool:
        return True

    def __len__(self) -> int:
        groups = self.groups
        return len(groups) if type(groups) is Bitmap else sum(group[2] for group in groups)

    def __iter__(self) -> Iterator[Run]:
        return _rows(self.groups, self.base)

    def __getitem__(self, index: int) -> Run:
        if index != -1:
            return next(islice(self, index, None))
        end = end_of(last := self.groups[-1]) - self.base
        return end - last[1], end


Runs = tuple[Run, ...] | Rows  # in order, and apart


def scattered(runs: Iterable[Run]) -> tuple[Run, ...]:
    """Runs in any order, which may overlap."""
    merged: list[Run] = []
    for start, end in sorted(runs):
        if merged and start <= merged[-1][1]:
            merged[-1] = merged[-1][0], max(end, merged[-1][1])
        elif start < end:
            merged.append((start, end))
    return tuple(merged)


def strided(start: int, size: int, rows: int, pitch: int) -> tuple[Run, ...]:
    """Rows of `size` bytes, each `pitch` bytes after the one before."""
    return scattered(_rows([(start, size, rows, pitch)]))


def end_of(group: Group) -> int:
    return group[0] + (group[2] - 1) * group[3] + group[1]


def extent(runs: Runs) -> Run:
    if isinstance(runs, Rows):
        if type(runs.groups) is Bitmap:
            return runs.groups.low - runs.base, runs.groups.high - runs.base
        start, size, rows, pitch = runs.groups[-1]
        return runs.groups[0][0] - runs.base, start + (rows - 1) * pitch + size - runs.base
    return (runs[0][0], runs[-1][1]) if runs else (0, 0)


def bitmap_of(runs: Runs) -> Bitmap | None:
    """If they are one."""
    if type(runs) is Rows and type(runs.groups) is Bitmap:
        return runs.groups.moved(-runs.base)
    return None


def size_of(runs: Runs) -> int:
    if bitmap := bitmap_of(runs):
        return bitmap.size
    if isinstance(runs, Rows):
        return sum(size * rows for _, size, rows, _ in runs.groups)
    return sum(end - start for start, end in runs)


def run_at(runs: Runs, byte: int) -> Run:
    """The one that holds the byte."""
    if bitmap := bitmap_of(runs):
        return bitmap.run_at(byte)
    start, size, _, pitch = next(_near(runs, byte, byte + 1))
    start += (byte - start) // pitch * pitch if pitch else 0
    return start, start + size


def within(runs: Runs, start: int, end: int, base: int = 0) -> Runs:
    """Their parts from `start` up to `end`, counted from `base`."""
    if bitmap := bitmap_of(runs):
        return Rows(part, base) if (part := bitmap.within(start, end)) else ()
    return _runs(
        [part for near in _near(runs, start, end) for part in _cut(near, start, end)], base
    )


def shared(some: Runs, others: Runs) -> Runs:
    if not bitmap_of(others) and (bitmap_of(some) or _count_groups(some) > _count_groups(others)):
        some, others = others, some
    if bitmap := bitmap_of(others):
        if other := bitmap_of(some):
            return Rows(common, 0) if (common := bitmap.common(other)) else ()
        if len(some) == 1:
            return within(others, *some[0])
    parts = [
        part
        for group in _near(some, *extent(others))
        for other in _near(others, group[0], end_of(group))
        for part in _common(group, other)
    ]
    return _runs(parts, 0)


def _count_groups(runs: Runs) -> int:
    return len(runs.groups if isinstance(runs, Rows) else runs)


def _runs(groups: list[Group], base: int) -> Runs:
    if len(groups) > 1 or (groups and groups[0][2] > 1):
        return Rows(groups, base)
    return tuple(_rows(groups, base))


def _rows(groups: Iterable[Group], base: int = 0) -> Iterator[Run]:
    for start, size, rows, pitch in groups:
        for row in range(rows):
            yield (first := start - base + row * pitch), first + size


def _near(runs: Runs, start: int, end: int) -> Iterator[Group]:
    """The groups whose extent meets these bytes. A bitmap's are cut to them."""
    if bitmap := bitmap_of(runs):
        yield from bitmap.within(start, end) or ()
        return
    if isinstance(runs, Rows):
        groups, base = runs.groups, runs.base
        for at in range(bisect_right(groups, start + base, key=end_of), len(groups)):
            first, size, rows, pitch = groups[at]
            if first - base >= end:
                return
            yield first - base, size, rows, pitch
        return
    for at in range(bisect_right(runs, start, key=lambda run: run[1]), len(runs)):
        if runs[at][0] >= end:
            return
        yield runs[at][0], runs[at][1] - runs[at][0], 1, 0


def _cut(group: Group, low: int, high: int) -> list[Group]:
    """Its first row within these bytes, its last, and the whole rows between."""
    start, size, rows, pitch = group
    first, last = 0, 0
    if rows > 1:
        first = max(0, (low - start - size) // pitch + 1)
        last = min(rows - 1, (high - start - 1) // pitch)

    def row(index: int) -> list[Group]:
        begin, end = max(low, start + index * pitch), min(high, start + index * pitch + size)
        return [(begin, end - begin, 1, 0)] * (begin < end)

    if last <= first:
        return row(first) * (last == first)
    between = start + (first + 1) * pitch, size, last - first - 1, pitch
    return [*row(first), *[between] * (between[2] > 0), *row(last)]


def _common(one: Group, other: Group) -> list[Group]:
    if one[2] > 1 and other[2] > 1 and one[3] == other[3]:
        # Every row then meets the other's rows in the same way.
        meetings = [
            _cut((a[0], min(a[1], b[1] - offset), a[2], a[3]), b[0], end_of(b))
            for a, b, least in ((one, other, 0), (other, one, 1))
            if least <= (offset := (a[0] - b[0]) % a[3]) < b[1]
        ]
        if len(meetings) < 2:
            return meetings[0] if meetings else []
    if one[2] > other[2]:
        one, other = other, one
    rows = _rows(_cut(one, other[0], end_of(other)))
    return [part for row in rows for part in _cut(other, *row)]
