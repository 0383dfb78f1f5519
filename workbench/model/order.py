"""What runs after what: the ordering rules, as vector clocks.

A clock maps lanes to ticks. A lane is a chain of work in which each item runs after the one
before. Clocks stay small because what the host has waited for drops out of them, and because a
new stream continues the lane of a destroyed one when it runs after all of it.
"""

from collections.abc import Iterable, MutableMapping, Sequence
from weakref import WeakKeyDictionary


class Lane:
    __slots__ = ("__weakref__", "tick", "vacant", "waited")

    def __init__(self) -> None:
        self.tick = 0
        self.waited = 0  # the host has waited for the lane up to this tick
        self.vacant = False


HOST = Lane()  # never ticks: what the host did is over, so everything later runs after it

Clock = MutableMapping[Lane, int]
Past = Sequence[Clock]  # everything that any of these clocks has reached


def reached(past: Past, lane: Lane, tick: int) -> bool:
    if tick <= lane.waited:
        return True
    for clock in past:  # noqa: SIM110 - any() doubles the cost of this hot path
        if clock.get(lane, 0) >= tick:
            return True
    return False


def merge(into: Clock, source: Clock) -> None:
    for lane, tick in list(source.items()):
        if tick <= lane.waited:
            del source[lane]
        elif into.get(lane, 0) < tick:
            into[lane] = tick


def wait(past: Past) -> None:
    """The host waits: all later steps run after this past."""
    for clock in past:
        for lane, tick in clock.items():
            lane.waited = max(lane.waited, tick)
        clock.clear()


class Timeline:
    """The order of one stream's work."""

    __slots__ = ("blocking", "clock", "default_seen", "device", "lane")

    def __init__(self, device: "DeviceOrder", *, blocking: bool) -> None:
        self.device = device
        self.blocking = blocking
        self.clock: Clock = {}
        self.lane: Lane | None = None
        self.default_seen = 0

    def next_past(self) -> Past:
        """What the next work queued here would run after."""
        device = self.device
        if self is device.default:
            return (self.clock, *device.unjoined.values()) if device.unjoined else (self.clock,)
        return (self.clock, device.default.clock) if self.blocking else (self.clock,)

    def queued_past(self) -> Past:
        """What waiting for this stream covers."""
        return self.next_past() if self is self.device.default else (self.clock,)

    def advance(self, after: Clock | None = None) -> tuple[Lane, int]:
        """Queue one item of work, which also runs after the given clock."""
        device, clock = self.device, self.clock
        if after:
            merge(clock, after)
        if self is device.default:
            device.default_count += 1
            if device.unjoined:
                device.join_blocking_streams()
        elif self.blocking:
            if self.default_seen != device.default_count:
                self.default_seen = device.default_count
                merge(clock, device.default.clock)
            device.unjoined[self] = clock
        lane = self.lane or self._take_lane()
        clock[lane] = lane.tick = lane.tick + 1
        return lane, lane.tick

    def snapshot(self) -> Clock:
        copy: Clock = {}
        merge(copy, self.clock)
        return copy

    def _take_lane(self) -> Lane:
        finished = (lane for lane, tick in self.clock.items() if lane.vacant and tick == lane.tick)
        self.lane = next(finished, None) or Lane()
        self.lane.vacant = False
        return self.lane


class DeviceOrder:
    """The streams of one device, and the legacy default stream's hold on the blocking ones."""

    def __init__(self) -> None:
        self.default = Timeline(self, blocking=True)
        self.default_count = 0
        self.unjoined: dict[Timeline | None, Clock] = {}  # since the default stream's last work
        self._live = {self.default}
        # Weak, so that a destroyed stream costs nothing once no access or event refers to it.
        self._destroyed: Clock = WeakKeyDictionary()

    def create(self, *, blocking: bool) -> Timeline:
        timeline = Timeline(self, blocking=blocking)
        self._live.add(timeline)
        return timeline

    def destroy(self, timeline: Timeline) -> None:
        self._live.discard(timeline)
        merge(self._destroyed, timeline.clock)
        if self.unjoined.pop(timeline, None):
            merge(self.unjoined.setdefault(None, WeakKeyDictionary()), timeline.clock)
        if timeline.lane:
            timeline.lane.vacant = True
        timeline.lane, timeline.clock = None, {}

    def join_blocking_streams(self) -> None:
        for clock in self.unjoined.values():
            merge(self.default.clock, clock)
        self.unjoined.clear()

    def past(self) -> list[Clock]:
        """All work queued on the device, on destroyed streams too."""
        return [self._destroyed, *(timeline.clock for timeline in self._live)]


def past_of(devices: Iterable[DeviceOrder]) -> Past:
    return [clock for device in devices for clock in device.past()]
