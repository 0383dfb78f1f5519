"""`ctx.mapping`: reserved addresses, physical handles, and who may access them."""

from collections.abc import Sequence
from typing import cast

from workbench.base.text import size_text
from workbench.checker import calls
from workbench.checker.addresses import Grant, Location, Mapping
from workbench.checker.calls import Work
from workbench.checker.footprint import Mode
from workbench.context.allocators import add_region, drop_region
from workbench.context.core import Core
from workbench.context.submit import before
from workbench.findings.finding import Finding
from workbench.resources.base import Stream
from workbench.resources.memory import Block, Buffer, Handle, Region, Span, span_of

_MOST_ADDRESSES = 1 << 47


class MappingCalls:
    """`target` is a reserved buffer, or its block. Offsets count from the reservation's start."""

    def __init__(self, core: Core) -> None:
        self._core = core
        self.granule = max(device.granule for device in core.driver.devices)

    def check_reach(self, resident: Sequence[Location], locations: Sequence[Location]) -> None:
        """Refuse locations that do not exist, or that cannot reach where memory resides."""
        core = self._core
        for location in (*resident, *locations):
            if location != "host":
                self._check_device(location)
            elif not core.driver.devices[0].host_mapping:
                raise Finding("unsupported", "this driver cannot map host memory")
        for home in set(resident) - {"host"}:
            for location in set(locations) - {home}:
                if location == "host" or not core.driver.can_peer(location, int(home)):
                    who = "the host" if location == "host" else f"device {location}"
                    raise Finding("unsupported", f"{who} cannot map the memory of device {home}")

    def _check_device(self, device: int) -> None:
        if not self._core.driver.devices[self._core.device(device).index].mapping:
            raise Finding("unsupported", f"device {device} has no virtual memory management")

    def check_room(self, location: Location, size: int, freed: int = 0) -> None:
        if location != "host":
            self._core.check_room(location, size, freed)

    def reserve(self, size: int, align: int = 0, device: int = 0) -> Block:
        """Addresses with nothing behind them. `device` is the one that counts as holding them."""
        self._check_device(device)
        if size + align > _MOST_ADDRESSES:
            raise Finding("out-of-memory", f"{size_text(size)} is more than the address space")
        pointer = self._core.driver.reserve(size, max(align, self.granule))
        return add_region(self._core, Region("mapped", device, pointer, size), self.granule)

    def reserved(self, target: Buffer | Block) -> int:
        return self._region(target).size

    def unreserve(self, target: Buffer | Block) -> None:
        region = self._region(target)
        self._core.driver.unreserve(region.pointer, region.size)
        drop_region(self._core, region)

    def create(self, name: str, size: int, location: Location, *, listed: bool = True) -> Handle:
        core = self._core
        self.check_reach([location], [])
        handle = Handle(size, location, 0)
        core.check(call := calls.CreateHandle(core.site, handle, size, self.granule))
        if size <= 0:
            raise Finding("invalid-argument", f"a handle needs a size above 0, not {size}")
        if listed:
            core.claim(name)
        self.check_room(location, size)
        if size > _MOST_ADDRESSES:
            raise Finding("out-of-memory", f"no host has {size_text(size)} of memory")
        core.count_allocation(location, size)
        handle.handle = core.submit(call, core.driver.create_handle, size, location)
        handle.name, handle.leaks = name, listed
        self._charge(handle, size)
        return core.register(name, handle) if listed else core.enlist(handle)

    def release(self, handle: Handle) -> None:
        """Its memory lives until its last mapping goes."""
        core = self._core
        core.submit(
            calls.ReleaseHandle(core.site, handle), core.driver.release_handle, handle.handle
        )
        core.retire(handle, f"releases {handle.name}")
        self._settle(handle)

    def _settle(self, handle: Handle) -> None:
        self._charge(handle, 0 if handle.alive or handle.mapping_count else -handle.size)

    def _charge(self, handle: Handle, size: int) -> None:
        self._core.changes_state()
        if handle.location != "host":
            self._core.charge(handle.location, size)

    def _region(self, target: Buffer | Block) -> Region:
        if isinstance(target, Block):
            return target.region
        if target.memory != "mapped" or target.allocator is None:
            raise Finding(
                "invalid-argument",
                f"{target.name} is not a reserved range",
                related=[(target.line, f"makes {target.name}")],
                hint="name a buffer from vmm.reserve or vmm.alloc",
            )
        return target.block.region

    def _range(
        self, target: Buffer | Block, offset: int, size: int | None
    ) -> tuple[Region, int, int]:
        """By default it ends with the reservation, less an unmapped part beyond the buffer."""
        core, region = self._core, self._region(target)
        end = region.size if size is None else offset + size
        if end <= offset:
            core.check(
                calls.Unmap(core.site, region, offset, end), kinds=before("invalid-argument")
            )
            raise Finding("invalid-argument", "the range is empty")
        mapped = region.allocation.mappings.within(offset, end) if size is None else ()
        if mapped and mapped[-1][1] >= (target.size if isinstance(target, Buffer) else 0):
            end = mapped[-1][1]
        return region, offset, end

    def map(self, target: Buffer | Block, handle: Handle, offset: int = 0) -> Mapping:
        core, region = self._core, self._region(target)
        call = calls.Map(core.site, region, offset, offset + handle.size, handle)
        core.submit(call, core.driver.map, region.pointer + offset, handle.size, handle.handle)
        handle.mapping_count += 1
        self._changed(target, handle)
        return cast(Mapping, region.allocation.mappings.throughout(offset, call.end))

    def check_unmap(
        self,
        buffer: Buffer,
        mappings: Sequence[Mapping],
        stream: Stream | None,
        after: Sequence[int],
    ) -> None:
        """Unmapping counts as a write: in stream order, or by the host after some devices."""
        if mappings and stream and not stream.capturing:
            self._core.check_unsafe("unmapping in stream order", waits=True)
        self._core.check(self._unmapping(buffer, mappings, stream, after))

    def _unmapping(
        self,
        buffer: Buffer,
        mappings: Sequence[Mapping],
        stream: Stream | None,
        after: Sequence[int] = (),
    ) -> Work:
        spans = (Span(buffer, mapping.offset, mapping.handle.size) for mapping in mappings)
        footprints = tuple(span.footprint(Mode.UNMAP) for span in spans)
        return Work(self._core.site, stream, footprints, after=tuple(after))

    def unmap(self, buffer: Buffer, offset: int = 0, size: int | None = None) -> None:
        """With no size, gaps between the mappings are passed over."""
        core, (region, start, end) = self._core, self._range(buffer, offset, size)
        mappings = [mapping for _, _, mapping in region.allocation.mappings.within(start, end)]
        kinds = before("unmapped" if size is None and mappings else "stream-race")
        core.check(calls.Unmap(core.site, region, start, end), kinds=kinds)
        if core.notes.let_through:
            core.driver.unmap(*self._as_asked(buffer, offset, size))
        else:
            self.unmap_each(buffer, mappings, None)

    def _as_asked(self, target: Buffer | Block, offset: int, size: int | None) -> tuple[int, int]:
        """For `--unchecked`: the driver must see the faulty range, not the mappings in it."""
        region = self._region(target)
        return region.pointer + offset, region.size - offset if size is None else size

    def unmap_each(
        self, buffer: Buffer, mappings: Sequence[Mapping], stream: Stream | None
    ) -> None:
        self._core.submit(self._unmapping(buffer, mappings, stream))
        self.drop(buffer, mappings, stream)

    def drop(
        self, target: Buffer | Block, mappings: Sequence[Mapping], stream: Stream | None
    ) -> None:
        """Unmap where the hazards have been judged, as they have in an allocator's `release`."""
        core, region = self._core, self._region(target)
        if stream:
            core.drain(stream)  # drivers have no stream-ordered unmap
        for mapping in mappings:
            core.driver.unmap(region.pointer + mapping.offset, mapping.handle.size)
            core.commit(calls.Unmap(core.site, region, mapping.offset, mapping.end))
            region.unmapped_at = core.site.line
            mapping.handle.mapping_count -= 1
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
        core, (region, start, end) = self._core, self._range(target, offset, size)
        distinct = tuple(dict.fromkeys(locations))
        call = calls.SetAccess(core.site, region, start, end, distinct, grant)
        core.check(call, kinds=before("stream-race"))
        if not distinct:
            raise Finding("invalid-argument", "name at least one location")
        mappings = [mapping for _, _, mapping in region.allocation.mappings.within(start, end)]
        homes = [mapping.handle.location for mapping in mappings]
        self.check_reach([] if grant == "none" else homes, distinct)
        core.submit(call, self._set_access, call, mappings, self._as_asked(target, offset, size))
        core.changed(region)
        core.changes_state()

    def _set_access(
        self, call: calls.SetAccess, mappings: Sequence[Mapping], asked: tuple[int, int]
    ) -> None:
        core, locations, grant = self._core, call.locations, call.grant
        if core.notes.let_through:
            core.driver.set_access(*asked, locations, grant)
            return
        if grant != "rw" and any(mapping.grants for mapping in mappings):
            core.drain()  # no driver promises that the access which stays is never interrupted
        for mapping in mappings:
            if changed := [at for at in locations if grant != "none" or at in mapping.grants]:
                pointer = call.allocation.pointer + mapping.offset
                core.driver.set_access(pointer, mapping.handle.size, changed, grant)

    def granted(self, buffer: Buffer, *grants: Grant) -> list[Location]:
        """The locations that the driver says have one of these grants on all of the buffer."""
        core, region = self._core, buffer.block.region
        stripes = span_of(buffer).stripes()
        mappings = [mapping for _, _, mapping in stripes if mapping]
        if len(mappings) < len(stripes):
            return []
        locations: list[Location] = list(range(len(core.devices)))
        if all(mapping.handle.location == "host" for mapping in mappings):
            locations.append("host")
        return [
            location
            for location in locations
            if all(
                core.driver.get_access(region.pointer + m.offset, location) in grants
                for m in mappings
            )
        ]

    def _changed(self, target: Buffer | Block, handle: Handle) -> None:
        self._core.changes_state()
        self._core.changed(self._region(target))
        self._core.changed(handle)
        if isinstance(target, Buffer) and target.workbench_id:
            self._core.changed(target)
