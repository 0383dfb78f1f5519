"""What runs after what, as vector clocks.

Each stream counts its work on a lane. A clock is never changed, so an event takes its stream's
at no cost. It is a tree whose nodes are shared, and each node knows the work that it was made for.
Whatever already runs after that work can skip the node, so a wait costs the logarithm of the
number of streams.
"""

from collections import defaultdict, deque
from collections.abc import Iterable
from typing import Literal

from msgspec import Struct

from workbench.checker.footprint import Id

StreamKind = Literal["legacy", "blocking", "nonblocking"]

_FAN_OUT = 8


class Lane:
    __slots__ = ("path", "waited")

    def __init__(self, number: int) -> None:
        self.waited = 0  # the host has waited for the lane up to this tick
        self.path: tuple[int, ...] = ()  # to its node in any clock
        while number := number // _FAN_OUT:
            self.path += (number % _FAN_OUT,)


# Neither leads back to itself, so the cycle collector need not scan them.
class _Node(Struct, frozen=True, eq=False, gc=False):
    lane: Lane
    tick: int
    ticks: dict[Lane, int]
    children: "dict[int, _Node]"


class Clock(Struct, frozen=True, eq=False, gc=False):
    """One item of work, as a tick of a lane, with all that it runs after."""

    lane: Lane
    tick: int
    root: _Node

    def follows(self, lane: Lane, tick: int) -> bool:
        if tick <= lane.waited:
            return True
        if lane is self.lane:
            return tick <= self.tick
        node = self.root
        for digit in lane.path:
            node = node.children.get(digit, _EMPTY)
        return tick <= node.ticks.get(lane, 0)

    def after(self, other: "Clock") -> "Clock":
        """The same work, but after the other as well."""
        if self.follows(other.lane, other.tick):
            return self
        joined = self._join(self.root, other.root, other)
        return Clock(self.lane, self.tick, self._put(joined, other.lane.path, other))

    def _join(self, ours: _Node, theirs: _Node, other: "Clock") -> _Node:
        if ours is theirs or self.follows(theirs.lane, theirs.tick):
            return ours
        if other.follows(ours.lane, ours.tick):
            return theirs
        ticks, children = ours.ticks.copy(), ours.children.copy()
        for lane, tick in theirs.ticks.items():
            if tick > ticks.get(lane, 0):
                ticks[lane] = tick
        for digit, child in theirs.children.items():
            children[digit] = self._join(children.get(digit, _EMPTY), child, other)
        return _Node(self.lane, self.tick, ticks, children)

    def _put(self, node: _Node, path: tuple[int, ...], other: "Clock") -> _Node:
        if not path:
            ticks = node.ticks | {other.lane: other.tick}
            return _Node(self.lane, self.tick, ticks, node.children)
        child = self._put(node.children.get(path[0], _EMPTY), path[1:], other)
        return _Node(self.lane, self.tick, node.ticks, node.children | {path[0]: child})

    def wait(self) -> None:
        """The host waits for this work, so all later calls run after it."""
        if self.tick <= self.lane.waited:
            return
        nodes, reached = [self.root], [(self.lane, self.tick)]
        for node in nodes:
            if node.tick > node.lane.waited:
                reached += node.ticks.items()
                nodes += node.children.values()
        for lane, tick in reached:
            if tick > lane.waited:
                lane.waited = tick


_HOST_LANE = Lane(0)
_EMPTY = _Node(_HOST_LANE, 0, {}, {})
# All threads and processes share it. It never ticks: what the host did is over.
HOST = Clock(_HOST_LANE, 0, _EMPTY)


class Started(Struct, frozen=True, gc=False):
    """Work that others need not wait out."""

    after: list[Clock]  # what has ended once it has begun
    end: Clock


class Queue:
    """A stream, as far as order goes."""

    __slots__ = ("device", "kind", "last", "started", "triggered")

    def __init__(self, device: int, kind: StreamKind) -> None:
        self.device = device
        self.kind = kind
        self.last = HOST  # its latest work
        self.started: Started | None = None  # the same, in a recording
        self.triggered: list[Clock] = []  # what a grid wait in its next kernel would wait for


