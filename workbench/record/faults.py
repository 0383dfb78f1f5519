"""Which kernel faulted, and what it did wrong."""

from typing import NamedTuple

from workbench.checker.clocks import Clock
from workbench.checker.work import Work
from workbench.record.order import Place
from workbench.record.sides import IN_GRAPH, Part, Side
from workbench.record.tally import FAULT, Example, Tally
from workbench.trace import events
from workbench.trace.addresses import PAGE, Addresses
from workbench.trace.graphs import NOWHERE

_MOST_SUSPECTS = 8


class _Unfinished(NamedTuple):
    side: Side
    clock: Clock
    begun: bool

    def precedes(self, other: "_Unfinished") -> bool:
        return other is not self and other.clock.follows(self.clock.lane, self.clock.tick)

    def holds_back(self, other: "_Unfinished") -> bool:
        """A graph's kernels are measured only at its end, so one that has begun may have ended."""
        may_have_ended = self.begun and self.side.stream.startswith(IN_GRAPH)
        return self.precedes(other) and not (
            may_have_ended and self.side.stream == other.side.stream
        )


class Faults:
    def __init__(self, tally: Tally, addresses: Addresses) -> None:
        self._tally, self._addresses = tally, addresses
        self._suspects: list[_Unfinished] = []
        self._explained = False

    def note(self, work: events.Work, place: Place, clock: Clock, at: int) -> None:
        """Note a kernel that had not been seen to finish when the fault came."""
        mode = work.accesses[0].mode if work.accesses else "fault"
        side = Side(work.stack, mode, work.kind, place.name, work.kernel, at, error=work.error)
        if work.accesses and work.accesses[0].groups:
            self._explain(side, work.accesses[0].groups[0], place, clock)
            return
        fresh = _Unfinished(side, clock, work.begun)
        if fresh.begun:
            self._suspects = [each for each in self._suspects if not each.precedes(fresh)]
        elif any(each.holds_back(fresh) for each in self._suspects):
            return
        self._suspects.append(fresh)

    def _explain(self, side: Side, group: events.Group, place: Place, clock: Clock) -> None:
        self._explained = True
        address, size = group[:2]
        block, nearest = (
            next(iter(self._addresses.split([group]))),
            self._addresses.nearest(address),
        )
        if block is self._addresses.elsewhere and nearest and nearest.distance(address) <= PAGE:
            block = nearest
        footprints = Part(side, block, [group], place.stream, clock).footprints()
        if not self._tally.judge_memory(Work(NOWHERE, place.stream, footprints, clock=clock)):
            block = nearest or self._addresses.elsewhere
            run = address - block.start, address - block.start + size
            self._tally.count(Example(FAULT, ((side, size),), block, (run,)))

    def end(self, fault: events.Fault) -> None:
        if not self._explained:
            suspects = sorted(self._suspects, key=lambda each: not each.begun)[:_MOST_SUSPECTS]
            sides = [each.side for each in suspects] or [
                Side(fault.stack, "error", error=fault.error)
            ]
            elsewhere = self._addresses.elsewhere
            self._tally.count(Example(FAULT, tuple((side, 0) for side in sides), elsewhere, ()))
        self._suspects, self._explained = [], False
