"""A graph as streams and events, which is how the checker knows order."""

from collections.abc import Iterator
from graphlib import CycleError, TopologicalSorter

from workbench.model import calls
from workbench.model.footprint import Id
from workbench.model.sites import Stack
from workbench.record.events import Damaged

NOWHERE = Stack(0)


class Graph:
    """Each chain of nodes is a stream. An edge between two chains is an event."""

    def __init__(self, after: list[list[int]]) -> None:
        if any(earlier >= len(after) for node in after for earlier in node):
            raise Damaged("it is damaged (a graph has an edge from no node)")
        try:
            self._order = list(TopologicalSorter(dict(enumerate(after))).static_order())
        except CycleError:
            raise Damaged("it is damaged (a graph has a cycle)") from None
        self._after, self._launched = after, False
        self._chains: dict[int, int] = {}  # of each node
        self._last: dict[int, int] = {}  # the chain that each node ends
        for node in self._order:
            ends = (self._last.pop(earlier) for earlier in after[node] if earlier in self._last)
            self._chains[node] = self._last[node] = next(ends, node)
        self._recorded = set(self._last) | {
            earlier
            for node, chain in self._chains.items()
            for earlier in after[node]
            if self._chains[earlier] != chain
        }

    def _events(self) -> list[Id]:
        return [(self, name) for name in (*self._recorded, "start", "end")]

    def _create(self, device: int) -> Iterator[calls.Call]:
        for chain in self._last.values():
            yield calls.CreateStream(NOWHERE, (self, chain), device, "nonblocking")
        yield from (calls.CreateEvent(NOWHERE, event) for event in self._events())

    def destroy(self) -> Iterator[calls.Call]:
        yield from (calls.DestroyStream(NOWHERE, (self, chain)) for chain in self._last.values())
        yield from (calls.DestroyEvent(NOWHERE, event) for event in self._events())

    def launch(self, stream: int, device: int) -> Iterator[calls.Call | tuple[int, Id]]:
        """The calls that make its order, and between them each node with its stream."""
        if not self._launched:
            self._launched = True
            yield from self._create(device)
        yield calls.WaitEvent(NOWHERE, stream, (self, "end"))  # its launches run one at a time
        yield calls.RecordEvent(NOWHERE, (self, "start"), stream)
        for node in self._order:
            chain = self._chains[node]
            if not self._after[node]:
                yield calls.WaitEvent(NOWHERE, (self, chain), (self, "start"))
            for earlier in self._after[node]:
                if self._chains[earlier] != chain:
                    yield calls.WaitEvent(NOWHERE, (self, chain), (self, earlier))
            yield node, (self, chain)
            if node in self._recorded:
                yield calls.RecordEvent(NOWHERE, (self, node), (self, chain))
        yield from (calls.WaitEvent(NOWHERE, stream, (self, node)) for node in self._last)
        yield calls.RecordEvent(NOWHERE, (self, "end"), stream)
