"""Calls in the order they were made, each on a lane. A call is its index."""

from abc import ABC, abstractmethod
from array import array
from bisect import bisect_left
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from enum import IntEnum
from itertools import islice
from typing import Literal, Protocol

LaneKind = Literal["host", "legacy", "blocking", "nonblocking"]
NONE = -1


class Kind(IntEnum):
    """Where calls share a cell, the greatest shows. From MEMORY on, they are work."""

    QUERY = 0
    CAPTURE = 1
    WAIT = 2
    SYNC = 3
    RECORD = 4
    MEMORY = 5
    COPY = 6
    KERNEL = 7
    GRAPH = 8


@dataclass(eq=False)
class Lane:
    name: str
    kind: LaneKind = "nonblocking"
    device: int = 0
    alive: bool = True
    calls: "array[int]" = field(default_factory=lambda: array("i"))
    kinds: bytearray = field(default_factory=bytearray)

    def between(self, first: int, end: int) -> range:
        """Where those calls are in `calls`."""
        return range(bisect_left(self.calls, first), bisect_left(self.calls, end))


class Amount(Protocol):
    """Something that some calls change, such as the memory in use."""

    peak: int

    def most(self, first: int, end: int) -> int: ...


class Timeline(ABC):
    """It keeps arrays and no object for each call, since a recording has millions."""

    def __init__(self) -> None:
        self.title = ""
        self.host = Lane("host", "host")
        self.streams: list[Lane] = []
        self.lane_of: list[Lane] = []
        self.kinds = bytearray()
        self.waited = array("i")  # the call that each one waits for
        self.captured: dict[int, object] = {}  # the graph that each went into, and did not run
        self.refused: set[int] = set()  # nothing runs after these
        self.early: set[int] = set()  # these do not wait for the end of the work before them
        self.marked: dict[int, str] = {}  # the calls of findings: A and B, if they are accesses
        self.races: list[tuple[int, int]] = []
        self.times: dict[int, tuple[float, float]] = {}
        self.timed = ""  # what those times are of
        self.amounts: Mapping[str, Amount] = {}
        self.dropped = 0  # earlier calls, which are not kept

    def add(self, lane: Lane, kind: Kind, waited: int = NONE) -> int:
        call = len(self.kinds)
        lane.calls.append(call)
        lane.kinds.append(kind)
        self.lane_of.append(lane)
        self.kinds.append(kind)
        self.waited.append(waited)
        return call

    def mark_race(self, earlier: int, later: int) -> None:
        self.marked |= {earlier: "A", later: "AB" if earlier == later else "B"}
        self.races += [(earlier, later)] * (earlier != later)

    @abstractmethod
    def label(self, call: int) -> tuple[str, str]:
        """A verb, and what it is done to. Either may be empty."""

    @abstractmethod
    def line(self, call: int) -> int:
        """0 if it is not known."""

    @abstractmethod
    def place(self, call: int) -> str: ...

    @abstractmethod
    def source(self, call: int) -> str: ...

    @abstractmethod
    def facts(self, call: int) -> list[str]:
        """The bytes that it touches, and its time."""

    @abstractmethod
    def nodes(self, call: int) -> "Timeline | None":
        """Of a graph's launch, unless they are not kept."""

    def ranges(self, call: int) -> tuple[str, ...]:
        """The NVTX ranges that were open, outermost first."""
        return ()

    def about_dropped(self) -> str:
        return f"step back to see the {self.dropped:,} earlier calls"

    def describe(self, call: int) -> str:
        what = " ".join(filter(None, self.label(call)))
        return f"{what} on {self.lane_of[call].name}, {self.place(call)}"

    def runs_after(self, call: int) -> Iterator[tuple[int, str]]:
        """The calls that it directly follows, each with the reason."""
        lane, graph, previous = self.lane_of[call], self.captured.get(call), NONE
        if (waited := self.waited[call]) != NONE:
            launches = self.kinds[call] == Kind.GRAPH
            yield (
                waited,
                "launches of one graph run in order" if launches else "it waits for that call",
            )
        overlaps = call in self.early
        for earlier in self._made(lane, call):
            if overlaps and self.kinds[earlier] >= Kind.MEMORY:
                overlaps = earlier in self.early
                continue
            if self.captured.get(earlier) != graph:
                if graph is None:
                    continue
                break
            if self.kinds[earlier] >= Kind.MEMORY:
                previous = earlier
                yield earlier, "program order" if lane is self.host else "stream order"
                break
            if (record := self.waited[earlier]) != NONE:
                yield self._last_work(record), f"the wait at {self.place(earlier)}"
            elif self.kinds[earlier] == Kind.SYNC:
                yield earlier, "the host waited"
        if graph is None and lane is not self.host:
            yield from self._implied(call, previous)

    def _made(self, lane: Lane, before: int, since: int = NONE) -> Iterator[int]:
        """The lane's calls between those two, newest first."""
        calls = (lane.calls[at] for at in reversed(lane.between(since + 1, before)))
        return (call for call in calls if call not in self.refused)

    def _implied(self, call: int, since: int) -> Iterator[tuple[int, str]]:
        lane = self.lane_of[call]
        partner = {"legacy": "blocking", "blocking": "legacy"}.get(lane.kind)
        for other in self.streams if partner else ():
            if (other.kind, other.device) == (partner, lane.device):
                ran = (each for each in self._made(other, call, since) if each not in self.captured)
                if (latest := next(ran, None)) is not None:
                    yield self._last_work(latest), "the default stream's implicit sync"
        since_then = self.host.between(since + 1, call)
        at = since_then.stop
        while (at := self.host.kinds.rfind(Kind.SYNC, since_then.start, at)) >= 0:
            if (waited := self.waited[earlier := self.host.calls[at]]) == NONE:
                yield earlier, "the host waited"
            else:
                yield self._last_work(waited), f"the host waited at {self.place(earlier)}"

    def _last_work(self, call: int) -> int:
        """The work that a record stands for, or else the record."""
        graph, earlier = self.captured.get(call), self._made(self.lane_of[call], call + 1)
        own = (each for each in earlier if self.captured.get(each) == graph)
        work = (each for each in own if self.kinds[each] >= Kind.MEMORY)
        at_start = call in self.early and self.kinds[call] == Kind.RECORD
        return next(islice(work, at_start, None), call)
