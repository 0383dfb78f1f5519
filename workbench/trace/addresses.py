"""Which allocation a recorded address was in."""

from collections import defaultdict
from collections.abc import Sequence
from enum import IntEnum
from typing import TYPE_CHECKING

from msgspec import Struct, field

from workbench.checker.bitmap import Bitmap
from workbench.checker.blocks import Block
from workbench.checker.ranges import RangeMap
from workbench.checker.runs import Group, Rows, Runs, end_of, scattered
from workbench.trace.calls import UNKNOWN, Call, Memory, Origin
from workbench.trace.events import ANYWHERE, Damaged

if TYPE_CHECKING:
    from workbench.trace.block_map import Bound

# The driver packs the program's allocations into pages of this size, and keeps its own elsewhere.
PAGE = 2 << 20
_MOST_RUNS = 1 << 25


class Physical(Struct, eq=False):
    """Memory from cuMemCreate. It lives for as long as a handle or a mapping has it."""

    holders: int = 1
    public: bool = False  # the program has mapped it, and not only NCCL
    memory: Memory | None = None  # if its creation was recorded
    block: "AddressRange | None" = None  # its first mapping, as one


class Level(IntEnum):
    """Each is handed out of one before it."""

    DRIVER = 0
    FRAMEWORK_HEAP = 1
    FRAMEWORK = 2
    OWN_HEAP = 3  # the program's
    OWN = 4


class AddressRange(Block, eq=False):
    """An allocation or a block. The checker knows it by this object, as addresses come again."""

    start: int = 0
    kind: str = "device"
    allocated: Call | None = None
    pooled: bool = False
    registered: bool = False
    private: bool = False  # to NCCL, which orders its accesses in ways that we do not see
    on_host: bool = False  # of reserved addresses: whether the host's memory is mapped there
    freed: Call | None = None
    mappings: RangeMap[tuple[Physical]] | None = None  # of reserved addresses
    exported: list[bytes] = field(default_factory=list)  # its IPC handles
    # The same bytes in the processes that have opened them, or in the one that exported them.
    imports: "list[AddressRange]" = field(default_factory=list)
    original: "AddressRange | None" = None
    shared: bool = False  # with something whose writes are not followed
    # As a block.
    allocator: str = ""  # unless it is the driver
    level: Level = Level.DRIVER
    end: int = 0  # of its padding
    parent: "AddressRange | None" = None
    has_blocks: bool = False
    overwriter_freed: Call | None = None  # the free of an earlier block that a graph writes it by
    reused: Call | None = None  # the next allocation of any of its bytes
    stream: int = 0
    serial: int = 0
    bindable: bool = True  # not if each launch of a graph allocates it anew

    def is_unknown_to(self, node: "Bound | None") -> bool:
        """Whether its addresses may mean another of a graph's blocks, to a node or other work."""
        if not node:
            return self.in_pool and bool(self.freed)
        if not (self.in_pool or self.capture) or not (self.freed or self.serial > node.serial):
            return False
        return node.blocks.throughout(self.start, self.end) is not self

    @property
    def origin(self) -> Origin:
        """Where its bytes were allocated."""
        made = (self.original or self).allocated
        return made.origin if made else UNKNOWN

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

    def runs(self, groups: Sequence[Group]) -> Runs:
        if type(groups) is Bitmap or len(groups) > 1 or groups[0][2] > 1:
            return Rows(groups, self.start)
        return ((start := groups[0][0] - self.start, start + groups[0][1]),)


class Addresses:
    """Those of one process. Freed memory stays known until something else lies there."""

    def __init__(self) -> None:
        # All that the driver does not announce, such as __device__ variables.
        self.elsewhere = AddressRange(1 << 65, kind="other")
        self._blocks: RangeMap[AddressRange] = RangeMap()

    def at(self, address: int) -> AddressRange | None:
        block = self._blocks.throughout(address, address + 1)
        return None if block is self.elsewhere else block

    def alive_within(self, start: int, end: int) -> list[AddressRange]:
        blocks = dict.fromkeys(block for _, _, block in self._blocks.within(start, end))
        return [block for block in blocks if not block.freed and block is not self.elsewhere]

    def nearest(self, address: int) -> AddressRange | None:
        blocks = (each for each in self.alive_within(0, ANYWHERE) if not each.private)
        return min(blocks, key=lambda block: block.distance(address), default=None)

    def add(self, block: AddressRange) -> None:
        self._blocks.assign(block.start, block.start + block.size, block)

    def free(self, block: AddressRange, call: Call) -> None:
        block.freed = call
        if block.registered:  # it is pageable memory again
            self._blocks.assign(block.start, block.start + block.size, None)

    def forget_freed(self, start: int, size: int) -> None:
        for low, high, block in self._blocks.cover(start, start + size):
            if size != ANYWHERE:
                if not block or block.freed:
                    self._blocks.assign(low, high, self.elsewhere)
            elif block and block.freed and not block.pooled and not self._owner(low):
                self._blocks.assign(low, high, None)

    def _owner(self, address: int) -> AddressRange | None:
        """The nearest of the allocations that show the address's page to be the program's."""
        page = address - address % PAGE
        blocks = (each for _, _, each in self._blocks.within(page, page + PAGE) if each.owns_pages)
        return min(blocks, key=lambda block: block.distance(address), default=None)

    def split(self, groups: Sequence[Group]) -> list[tuple[AddressRange, Runs]]:
        """By allocation."""
        if type(groups) is Bitmap:
            parts, others = groups.split(self._blocks.throughout)
            return [(block, block.runs(own)) for block, own in parts] + self.split(others)
        total = end = 0
        for start, size, rows, pitch in groups:
            total += rows
            if not size or not rows or total > _MOST_RUNS or (rows > 1 and pitch < size):
                raise Damaged("it is damaged (an access has impossible rows)")
            if start < end:
                return self.split([(a, b - a, 1, 0) for a, b in _in_order(groups)])
            end = start + (rows - 1) * pitch + size
        if groups and (block := self._blocks.throughout(groups[0][0], end)):
            return [(block, block.runs(groups))]
        found: dict[AddressRange, list[Group]] = defaultdict(list)
        for group in groups:
            if block := self._blocks.throughout(group[0], end_of(group)):
                found[block].append(group)
                continue
            for run in Rows([group], 0):
                for low, high, holder in self._blocks.cover(*run):
                    _append(found[holder or self._owner(low) or self.elsewhere], low, high)
        return [(block, block.runs(own)) for block, own in found.items()]


def _in_order(groups: Sequence[Group]) -> Runs:
    if sum(group[2] for group in groups) > _MOST_RUNS:
        raise Damaged("it is damaged (an access has impossible rows)")
    return scattered(Rows(groups, 0))


def _append(groups: list[Group], start: int, end: int) -> None:
    if groups and groups[-1][2] == 1 and groups[-1][0] + groups[-1][1] == start:
        start = groups.pop()[0]
    groups.append((start, end - start, 1, 0))
