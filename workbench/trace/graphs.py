"""A graph as streams and events, which is how the checker knows order."""

from collections import defaultdict
from collections.abc import Iterator
from graphlib import CycleError, TopologicalSorter

from workbench.checker import calls
from workbench.checker.calls import Port
from workbench.checker.footprint import Id
from workbench.trace.calls import Call
from workbench.trace.events import CreateGraph, Damaged
from workbench.trace.process import CudaStream


class RecordedGraph:
    """Each chain of nodes is a stream. An edge between two chains is an event."""

    def __init__(self, made: CreateGraph) -> None:
        self.after, self.bodies = made.after, dict(enumerate(made.bodies))
        self._launched = False
        edges = {node: list(after) for node, after in enumerate(made.after)}
        self._early: dict[int, list[tuple[int, Port]]] = defaultdict(list)  # into each node
        self._ports: dict[int, set[Port]] = defaultdict(set)  # out of each node
        for earlier, node, port in made.early:
            edges.setdefault(node, []).append(earlier)
            self._early[node].append((earlier, port))
            self._ports[earlier].add(port)
        if any(max([node, *after]) >= len(made.after) for node, after in edges.items()):
            raise Damaged("it is damaged (a graph has an edge from no node)")
        try:
            self._order = list(TopologicalSorter(edges).static_order())
        except CycleError:
            raise Damaged("it is damaged (a graph has a cycle)") from None
        self._chains: dict[int, int] = {}  # of each node
        self._last: dict[int, int] = {}  # the chain that each node ends
        for node in self._order:
            ends = (self._last.pop(each) for each in made.after[node] if each in self._last)
            self._chains[node] = self._last[node] = next(ends, node)
        for node, chain in self._chains.items():
            for earlier in made.after[node]:
                if self._chains[earlier] != chain:
                    self._ports[earlier].add("end")
        for node in self._last:
            self._ports[node].add("end")

    def _events(self) -> list[Id]:
        of_nodes = ((self, node, port) for node, ports in self._ports.items() for port in ports)
        return [*of_nodes, (self, "start"), (self, "end")]

    def launch(self, site: Call, stream: CudaStream) -> Iterator[calls.Call | tuple[int, Id]]:
        """The calls for its edges, and between them each node with its chain's stream."""
        if not self._launched:
            self._launched = True
            yield from (calls.CreateEvent(site, event, None) for event in self._events())
            for chain in self._last.values():
                yield calls.CreateStream(site, (self, chain), stream.context, "nonblocking")
        yield calls.WaitEvent(site, stream, (self, "end"), if_recorded=True)  # its last launch
        yield calls.RecordEvent(site, (self, "start"), stream)
        for node in self._order:
            own = self, (chain := self._chains[node])
            if not self.after[node]:
                yield calls.WaitEvent(site, own, (self, "start"))
            edges = [(each, "end") for each in self.after[node] if self._chains[each] != chain]
            for edge in (*edges, *self._early.get(node, ())):
                yield calls.WaitEvent(site, own, (self, *edge))
            yield node, own
            for port in self._ports.get(node, ()):
                yield calls.RecordEvent(site, (self, node, port), own, port)
        yield from (calls.WaitEvent(site, stream, (self, node, "end")) for node in self._last)
        yield calls.RecordEvent(site, (self, "end"), stream)

    def destroy(self, site: Call) -> Iterator[calls.Call]:
        if self._launched:
            yield from (calls.DestroyEvent(site, event) for event in self._events())
            yield from (calls.DestroyStream(site, (self, chain)) for chain in self._last.values())
