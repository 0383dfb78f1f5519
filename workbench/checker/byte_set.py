"""A set of bytes that changes. Scattered bytes cost a bit each, and whole pages next to nothing."""

from collections.abc import Iterator
from functools import lru_cache

from workbench.checker.ranges import RangeMap
from workbench.checker.runs import Rows, Run, Runs, bitmap_of

_PAGE = 1 << 16
_ALL = (1 << _PAGE) - 1
_FEW_ROWS = 8
_Pages = tuple[int, int, int]  # from one page up to another, and a bit for each byte of such a page


class ByteSet:
    __slots__ = ("_parts", "_whole")

    def __init__(self, runs: Runs = ()) -> None:
        self._whole: RangeMap[bool] = RangeMap()
        self._parts: dict[int, int] = {}  # the pages that are not whole
        for pages in _pages_of(runs):
            self._add(*pages)

    def __bool__(self) -> bool:
        return bool(self._parts or self._whole.starts)

    @property
    def size(self) -> int:
        return sum((end - first) * bits.bit_count() for first, end, bits in self.pages())

    @property
    def first_run(self) -> Run:
        pages = sorted(self.pages())
        first, _, bits = pages[0]
        start = end = first * _PAGE + (bits & -bits).bit_length() - 1
        for first, after, bits in pages:
            if end < first * _PAGE:
                break
            rest = bits >> (end - first * _PAGE)
            end += (rest ^ (rest + 1)).bit_length() - 1 + (after - first - 1) * _PAGE
        return start, end

    def common(self, runs: Runs) -> "ByteSet":
        found = ByteSet()
        for first, end, bits in _pages_of(runs):
            for low, high, _ in self._whole.within(first, end):
                found._add(low, high, bits)
            for page in self._parts_within(first, end):
                found._add(page, page + 1, self._parts[page] & bits)
        return found

    def update(self, other: "ByteSet", shift: int = 0) -> None:
        pages, by = divmod(shift, _PAGE)
        for first, end, bits in other.pages():
            if bits is _ALL:
                for each in _pages_of(((first * _PAGE + shift, end * _PAGE + shift),)):
                    self._add(*each)
            else:
                self._add(first + pages, end + pages, bits << by & _ALL)
                self._add(end + pages, end + pages + 1, bits >> (_PAGE - by))

    def remove(self, runs: Runs) -> None:
        for first, end, bits in _pages_of(runs):
            whole = self._whole.throughout(first, first + 1)
            left = 0 if bits is _ALL else (_ALL if whole else self._parts.get(first, 0)) & ~bits
            self._clear(first, end)
            if left:
                self._parts[first] = left

    def _add(self, first: int, end: int, bits: int) -> None:
        if bits is _ALL:
            self._clear(first, end)
            self._whole.assign(first, end, True)
        elif bits and not self._whole.throughout(first, end):
            self._parts[first] = self._parts.get(first, 0) | bits

    def _clear(self, first: int, end: int) -> None:
        self._whole.assign(first, end, None)
        for page in self._parts_within(first, end):
            del self._parts[page]

    def _parts_within(self, first: int, end: int) -> list[int]:
        if end - first < len(self._parts):
            return [page for page in range(first, end) if page in self._parts]
        return [page for page in self._parts if first <= page < end]

    def pages(self) -> Iterator[_Pages]:
        yield from ((first, end, _ALL) for first, end, _ in self._whole.within(-1 << 64, 1 << 64))
        yield from ((page, page + 1, bits) for page, bits in self._parts.items())


def _pages_of(runs: Runs) -> Iterator[_Pages]:
    """Only whole pages come several at once."""
    page, joined = 0, 0
    for first, end, bits in _unjoined(runs):
        if joined and (first != page or bits is _ALL):
            yield page, page + 1, joined
            joined = 0
        if bits is _ALL:
            yield first, end, bits
        else:
            page, joined = first, joined | bits
    if joined:
        yield page, page + 1, joined


def _unjoined(runs: Runs) -> Iterator[_Pages]:
    if not isinstance(runs, Rows):
        for run in runs:
            yield from _of_run(*run)
        return
    if bitmap := bitmap_of(runs):
        for page in range(bitmap.low // _PAGE, (bitmap.high - 1) // _PAGE + 1):
            yield page, page + 1, bitmap.each_byte(page * _PAGE, (page + 1) * _PAGE)
        return
    for start, size, rows, pitch in runs.groups:
        start -= runs.base
        if rows <= _FEW_ROWS or pitch * _FEW_ROWS > _PAGE:
            for row in range(rows):
                yield from _of_run(start + row * pitch, start + row * pitch + size)
            continue
        pattern = _pattern(size, pitch)
        for first, end, bits in _of_run(start, start + (rows - 1) * pitch + size):
            for page in range(first, end):
                yield page, page + 1, pattern >> (page * _PAGE - start) % pitch & bits


def _of_run(start: int, end: int) -> Iterator[_Pages]:
    (first, low), (last, high) = divmod(start, _PAGE), divmod(end, _PAGE)
    if first == last:
        yield first, first + 1, ((1 << (high - low)) - 1) << low
        return
    if low:
        yield first, (first := first + 1), _ALL >> low << low
    if first < last:
        yield first, last, _ALL
    if high:
        yield last, last + 1, (1 << high) - 1


@lru_cache(256)
def _pattern(size: int, pitch: int) -> int:
    """Rows that fill more than a page and a row."""
    bits, length = (1 << size) - 1, pitch
    while length < _PAGE + pitch:
        bits, length = bits | bits << length, 2 * length
    return bits
