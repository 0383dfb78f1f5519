"""Memory is there, and the device or the CPU that touches it may do so."""

from workbench.checker.addresses import Allocation, in_allocation
from workbench.checker.calls import SetAccess, Unmap, Work
from workbench.checker.capture import Resolved
from workbench.checker.hazards import BadArgument, BadBytes, NoAccess, rule, work_rule
from workbench.checker.state import State


@work_rule("unmapped")
def touches_gap(state: State, work: Work, touched: Resolved) -> BadBytes | None:
    for footprint, allocation in touched:
        if not allocation or allocation.memory:
            continue
        for memory, runs, _ in allocation.parts(footprint.runs):
            if memory:
                continue
            if allocation.of_graph and work.stream not in state.captures:
                return BadBytes(footprint, ())  # its graph has not been launched
            if not allocation.of_graph and footprint.mode.touches and not _can_wait(state, work):
                return BadBytes(footprint, (runs[0],))
    return None


def _can_wait(state: State, work: Work) -> bool:
    """A captured kernel needs its mappings and grants only at the launch."""
    return work.by_kernel and work.stream in state.captures


@rule("unmapped", Unmap, SetAccess)
def names_gap(state: State, call: Unmap | SetAccess) -> BadArgument | None:
    reserved = state.allocations.get(call.allocation)
    for start, end, mapping in reserved.mappings.cover(call.start, call.end) if reserved else ():
        if not mapping:
            return BadArgument(runs=((start, end),))
    return None


@work_rule("no-access")
def out_of_reach(state: State, work: Work, touched: Resolved) -> NoAccess | None:
    device = work.device
    for footprint, allocation in touched if state.knows_grants else ():
        if not allocation or (allocation.device == device and allocation.memory):
            continue
        if not footprint.mode.touches or not (pieces := allocation.pieces(footprint.runs)):
            continue
        if reason := _barrier(state, work, allocation):
            return NoAccess(reason, footprint)
        needed = ("r", "rw") if footprint.mode.races_as == "read" else ("rw",)
        for piece in pieces:
            if (mapping := piece[3]) and mapping.grants.get(device or 0) not in needed:
                if _can_wait(state, work):
                    continue
                return NoAccess("grant", footprint, (in_allocation(piece),), mapping)
    return None


def _barrier(state: State, work: Work, allocation: Allocation) -> str | None:
    if work.device is None:
        return "cpu"
    if allocation.kind == "pageable" and not (work.driver_copy and work.stream is not None):
        return "pageable"
    if allocation.kind == "device" and not work.driver_copy and allocation.device != work.device:
        return None if allocation.device in state.peers[work.device] else "peer"
    return None
