"""Launching a graph. To the work outside, all its nodes are one item of work on the stream."""

from collections.abc import Iterator
from contextlib import contextmanager

from msgspec.structs import replace

from workbench.checker import work
from workbench.checker.addresses import contents, set_contents
from workbench.checker.calls import Free, LaunchGraph, Work
from workbench.checker.capture import Capture, Resolved
from workbench.checker.clocks import HOST, Clock
from workbench.checker.effects import effect, free
from workbench.checker.footprint import Id
from workbench.checker.ranges import RangeMap
from workbench.checker.sites import Replayed
from workbench.checker.state import State


@effect
def _launch(state: State, call: LaunchGraph) -> None:
    capture, queue = state.graphs.get(call.graph), state.streams.get(call.stream)
    if not capture or not queue or call.stream in state.captures:
        return
    clock = state.clocks.advance(queue, capture.last if call.in_turn else HOST)
    _allocate(state, capture)
    for node in _nodes(call, capture, clock):
        work.apply(state, node)
    for allocation in capture.freed.intersection(capture.allocations):
        free(state, Free(call.site, allocation))
    capture.launches += 1
    capture.last = clock if capture.nodes else HOST  # the driver skips an empty graph


def _nodes(launch: LaunchGraph, capture: Capture, clock: Clock) -> Iterator[Work]:
    for node, _ in capture.nodes:
        site = Replayed(launch.site, node.site, launch.graph, capture.launches + 1)
        yield replace(node, site=site, stream=launch.stream, clock=clock)


def rehearse(state: State, launch: LaunchGraph) -> Iterator[tuple[Work, Resolved]]:
    """Each node, with the contents that those before it would leave. Then all is undone."""
    capture, queue = state.graphs.get(launch.graph), state.streams.get(launch.stream)
    if not capture or not queue or launch.stream in state.captures:
        return
    undo, clock = [], state.clocks.past(queue, capture.last if launch.in_turn else HOST)
    with _allocated(state, capture):
        try:
            for node in _nodes(launch, capture, clock):
                yield node, (touched := state.resolve(node.footprints))
                changed = (work.pieces_of(*t) for t in touched if t[0].mode.races_as != "read")
                undo += [(pieces, contents(pieces)) for pieces in changed]
                work.write(state, node, touched)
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
