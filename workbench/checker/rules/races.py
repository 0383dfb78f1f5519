"""Accesses that conflict are ordered, and a wait has something to wait for."""

from collections import defaultdict
from itertools import product

from workbench.checker.addresses import Allocation, in_allocation
from workbench.checker.calls import Free, SetAccess, SetPeerAccess, SyncEvent, Unmap, WaitEvent
from workbench.checker.capture import is_read_at_once
from workbench.checker.clocks import HOST, Clock
from workbench.checker.footprint import Footprint, Mode, scattered
from workbench.checker.hazards import Evidence, rule, work_rule
from workbench.checker.history import MANY_RUNS, Access
from workbench.checker.state import Resolved, State
from workbench.checker.work import Work


@rule("unrecorded-event", WaitEvent, SyncEvent)
def never_recorded(state: State, call: WaitEvent | SyncEvent) -> Evidence | None:
    if isinstance(call, WaitEvent) and call.if_recorded:
        return None
    event = state.events.get(call.event)
    return Evidence(subject=call.event) if event and not event.clock else None


def _past(state: State, work: Work) -> Clock:
    queue = state.streams.get(work.stream)
    clock = work.clock or (state.clocks.past(queue) if queue else HOST)
    return state.clocks.after_devices(clock, work.after) if work.after else clock


def _no_race_in_whole_extent(
    footprint: Footprint, allocation: Allocation | None, clock: Clock
) -> bool:
    """It spares looking at each of many runs."""
    if not allocation or not allocation.memory:
        return False
    start, end = footprint.runs[0][0], footprint.runs[-1][1]
    return not allocation.memory.history.conflict(start, end, clock, footprint.mode.races_as)


def every_race(state: State, work: Work, touched: Resolved) -> list[Evidence]:
    """One for each footprint and earlier access, with the bytes that they share."""
    clock, found = _past(state, work), []
    for footprint, allocation, pieces in touched:
        races_as = footprint.mode.races_as
        if len(pieces) > MANY_RUNS and _no_race_in_whole_extent(footprint, allocation, clock):
            continue
        shared: dict[Access, list[tuple[int, int]]] = defaultdict(list)
        for memory, start, end, mapping in pieces:
            for low, high, earlier in memory.history.unordered(start, end, clock) if memory else ():
                if races_as == "write" or earlier.races_as != races_as:
                    shared[earlier].append(in_allocation((memory, low, high, mapping)))
        for earlier, runs in shared.items():
            found.append(Evidence(footprint=footprint, runs=scattered(runs), earlier=earlier))
    return found


@work_rule("stream-race")
def unordered(state: State, work: Work, touched: Resolved) -> Evidence | None:
    if state.captures and (capture := state.captures.get(work.stream)):
        clash = capture.history.conflict(touched, capture.past(work.stream))
        return Evidence(footprint=clash[0], earlier=clash[1]) if clash else None
    past = _past(state, work)
    for footprint, allocation, pieces in touched:
        races_as, clock = footprint.mode.races_as, past
        if work.stream is not None and is_read_at_once(footprint, allocation):
            clock = state.clocks.after_devices(HOST, work.after)
        if len(pieces) > MANY_RUNS and _no_race_in_whole_extent(footprint, allocation, clock):
            continue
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
