"""What the calls so far have left behind. Rules read it, and only a commit changes it."""

from collections import defaultdict, deque
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from workbench.checker.addresses import Allocation, Memory
from workbench.checker.blocks import Block
from workbench.checker.calls import LoadModule, Port, Work
from workbench.checker.capture import Capture, Resolved
from workbench.checker.clocks import Clock, Clocks, Lane, Queue, Started
from workbench.checker.flags import Flags
from workbench.checker.footprint import Footprint, Id
from workbench.checker.history import Dependents
from workbench.checker.ranges import RangeMap
from workbench.checker.runs import Runs
from workbench.checker.sites import Site


@dataclass(slots=True)
class Event:
    device: int | None
    clock: Clock | None = None  # of its latest record
    capture: Capture | None = None  # the one that this record is a part of
    started: Started | None = None  # the kernel that releases it, if that is before its end
    port: Port = "end"


class Module(NamedTuple):
    load: LoadModule
    launches: dict[Lane, Clock]


class Unjudged(NamedTuple):
    reason: str
    site: Site
    footprint: Footprint | None = None


@dataclass
class HeldRead:
    """Of unwritten bytes, by a kernel that may first wait for a flag from a later launch."""

    hazard: Any
    block: Block
    runs: Runs
    clock: Clock
    may_wait: bool = False  # work that is not ordered with it has written them


@dataclass(eq=False)
class Process:
    """What concerns no other process of the run."""

    devices: set[int] = field(default_factory=set)
    # The latest of each lane: to store a flag that the CPU is seen to read, and to write anywhere.
    watched: dict[Lane, Clock] = field(default_factory=dict)
    anywhere: dict[Lane, tuple[int, Site]] = field(default_factory=dict)
    suspects: list[Work] = field(default_factory=list)  # of a fault
    fault_explained: bool = False  # by an access
    epoch: int = 0  # counts its work whose writes are not known
    replay_epoch: int = 0  # at the latest launch of a graph
    held_reads: deque[HeldRead] = field(default_factory=deque)


class State:
    """Each table holds only what is alive, and `ended` says where the others were released."""

    def __init__(self, most_ended: int, *, recorded: bool) -> None:
        # A recording holds no values, no grants and no peer access.
        self.knows_contents = self.knows_grants = not recorded
        self.keeps_writes = not recorded  # that are over, since a scenario's findings name them
        self.clocks = Clocks()
        self.flags = Flags()
        self.streams = self.clocks.streams
        self.events: dict[Id, Event] = {}
        self.shared_events: dict[Id, Event] = {}  # with a process that is not recorded
        self.syncs: dict[Id, list[Clock]] = {}  # what each that has begun waits for
        self.polls: dict[str, Queue] = {}  # a poller is like a stream that waits for each event
        self.allocations: dict[Id, Allocation] = {}
        self.addresses: RangeMap[Id] = RangeMap()  # the allocation at each
        self.handles: dict[Id, Memory] = {}
        self.modules: dict[Id, Module] = {}
        self.captures: dict[Id, Capture] = {}  # that each stream is in now
        self.graphs: dict[Id, Capture] = {}
        self.objects: set[Id] = set()
        self.peers: dict[int, dict[int, Dependents]] = defaultdict(dict)
        self.ended: deque[tuple[Id, Site]] = deque(maxlen=most_ended)
        self.processes: dict[Id, Process] = defaultdict(Process)
        self.process = Process()  # whose calls these are
        self.unjudged: list[Unjudged] = []  # until the checker hands them on

    def resolve(self, footprints: Iterable[Footprint]) -> Resolved:
        get = self.allocations.get
        return [(footprint, get(footprint.allocation)) for footprint in footprints]
