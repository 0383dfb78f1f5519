"""Memory is there, and the device or the CPU that touches it may do so."""

from workbench.model.addresses import Allocation, in_allocation
from workbench.model.calls import SetAccess, Unmap
from workbench.model.hazards import Evidence, rule, work_rule
from workbench.model.state import Resolved, State
from workbench.model.work import Work


@work_rule("unmapped")
def touches_gap(state: State, work: Work, touched: Resolved) -> Evidence | None:
    for footprint, _, pieces in touched:
        for memory, start, end, _ in pieces:
            if not memory and footprint.mode.touches:
                return Evidence(footprint=footprint, runs=((start, end),))
    return None


@rule("unmapped", Unmap, SetAccess)
def names_gap(state: State, call: Unmap | SetAccess) -> Evidence | None:
    reserved = state.allocations.get(call.allocation)
    for start, end, mapping in reserved.mappings.cover(call.start, call.end) if reserved else ():
        if not mapping:
            return Evidence(runs=((start, end),))
    return None


@work_rule("no-access")
def out_of_reach(state: State, work: Work, touched: Resolved) -> Evidence | None:
    device = work.device
    for footprint, allocation, pieces in touched:
        if not allocation or (allocation.device == device and allocation.memory):
            continue
        if not pieces or not footprint.mode.touches:
            continue
        if reason := _barrier(state, work, allocation):
            return Evidence(reason, footprint=footprint)
        needed = ("r", "rw") if footprint.mode.races_as == "read" else ("rw",)
        for piece in pieces:
            if (mapping := piece[3]) and mapping.grants.get(device or 0) not in needed:
                runs = (in_allocation(piece),)
                return Evidence("grant", footprint=footprint, runs=runs, mapping=mapping)
    return None


def _barrier(state: State, work: Work, allocation: Allocation) -> str | None:
    if work.device is None:
        return "cpu"
    if allocation.kind == "pageable" and not (work.driver_copy and work.stream is not None):
        return "pageable"
    if allocation.kind == "device" and not work.driver_copy:
        return None if allocation.device in state.peers[work.device] else "peer"
    return None
