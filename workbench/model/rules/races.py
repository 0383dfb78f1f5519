"""Accesses that conflict are ordered, and a wait has something to wait for."""

from itertools import product

from workbench.model.calls import Free, SetAccess, SetPeerAccess, SyncEvent, Unmap, WaitEvent
from workbench.model.clocks import HOST
from workbench.model.footprint import Footprint, Mode
from workbench.model.hazards import Evidence, rule, work_rule
from workbench.model.state import Resolved, State
from workbench.model.work import Work


@rule("unrecorded-event", WaitEvent, SyncEvent)
def never_recorded(state: State, call: WaitEvent | SyncEvent) -> Evidence | None:
    event = state.events.get(call.event)
    return Evidence(subject=call.event) if event and not event.clock else None


@work_rule("stream-race")
def unordered(state: State, work: Work, touched: Resolved) -> Evidence | None:
    queue = state.streams.get(work.stream)
    clock = state.clocks.past(queue) if queue else HOST
    if work.after:
        clock = state.clocks.after_devices(clock, work.after)
    for footprint, _, pieces in touched:
        races_as = footprint.mode.races_as
        for memory, start, end, _ in pieces:
            if memory and (earlier := memory.history.conflict(start, end, clock, races_as)):
                return Evidence(footprint=footprint, earlier=earlier)
    return None


@rule("stream-race", Free)
def freed_in_use(state: State, call: Free) -> Evidence | None:
    allocation = state.allocations.get(call.allocation)
    whole = Footprint(Mode.FREE, call.allocation, ((0, allocation.size if allocation else 0),))
    return unordered(state, Work(call.site, call.stream), state.resolve([whole]))


@rule("stream-race", Unmap)
def unmapped_in_use(state: State, call: Unmap) -> Evidence | None:
    footprint = Footprint(Mode.UNMAP, call.allocation, ((call.start, call.end),))
    return unordered(state, Work(call.site, None), state.resolve([footprint]))


@rule("stream-race", SetAccess)
def grant_in_use(state: State, call: SetAccess) -> Evidence | None:
    reserved = state.allocations.get(call.allocation)
    parts = reserved.mappings.within(call.start, call.end) if reserved else ()
    for (_, _, mapping), location in product(parts, call.locations) if call.grant != "rw" else ():
        if earlier := mapping.dependents[location].unfinished(writers_only=call.grant == "r"):
            return Evidence(earlier=earlier)
    return None


@rule("stream-race", SetPeerAccess)
def peer_in_use(state: State, call: SetPeerAccess) -> Evidence | None:
    dependents = None if call.enabled else state.peers[call.device].get(call.peer)
    earlier = dependents.unfinished() if dependents else None
    return Evidence(earlier=earlier) if earlier else None
