"""Which block a recorded access was meant for. A freed block stays until another has its bytes."""

from bisect import bisect_right
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

from msgspec import Struct

from workbench.checker.bitmap import Bitmap
from workbench.checker.ranges import RangeMap
from workbench.checker.runs import Group, end_of
from workbench.trace.addresses import AddressRange, Level
from workbench.trace.events import ANYWHERE

_NEAR = 1 << 16
_FEW_GROUPS = 8
_Piece = tuple[int, int, AddressRange | None]


class Bound(Struct, eq=False):
    """What a graph's node was given when it was made."""

    blocks: RangeMap[AddressRange]  # that its arguments point into
    capture: Any
    serial: int  # of the newest block at that time


class BlockMap:
    def __init__(self) -> None:
        self._blocks: RangeMap[AddressRange] = RangeMap()  # each with its padding
        self._serial = 0

    def at(self, address: int) -> AddressRange | None:
        return self._blocks.throughout(address, address + 1)

    def alive_within(self, start: int, end: int) -> list[AddressRange]:
        found = (block for _, _, block in self._blocks.within(start, end) if not block.freed)
        return list(dict.fromkeys(found))

    def add(self, block: AddressRange) -> list[AddressRange]:
        """It returns the live blocks that it displaces."""
        displaced = []
        block.serial = self._serial = self._serial + 1
        for low, _, old in self._blocks.within(block.start, block.start + block.size):
            if old.level < block.level:
                block.parent = old
                old.has_blocks = True
                continue
            block.parent, old.reused = old.parent, old.reused or block.allocated
            if not old.freed and low < old.start + old.size:
                displaced.append(old)
        while block.parent and (block.parent.level >= block.level or block.parent.freed):
            block.parent = block.parent.parent
        self._blocks.assign(block.start, block.end, block)
        return displaced

    def put_back(self, heap: AddressRange) -> None:
        self._blocks.assign(heap.start, heap.end, heap.parent)

    def withdraw(self, block: AddressRange) -> None:
        """The blocks within it stay."""
        for low, high, there in self._blocks.within(block.start, block.end):
            if there is block:
                self._blocks.assign(low, high, None)

    def clear(self, start: int, end: int) -> list[AddressRange]:
        """It returns the blocks that were there, and those that they were parts of."""
        found: dict[AddressRange, None] = {}
        block: AddressRange | None
        for _, _, block in self._blocks.within(start, end):
            while block and block not in found and start <= block.start:
                found[block], block = None, block.parent
        self._blocks.assign(start, end, None)
        return list(found)

    def bind(self, pointers: Iterable[int], capture: Any) -> Bound:
        blocks: RangeMap[AddressRange] = RangeMap()
        for block in map(self.at, pointers):
            # A kernel is given a paged cache, and finds its pages by their numbers.
            if block and block.level is Level.OWN and not (block.parent and block.parent.is_heap):
                block = block.parent
            if block and block.bindable and not block.freed and not block.is_heap:
                blocks.assign(block.start, block.end, block)
        return Bound(blocks, capture, self._serial)

    def rebind(self, bound: Bound) -> None:
        """To each live block that has taken the very place of a freed one."""
        for start, end, old in bound.blocks.within(0, ANYWHERE):
            new = self.at(start) if old.freed and not (old.in_pool or old.capture) else None
            if new and not new.freed and (new.start, new.size) == (old.start, old.size):
                bound.blocks.assign(start, end, new)

    def split(
        self, groups: Sequence[Group], bound: Bound | None, *, writes: bool
    ) -> Iterable[tuple[AddressRange, Sequence[Group]]]:
        if type(groups) is Bitmap:
            parts, others = groups.split(lambda start, end: self._holding(start, end, bound))
            return [*parts, *self.split(others, bound, writes=writes)]
        found: dict[AddressRange, list[Group]] = defaultdict(list)
        at = 0
        while at < len(groups):
            (start, size, rows, pitch), first, at = groups[at], at, at + 1
            if block := self._holding(start, start + (rows - 1) * pitch + size, bound):
                if len(groups) > _FEW_GROUPS:  # a gather's are taken all at once
                    last = bisect_right(groups, block.start + block.size, at, key=end_of)
                    at = last if self._holding(start, end_of(groups[last - 1]), bound) else at
                found[block] += groups[first:at]
                continue
            while rows:
                count, end = 1, start + size
                if block := self._holding(start, end, bound):
                    most = min(rows, (block.start + block.size - end) // (pitch or 1) + 1)
                    count = most if self._holding(start, end + (most - 1) * pitch, bound) else 1
                    found[block].append((start, size, count, pitch))
                else:
                    for meant, low, high in self._meant(start, end, bound, writes=writes):
                        found[meant].append((low, high - low, 1, 0))
                start, rows = start + count * pitch, rows - count
        return found.items()

    def _holding(self, start: int, end: int, bound: Bound | None) -> AddressRange | None:
        """The block, if all these bytes are simply its own."""
        block = self._blocks.throughout(start, end)
        if bound and bound.blocks.count(start, end):
            given = bound.blocks.throughout(start, end)
            block = given if not given or given.freed else block
        return block if block and end <= block.start + block.size and not block.is_heap else None

    def _cover(self, start: int, end: int, bound: Bound | None) -> Iterator[_Piece]:
        for low, high, given in bound.blocks.cover(start, end) if bound else [(start, end, None)]:
            if given and given.freed:
                yield low, high, given
            else:
                yield from self._blocks.cover(low, high)

    def _meant(
        self, start: int, end: int, bound: Bound | None, *, writes: bool
    ) -> Iterator[tuple[AddressRange, int, int]]:
        """A run that goes on past the end of a block is all that block's, whatever lies next."""
        pieces, last = list(self._cover(start, end, bound)), None
        if any(block and _is_whole(block, start, end) for _, _, block in pieces):
            for low, high, block in pieces if writes else ():
                if block and not block.freed and not block.is_heap:
                    yield block, low, high
            return
        for low, high, block in pieces:
            inside = block and not block.is_heap and low < block.start + block.size
            if block and block.is_unknown_to(bound):
                yield block, low, high
                last = None
            elif last and (not inside or block is last.parent):
                yield last, low, end
                return
            elif block and inside and high > block.start + block.size:
                yield block, low, end
                return
            elif block and inside:
                yield block, low, high
                last = block if block.allocator else None
            elif block:
                yield self._nearest(low, high, bound) or block, low, high

    def _nearest(self, start: int, end: int, bound: Bound | None) -> AddressRange | None:
        near = (
            block
            for _, _, block in self._cover(start - _NEAR, end + _NEAR, bound)
            if block and block.allocator and not block.is_heap
            if not block.freed
            or (bound and bound.blocks.throughout(block.start, block.end) is block)
        )
        return min(near, key=lambda b: min(b.distance(start), b.distance(end - 1)), default=None)


def _is_whole(block: AddressRange, start: int, end: int) -> bool:
    """A program may clear or save all that its own allocator hands blocks out of."""
    whole = block.parent if block.level is Level.OWN else block if block.is_heap else None
    if not whole or whole.freed or whole.level is Level.FRAMEWORK_HEAP:
        return False
    return (start, end) == (whole.start, whole.start + whole.size)
