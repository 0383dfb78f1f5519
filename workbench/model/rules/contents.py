"""Bytes are written before they are read."""

from workbench.model.addresses import all_written, in_allocation
from workbench.model.footprint import ATOMIC, READ, scattered
from workbench.model.hazards import Evidence, work_rule
from workbench.model.state import Resolved, State
from workbench.model.work import Work


@work_rule("uninitialized")
def never_written(state: State, work: Work, touched: Resolved) -> Evidence | None:
    if work.stream in state.captures:
        return None
    if work.models:
        touched = touched + state.resolve([read for _, reads in work.models for read in reads])
    for footprint, _, pieces in touched:
        if (footprint.mode is READ or footprint.mode is ATOMIC) and not all_written(pieces):
            gaps = scattered(
                in_allocation((memory, low, high, mapping))
                for memory, start, end, mapping in pieces
                for low, high, content in (memory.content.cover(start, end) if memory else ())
                if content is None
            )
            if gaps:
                return Evidence(footprint=footprint, runs=gaps)
    return None
