"""Bytes are written before they are read."""

from workbench.checker.addresses import all_written, in_allocation
from workbench.checker.calls import Work
from workbench.checker.capture import Capture, Resolved
from workbench.checker.footprint import ATOMIC, READ, WRITE, Id
from workbench.checker.hazards import Unwritten, work_rule
from workbench.checker.runs import scattered
from workbench.checker.sites import Replayed
from workbench.checker.state import State


@work_rule("uninitialized")
def never_written(state: State, work: Work, touched: Resolved) -> Unwritten | None:
    if not state.knows_contents or work.stream in state.captures:
        return None
    if work.models:
        touched = touched + state.resolve([read for _, reads in work.models for read in reads])
    for footprint, allocation in touched:
        reads = footprint.mode is READ or footprint.mode is ATOMIC
        if reads and allocation and not all_written(pieces := allocation.pieces(footprint.runs)):
            gaps = scattered(
                in_allocation((memory, low, high, mapping))
                for memory, start, end, mapping in pieces
                for low, high, content in (memory.content.cover(start, end) if memory else ())
                if content is None
            )
            if gaps:
                node, capture = _captured_write(state, work, footprint.allocation, gaps[0][0])
                return Unwritten(footprint, gaps, node, capture)
    return None


def _captured_write(
    state: State, reader: Work, allocation: Id, byte: int
) -> tuple[Work | None, Capture | None]:
    """A node that would have written the byte, had its graph been launched."""
    own = reader.site.graph if isinstance(reader.site, Replayed) else None
    for capture in (*state.captures.values(), *state.graphs.values()):
        for node, _ in () if capture.launches or capture.graph is own else capture.nodes:
            writes = (f for f in node.footprints if f.mode is WRITE and f.allocation == allocation)
            if any(start <= byte < end for each in writes for start, end in each.runs):
                return node, capture
    return None, None
