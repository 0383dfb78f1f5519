"""A graph as streams and events, which is how the checker knows order."""

from collections import defaultdict
from collections.abc import Iterator
from graphlib import CycleError, TopologicalSorter
from typing import NamedTuple

from workbench.checker.footprint import Id
from workbench.checker.sites import Stack
from workbench.trace.events import CreateGraph, Damaged, Port

NOWHERE = Stack(0)


class Record(NamedTuple):
    event: Id
    stream: Id
    port: Port = "end"


class Wait(NamedTuple):
    stream: Id
    event: Id


class Run(NamedTuple):
    node: int
    stream: Id


class Graph:
    """Each chain of nodes is a stream. An edge between two chains is an event."""

    def __init__(self, made: CreateGraph) -> None:
        self._after, self.bodies = made.after, dict(enumerate(made.bodies))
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

    def streams(self) -> list[Id]:
        return [(self, chain) for chain in self._last.values()]

    def events(self) -> list[Id]:
        of_nodes = ((self, node, port) for node, ports in self._ports.items() for port in ports)
        return [*of_nodes, (self, "start"), (self, "end")]

    def launch(self, stream: int) -> Iterator[Record | Wait | Run]:
        yield Wait(stream, (self, "end"))  # its launches run one at a time
        yield Record((self, "start"), stream)
        for node in self._order:
            chain = self._chains[node]
            own = self, chain
            if not self._after[node]:
                yield Wait(own, (self, "start"))
            for earlier in self._after[node]:
                if self._chains[earlier] != chain:
                    yield Wait(own, (self, earlier, "end"))
            yield from (Wait(own, (self, *edge)) for edge in self._early.get(node, ()))
            yield Run(node, own)
            yield from (Record((self, node, port), own, port) for port in self._ports.get(node, ()))
        yield from (Wait(stream, (self, node, "end")) for node in self._last)
        yield Record((self, "end"), stream)
