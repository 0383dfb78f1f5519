"""Launching a graph. To the work outside, all its nodes are one item of work on the stream."""

from collections.abc import Iterator
from contextlib import contextmanager

from msgspec.structs import replace

from workbench.checker.addresses import contents, set_contents
from workbench.checker.calls import Call, Free
from workbench.checker.capture import Capture
from workbench.checker.clocks import HOST, Clock
from workbench.checker.footprint import Id
from workbench.checker.ranges import RangeMap
from workbench.checker.sites import Replayed
from workbench.checker.state import Resolved, State
from workbench.checker.work import Work


class LaunchGraph(Call, frozen=True):
    graph: Id
    stream: Id
    in_turn: bool = True  # it follows the graph's earlier launches, as on CUDA and not on HIP

    def apply(self, state: State) -> None:
        capture, queue = state.graphs.get(self.graph), state.streams.get(self.stream)
        if not capture or not queue or self.stream in state.captures:
            return
        clock = state.clocks.advance(queue, self._after(capture))
        _allocate(state, capture)
        for work in self._nodes(capture, clock):
            work.apply(state)
        for allocation in capture.freed.intersection(capture.allocations):
            Free(self.site, allocation).apply(state)
        capture.launches += 1
        capture.last = clock if capture.nodes else HOST  # the driver skips an empty graph

    def _after(self, capture: Capture) -> Clock:
        return capture.last if self.in_turn else HOST

    def _nodes(self, capture: Capture, clock: Clock) -> Iterator[Work]:
        for work, _ in capture.nodes:
            site = Replayed(self.site, work.site, self.graph, capture.launches + 1)
            yield replace(work, site=site, stream=self.stream, clock=clock)

    def rehearse(self, state: State) -> Iterator[tuple[Work, Resolved]]:
        """Each node, with the contents that those before it would leave. Then all is undone."""
        capture, queue = state.graphs.get(self.graph), state.streams.get(self.stream)
        if not capture or not queue or self.stream in state.captures:
            return
        undo = []
        with _allocated(state, capture):
            try:
                for work in self._nodes(capture, state.clocks.past(queue, self._after(capture))):
                    yield work, (touched := state.resolve(work.footprints))
                    undo += [
                        (pieces, contents(pieces))
                        for footprint, _, pieces in touched
                        if footprint.mode.races_as != "read"
                    ]
                    work.write(state, touched)
            finally:
                for pieces, before in reversed(undo):
                    set_contents(pieces, before)


def unfreed(state: State, capture: Capture) -> list[Id]:
    """The graph's allocations that a launch has made, and nothing has freed."""
    own = capture.allocations.items()
    return [key for key, (allocation, _) in own if allocation.memory and key in state.allocations]


def _allocate(state: State, capture: Capture) -> None:
    """Each launch gets the same addresses, so their history goes on."""
    for key, (allocation, memory) in capture.allocations.items():
        state.allocations[key], allocation.memory, memory.content = allocation, memory, RangeMap()


@contextmanager
def _allocated(state: State, capture: Capture) -> Iterator[None]:
    before = [
        (key, key in state.allocations, allocation.memory, memory.content)
        for key, (allocation, memory) in capture.allocations.items()
    ]
    _allocate(state, capture)
    try:
        yield
    finally:
        for key, listed, backing, content in before:
            allocation, memory = capture.allocations[key]
            allocation.memory, memory.content = backing, content
            if not listed:
                del state.allocations[key]
