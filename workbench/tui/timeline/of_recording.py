"""The timeline of a recorded process."""

from array import array
from bisect import bisect_right
from typing import NamedTuple

from workbench.base.text import counted, rough_size
from workbench.record.origins import Origin, origin_of, short_name
from workbench.trace import events
from workbench.trace.graphs import Graph, Record, Run, Wait
from workbench.tui.timeline.calls import NONE, Kind, Lane, Timeline


class Recorded(NamedTuple):
    """A loop repeats its calls, so equal ones are kept once."""

    kind: Kind
    verb: str
    stack: int = 0
    subject: str = ""
    kernel: int | None = None
    read: int = 0
    written: int = 0


class Launch(NamedTuple):
    after: list[list[int]]
    nodes: list[tuple[int, int, Recorded]]  # each one's index in the graph, its event, and itself


class RecordedTimeline(Timeline):
    def __init__(self, sources: events.Sources | None = None) -> None:
        super().__init__()
        self.sources = sources or events.Sources(0, [], {}, {})
        self._calls: list[Recorded] = []
        self._events = array("q")  # which event of the process each call is
        self._launches: dict[int, Launch] = {}
        self._accesses: list[tuple[str, int]] = []

    def append(self, lane: Lane, call: Recorded, event: int, waited: int = NONE) -> int:
        self._calls.append(call)
        self._events.append(event)
        return self.add(lane, call.kind, waited)

    def launch(self, lane: Lane, call: Recorded, event: int, waited: int, launch: Launch) -> int:
        self._launches[len(self.kinds)] = launch
        return self.append(lane, call, event, waited)

    def mark(self, accesses: list[tuple[str, int]], *, race: bool) -> None:
        """Each access has a letter, and its event. A node's is marked on its launch."""
        self.marked, self.races, self._accesses = {}, [], accesses
        found = [bisect_right(self._events, event) - 1 for _, event in accesses]
        if race and len(found) == 2:
            self.mark_race(*found)
            return
        for (letter, _), call in zip(accesses, found, strict=True):
            self.marked[call] = self.marked.get(call, "") + letter

    def _origin(self, call: int) -> Origin:
        return origin_of(self._calls[call].stack, self.sources)

    def label(self, call: int) -> tuple[str, str]:
        own = self._calls[call]
        if own.kernel is not None and (name := self.sources.kernels.get(own.kernel)):
            return "", short_name(name)
        return own.verb, own.subject

    def line(self, call: int) -> int:
        own = self._origin(call).own
        return own.line if own else 0

    def place(self, call: int) -> str:
        return self._origin(call).place if self._calls[call].stack else "an unknown line"

    def source(self, call: int) -> str:
        return self._origin(call).text.strip()

    def facts(self, call: int) -> list[str]:
        own, launch = self._calls[call], self._launches.get(call)
        sizes = {"reads": own.read, "writes": own.written}
        facts = [f"{verb} {rough_size(size)}" for verb, size in sizes.items() if size]
        return [counted(len(launch.after), "node")] if launch else facts

    def nodes(self, call: int) -> Timeline | None:
        if not (launch := self._launches.get(call)) or not launch.nodes:
            return None
        graph, own = RecordedTimeline(self.sources), dict[int, list[tuple[int, Recorded]]]()
        graph.title = f"the nodes of the launch at {self.place(call)}"
        for index, event, node in launch.nodes:
            own.setdefault(index, []).append((event, node))
        lanes: dict[object, Lane] = {}
        records: dict[object, int] = {}
        placed: dict[int, int] = {}  # by event

        def lane(chain: object, name: str = "") -> Lane:
            if chain not in lanes:
                graph.streams.append(
                    lanes.setdefault(chain, Lane(name or f"branch {len(lanes) + 1}"))
                )
            return lanes[chain]

        steps = list(Graph(events.CreateGraph(0, launch.after)).launch(0))
        edges = {s.event for s in steps if isinstance(s, Wait) and s.stream}
        for step in steps:
            match step:
                case Run(index, chain):
                    for event, node in own.pop(index, ()):
                        placed[event] = graph.append(lane(chain), node, event)
                case Record(edge, chain) if chain and edge in edges:
                    records[edge] = graph.append(lane(chain), Recorded(Kind.RECORD, "edge"), 0)
                case Wait(chain, edge) if chain and edge in records:
                    graph.append(lane(chain), Recorded(Kind.WAIT, "edge"), 0, records[edge])
        for event, node in (stray for strays in own.values() for stray in strays):
            placed[event] = graph.append(lane(None, "order unknown"), node, event)
        inside = [(letter, placed[event]) for letter, event in self._accesses if event in placed]
        graph.marked = {node: letter for letter, node in inside}
        if len(inside) == 2 and inside[0][1] != inside[1][1]:
            graph.races.append((min(graph.marked), max(graph.marked)))
        return graph