class _Device:
    def __init__(self) -> None:
        self.legacy = HOST  # the default stream's latest work
        self.unjoined: dict[Lane, Clock] = {}  # the blocking streams' work since then
        self.pending: dict[Lane, Clock] = {}  # all streams' work since the host last waited for all
        self.destroyed: deque[Clock] = deque()  # each stream's last work


class Clocks:
    def __init__(self) -> None:
        self.streams: dict[Id, Queue] = {}
        self._devices: dict[int, _Device] = defaultdict(_Device)
        self._lanes = 0

    def past(self, queue: Queue, after: Clock = HOST) -> Clock:
        """What the stream's next work would run after."""
        plain = queue.kind == "nonblocking" and after is HOST
        return queue.last if plain else self._next(queue, after)

    def _next(self, queue: Queue, after: Clock) -> Clock:
        last = queue.last
        clock = Clock(last.lane, last.tick + 1, last.root)
        if queue.kind == "blocking":
            clock = clock.after(self._devices[queue.device].legacy)
        elif queue.kind == "legacy":
            for other in self._devices[queue.device].unjoined.values():
                clock = clock.after(other)
        return clock if after is HOST else clock.after(after)

    def advance(self, queue: Queue, after: Clock = HOST) -> Clock:
        """Queue one item of work."""
        device = self._devices[queue.device]
        if queue.last is HOST:
            queue.last = self._start(device, queue, after)
        queue.last = clock = self._next(queue, after)
        device.pending[clock.lane] = clock
        if queue.kind == "blocking":
            device.unjoined[clock.lane] = clock
        elif queue.kind == "legacy":
            device.legacy, device.unjoined = clock, {}
        return clock

    def _start(self, device: _Device, queue: Queue, after: Clock) -> Clock:
        """A stream takes over the lane of a destroyed one that it follows, so lanes stay few."""
        if destroyed := device.destroyed:
            if self._next(queue, after).follows(destroyed[0].lane, destroyed[0].tick):
                return destroyed.popleft()
            destroyed.rotate(-1)
        self._lanes += 1
        return Clock(Lane(self._lanes), 0, _EMPTY)

    def destroy(self, stream: Id) -> None:
        if queue := self.streams.pop(stream, None):
            self._retire(queue)

    def _retire(self, queue: Queue) -> None:
        if queue.last is not HOST:
            self._devices[queue.device].destroyed.append(queue.last)

    def beside(self, queue: Queue, after: Iterable[Clock]) -> Clock:
        """Queue work that runs after only these, though the stream's later work runs after it."""
        own = Queue(queue.device, "nonblocking")
        for clock in after:
            self.advance(own, clock)
        clock = self.advance(own)
        self._retire(own)
        self.advance(queue, clock)
        return clock

    def after_devices(self, clock: Clock, devices: Iterable[int]) -> Clock:
        """As the clock would be if the host waited for these devices first."""
        for device in devices:
            for other in self._devices[device].pending.values():
                clock = Clock(clock.lane, clock.tick + 1, clock.root).after(other)
        return clock

    def sync_stream(self, queue: Queue) -> None:
        queue.last.wait()
        if queue.kind == "legacy":
            _wait_for(self._devices[queue.device].unjoined)

    def sync_device(self, device: int) -> None:
        _wait_for(self._devices[device].pending)

    def in_stream(self, queue: Queue) -> list[Clock]:
        """What a sync of the stream that began now would wait for."""
        others = self._devices[queue.device].unjoined.values() if queue.kind == "legacy" else ()
        return [queue.last, *others]

    def in_device(self, device: int) -> list[Clock]:
        return list(self._devices[device].pending.values())

    def busy(self, devices: Iterable[int] = ()) -> list[Clock]:
        """The latest work of each stream that the host has not waited for, on these or on all."""
        latest = (clock for device in devices or self._devices for clock in self.in_device(device))
        return [clock for clock in latest if clock.tick > clock.lane.waited]


def _wait_for(latest: dict[Lane, Clock]) -> None:
    while latest:
        latest.popitem()[1].wait()
