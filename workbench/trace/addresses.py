"""Which allocation a recorded address was in."""

from collections import defaultdict

from msgspec import Struct

from workbench.checker.footprint import Runs
from workbench.checker.ranges import RangeMap
from workbench.trace.events import ANYWHERE, Allocate, Damaged, Group

# The driver packs the program's allocations into pages of this size, and keeps its own elsewhere.
PAGE = 2 << 20
_MOST_RUNS = 1 << 25


class Block(Struct, eq=False, gc=False):
    """An allocation. The checker knows it by this object, since addresses are given out again."""

    start: int
    size: int
    kind: str
    stack: int = 0
    pooled: bool = False
    registered: bool = False
    private: bool = False  # to NCCL, which orders its accesses in ways that we do not see
    on_host: bool = False  # of reserved addresses: whether the host's memory is mapped there
    freed: bool = False
    freed_at: int = 0  # a stack

    @property
    def memory(self) -> str:
        """Where its bytes are."""
        return "pinned" if self.on_host else self.kind

    @property
    def owns_pages(self) -> bool:
        packed = self.kind in ("device", "managed", "pinned") and not self.registered
        return packed and not self.freed and not self.private

    def distance(self, address: int) -> int:
        return max(self.start - address, address - (self.start + self.size - 1), 0)

    def holds(self, first: Group, last: Group) -> bool:
        """Whether it has memory of its own from the one group's start to the other's end."""
        start, size, rows, pitch = last
        inside = (
            self.start <= first[0] and start + (rows - 1) * pitch + size <= self.start + self.size
        )
        return inside and not self.freed and self.kind != "mapped"


class Addresses:
    """Freed memory stays known until something else lies there."""

    def __init__(self) -> None:
        # All that the driver does not announce, such as __device__ variables.
        self.elsewhere = Block(0, 1 << 65, "other")
        self._blocks: RangeMap[Block] = RangeMap()

    def at(self, address: int) -> Block | None:
        block = self._blocks.throughout(address, address + 1)
        return None if block is self.elsewhere else block

    def alive_within(self, start: int, end: int) -> list[Block]:
        blocks = dict.fromkeys(block for _, _, block in self._blocks.within(start, end))
        return [block for block in blocks if not block.freed and block is not self.elsewhere]

    def nearest(self, address: int) -> Block | None:
        blocks = (each for each in self.alive_within(0, ANYWHERE) if not each.private)
        return min(blocks, key=lambda block: block.distance(address), default=None)

    def allocate(self, event: Allocate) -> Block:
        block = Block(event.address, event.size, event.kind, event.stack, bool(event.stream))
        block.registered, block.private = event.registered, event.private
        self._blocks.assign(block.start, block.start + block.size, block)
        return block

    def free(self, block: Block, stack: int) -> None:
        block.freed, block.freed_at = True, stack
        if block.registered:  # it is pageable memory again
            self._blocks.assign(block.start, block.start + block.size, None)

    def forget_freed(self, start: int, size: int) -> None:
        for low, high, block in self._blocks.cover(start, start + size):
            if size != ANYWHERE:
                if not block or block.freed:
                    self._blocks.assign(low, high, self.elsewhere)
            elif block and block.freed and not block.pooled and not self._owner(low):
                self._blocks.assign(low, high, None)

    def _owner(self, address: int) -> Block | None:
        """The nearest of the allocations that show the address's page to be the program's."""
        page = address - address % PAGE
        blocks = (each for _, _, each in self._blocks.within(page, page + PAGE) if each.owns_pages)
        return min(blocks, key=lambda block: block.distance(address), default=None)

    def split(self, groups: list[Group]) -> dict[Block, list[Group]]:
        """By allocation."""
        found: dict[Block, list[Group]] = defaultdict(list)
        total = 0
        for group in groups:
            start, size, rows, pitch = group
            total += rows
            if not size or not rows or total > _MOST_RUNS or (rows > 1 and pitch < size):
                raise Damaged("it is damaged (an access has impossible rows)")
            span = (rows - 1) * pitch
            if block := self._blocks.throughout(start, start + span + size):
                found[block].append(group)
                continue
            for at in range(start, start + span + 1, pitch or 1):
                for low, high, holder in self._blocks.cover(at, at + size):
                    _append(found[holder or self._owner(low) or self.elsewhere], low, high)
        return found


def _append(groups: list[Group], start: int, end: int) -> None:
    if groups and groups[-1][2] == 1 and groups[-1][0] + groups[-1][1] == start:
        start = groups.pop()[0]
    groups.append((start, end - start, 1, 0))


def runs_in(block: Block, groups: list[Group]) -> Runs:
    runs: list[tuple[int, int]] = []
    for start, size, rows, pitch in groups:
        first, step = start - block.start, pitch or 1
        end = first + rows * step
        runs += zip(range(first, end, step), range(first + size, end + size, step), strict=True)
    return tuple(runs)
