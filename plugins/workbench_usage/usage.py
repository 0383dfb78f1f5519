"""From a recording's calls to a ledger for each process and GPU."""

from collections.abc import Iterator

from workbench import Call, Memory, Origin
from workbench_usage import growth, stacks
from workbench_usage.growth import Growth, Holder, Loop
from workbench_usage.ledger import Allocation, Ledger, Observer
from workbench_usage.ranges import Ranges

# A program's own blocks lie in memory that is in use anyway, and a graph's exist only at launch.
_CACHING = ("torch", "cupy")


class Process:
    def __init__(self, observers: tuple[Observer, ...]) -> None:
        self.ledgers: dict[int | None, Ledger] = {}  # by GPU. None has the pinned memory
        self.kernels = 0
        self.has_blocks = self.has_windows = False
        self.failed: Ledger | None = None  # in which an allocation failed last
        self.died = False  # of that
        self._failing: Call | None = None  # while its thread has done nothing since
        self._observers = observers
        self._mapped: Ranges[Allocation] = Ranges()  # the driver's
        self._physical: dict[int, Allocation] = {}
        self._blocks: dict[int, Allocation] = {}
        self._loops: dict[object, Loop] = {}
        self._holders: dict[tuple[Origin, Ledger], Holder] = {}

    def growth(self, ledger: Ledger) -> list[Growth]:
        return growth.by_line(list(ledger.holders.values()), self.kernels, ledger.peak.amounts[0])

    def add(self, call: Call) -> None:
        kind, memory = call.kind, call.memory
        if self._failing and kind in ("kernel", "allocate"):
            self._failing = None if call.thread in (None, self._failing.thread) else self._failing
        if kind == "kernel":
            self.kernels += 1
        elif kind == "exit":
            self.died = call.detail == "out of memory" or bool(self._failing and not call.detail)
            self.died &= bool(self.failed)
        elif kind == "window":
            self.has_windows = True
        elif not memory:
            pass
        elif call.detail == "block" and kind != "out-of-memory":
            if call.name in _CACHING:
                if old := self._blocks.get(memory.address):
                    self._free_block(old)
                if kind == "allocate":
                    self._allocate_block(call, memory)
        else:
            self._of_driver(call, memory)

    def _of_driver(self, call: Call, memory: Memory) -> None:
        start, end = memory.address, memory.address + memory.size
        match call.kind:
            case "allocate" if call.detail == "physical":
                self._physical[memory.handle] = self._allocate(call, memory)
            case "free" if call.detail == "physical":
                if physical := self._physical.pop(memory.handle, None):
                    self._free(physical)
            case "allocate":
                self._unmap(start, end)  # each launch of a graph allocates anew
                made = self._physical.get(memory.handle) or self._allocate(call, memory)
                if made.memory.size == memory.size:
                    made.memory = memory  # which has its address
                self._mapped.add(start, end, made)
            case "free":
                self._unmap(start, end)
            case "pool":
                self._ledger(call, memory).resize_pool(memory)
            case "export":
                for _, _, allocation in self._mapped.within(start, end):
                    allocation.exported = True
            case "out-of-memory":
                self.failed, self._failing = (ledger := self._ledger(call, memory)), call
                ledger.settle()
                ledger.failure = ledger.now(call)

    def _ledger(self, call: Call, memory: Memory) -> Ledger:
        key = None if memory.kind == "pinned" else memory.device or 0
        if key not in self.ledgers:
            self.ledgers[key] = Ledger(call, memory, self._observers)
        return self.ledgers[key]

    def _holder(self, call: Call, ledger: Ledger) -> Holder:
        if not (holder := self._holders.get(key := (call.origin, ledger))):
            where = stacks.loop_of(call.origin)
            loop = self._loops.setdefault((where, ledger), Loop(where.rounds))
            holder = ledger.holders.setdefault(
                (loop, stacks.line_of(call.origin)), Holder(loop, call)
            )
            self._holders[key] = holder
        return holder

    def _enter(self, call: Call, ledger: Ledger, holder: Holder, *, counts: bool = True) -> bool:
        """Before an allocation is counted. It tells whether that begins a round."""
        loop, is_block = holder.loop, call.detail == "block"
        holder.call = call
        if call.thread is None and call.time is not None:
            self.has_windows = True  # outside one, only what lasted is recorded
            return False
        # Neither a segment nor what torch.compile tries out will come again.
        is_first = not loop.first or is_block > loop.first_is_block
        if is_first and not stacks.is_compiling(call.origin):
            loop.first, loop.first_is_block = call.origin, is_block
        loop.firsts += call.origin is loop.first
        if not counts:
            return False
        comes_back, by = ledger.loop is not loop, loop.rounds_by
        begins = comes_back or by == "each" or (by == "first" and call.origin is loop.first)
        ledger.loop = loop
        loop.visits += comes_back
        loop.rounds += begins
        if holder.round != loop.rounds:
            holder.sample(call, self.kernels, ledger.frees, ledger.unused_in_pools(holder))
        return begins

    def _allocate(self, call: Call, memory: Memory) -> Allocation:
        holder = self._holder(call, ledger := self._ledger(call, memory))
        made = Allocation(call, memory, ledger, holder, stacks.library_of(call.origin))
        # An expandable segment takes many pages for one block.
        is_page = self.has_blocks and memory.handle and stacks.framework_of(call.origin)
        made.began_round = self._enter(call, ledger, holder, counts=not is_page)
        ledger.add(made)
        return made

    def _allocate_block(self, call: Call, memory: Memory) -> None:
        start, end = memory.address, memory.address + memory.rounded + memory.padding
        if not (segments := self._mapped.within(start, end)):
            return
        self.has_blocks, ledger, counted = True, segments[0][2].ledger, False
        pieces = [(segments[0][2], end - start)]
        if not segments[0][0] <= start < end <= segments[0][1]:
            pieces = [(each, min(end, high) - max(start, low)) for low, high, each in segments]
        holder = self._holder(call, ledger)
        made = self._blocks[start] = Allocation(call, memory, ledger, holder, "", pieces)
        for segment, _ in pieces:
            if segment.blocks is None:
                counted |= segment.began_round
                segment.ledger.make_segment(segment, holder, memory)
            assert segment.blocks is not None
            segment.blocks.add(made)
        self._enter(call, ledger, holder, counts=not counted)
        ledger.add(made)

    def _unmap(self, start: int, end: int) -> None:
        for low, _, allocation in self._mapped.within(start, end):
            self._mapped.remove(low)
            if not allocation.memory.handle:
                self._free(allocation)

    def _free_block(self, block: Allocation) -> None:
        del self._blocks[block.memory.address]
        for segment, _ in block.pieces or ():
            assert segment.blocks is not None
            segment.blocks.remove(block)
        self._free(block)

    def _free(self, allocation: Allocation) -> None:
        if allocation.blocks:
            for block in list(allocation.blocks):
                self._free_block(block)
        if (holder := allocation.holder).held[0] != self.kernels:
            holder.held = self.kernels, holder.bytes
        allocation.ledger.remove(allocation)


class Usage(dict[int, Process]):
    """By each process's index."""

    def __init__(self, *observers: Observer) -> None:
        self._observers = observers

    def __missing__(self, index: int) -> Process:
        return self.setdefault(index, Process(self._observers))

    def ledgers(self) -> Iterator[tuple[Process, Ledger]]:
        for process in self.values():
            for ledger in process.ledgers.values():
                ledger.settle()
                yield process, ledger
