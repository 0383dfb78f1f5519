"""A graph: the work that was captured, and the order among it."""

from collections import defaultdict

from workbench.checker.addresses import Allocation, Memory
from workbench.checker.calls import Work
from workbench.checker.clocks import HOST, Clock, Clocks, Queue
from workbench.checker.footprint import COPY, Footprint, Id, Mode
from workbench.checker.history import Access, History
from workbench.checker.sites import Site

Resolved = list[tuple[Footprint, Allocation | None]]  # with its allocation, unless that is gone


class NodeHistory:
    """The accesses of one graph's nodes, apart from all others."""

    def __init__(self) -> None:
        self._of: dict[Memory | Allocation | None, History] = defaultdict(History)
        self._downloads: list[Clock] = []  # to pageable memory, which a launch waits for

    def conflict(self, touched: Resolved, clock: Clock) -> tuple[Access, Footprint] | None:
        for footprint, allocation in touched:
            after = self._waited(clock) if is_read_at_once(footprint, allocation) else clock
            for memory, runs, mapping in allocation.parts(footprint.runs) if allocation else ():
                history = self._of[memory if mapping else allocation]
                if earlier := history.conflict(runs, after, footprint.mode.races_as):
                    return earlier, footprint
        return None

    def _waited(self, clock: Clock) -> Clock:
        """What is certain to have run when a launch comes to a node."""
        waited = HOST
        for download in reversed(self._downloads):
            if clock.follows(download.lane, download.tick):
                waited = Clock(waited.lane, waited.tick + 1, waited.root).after(download)
        return waited

    def add(self, work: Work, touched: Resolved, clock: Clock) -> None:
        for footprint, allocation in touched:
            races_as = footprint.mode.races_as
            pageable = allocation and allocation.kind == "pageable"
            if pageable and work.driver_copy and races_as == "write":
                self._downloads.append(clock)
            for memory, runs, mapping in allocation.parts(footprint.runs) if allocation else ():
                access = Access(
                    work.site, work.stream, footprint, runs, races_as, clock.lane, clock.tick, clock
                )
                self._of[memory if mapping else allocation].add(access, correct=False)


def is_read_at_once(footprint: Footprint, allocation: Allocation | None) -> bool:
    """The driver may read a pageable source as soon as the copy, or its graph, is launched."""
    return footprint.mode is COPY and allocation is not None and allocation.kind == "pageable"


class Capture:
    """It has clocks of its own, since captured work runs in no order with the work outside."""

    def __init__(self, site: Site, graph: Id, origin: Id, *, relaxed: bool) -> None:
        self.site = site
        self.graph = graph
        self.origin = origin
        self.relaxed = relaxed
        self.open = True
        self.clocks = Clocks()
        self.history = NodeHistory()
        self.joined: dict[Id, Site] = {}  # where each stream came in
        self.nodes: list[tuple[Work, Clock]] = []
        self.allocations: dict[Id, tuple[Allocation, Memory]] = {}  # its own
        self.freed: set[Id] = set()  # of those, by its own nodes
        self.launches = 0
        self.last = HOST  # its latest launch
        self._tails: dict[Id, tuple[Work, Clock]] = {}  # each stream's last node

    def join(self, site: Site, stream: Id) -> None:
        self.joined[stream] = site
        self.clocks.streams[stream] = Queue(0, "nonblocking")

    def past(self, stream: Id) -> Clock:
        return self.clocks.streams[stream].last

    def advance(self, stream: Id, after: Clock = HOST) -> Clock:
        return self.clocks.advance(self.clocks.streams[stream], after)

    def add(self, work: Work, touched: Resolved) -> None:
        if touched and not work.by_kernel and not any(each.runs for each in work.footprints):
            return  # a driver makes no node for no bytes
        node = self._tails[work.stream] = work, self.advance(work.stream)
        self.nodes.append(node)
        self.history.add(work, touched, node[1])
        self.freed.update(each.allocation for each in work.footprints if each.mode is Mode.FREE)

    def unjoined(self) -> Work | None:
        """A node that the stream which began the capture does not follow."""
        end = self.past(self.origin)
        tails = self._tails.values()
        return next((work for work, at in tails if not end.follows(at.lane, at.tick)), None)
