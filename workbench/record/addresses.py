"""Which allocation a recorded address was in."""

from collections import defaultdict, deque

from msgspec import Struct

from workbench.model.footprint import Runs
from workbench.model.ranges import RangeMap
from workbench.record.events import Allocate, Damaged, Group

_ALIGNMENT = 256  # of every allocation of the driver's, so up to the next one nothing lies
_MOST_FREED = 4096
_MOST_RUNS = 1 << 25


class Block(Struct, eq=False, gc=False):
    """An allocation. The checker knows it by this object, since addresses are given out again."""

    start: int
    size: int
    kind: str
    pooled: bool = False
    freed: bool = False

    @property
    def reach(self) -> int:
        padding = -self.size % _ALIGNMENT if self.kind in ("device", "managed") else 0
        return self.start + self.size + padding

    def holds(self, group: Group) -> bool:
        """Whether it has memory of its own up to the group's end."""
        start, size, rows, pitch = group
        inside = start + (rows - 1) * pitch + size <= self.start + self.size
        return inside and not self.freed and self.kind != "mapped"


class Addresses:
    def __init__(self) -> None:
        # All that the driver does not announce, such as __device__ variables.
        self.elsewhere = Block(0, 1 << 65, "other")
        self._blocks: RangeMap[Block] = RangeMap()
        self._freed: deque[Block] = deque()

    def at(self, address: int) -> Block | None:
        return self._blocks.throughout(address, address + 1)

    def alive_within(self, start: int, end: int) -> list[Block]:
        blocks = dict.fromkeys(block for _, _, block in self._blocks.within(start, end))
        return [block for block in blocks if not block.freed and start < block.start + block.size]

    def allocate(self, event: Allocate) -> Block:
        block = Block(event.address, event.size, event.kind, pooled=bool(event.stream))
        after = self.alive_within(block.start + block.size, block.reach)
        self._blocks.assign(block.start, after[0].start if after else block.reach, block)
        return block

    def free(self, block: Block) -> None:
        """It is remembered for a while, to tell a use after the free."""
        block.freed = True
        if block.kind == "pinned":  # malloc may have it next
            self._forget(block)
            return
        self._freed.append(block)
        if len(self._freed) > _MOST_FREED:
            self._forget(self._freed.popleft())

    def forget_freed(self, start: int, end: int) -> None:
        for _, _, block in self._blocks.within(start, end):
            if block.freed and not block.pooled:  # a pool keeps its addresses
                self._forget(block)

    def _forget(self, block: Block) -> None:
        for low, high, there in self._blocks.within(block.start, block.reach):
            if there is block:
                self._blocks.assign(low, high, None)

    def split(self, groups: list[Group]) -> dict[Block, list[Group]]:
        """By allocation."""
        found: dict[Block, list[Group]] = defaultdict(list)
        total = 0
        for group in groups:
            start, size, rows, pitch = group
            if (total := total + rows) > _MOST_RUNS or (rows > 1 and pitch < max(size, 1)):
                raise Damaged("it is damaged (an access has impossible rows)")
            span = (rows - 1) * pitch
            if block := self._blocks.throughout(start, start + span + size):
                found[block].append(group)
                continue
            for at in range(start, start + span + 1, pitch or 1):
                for low, high, holder in self._blocks.cover(at, at + size):
                    found[holder or self.elsewhere].append((low, high - low, 1, 0))
        return found


def runs_in(block: Block, groups: list[Group]) -> Runs:
    runs: list[tuple[int, int]] = []
    for start, size, rows, pitch in groups:
        first, step = start - block.start, pitch or 1
        end = first + rows * step
        runs += zip(range(first, end, step), range(first + size, end + size, step), strict=True)
    return tuple(runs)
