"""Where in a recorded program a hazard lies."""

from typing import NamedTuple, cast

from msgspec.structs import replace

from workbench.checker import calls
from workbench.checker.footprint import Footprint, Mode
from workbench.checker.hazards import (
    BadBytes,
    Escaped,
    Hazard,
    Overlap,
    Race,
    Released,
    Stale,
    Suspects,
)
from workbench.checker.runs import Run, run_at, size_of
from workbench.findings import places
from workbench.findings.finding import Finding
from workbench.trace.addresses import AddressRange
from workbench.trace.calls import NO_CALL, Call, Origin
from workbench.trace.process import DEFAULT_STREAM


class Site(NamedTuple):
    """A call that has a part in a finding, and the bytes with which it does."""

    call: Call
    mode: str  # in the recording's words
    footprint: Footprint | None = None
    first_byte: int = 0  # at which the fault begins
    error: int = 0  # the driver's, if its kernel faulted
    shared: Run | None = None  # with the other site, whose mapping may be at other offsets

    @property
    def origin(self) -> Origin:
        return origin_of(self.call, self.footprint)

    @property
    def size(self) -> int:
        return size_of(self.footprint.runs) if self.footprint else 0

    @property
    def run(self) -> Run:
        assert self.footprint
        return self.shared or run_at(self.footprint.runs, self.first_byte)


def origin_of(call: Call, footprint: Footprint | None) -> Origin:
    """Each access of a host function has a stack of its own."""
    return (footprint and footprint.label and footprint.label.origin) or call.origin


def source(call: Call, footprint: Footprint | None) -> tuple[Origin, str]:
    return origin_of(call, footprint), call.kernel


def block_of(finding: Finding) -> AddressRange | None:
    """The block that the first site is about, or else its allocation."""
    match finding.evidence:
        case Race(blocks=(AddressRange() as block, _)):
            return block
        case Stale(cause=cause):
            return cast(AddressRange, cause.block)
    footprint = finding.sites[-1].footprint
    return footprint.allocation if footprint else None


def is_reuse(finding: Finding) -> bool:
    """Whether an allocator took the block back between the two accesses of a race."""
    race, block = finding.evidence, block_of(finding)
    if not (isinstance(race, Race) and race.freed and block and block.allocator):
        return False
    first, second = (site.call for site in finding.sites)
    return block is not race.blocks[1] and first.launch in (None, second.launch)


def lacks_record_stream(finding: Finding) -> bool:
    """PyTorch hands a block out again at once, in the order of the stream that it belongs to."""
    block, first = block_of(finding), finding.sites[0].call
    if not (block and block.allocator == "torch" and block.kind == "device" and is_reuse(finding)):
        return False
    if first.launch:
        made, used = (places.on_stream(each) for each in (block.origin, first.origin))
        return (made and made.stream) != (used and used.stream)
    return first.stream != block.stream if block.stream else first.stream_name != DEFAULT_STREAM


def sites_of(hazard: Hazard) -> list[Site]:
    """In program order."""
    call = hazard.call
    error = call.fault.error if isinstance(call, calls.Work) and call.fault else 0

    def site(made: Call, footprint: Footprint, byte: int | None = None, error: int = 0) -> Site:
        mode = footprint.label.detail if footprint.label else footprint.mode.name.lower()
        return Site(made, mode, footprint, footprint.runs[0][0] if byte is None else byte, error)

    match hazard.evidence:
        case Race(earlier, Footprint() as later, runs):
            byte, block = runs[0][0], later.allocation
            both = site(earlier.site, earlier.footprint, byte), site(call.site, later, byte)
            alike = earlier.footprint.allocation is block and block.kind != "mapped"
            return [each if alike else each._replace(shared=runs[0]) for each in both]
        case Released(block, _, Footprint() as footprint):
            whole = Footprint(Mode.FREE, block, ((0, block.size),))
            freed = replace(block.freed, stream_name="")  # any stream would be too early
            return [site(freed, whole), site(call.site, footprint, None, error)]
        case BadBytes(footprint, runs):
            return [site(call.site, footprint, runs[0][0] if runs else None, error)]
        case Stale(footprint, runs, _, cause):
            block = cast(AddressRange, cause.block)
            whole = Footprint(Mode.ALLOCATE, block, ((0, block.size),))
            first = site(cause.overwrite or block.allocated or NO_CALL, cause.footprint or whole)
            return [first, site(call.site, footprint, runs[0][0], error)]
        case Escaped(footprint):
            return [site(call.site, footprint, None, error)]
        case Overlap(_, target):
            return [site(call.site, target)]
        case Suspects(kernels) if isinstance(call, calls.LoseContext):
            sites = [
                Site(each.site, "fault", error=each.fault.error) for each in kernels if each.fault
            ]
            return sites or [Site(call.site, "error", error=call.error)]
    return [Site(call.site, "")]
