"""`ctx.mapping`: reserved addresses, physical handles, and who may access them."""

from collections.abc import Sequence
from itertools import product

from workbench.gpu.allocators import add_region, drop_region
from workbench.gpu.core import Core
from workbench.model import explain
from workbench.model.findings import Finding
from workbench.model.memory import Block, Buffer, Grant, Handle, Location, Mapping, Region, Span
from workbench.model.memory import range_text as part_text
from workbench.model.resources import Stream
from workbench.model.work import Mode, Work
from workbench.text import size_text

_MOST_ADDRESSES = 1 << 47


class MappingCalls:
    """`target` is a reserved buffer, or its block. Offsets count from the reservation's start."""

    def __init__(self, core: Core) -> None:
        self._core = core
        self.granule = max(device.granule for device in core.backend.devices)

    def check_granular(self, what: str, size: int) -> None:
        if size % self.granule:
            finding = Finding(
                "misaligned",
                f"{what} is {size}, not a multiple of the granule, {size_text(self.granule)}",
                hint="round it up: (n + $granule - 1) // $granule * $granule",
            )
            self._core.hazard(finding)

    def check_reach(self, resident: Sequence[Location], locations: Sequence[Location]) -> None:
        """Refuse locations that do not exist, or that cannot reach where memory resides."""
        core = self._core
        for location in (*resident, *locations):
            if location != "host":
                self._check_device(location)
            elif not core.backend.devices[0].host_mapping:
                raise Finding("unsupported", "this driver cannot map host memory")
        for home in set(resident) - {"host"}:
            for location in set(locations) - {home}:
                if location == "host" or not core.backend.can_peer(location, int(home)):
                    who = "the host" if location == "host" else f"device {location}"
                    raise Finding("unsupported", f"{who} cannot map the memory of device {home}")

    def _check_device(self, device: int) -> None:
        if not self._core.backend.devices[self._core.device(device).index].mapping:
            raise Finding("unsupported", f"device {device} has no virtual memory management")

    def check_room(self, location: Location, size: int, freed: int = 0) -> None:
        if location != "host":
            self._core.check_room(location, size, freed)

    def reserve(self, size: int, align: int = 0, device: int = 0) -> Block:
        """Addresses with nothing behind them. `device` is the one that counts as holding them."""
        self._check_device(device)
        if size + align > _MOST_ADDRESSES:
            raise Finding("out-of-memory", f"{size_text(size)} is more than the address space")
        pointer = self._core.backend.reserve(size, max(align, self.granule))
        return add_region(self._core, Region("mapped", device, pointer, size))

    def reserved(self, target: Buffer | Block) -> int:
        return self._region(target).size

    def unreserve(self, target: Buffer | Block) -> None:
        region = self._region(target)
        self._core.backend.unreserve(region.pointer, region.size)
        drop_region(self._core, region)

    def create(self, name: str, size: int, location: Location, *, listed: bool = True) -> Handle:
        core = self._core
        self.check_reach([location], [])
        self.check_granular("the size", size)
        if size <= 0:
            raise Finding("invalid-argument", f"a handle needs a size above 0, not {size}")
        if listed:
            core.claim(name)
        self.check_room(location, size)
        if size > _MOST_ADDRESSES:
            raise Finding("out-of-memory", f"no host has {size_text(size)} of memory")
        handle = Handle(size, location, core.backend.create_handle(size, location))
        handle.name, handle.leaks = name, listed
        self._charge(handle, size)
        return core.register(name, handle) if listed else core.enlist(handle)

    def release(self, handle: Handle) -> None:
        """Its memory lives until its last mapping goes."""
        self._core.backend.release_handle(handle.handle)
        self._core.retire(handle, f"releases {handle.name}")
        self._settle(handle)

    def _settle(self, handle: Handle) -> None:
        self._charge(handle, 0 if handle.alive or handle._mappings else -handle.size)

    def _charge(self, handle: Handle, size: int) -> None:
        self._core.changes_state()
        if handle.location != "host":
            self._core.charge(handle.location, size)

    def _region(self, target: Buffer | Block) -> Region:
        if isinstance(target, Block):
            return target._region
        if target.memory != "mapped" or target.allocator is None:
            raise Finding(
                "invalid-argument",
                f"{target.name} is not a reserved range",
                related=[(target.line, f"makes {target.name}")],
                hint="name a buffer from vmm.reserve or vmm.alloc",
            )
        return target.block._region

    def _range(self, region: Region, offset: int, size: int | None) -> tuple[int, int]:
        """Checked bounds, which by default run to the end of the reservation."""
        end = region.size if size is None else offset + size
        if not 0 <= offset <= region.size or end > region.size:
            part, room = part_text(region.name, offset, end - offset), size_text(region.size)
            self._core.hazard(Finding("out-of-bounds", f"{part} leaves the {room} reserved"))
        self.check_granular("the offset", offset)
        self.check_granular("the size", end - offset)
        if end <= offset:
            raise Finding("invalid-argument", "the range is empty")
        return offset, end

    def map(self, target: Buffer | Block, handle: Handle, offset: int = 0) -> Mapping:
        core, region = self._core, self._region(target)
        start, end = self._range(region, offset, handle.size)
        for _, _, other in region.mappings.within(start, end):
            part = part_text(region.name, other.offset, other.handle.size)
            related = [(other.line, "maps it")]
            message = f"{part} is already mapped"
            core.hazard(
                Finding("invalid-argument", message, related=related, hint="unmap it first")
            )
        core.backend.map(region.pointer + start, handle.size, handle.handle)
        region.mappings.assign(start, end, mapping := Mapping(start, handle, core.line))
        handle._mappings += 1
        self._changed(target, handle)
        return mapping

    def _whole(
        self, target: Buffer | Block, offset: int, size: int | None, *, skip_gaps: bool = False
    ) -> list[Mapping]:
        """The mappings that make up a range. The default range ends where the mapped part does."""
        core, region = self._core, self._region(target)
        parts = region.mappings.cover(*self._range(region, offset, size))
        if size is None and len(parts) > 1 and parts[-1][2] is None:
            asked = target.size if isinstance(target, Buffer) else 0
            parts = parts[:-1] if parts[-1][0] >= asked else parts
        for start, end, mapping in parts:
            if mapping and (start, end) != (mapping.offset, mapping.end):
                part = part_text(region.name, mapping.offset, mapping.handle.size)
                message = f"the range covers only a part of the mapping {part}"
                core.hazard(
                    Finding("invalid-argument", message, related=[(mapping.line, "maps it")])
                )
        gaps = [(start, end) for start, end, mapping in parts if not mapping]
        if gaps and not (skip_gaps and size is None and len(gaps) < len(parts)):
            part = part_text(region.name, gaps[0][0], gaps[0][1] - gaps[0][0])
            related = [(region.unmapped_at, f"unmaps from {region.name}")]
            hint = "map a handle there with vmm.map"
            core.hazard(
                Finding("unmapped", f"nothing is mapped at {part}", related=related, hint=hint)
            )
        return [mapping for _, _, mapping in parts if mapping]

    def check_unmap(
        self,
        buffer: Buffer,
        mappings: Sequence[Mapping],
        stream: Stream | None,
        after: Sequence[int],
    ) -> None:
        """Unmapping counts as a write: in stream order, or by the host after some devices."""
        uses = [(Span(buffer, m.offset, m.handle.size), Mode.UNMAP) for m in mappings]
        self._core.judge(Work(stream, uses, after=[self._core.devices[d] for d in after]))

    def unmap(self, buffer: Buffer, offset: int = 0, size: int | None = None) -> None:
        mappings = self._whole(buffer, offset, size, skip_gaps=True)
        if self._core.notes.let_through:
            self._core.backend.unmap(*self._as_asked(buffer, offset, size))
        else:
            self.unmap_each(buffer, mappings, None)

    def _as_asked(self, target: Buffer | Block, offset: int, size: int | None) -> tuple[int, int]:
        """For `--unchecked`: the driver must see the faulty range, not the mappings in it."""
        region = self._region(target)
        return region.pointer + offset, region.size - offset if size is None else size

    def unmap_each(
        self, buffer: Buffer, mappings: Sequence[Mapping], stream: Stream | None
    ) -> None:
        self.check_unmap(buffer, mappings, stream, ())
        uses = [(Span(buffer, m.offset, m.handle.size), Mode.UNMAP) for m in mappings]
        self._core.commit(Work(stream, uses))
        self.drop(buffer, mappings, stream)

    def drop(
        self, target: Buffer | Block, mappings: Sequence[Mapping], stream: Stream | None
    ) -> None:
        """Unmap where the hazards have been judged, as they have in an allocator's `release`."""
        core, region = self._core, self._region(target)
        if stream:
            core.catch_up(stream)  # drivers have no stream-ordered unmap
        for mapping in mappings:
            core.backend.unmap(region.pointer + mapping.offset, mapping.handle.size)
            region.mappings.assign(mapping.offset, mapping.end, None)
            region.unmapped_at = core.line
            mapping.handle._mappings -= 1
            self._settle(mapping.handle)
            self._changed(target, mapping.handle)

    def grant(
        self,
        target: Buffer | Block,
        locations: Sequence[Location],
        grant: Grant = "rw",
        offset: int = 0,
        size: int | None = None,
    ) -> None:
        """Set the access of some locations. The others keep theirs."""
        core, region = self._core, self._region(target)
        mappings = self._whole(target, offset, size)
        distinct = list(dict.fromkeys(locations))
        if not distinct:
            raise Finding("invalid-argument", "name at least one location")
        homes = [mapping.handle.location for mapping in mappings]
        self.check_reach([] if grant == "none" else homes, distinct)
        for mapping, location in product(mappings, distinct) if grant != "rw" else ():
            if other := mapping.dependents[location].unfinished(writers_only=grant == "r"):
                core.hazard(explain.revoked(other))
        if core.notes.let_through:
            core.backend.set_access(*self._as_asked(target, offset, size), distinct, grant)
            return
        if grant != "rw" and any(mapping.grants for mapping in mappings):
            core.drain()  # no driver promises that the access which stays is never interrupted
        for mapping in mappings:
            told = distinct if grant != "none" else [at for at in distinct if at in mapping.grants]
            if told:
                core.backend.set_access(
                    region.pointer + mapping.offset, mapping.handle.size, told, grant
                )
            grants = mapping.grants | dict.fromkeys(told, grant)
            mapping.grants = {at: mode for at, mode in grants.items() if mode != "none"}
        core.changed(region)
        core.changes_state()

    def granted(self, buffer: Buffer, *grants: Grant) -> list[Location]:
        """The locations that the driver says have one of these grants on all of the buffer."""
        core, region = self._core, buffer.block._region
        pieces = Span(buffer, 0, buffer.size)._pieces
        mappings = [piece.mapping for piece in pieces if piece.mapping]
        if len(mappings) < len(pieces):
            return []
        locations: list[Location] = list(range(len(core.devices)))
        if all(mapping.handle.location == "host" for mapping in mappings):
            locations.append("host")
        return [
            location
            for location in locations
            if all(
                core.backend.get_access(region.pointer + m.offset, location) in grants
                for m in mappings
            )
        ]

    def _changed(self, target: Buffer | Block, handle: Handle) -> None:
        self._core.changes_state()
        self._core.changed(self._region(target))
        self._core.changed(handle)
        if isinstance(target, Buffer) and target._id:
            self._core.changed(target)
