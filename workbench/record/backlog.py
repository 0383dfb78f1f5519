"""Accesses that cannot race with an earlier one, kept aside until a later one might race with them.

Most never reach the checker's history, because the host waits for them first.
"""

from collections import defaultdict, deque

from msgspec import Struct, field

from workbench.checker.clocks import HOST, Clock, Lane
from workbench.checker.state import State
from workbench.checker.work import Work
from workbench.record.sides import Part
from workbench.trace.addresses import Block
from workbench.trace.graphs import NOWHERE

_MOST_KEPT = 4096  # for each allocation
_MOST_LANES = 16


class _Kept(Struct, gc=False):
    parts: deque[Part] = field(default_factory=deque)
    # Work that between it follows every access to the allocation, while there is little.
    latest: dict[Lane, int] | None = field(default_factory=dict)


class Backlog:
    def __init__(self, state: State) -> None:
        self._state = state
        self._kept: dict[Block, _Kept] = defaultdict(_Kept)

    def takes(self, parts: list[Part]) -> bool:
        """Keep all the parts of some work, if no rule could find anything in it."""
        if not all(map(self._is_sound, parts)) or _may_overlap(parts):
            return False
        for part in parts:
            kept, clock = self._kept[part.block], part.clock
            kept.latest, older = {clock.lane: clock.tick}, kept.parts
            while older and (oldest := older[0].clock).tick <= oldest.lane.waited:
                older.popleft()
            older.append(part)
            if len(older) > _MOST_KEPT:
                self._commit(older.popleft())
        return True

    def _is_sound(self, part: Part) -> bool:
        block, clock = part.block, part.clock
        if clock is HOST or not block.holds(part.groups[0], part.groups[-1]):
            return False
        latest = self._kept[block].latest
        return latest is not None and all(map(clock.follows, latest, latest.values()))

    def hand_over(self, block: Block, clock: Clock) -> None:
        """Bring the history up to date, for the checker to judge this work."""
        kept = self._kept[block]
        while kept.parts:
            self._commit(kept.parts.popleft())
        if kept.latest is not None:
            others = {lane: t for lane, t in kept.latest.items() if not clock.follows(lane, t)}
            kept.latest = others | {clock.lane: clock.tick} if len(others) < _MOST_LANES else None

    def forget(self, block: Block) -> None:
        self._kept.pop(block, None)

    def _commit(self, part: Part) -> None:
        if part.clock.tick > part.clock.lane.waited:
            work = Work(NOWHERE, part.stream, part.footprints(), clock=part.clock)
            work.apply(self._state, self._state.resolve(work.footprints))


def _may_overlap(parts: list[Part]) -> bool:
    copy = len(parts) > 1 and parts[0].side.work == "copy"
    return copy and len({part.block for part in parts}) < len(parts)
