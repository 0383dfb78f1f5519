"""Who last wrote and read each byte. The checker forgets that once nothing can race with it."""

from collections.abc import Iterator
from typing import NamedTuple
from weakref import WeakKeyDictionary

from workbench.checker.addresses import Memory
from workbench.checker.calls import Call, LaunchGraph, SetContent, Work
from workbench.checker.footprint import Footprint
from workbench.checker.ranges import RangeMap
from workbench.checker.sites import Replayed, Site
from workbench.resources.base import Stream


class Touch(NamedTuple):
    site: Site
    stream: str  # empty for the host


class _Last(NamedTuple):
    writes: RangeMap[Touch]
    reads: RangeMap[Touch]


class Touches:
    def __init__(self) -> None:
        self._last: WeakKeyDictionary[Memory, _Last] = WeakKeyDictionary()

    def note(self, call: Call) -> None:
        if type(call) is Work and not (call.stream and call.stream.capturing):
            self._touch(call.footprints, call.site, call.stream)
        elif type(call) is LaunchGraph:
            capture = call.graph.capture
            for node, _ in capture.nodes:
                site = Replayed(call.site, node.site, call.graph, capture.launches)
                self._touch(node.footprints, site, call.stream)
        elif type(call) is SetContent and not call.content:  # a block is handed out again
            for last, start, end in self._parts(call.footprint):
                for ranges in last:
                    ranges.assign(start, end, None)

    def of(self, memory: Memory) -> _Last:
        if not (last := self._last.get(memory)):
            last = self._last[memory] = _Last(RangeMap(), RangeMap())
        return last

    def _touch(self, footprints: tuple[Footprint, ...], site: Site, stream: Stream | None) -> None:
        touch = Touch(site, stream.title if stream else "")
        for footprint in footprints:
            if footprint.mode.touches:
                reading = footprint.mode.races_as == "read"
                for last, start, end in self._parts(footprint):
                    (last.reads if reading else last.writes).assign(start, end, touch)

    def _parts(self, footprint: Footprint) -> Iterator[tuple[_Last, int, int]]:
        for memory, start, end, _ in footprint.allocation.allocation.pieces(footprint.runs):
            if memory:
                yield self.of(memory), start, end
