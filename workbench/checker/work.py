"""The call that touches bytes. A copy, a fill and a kernel differ only to a back end."""

from msgspec import Struct

from workbench.checker.addresses import (
    WRITTEN,
    Allocation,
    Content,
    Mapping,
    all_written,
    contents,
    least_certain,
    set_contents,
)
from workbench.checker.calls import Call, SetContent
from workbench.checker.clocks import HOST, Clock
from workbench.checker.footprint import ATOMIC, COPY, READ, WRITE, Footprint, Id
from workbench.checker.history import MANY_RUNS, Access
from workbench.checker.state import Resolved, State

Dimensions = tuple[int, int, int]


class KernelLaunch(Struct, frozen=True):
    module: Id
    grid: Dimensions = (1, 1, 1)
    block: Dimensions = (1, 1, 1)
    shared: int = 0
    argument_sizes: tuple[int, ...] = ()


class Work(Call, frozen=True):
    stream: Id  # None happens at once
    footprints: tuple[Footprint, ...] = ()
    device: int | None = None  # the one that touches the bytes, or None for the CPU
    driver_copy: bool = False  # reaches any device's plain memory, and pageable memory
    after: tuple[int, ...] = ()  # judge it as if the host had waited for these devices
    content: Content | None = None  # of its writes; by default as certain as what it reads
    launch: KernelLaunch | None = None
    by_kernel: bool = False  # the driver does not know what it touches
    # Writes that a formula stands in for, each with what that formula reads.
    models: tuple[tuple[Footprint, tuple[Footprint, ...]], ...] = ()
    clock: Clock | None = None  # of the graph launch that it is a node of

    def apply(self, state: State, judged: Resolved | None = None) -> None:
        """Work that was just judged to be correct brings what it touches."""
        site, stream, device, launch = self.site, self.stream, self.device, self.launch
        resolved = state.resolve(self.footprints) if judged is None else judged
        if state.captures and (capture := state.captures.get(stream)):
            capture.add(self, resolved)
            return
        queue = state.streams.get(stream)
        clock = self.clock or (state.clocks.advance(queue) if queue else HOST)
        if launch and (module := state.modules.get(launch.module)):
            module.launches[clock.lane] = clock
        correct, queued = judged is not None, clock is not HOST
        for footprint, allocation, pieces in resolved:
            races_as = footprint.mode.races_as
            access = Access(site, stream, footprint, races_as, clock.lane, clock.tick, clock)
            if (
                len(pieces) > MANY_RUNS
                and queued
                and allocation
                and allocation.memory
                and allocation.kind != "pageable"
            ):
                if allocation.device != device and footprint.mode.touches:
                    self._depend(state, access, allocation, None)
                allocation.memory.history.add_scattered(access, clock)
                continue
            for memory, start, end, mapping in pieces:
                if not memory or not allocation:
                    continue
                if queued and (mapping or allocation.device != device) and footprint.mode.touches:
                    self._depend(state, access, allocation, mapping)
                if races_as == "write":
                    memory.history.add_write(start, end, access, clock, correct)
                elif queued and (allocation.kind != "pageable" or device is None):
                    memory.history.add(start, end, access, clock)  # a copy has read it on return
        if state.contents:
            self.write(state, resolved)

    def write(self, state: State, resolved: Resolved) -> None:
        """Note what the bytes that it writes now hold."""
        if not self.models or self.content is not Content.UNKNOWN:
            _write(resolved, self.content)
            return
        known = [
            target
            for target, reads in self.models
            if all(least_certain(read[2]) is not Content.UNKNOWN for read in state.resolve(reads))
        ]
        _write(resolved, self.content)
        for target in known:
            SetContent(self.site, target, Content.MODELLED).apply(state)

    def _depend(
        self, state: State, access: Access, allocation: Allocation, mapping: Mapping | None
    ) -> None:
        """Note the grant or the peer access that it needs until it has run."""
        if self.device is None or allocation.device is None:
            return
        if mapping:
            mapping.dependents[self.device].add(access)
        elif not self.driver_copy and (peer := state.peers[self.device].get(allocation.device)):
            peer.add(access)


def _write(resolved: Resolved, content: Content | None) -> None:
    copied, written = None, content or WRITTEN
    for footprint, _, pieces in resolved:
        mode = footprint.mode
        if mode is COPY and not all_written(pieces):
            copied = contents(pieces)
        elif (mode is READ or mode is ATOMIC) and not content:
            written = least_certain(pieces, written)
    for footprint, _, pieces in resolved:
        if footprint.mode is WRITE and copied is not None:
            set_contents(pieces, copied)
        elif footprint.mode is WRITE or (footprint.mode is ATOMIC and content is not WRITTEN):
            for memory, start, end, _ in pieces:
                if memory and memory.content.throughout(start, end) is not written:
                    memory.content.assign(start, end, written)
