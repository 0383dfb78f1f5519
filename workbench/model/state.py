"""What the calls so far have left behind. Rules read it, and only a commit changes it."""

from collections import OrderedDict, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, NamedTuple

from workbench.model.addresses import Allocation, Memory, Piece
from workbench.model.clocks import Clock, Clocks, Lane
from workbench.model.footprint import Footprint, Id
from workbench.model.history import Dependents
from workbench.model.ranges import RangeMap
from workbench.model.sites import Site

if TYPE_CHECKING:
    from workbench.model.calls import LoadModule

_MOST_ENDED = 4096

# A footprint, its allocation unless that is gone, and its physical bytes.
Resolved = list[tuple[Footprint, Allocation | None, Sequence[Piece]]]


@dataclass(slots=True)
class Event:
    device: int
    clock: Clock | None = None  # of its latest record


class Module(NamedTuple):
    load: "LoadModule"
    launches: dict[Lane, Clock]


class State:
    """Each table holds only what is alive."""

    def __init__(self) -> None:
        self.clocks = Clocks()
        self.streams = self.clocks.streams
        self.events: dict[Id, Event] = {}
        self.allocations: dict[Id, Allocation] = {}
        self.addresses: RangeMap[Id] = RangeMap()  # the allocation at each
        self.handles: dict[Id, Memory] = {}
        self.modules: dict[Id, Module] = {}
        self.objects: set[Id] = set()
        self.peers: dict[int, dict[int, Dependents]] = defaultdict(dict)
        self.ended: OrderedDict[Id, Site] = OrderedDict()  # the latest few, to bound the memory
        self.sound: object = None  # the call that was just judged, if it has no hazard
        self._footprints: Sequence[Footprint] = ()
        self._resolved: Resolved = []

    def end(self, subject: Id, site: Site) -> None:
        self.ended[subject] = site
        if len(self.ended) > _MOST_ENDED:
            self.ended.popitem(last=False)

    def resolve(self, footprints: Sequence[Footprint]) -> Resolved:
        """The answer is kept, since each rule of a call asks, and then its commit."""
        if footprints is not self._footprints:
            self._footprints, self._resolved = footprints, []
            for footprint in footprints:
                allocation = self.allocations.get(footprint.allocation)
                pieces = allocation.pieces(footprint.runs) if allocation else ()
                self._resolved.append((footprint, allocation, pieces))
        return self._resolved

    def addresses_changed(self) -> None:
        self._footprints, self._resolved = (), []
