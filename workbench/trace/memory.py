"""One process's allocations, mappings and accesses, as the checker's calls."""

from collections.abc import Sequence
from itertools import count
from typing import Any

from msgspec.structs import replace

from workbench.checker import calls
from workbench.checker.bitmap import Bitmap
from workbench.checker.footprint import ATOMIC, COPY, READ, WRITE, Coherence, Flag, Footprint, Mode
from workbench.checker.ranges import RangeMap
from workbench.checker.runs import Group, Runs, extent, scattered, size_of
from workbench.trace import events
from workbench.trace.addresses import PAGE, Addresses, AddressRange, Physical
from workbench.trace.blocks import ProcessBlocks
from workbench.trace.calls import Access, Call, CallKind, Memory
from workbench.trace.process import ON_HOST, Place, Process

MODES = {
    "read": READ, "may read": Mode.TILE, "atomic load": READ, "constant": Mode.CONSTANT,
    "write": WRITE, "may write": WRITE, "atomic store": WRITE, "block atomic": WRITE,
    "atomic": ATOMIC, "system atomic": ATOMIC, "reduction": ATOMIC,
}  # fmt: skip
# With these modes, kernels can wait for each other or for the CPU.
_FLAGS = {
    "atomic": Flag(Coherence.ATOMIC, loads=True, stores=True),
    "reduction": Flag(Coherence.ATOMIC, loads=False, stores=True),
    "system atomic": Flag(Coherence.VOLATILE, loads=True, stores=True),
    "atomic load": Flag(Coherence.VOLATILE, loads=True, stores=False),
    "atomic store": Flag(Coherence.VOLATILE, loads=False, stores=True),
}
_PLAIN = {mode: MODES[mode].races_as for mode in MODES} | {
    "may read": "read",
    "block atomic": "atomic",
}
_LARGEST_FLAG = 8
_MOST_KNOWN, _MOST_GROUPS = 1 << 12, 256
# Some work's accesses, the footprints that are judged, and those that could order it.
Touched = tuple[tuple[Access, ...], tuple[Footprint, ...], tuple[Footprint, ...]]


