"""Accesses that conflict are ordered, and a wait has something to wait for."""

from itertools import product

from workbench.checker import calls
from workbench.checker.calls import Work
from workbench.checker.capture import Resolved, is_read_at_once
from workbench.checker.clocks import HOST, Clock
from workbench.checker.footprint import COPY, Footprint, Mode
from workbench.checker.hazards import BadArgument, Race, rule, work_rule
from workbench.checker.history import Access
from workbench.checker.runs import Runs, extent, scattered, within
from workbench.checker.state import State


@rule("unrecorded-event", calls.WaitEvent, calls.SyncEvent)
def never_recorded(state: State, call: calls.WaitEvent | calls.SyncEvent) -> BadArgument | None:
    event = state.events.get(call.event)
    return BadArgument("event") if event and not event.clock and not call.if_recorded else None


def _past(state: State, work: Work) -> Clock:
    """All that the work runs after."""
    clock = work.clock or (state.clocks.past(q) if (q := state.streams.get(work.stream)) else HOST)
    return state.clocks.after_devices(clock, work.after) if work.after else clock


@work_rule("stream-race")
def unordered(state: State, work: Work, touched: Resolved) -> Race | None:
    if state.captures and (capture := state.captures.get(work.stream)):
        clash = capture.history.conflict(touched, capture.past(work.stream))
        return Race(*clash) if clash else None
    own = _past(state, work)
    for footprint, allocation in touched:
        if not allocation:
            continue
        races_as, clock = footprint.mode.races_as, own
        if (
            footprint.mode is COPY
            and work.stream is not None
            and is_read_at_once(footprint, allocation)
        ):
            clock = state.clocks.after_devices(HOST, work.after)
        for memory, runs, _ in allocation.parts(footprint.runs):
            if memory and (earlier := memory.history.conflict(runs, clock, races_as)):
                return Race(earlier, footprint)
    return None


def every_race(state: State, work: Work) -> list[Race]:
    """One for each footprint and earlier access, with the bytes that they share."""
    clock, found = _past(state, work), []
    for footprint, allocation in state.resolve(work.footprints):
        met: dict[tuple[Clock, int], tuple[Access, list[Runs]]] = {}
        for memory, runs, mapping in allocation.parts(footprint.runs) if allocation else ():
            races = memory.history.races(runs, clock, footprint.mode.races_as) if memory else ()
            for earlier, common in races:
                # An access is in the history once for each mapping that it touches.
                _, parts = met.setdefault((earlier.clock, id(earlier.footprint)), (earlier, []))
                parts.append(
                    within(common, *extent(common), -mapping.offset) if mapping else common
                )
        for earlier, parts in reversed(met.values()):
            runs = parts[0] if len(parts) == 1 else scattered(run for each in parts for run in each)
            found.append(Race(earlier, footprint, runs))
    return found


def as_work(state: State, call: calls.Call) -> Work | None:
    """Freeing and unmapping race as a write of all the bytes does."""
    if isinstance(call, calls.Unmap):
        return Work(
            call.site, None, (Footprint(Mode.UNMAP, call.allocation, ((call.start, call.end),)),)
        )
    if isinstance(call, calls.Free) and (freed := state.allocations.get(call.allocation)):
        whole = Footprint(Mode.FREE, call.allocation, ((0, freed.size),))
        return Work(call.site, call.stream, (whole,))
    return call if isinstance(call, Work) else None


@rule("stream-race", calls.Free, calls.Unmap)
def released_in_use(state: State, call: calls.Free | calls.Unmap) -> Race | None:
    work = as_work(state, call)
    return unordered(state, work, state.resolve(work.footprints)) if work else None


@rule("stream-race", calls.SetAccess)
def grant_in_use(state: State, call: calls.SetAccess) -> Race | None:
    reserved = state.allocations.get(call.allocation)
    parts = reserved.mappings.within(call.start, call.end) if reserved else ()
    for (_, _, mapping), location in product(parts, call.locations) if call.grant != "rw" else ():
        if earlier := mapping.dependents[location].unfinished(writers_only=call.grant == "r"):
            return Race(earlier)
    return None


@rule("stream-race", calls.SetPeerAccess)
def peer_in_use(state: State, call: calls.SetPeerAccess) -> Race | None:
    dependents = None if call.enabled else state.peers[call.device].get(call.peer)
    earlier = dependents.unfinished() if dependents else None
    return Race(earlier) if earlier else None
