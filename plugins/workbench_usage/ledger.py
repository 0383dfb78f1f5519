"""What one process holds of one GPU's memory, now and at its peaks."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Protocol

from workbench import Call, Memory
from workbench_usage.growth import Holder, Loop


@dataclass(eq=False, slots=True)
class Allocation:
    """A block, or memory from the driver. That is a segment once it has had a block."""

    call: Call
    memory: Memory
    ledger: "Ledger"
    holder: Holder
    library: str = ""  # that has it for itself
    pieces: "list[tuple[Allocation, int]] | None" = None  # of a block: its bytes in each segment
    blocks: "set[Allocation] | None" = None  # of a segment
    serves: Memory | None = None  # a segment's first block, whose stream and pool are its own
    began_round: bool = False
    exported: bool = False
    judged: bool = False  # all that touched it was seen
    since: int = 0  # by its ledger's clock

    @property
    def in_use(self) -> bool:
        return self.blocks is None and not self.library


class Observer(Protocol):
    def changed(self, allocation: Allocation, sign: int) -> None:
        """At each tick of a ledger's clock. What turns out to be a segment comes again."""


@dataclass(slots=True)
class Moment:
    """It keeps what has been freed since, so that marking it costs next to nothing."""

    ledger: "Ledger"
    call: Call
    clock: int
    amounts: tuple[int, int]  # in use and reserved
    pools: dict[Memory, int]
    freed: list[Allocation] = field(default_factory=list)

    def allocations(self) -> Iterator[Allocation]:
        yield from self.freed
        yield from (each for each in self.ledger.live if each.since <= self.clock)


class Ledger:
    def __init__(self, first: Call, memory: Memory, observers: tuple[Observer, ...]) -> None:
        self.first, self.on_host = first, memory.kind == "pinned"
        self.device = None if self.on_host else memory.device or 0
        self.live: dict[Allocation, None] = {}
        self.holders: dict[object, Holder] = {}
        self.loop: Loop | None = None  # that allocated last
        self.clock = self.frees = self.in_use = self.reserved = 0
        self.failure: Moment | None = None  # the latest
        self._pools: dict[Memory, int] = {}  # the driver's, each without its size
        self._own = self._pooled = 0  # bytes that the driver gave directly, and from its pools
        self._pool_growth = 0
        self._pool_user: Holder | None = None  # the latest
        self._observers = observers
        self._latest: Call | None = None  # allocation, if the peaks have yet to be compared with it
        self.peak = self.most_reserved = self.now(first)

    def now(self, call: Call) -> Moment:
        return Moment(self, call, self.clock, (self.in_use, self.reserved), self._pools)

    def settle(self) -> None:
        """Only before a free: a new segment counts as in use until its first block comes."""
        if call := self._latest:
            self._latest, in_use, reserved = None, self.in_use, self.reserved
            if (in_use, reserved) > self.peak.amounts:
                self.peak = self.now(call)
            if (reserved, in_use) > self.most_reserved.amounts[::-1]:
                self.most_reserved = self.now(call)

    def add(self, allocation: Allocation) -> None:
        self._latest = allocation.call
        if allocation.memory.pool:
            self._pool_user = allocation.holder
        self.live[allocation] = None
        allocation.since = self.clock + 1
        self._change(allocation, 1)

    def remove(self, allocation: Allocation) -> None:
        self.settle()
        del self.live[allocation]
        self.frees += 1
        for moment in (self.peak, self.most_reserved, self.failure):
            if moment and allocation.since <= moment.clock:
                moment.freed.append(allocation)
        self._change(allocation, -1)

    def make_segment(self, allocation: Allocation, holder: Holder, block: Memory) -> None:
        self._count(allocation, -1)
        allocation.blocks, allocation.holder, allocation.serves = set(), holder, block
        self._change(allocation, 1)

    def resize_pool(self, pool: Memory) -> None:
        """A moment keeps the sizes that it was given."""
        key = Memory(pool.address, 0, pool.kind, pool.device, 0, pool=pool.pool)
        if (more := pool.size - self._pools.get(key, 0)) > 0 and self._pool_user:
            self._pool_user.pool_growth += more
            self._pool_user.segments += 1
            self._pool_growth += more
        self._pools = {
            each: size for each, size in (self._pools | {key: pool.size}).items() if size
        }
        self._reserve(0, pooled=True)

    def unused_in_pools(self, holder: Holder) -> int:
        """Its share, by how much of their growth it caused."""
        unused = self.reserved - self._own - self._pooled
        return holder.pool_growth and unused * holder.pool_growth // self._pool_growth

    def _reserve(self, size: int, *, pooled: bool) -> None:
        self._own, self._pooled = self._own + size * (not pooled), self._pooled + size * pooled
        self.reserved = self._own + max(self._pooled, sum(self._pools.values()))

    def _change(self, allocation: Allocation, sign: int) -> None:
        self._count(allocation, sign)
        self.clock += 1
        for observer in self._observers:
            observer.changed(allocation, sign)

    def _count(self, allocation: Allocation, sign: int) -> None:
        holder, size = allocation.holder, sign * allocation.memory.rounded
        if allocation.pieces is not None:
            for segment, share in allocation.pieces:
                segment.holder.kept -= sign * share
        else:
            self._reserve(size, pooled=bool(allocation.memory.pool))
        if allocation.blocks is None:
            holder.bytes += size
            holder.blocks += sign
            if not allocation.library:
                self.in_use += size
        else:
            holder.kept += size
            holder.segments += sign
