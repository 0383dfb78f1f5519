"""A range lies in what holds it, is aligned, and is apart from what it must not share."""

from workbench.checker.addresses import overlap
from workbench.checker.calls import Allocate, CreateHandle, Map, SetAccess, Slice, Unmap
from workbench.checker.footprint import COPY, WRITE
from workbench.checker.hazards import Evidence, rule, work_rule
from workbench.checker.state import Resolved, State
from workbench.checker.work import Work


@rule("out-of-bounds", Slice)
def leaves_buffer(state: State, call: Slice) -> Evidence | None:
    inside = 0 <= call.offset <= call.length and call.offset + call.size <= call.length
    return None if inside else Evidence()


@work_rule("out-of-bounds")
def leaves_allocation(state: State, work: Work, touched: Resolved) -> Evidence | None:
    for footprint, allocation, _ in touched:
        runs = footprint.runs
        if allocation and runs and (runs[0][0] < 0 or runs[-1][1] > allocation.size):
            return Evidence(footprint=footprint)
    return None


@rule("out-of-bounds", Map, Unmap, SetAccess)
def leaves_reservation(state: State, call: Map | Unmap | SetAccess) -> Evidence | None:
    reserved = state.allocations.get(call.allocation)
    if reserved and (call.start < 0 or max(call.start, call.end) > reserved.size):
        return Evidence()
    return None


@rule("misaligned", Slice)
def breaks_unit(state: State, call: Slice) -> Evidence | None:
    broken = call.unit > 1 and (
        call.size % call.unit or call.offset % call.unit or call.start % call.unit
    )
    return Evidence() if broken else None


@rule("misaligned", Map, Unmap, SetAccess)
def breaks_granule(state: State, call: Map | Unmap | SetAccess) -> Evidence | None:
    reserved = state.allocations.get(call.allocation)
    for reason, value in (("offset", call.start), ("size", call.end - call.start)):
        if reserved and value % reserved.granule:
            return Evidence(reason)
    return None


@rule("misaligned", CreateHandle)
def part_of_a_granule(state: State, call: CreateHandle) -> Evidence | None:
    return Evidence("size") if call.size % call.granule else None


@work_rule("overlap")
def copy_onto_itself(state: State, work: Work, touched: Resolved) -> Evidence | None:
    for source, _, read in touched:
        for target, _, written in touched if source.mode is COPY else ():
            if target.mode is WRITE and overlap(read, written):
                return Evidence(subject=source, footprint=target)
    return None


@rule("overlap", Allocate)
def address_in_use(state: State, call: Allocate) -> Evidence | None:
    holders = state.addresses.within(call.address, call.address + call.size) if call.address else ()
    return Evidence(subject=holders[0][2]) if holders else None
