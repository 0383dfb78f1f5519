"""The simulator's graphs: captured work is kept, and done again at each launch."""

import itertools
from abc import abstractmethod
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import partial

from workbench.backends import host
from workbench.backends.driver import Driver, Run
from workbench.checker.capture import Capture
from workbench.resources.base import Stream


class SimGraphs(Driver):
    def __init__(self) -> None:
        self._numbers = itertools.count(1)
        self._nodes: dict[Capture, list[Run]] = defaultdict(list)
        self._graphs: dict[int, Capture] = {}

    @abstractmethod
    def _disown(self, capture: Capture) -> None:
        """Its allocations need keep their addresses no longer."""

    def begin_capture(self, stream: Stream, relaxed: bool) -> None:
        """The checker knows which streams are captured."""

    def enqueue(self, stream: Stream, run: Run) -> None:
        if stream.capturing:
            self._nodes[stream.captures[stream]].append(run)
        else:
            run()

    @contextmanager
    def native(self, stream: Stream, writes: Sequence[range]) -> Iterator[None]:
        """A library works at once, so what it wrote is taken back, and kept for the launches."""
        targets = [host.elements(at.start, len(at)) for at in writes] if stream.capturing else []
        before = [target.copy() for target in targets]
        try:
            yield
            for target in targets:
                self.enqueue(stream, partial(target.__setitem__, ..., target.copy()))
        finally:
            for target, old in zip(targets, before, strict=True):
                target[:] = old

    def end_capture(self, stream: Stream) -> int:
        self._graphs[graph := next(self._numbers)] = stream.captures[stream]
        return graph

    def instantiate(self, graph: int, device: int) -> int:
        return graph

    def discard_graph(self, graph: int) -> None:
        self.destroy_graph(graph)

    def abandon_capture(self, stream: Stream) -> None:
        self.destroy_graph(self.end_capture(stream))

    def launch_graph(self, graph: int, stream: Stream) -> None:
        for run in self._nodes[self._graphs[graph]]:
            run()

    def destroy_graph(self, graph: int) -> None:
        self._nodes.pop(capture := self._graphs.pop(graph), None)
        self._disown(capture)
