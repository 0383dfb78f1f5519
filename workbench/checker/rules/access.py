"""Memory is there, and the device or the CPU that touches it may do so."""

from workbench.checker.addresses import Allocation, in_allocation
from workbench.checker.calls import SetAccess, Unmap
from workbench.checker.hazards import Evidence, rule, work_rule
from workbench.checker.state import Resolved, State
from workbench.checker.work import Work


@work_rule("unmapped")
def touches_gap(state: State, work: Work, touched: Resolved) -> Evidence | None:
    for footprint, allocation, pieces in touched:
        for memory, start, end, _ in pieces:
            if memory or not allocation:
                continue
            if allocation.of_graph and work.stream not in state.captures:
                return Evidence("unlaunched", footprint=footprint)
            if not allocation.of_graph and footprint.mode.touches and not _can_wait(state, work):
                return Evidence(footprint=footprint, runs=((start, end),))
    return None


def _can_wait(state: State, work: Work) -> bool:
    """A captured kernel needs its mappings and grants only at the launch."""
    return work.by_kernel and work.stream in state.captures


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
                if _can_wait(state, work):
                    continue
                runs = (in_allocation(piece),)
                return Evidence("grant", footprint=footprint, runs=runs, mapping=mapping)
    return None


def _barrier(state: State, work: Work, allocation: Allocation) -> str | None:
    if work.device is None:
        return "cpu"
    if allocation.kind == "pageable" and not (work.driver_copy and work.stream is not None):
        return "pageable"
    if allocation.kind == "device" and not work.driver_copy and allocation.device != work.device:
        return None if allocation.device in state.peers[work.device] else "peer"
    return None
