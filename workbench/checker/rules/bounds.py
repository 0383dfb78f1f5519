"""A range lies in what holds it, is aligned, and is apart from what it must not share."""

from workbench.checker.addresses import overlap
from workbench.checker.calls import (
    Allocate,
    CreateHandle,
    LoseContext,
    Map,
    SetAccess,
    Slice,
    Unmap,
    Work,
)
from workbench.checker.capture import Resolved
from workbench.checker.footprint import COPY, WRITE
from workbench.checker.hazards import (
    AddressInUse,
    BadArgument,
    BadBytes,
    Overlap,
    Suspects,
    rule,
    work_rule,
)
from workbench.checker.kinds import FAULT
from workbench.checker.runs import extent, within
from workbench.checker.state import State

_MOST_SUSPECTS = 8


@rule("out-of-bounds", Slice)
def leaves_buffer(state: State, call: Slice) -> BadArgument | None:
    inside = 0 <= call.offset <= call.length and call.offset + call.size <= call.length
    return None if inside else BadArgument()


@work_rule("out-of-bounds")
def leaves_allocation(state: State, work: Work, touched: Resolved) -> BadBytes | None:
    for footprint, allocation in touched:
        runs = footprint.runs
        start, end = runs[0] if type(runs) is tuple and len(runs) == 1 else extent(runs)
        if allocation and (start < 0 or end > allocation.size):
            outside = *within(runs, start, 0), *within(runs, allocation.size, end)
            return BadBytes(footprint, outside)
    return None


@rule("out-of-bounds", Map, Unmap, SetAccess)
def leaves_reservation(state: State, call: Map | Unmap | SetAccess) -> BadArgument | None:
    reserved = state.allocations.get(call.allocation)
    if reserved and (call.start < 0 or max(call.start, call.end) > reserved.size):
        return BadArgument()
    return None


@rule("misaligned", Slice)
def breaks_unit(state: State, call: Slice) -> BadArgument | None:
    broken = call.unit > 1 and (
        call.size % call.unit or call.offset % call.unit or call.start % call.unit
    )
    return BadArgument() if broken else None


@rule("misaligned", Map, Unmap, SetAccess)
def breaks_granule(state: State, call: Map | Unmap | SetAccess) -> BadArgument | None:
    reserved = state.allocations.get(call.allocation)
    for reason, value in (("offset", call.start), ("size", call.end - call.start)):
        if reserved and value % reserved.granule:
            return BadArgument(reason)
    return None


@rule("misaligned", CreateHandle)
def part_of_a_granule(state: State, call: CreateHandle) -> BadArgument | None:
    return BadArgument("size") if call.size % call.granule else None


@work_rule("overlap")
def copy_onto_itself(state: State, work: Work, touched: Resolved) -> Overlap | None:
    for source, read in touched:
        for target, written in touched if source.mode is COPY else ():
            if target.mode is not WRITE or not read or not written:
                continue
            if overlap(read.parts(source.runs), written.parts(target.runs)):
                return Overlap(source, target)
    return None


@rule("overlap", Allocate)
def address_in_use(state: State, call: Allocate) -> AddressInUse | None:
    holders = state.addresses.within(call.address, call.address + call.size) if call.address else ()
    return AddressInUse(holders[0][2]) if holders else None


@work_rule(FAULT)
def bad_address(state: State, work: Work, touched: Resolved) -> BadBytes | None:
    nearest = work.fault and work.fault.nearest
    return BadBytes(nearest, ()) if nearest else None


@rule(FAULT, LoseContext)
def no_address(state: State, call: LoseContext) -> Suspects | None:
    begun_first = sorted(
        state.process.suspects, key=lambda each: not (each.fault and each.fault.begun)
    )
    return None if state.process.fault_explained else Suspects(begun_first[:_MOST_SUSPECTS])
