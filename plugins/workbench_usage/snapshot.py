"""One moment's memory, in parts that add up to all that was reserved."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterable
from dataclasses import dataclass

from workbench import Call
from workbench_usage.ledger import Allocation, Moment
from workbench_usage.stacks import line_of

# Why an allocator's unused memory could not serve the allocation of that moment.
KEPT = {
    "fragments": "fragments between blocks",
    "other stream": "cached for another stream",
    "graph pool": "in a graph's pool, or another private one",
    "cached": "cached in segments that are wholly free",
    "driver pool": "in the driver's pool for cudaMallocAsync",
    "padding": "the recorder's padding",
}


@dataclass
class Row:
    call: Call  # of the stack that has most
    bytes: int
    blocks: int
    stacks: "list[Row]"  # largest first


def _rows(allocations: Iterable[Allocation], key: Callable[[Allocation], object]) -> list[Row]:
    groups: dict[object, dict[object, Row]] = defaultdict(dict)
    for each in allocations:
        row = groups[key(each)].setdefault(each.call.origin, Row(each.call, 0, 0, []))
        row.bytes, row.blocks = row.bytes + each.memory.rounded, row.blocks + 1
    rows = []
    for group in groups.values():
        stacks = sorted(group.values(), key=lambda row: -row.bytes)
        size, blocks = sum(row.bytes for row in stacks), sum(row.blocks for row in stacks)
        rows.append(Row(stacks[0].call, size, blocks, stacks))
    return sorted(rows, key=lambda row: -row.bytes)


class Snapshot:
    def __init__(self, moment: Moment) -> None:
        self.call, self._moment = moment.call, moment
        self._all = sorted(moment.allocations(), key=lambda each: each.since)
        self.allocations = [each for each in self._all if each.in_use]
        self.held = _rows(self.allocations, lambda each: line_of(each.call.origin))
        outside = [each for each in self._all if each.library and each.blocks is None]
        names = {each.call.origin: each.library for each in outside}
        self.libraries = {
            names[row.call.origin]: row for row in _rows(outside, lambda each: each.library)
        }
        self.kept = {reason: size for reason, size in self._kept().most_common() if size}
        self.bytes = sum(row.bytes for row in self.held)
        self.outside = sum(row.bytes for row in self.libraries.values())
        self.reserved = self.bytes + self.outside + sum(self.kept.values())

    def _reason(self, segment: Allocation) -> str:
        """It is empty if the moment's allocation could have had its free bytes."""
        assert segment.serves
        wanted = self.call.memory
        if segment.serves.pool:
            return "graph pool"
        return "other stream" * (segment.serves.stream != (wanted.stream if wanted else 0))

    def _kept(self) -> Counter[str]:
        kept: Counter[str] = Counter()
        used: Counter[Allocation] = Counter()
        pools = Counter[str]()
        for pool, size in self._moment.pools.items():
            pools[pool.pool] += size
        for each in self._all:
            for segment, share in each.pieces or ():
                used[segment] += share
            if each.pieces:
                kept["padding"] += sum(share for _, share in each.pieces) - each.memory.rounded
            elif each.memory.pool:
                pools[each.memory.pool] -= each.memory.rounded
        for each in self._all:
            if each.blocks is not None:
                reason = self._reason(each) or ("fragments" if used[each] else "cached")
                kept[reason] += each.memory.rounded - used[each]
        kept["graph pool"] += max(0, pools["graph"])
        kept["driver pool"] += max(0, pools["stream"])
        return kept

    def largest_free(self) -> int:
        """Of the blocks that the allocator could have handed out for the moment's stream."""
        edges: Counter[tuple[int, int]] = Counter()  # where free bytes begin and end
        for each in self._all:
            memory, is_block = each.memory, each.pieces is not None
            if is_block or (each.blocks is not None and not self._reason(each)):
                # The pages of an expandable segment join, and other segments do not.
                joins = is_block or memory.handle
                edges[memory.address, 1] += -1 if is_block else 1
                end = memory.address + memory.rounded + memory.padding
                edges[end, 1 if joins else 0] += 1 if is_block else -1
        largest = depth = start = 0
        for (address, _), change in sorted(edges.items()):
            if depth > 0 >= depth + change:
                largest = max(largest, address - start)
            elif depth <= 0 < depth + change:
                start = address
            depth += change
        return largest
