"""One process's blocks, as the checker's calls, and what each access means to them."""

from collections.abc import Sequence

from msgspec import Struct, field

from workbench.checker import calls
from workbench.checker.footprint import ATOMIC, COPY, READ, WRITE, Footprint, Mode
from workbench.checker.runs import Group, Runs, extent, within
from workbench.trace import events, kernels
from workbench.trace.addresses import Addresses, AddressRange, Level, Physical
from workbench.trace.block_map import BlockMap, Bound
from workbench.trace.calls import Access, Call, Memory
from workbench.trace.process import ON_HOST, Place, Process

_MODES = {"read": READ, "write": WRITE, "atomic": ATOMIC}
_MOST_DESCRIBED = 1 << 14
_Described = tuple[Memory, tuple[Access], tuple[Access]]  # for its allocation, and for its free


class Capture(Struct, eq=False):
    blocks: list[AddressRange] = field(default_factory=list)  # that it allocated
    overlapping: dict[tuple[int, int], list[AddressRange]] = field(default_factory=dict)


class ProcessBlocks:
    def __init__(self, process: Process, addresses: Addresses) -> None:
        self._process, self._emit, self._addresses = process, process.emit, addresses
        self._map = BlockMap()
        self._live: dict[tuple[Level, int], AddressRange] = {}  # by where each starts
        self._captures: dict[int, Capture] = {}  # that are open
        self._handed_out: dict[tuple[str, int], _Described] = {}  # by allocator and address
        self.described: dict[object, _Described] = {}  # a loop's blocks recur
        self._bound: dict[int, Bound] = {}

    def decode(self, event: events.BlockEvent, node: Place | None) -> None:
        match event:
            case events.GuardBlock(address):
                if (block := self._map.at(address)) and block.freed:
                    self._emit(calls.GuardBlock(self._process.nowhere, block))
            case events.CreateHeap(stack, allocator, address, size):
                made = self._new(allocator, address, size)
                made.level, made.is_heap, made.checked = Level(made.level - 1), True, False
                made.allocated = self._process.site("", stack)
                self._add(made)
            case events.DestroyHeap(stack, address):
                if heap := self._live.get((Level.OWN_HEAP, address)):
                    self._free(heap, self._process.site("", stack))
                    self._map.put_back(heap)
                    self._mark_written(address, heap.size)
            case events.ResizeBlock(stack, address, size) if (Level.OWN, address) in self._live:
                self.allocate(events.AllocateBlock(stack, "program", address, size), None)
                self._mark_written(address, size)
            case events.Written(address, size, lasting):
                if lasting:
                    memory = Memory(address, size, "device", None, size)
                    self._emit(calls.Note(self._process.site("export", 0, memory=memory)))
                self._mark_written(address, size, lasting=lasting)
            case events.Bind(number, within_capture, pointers):
                self._bound[number] = self._map.bind(pointers, self._capture(within_capture))
            case events.Unbind(number):
                self._bound.pop(number, None)
            case events.EndCapture(number) if capture := self._captures.pop(number, None):
                self._emit(calls.Release(self._process.nowhere, capture))
                for block in capture.blocks:
                    if block.allocator == "graph":  # each launch allocates it anew
                        self.remove(block, self._process.nowhere)

    def add(self, allocation: AddressRange, *, of_graph: bool) -> None:
        if self._process.has_blocks and allocation.kind != "mapped" and not allocation.private:
            allocation.checked = allocation.kind == "device" and not allocation.shared
            allocation.end = allocation.start + allocation.size
            allocation.bindable &= not of_graph
            self._add(allocation)

    def remove(self, allocation: AddressRange, site: Call) -> None:
        """With all its blocks."""
        for block in self._map.clear(allocation.start, allocation.start + allocation.size):
            if self._live.get((block.level, block.start)) is block:
                self._end(block, site)
        if self._live.get((allocation.level, allocation.start)) is allocation:
            self._end(allocation, site)

    def map(self, reserved: AddressRange, physical: Physical, site: Call) -> None:
        """Physical memory is a block until it is mapped a second time."""
        ((start, size, _, _),) = site.accesses[0].groups
        if physical.block:
            self._emit(calls.MarkWritten(self._process.nowhere, physical.block, (), lasting=True))
        elif self._process.has_blocks and not reserved.private:
            block = physical.block = self._new("", start, size)
            block.level, block.allocated, block.bindable = Level.DRIVER, site, False
            if not self._map.alive_within(start, start + size):  # tensors can outlive a mapping
                self._add(block)

    def unmap(self, address: int, size: int, site: Call) -> None:
        for block in self._map.alive_within(address, address + size):
            if block.level is Level.DRIVER:
                self._end(block, site)
                self._map.withdraw(block)

    def _mark_written(self, address: int, size: int, *, lasting: bool = False) -> None:
        if lasting and (holder := self._addresses.at(address)):
            holder.shared = True
        for block in self._map.alive_within(address, address + size):
            if runs := within(((address, address + size),), block.start, block.end, block.start):
                self._emit(calls.MarkWritten(self._process.nowhere, block, runs, lasting))

    def _capture(self, number: int) -> Capture | None:
        if number and number not in self._captures:
            self._captures[number] = Capture()
            self._emit(calls.Create(self._process.nowhere, self._captures[number]))
        return self._captures.get(number)

    def _describe(self, event: events.AllocateBlock) -> _Described:
        size, padded, kind, device = event.size, max(event.size, event.padded), "device", None
        if (holder := self._addresses.at(event.address)) and holder.allocated:
            kind = holder.memory if holder.memory in ("pinned", "managed") else kind
            device = (holder.allocated.memory or holder.allocated).device
        rounded, pool = max(size, padded - self._process.padding), "private" * event.in_pool
        memory = Memory(
            event.address, size, kind, device, rounded, padded - rounded, event.stream, pool,
            bool(event.capture),
        )  # fmt: skip
        groups = ((event.address, size, 1, 0),)
        return memory, (Access("allocate", "allocate", groups),), (Access("free", "free", groups),)

    def _new(self, allocator: str, address: int, size: int) -> AddressRange:
        holder = self._addresses.at(address)
        holder = holder if holder and not holder.freed else self._addresses.elsewhere
        memory = holder.memory if holder.memory in ("pinned", "managed") else "device"
        return AddressRange(
            size, holder, address - holder.start, checked=memory == "device" and not holder.shared,
            start=address, end=address + size, kind=memory, allocator=allocator,
            level=_level(allocator),
        )  # fmt: skip

    def free(self, event: events.FreeBlock, node: Place | None) -> None:
        stack, allocator, address = event.stack, event.allocator, event.address
        if not (described := self._handed_out.pop((allocator, address), None)):
            return
        memory, _, accesses = described
        site = self._process.site("free", stack, ON_HOST, accesses, "block", allocator, memory)
        if not self._process.calls_only and (block := self._live.get((_level(allocator), address))):
            self._free(block, site)
        else:
            self._emit(calls.Note(site))

    def allocate(self, event: events.AllocateBlock, node: Place | None) -> None:
        key = event.address, event.size, event.padded, event.stream, event.in_pool, event.capture
        if not (described := self.described.get(key)):
            if len(self.described) >= _MOST_DESCRIBED:
                self.described.clear()
            described = self.described[key] = self._describe(event)
        memory, accesses, _ = self._handed_out[event.allocator, event.address] = described
        site = self._process.site(
            "allocate", event.stack, ON_HOST, accesses, "block", event.allocator, memory
        )
        if self._process.calls_only:
            self._emit(calls.Note(site))
            return
        block = self._new(event.allocator, event.address, event.size)
        block.end = event.address + max(event.size, event.padded)
        block.stream, block.in_pool = event.stream, event.in_pool
        block.checked &= not event.written
        block.bindable = event.allocator != "graph"
        if block.kind == "pinned" and block.level is Level.FRAMEWORK:
            block.guarded = True
            if not block.offset and block.holder.size < 2 * block.size:  # a power of two
                block.end = block.start + max(block.holder.size, block.size)
        if event.capture and (capture := self._capture(event.capture)):
            block.capture = capture
            capture.blocks.append(block)
        block.allocated = site
        self._add(block)

    def _add(self, block: AddressRange) -> None:
        assert block.allocated
        self._emit(calls.AllocateBlock(block.allocated, block))
        for old in self._map.add(block):  # its free was not seen
            if not old.freed:
                self._free(old, block.allocated)
        self._live[block.level, block.start] = block

    def _free(self, block: AddressRange, site: Call) -> None:
        self._end(block, site)
        for inner in self._map.alive_within(block.start, block.end) if block.has_blocks else ():
            if inner.level > block.level:
                self._end(inner, site)

    def _end(self, block: AddressRange, site: Call) -> None:
        self._live.pop((block.level, block.start), None)
        block.freed = site
        self._emit(calls.FreeBlock(site, block))

    def nearest(self, allocation: AddressRange, address: int) -> AddressRange:
        """Of its blocks, if it has any."""
        inside = self._map.alive_within(allocation.start, allocation.start + allocation.size)
        blocks = (each for each in inside if each.allocator and not each.is_heap)
        return min(blocks, key=lambda block: block.distance(address), default=allocation)

    def touched(
        self, work: events.Work, accesses: tuple[Access, ...], place: Place
    ) -> tuple[Footprint, ...]:
        parts: list[Footprint] = []
        is_kernel = work.kind == "kernel"
        copies = work.kind == "copy" or (
            is_kernel and kernels.only_copies(self._process.kernels.get(work.kernel, ""))
        )
        doubt, bound = "" if is_kernel else place.doubt, None
        if place.launch:
            bound = self._bound.get(place.binding) or self._map.bind((), None)
            if kernels.checks_addresses(place.launch.origin):
                self._map.rebind(bound)
        for access in accesses:
            if access.detail == "constant":
                continue
            mode = Mode.TILE if access.detail == "may read" else _MODES[access.mode]
            if mode is READ and copies:
                mode = COPY
            elif mode is ATOMIC and work.exchanges:
                mode = WRITE
            # The CPU is seen only in part, and a tensor map may be larger than what is touched.
            inexact = access.detail[0] == "m" or work.kind in ("cpu", "host function")
            for block, groups in self._map.split(access.groups, bound, writes=mode is WRITE):
                if block.is_unknown_to(bound):
                    if bound and access.mode != "read":
                        parts += _credited(bound.capture, block, groups, access)
                    continue
                runs = block.runs(groups)
                if inexact and (block.is_heap or not (runs := within(runs, 0, block.size))):
                    continue
                parts.append(Footprint(mode, block, runs, access, None, doubt))
                if bound and block.freed and access.mode != "read":
                    parts += self._overwritten(block, runs, access)
        return tuple(parts)

    def _overwritten(self, freed: AddressRange, runs: Runs, access: Access) -> list[Footprint]:
        """The blocks that have those bytes now, and so lose their values."""
        start, end = (freed.start + each for each in extent(runs))
        lost = []
        for block in self._map.alive_within(start, end) if freed.capture else ():
            if own := _in(block, runs, freed.start):
                block.overwriter_freed = freed.freed
                lost.append(Footprint(Mode.FREE, block, own, access))
        return lost


def _level(allocator: str) -> Level:
    return Level.OWN if allocator == "program" else Level.FRAMEWORK


def _in(block: AddressRange, runs: Runs, base: int) -> Runs:
    """The block's share of runs that count from this address."""
    start = block.start - base
    return within(runs, start, start + block.size, start)


def _credited(
    capture: Capture | None, block: AddressRange, groups: Sequence[Group], access: Access
) -> list[Footprint]:
    """A node wrote through a pointer that was no argument, so any block there may be meant."""
    runs, meant = block.runs(groups), [block] * (not block.freed)
    if capture:
        start, end = key = block.start, block.end
        if key not in capture.overlapping:
            capture.overlapping[key] = [
                b for b in capture.blocks if b.start < end and start < b.end
            ]
        meant += capture.overlapping[key]
    return [
        Footprint(WRITE, each, own, access)
        for each in meant
        if (own := _in(each, runs, block.start))
    ]