class ProcessMemory:
    def __init__(self, process: Process) -> None:
        self._process, self._emit = process, process.emit
        self._addresses = Addresses()
        self.blocks = ProcessBlocks(process, self._addresses)
        self._handles: dict[int, list[Physical]] = {}  # once for each time that it is held
        self._created = count(1)  # the driver gives out a handle's number again
        self._has_imports = False
        self._known: dict[object, Touched] = {}
        elsewhere = self._addresses.elsewhere
        self._emit(calls.Allocate(process.nowhere, elsewhere, "device", None, elsewhere.size))

    def touched(self, work: events.Work, doubt: str) -> Touched:
        """A loop repeats its work, so each is worked out once until the allocations change."""
        if not (found := self._known.get(key := (work.kind, doubt, *work.accesses))):
            found = self._touched(work, doubt)
            if len(self._known) >= _MOST_KNOWN:
                self._known.clear()
            if sum(len(each.groups) + len(each.bitmap) for each in work.accesses) <= _MOST_GROUPS:
                self._known[key] = found
        return found

    def accesses(self, work: events.Work) -> tuple[Access, ...]:
        origins = self._process.origins
        return tuple(
            Access(_PLAIN[a.mode], a.mode, _groups(a), origins.get(a.stack) if a.stack else None)
            for a in work.accesses
        )

    def _touched(self, work: events.Work, doubt: str) -> Touched:
        accesses, judged, flags = self.accesses(work), [], []
        for access in accesses:
            detail, parts = access.detail, self._addresses.split(access.groups)
            mode = COPY if detail == "read" and work.kind == "copy" else MODES[detail]
            for block, runs in parts:
                flag = None
                if detail in _FLAGS or work.kind != "kernel":
                    flag = _flag(work, access, block, runs, len(parts))
                footprint = Footprint(mode, block, runs, access, flag, doubt)
                if flag:
                    flags.append(footprint)
                if not block.private:
                    judged.append(footprint)
        return accesses, tuple(judged), tuple(flags)

    def outlives_exporter(self, footprints: tuple[Footprint, ...]) -> bool:
        """CUDA does not say what imported memory is once its exporter has ended."""
        blocks = (each.allocation for each in footprints if self._has_imports)
        return any(each.original and each.original.freed and not each.freed for each in blocks)

    def at_fault(self, access: Access) -> tuple[Footprint, Footprint]:
        """In the allocation that it was meant for, and in the nearest block however far."""
        addresses, group = self._addresses, access.groups[:1]
        block, nearest = addresses.split(group)[0][0], addresses.nearest(group[0][0])
        if block is addresses.elsewhere and nearest and nearest.distance(group[0][0]) <= PAGE:
            block = nearest
        nearest = nearest and self.blocks.nearest(nearest, group[0][0])
        meant, near = (
            Footprint(MODES[access.detail], each, each.runs(group), access)
            for each in (block, nearest or addresses.elsewhere)
        )
        return meant, near

    def decode(self, event: Any, node: Place | None) -> None:
        process, addresses = self._process, self._addresses
        self._known.clear()
        self.blocks.described.clear()
        match event:
            case events.Allocate(stack, kind, address, size, stream, registered, private, of_graph):
                made = AddressRange(size, start=address, kind=kind, bindable=not of_graph)
                made.pooled = bool(stream) or of_graph
                made.registered, made.private = registered, private
                place = (node or process.place(stream)) if stream else ON_HOST
                device = process.device if event.device is None else event.device
                pool = "graph" if of_graph else "stream" * made.pooled
                memory = Memory(address, size, kind, device, size, pool=pool)
                self._allocate(made, stack, place, None if kind == "mapped" else memory)
            case events.Free(stack, address, stream) if block := addresses.at(address):
                place = node or process.place(stream)
                if not block.freed and (made_by := block.allocated):
                    site = self._site("free", stack, place, address, block.size, made_by.memory)
                    self._free(block, site, place)
            case events.ForgetFreed(address, size):
                addresses.forget_freed(address, size)
            case events.CreateHandle(handle, stack, size, device):
                self._handles[handle] = [physical := self._create()]
                if size:
                    kind = "pinned" if device is None else "device"
                    physical.memory = Memory(
                        0, size, kind, device, size, handle=next(self._created)
                    )
                    self._tell("allocate", stack, physical)
            case events.RetainHandle(handle, address) if block := addresses.at(address):
                offset = address - block.start
                if mapped := block.mappings and block.mappings.throughout(offset, offset + 1):
                    self._handles.setdefault(handle, []).append(mapped[0])
                    mapped[0].holders += 1
            case events.ReleaseHandle(handle, stack) if handle in self._handles:
                self._release(self._handles[handle].pop(), stack)
                if not self._handles[handle]:
                    del self._handles[handle]
            case events.Map():
                self._map(event)
            case events.Unmap(stack, address, size):
                memory = Memory(address, size, "device", process.device, size)
                self._unmap(
                    self._site("unmap", stack, ON_HOST, address, size, memory), address, size
                )
            case events.ExportMemory(stack, address, name):
                key, block = (process.boot, name), addresses.at(address)
                if not block or block.freed:
                    process.unseen("other process", stack)
                elif process.group.memory.get(key) is not block:
                    process.group.memory[key] = block
                    process.group.unopened[key] = process.site("", stack)
                    block.exported.append(name)
            case events.ImportMemory(stack, address, name, size):
                made = AddressRange(size, start=address, shared=True)
                if original := process.group.memory.get(key := (process.boot, name)):
                    made.size, made.original = original.size, original
                    original.imports.append(made)
                    self._has_imports = True
                    process.group.unopened.pop(key, None)
                else:
                    process.unseen("other process", stack)
                self._allocate(made, stack, ON_HOST)

    def end(self) -> None:
        for block in [*self._addresses.alive_within(0, events.ANYWHERE), self._addresses.elsewhere]:
            self._forget(block, self._process.nowhere)
        for held in self._handles.values():
            for physical in held:
                self._release(physical)

    def _site(
        self, mode: str, stack: int, place: Place, address: int, size: int, memory: Memory | None
    ) -> Call:
        kind: CallKind = "free" if mode in ("free", "unmap") else "allocate"
        accesses = (Access(mode, mode, ((address, size, 1, 0),)),)
        return self._process.site(kind, stack, place, accesses, memory=memory)

    def _tell(self, kind: CallKind, stack: int, physical: Physical) -> None:
        site = self._process.site(kind, stack, detail="physical", memory=physical.memory)
        self._emit(calls.Note(site))

    def _allocate(
        self, block: AddressRange, stack: int, place: Place, memory: Memory | None = None
    ) -> None:
        start, size, reserved = block.start, block.size, block.kind == "mapped"
        for old in self._addresses.alive_within(start, start + size):  # as a graph's, again
            self._forget(old, self._process.site("", stack))
        mode = "reserve" if reserved else "import" if block.original else "allocate"
        block.allocated = site = self._site(mode, stack, place, start, size, memory)
        block.mappings = RangeMap() if reserved else None
        self._addresses.add(block)
        kind: Any = block.kind
        self._emit(
            calls.Allocate(site, block, kind, site.device, size, 0, 1, place.queue, block.original)
        )
        self.blocks.add(block, of_graph=bool(place.launch))
        if place.queue and not block.private:
            whole = Footprint(Mode.ALLOCATE, block, ((0, size),), site.accesses[0])
            self._emit(calls.Work(site, place.queue, (whole,)))

    def _free(self, block: AddressRange, site: Call, place: Place) -> None:
        """Shared bytes outlive a process that only closes its handle, or whose context ends."""
        if block.original or (block.imports and not site.name.startswith("cuMemFree")):
            self._forget(block, site)
            return
        self._forget(block, site, calls.Free(site, block, place.queue))
        for each in block.imports:
            if not each.freed:
                each.freed = site
                self._emit(calls.Forget(self._process.nowhere, each))

    def _forget(self, block: AddressRange, site: Call, call: calls.Call | None = None) -> None:
        self._emit(call or calls.Forget(site, block))
        self.blocks.remove(block, site)
        self._addresses.free(block, site)
        if block.original:
            block.original.imports.remove(block)
        for name in block.exported:
            if self._process.group.memory.get((self._process.boot, name)) is block:
                self._process.withdraw(name)
        for _, _, (physical,) in block.mappings.within(0, block.size) if block.mappings else ():
            self._release(physical)
        block.mappings = None

    def _create(self) -> Physical:
        self._emit(calls.CreateHandle(self._process.nowhere, physical := Physical(), 0))
        return physical

    def _release(self, physical: Physical, stack: int | None = None) -> None:
        """Without a stack, its process or its context has ended."""
        physical.holders -= 1
        if not physical.holders:
            if physical.memory and stack is not None:
                self._tell("free", stack, physical)
            self._emit(calls.ReleaseHandle(self._process.nowhere, physical))

    def _map(self, event: events.Map) -> None:
        if event.handle not in self._handles:  # it came from a call that is unjudged
            self._handles[event.handle] = [self._create()]
        physical = self._handles[event.handle][-1]
        address, size, kind = event.address, event.size, "pinned" if event.on_host else "device"
        whole = physical.memory or Memory(0, 0, kind, self._process.device, 0)
        memory = replace(whole, address=address, size=size, rounded=size)
        site = self._site("map", event.stack, ON_HOST, address, size, memory)
        for block, runs in self._addresses.split(site.accesses[0].groups):
            if block.mappings:
                block.on_host |= event.on_host
                block.private &= not physical.public  # NCCL maps registered buffers again
                physical.public |= not block.private
                physical.holders += 1
                block.mappings.assign(*extent(runs), (physical,))
                self._emit(calls.Map(site, block, *extent(runs), physical))
                self.blocks.map(block, physical, site)

    def _unmap(self, site: Call, address: int, size: int) -> None:
        for block, runs in self._addresses.split([(address, size, 1, 0)]):
            if block.mappings:
                mapped = block.mappings.within(*extent(runs))
                block.mappings.assign(*extent(runs), None)
                for run in scattered((start, end) for start, end, _ in mapped):
                    self._emit(calls.Unmap(site, block, *run))
                for _, _, (physical,) in mapped:
                    self._release(physical, site.origin.number)
                self.blocks.unmap(address, size, site)


def _groups(access: events.Access) -> Sequence[Group]:
    if not access.unit:
        return access.groups
    fills = [each[1:3] for each in access.groups] == [(len(access.bitmap) * 8 * access.unit, 1)]
    if not fills or not (made := Bitmap.of(access.groups[0][0], access.unit, access.bitmap)):
        raise events.Damaged("it is damaged (an access has an impossible bitmap)")
    return made


def _flag(
    work: events.Work, access: Access, block: AddressRange, runs: Runs, parts: int
) -> Flag | None:
    """A small copy counts too: it can stop a kernel that spins, or poll one."""
    if flag := _FLAGS.get(access.detail):
        alone = parts == sum(each.mode in _FLAGS for each in work.accesses) == 1
        on_host = block.memory in ("pinned", "managed") and not block.private
        return Flag(*flag[:3], on_host, alone and access.detail == "atomic")
    if len(access.groups) > 1 or size_of(runs) > _LARGEST_FLAG:
        return None
    writes = access.detail == "write"  # by the CPU, that may be an exchange
    return Flag(Coherence.PLAIN, not writes or work.kind in ("cpu", "host function"), writes)
