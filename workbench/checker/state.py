"""What the calls so far have left behind. Rules read it, and only a commit changes it."""

from collections import defaultdict, deque
from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, NamedTuple

from workbench.checker.addresses import Allocation, Memory, Piece
from workbench.checker.capture import Capture
from workbench.checker.clocks import Clock, Clocks, Lane
from workbench.checker.flags import Flags
from workbench.checker.footprint import Footprint, Id
from workbench.checker.history import Dependents
from workbench.checker.ranges import RangeMap
from workbench.checker.sites import Site

if TYPE_CHECKING:
    from workbench.checker.calls import LoadModule

# A footprint, its allocation unless that is gone, and its physical bytes.
Resolved = list[tuple[Footprint, Allocation | None, Sequence[Piece]]]


@dataclass(slots=True)
class Event:
    device: int
    clock: Clock | None = None  # of its latest record
    capture: Capture | None = None  # the one that this record is a part of


class Module(NamedTuple):
    load: "LoadModule"
    launches: dict[Lane, Clock]


class State:
    """Each table holds only what is alive, and `ended` says where the others were released."""

    def __init__(self, most_ended: int, *, contents: bool = True) -> None:
        self.contents = contents  # whether to keep track of which bytes have been written
        self.clocks = Clocks()
        self.flags = Flags()
        self.streams = self.clocks.streams
        self.events: dict[Id, Event] = {}
        self.allocations: dict[Id, Allocation] = {}
        self.addresses: RangeMap[Id] = RangeMap()  # the allocation at each
        self.handles: dict[Id, Memory] = {}
        self.modules: dict[Id, Module] = {}
        self.captures: dict[Id, Capture] = {}  # that each stream is in now
        self.graphs: dict[Id, Capture] = {}
        self.objects: set[Id] = set()
        self.peers: dict[int, dict[int, Dependents]] = defaultdict(dict)
        self.ended: deque[tuple[Id, Site]] = deque(maxlen=most_ended)

    def resolve(self, footprints: Sequence[Footprint]) -> Resolved:
        resolved: Resolved = []
        for footprint in footprints:
            allocation = self.allocations.get(footprint.allocation)
            pieces = allocation.pieces(footprint.runs) if allocation else ()
            resolved.append((footprint, allocation, pieces))
        return resolved
