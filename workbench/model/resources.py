"""The things that a scenario names, other than memory."""

from collections import defaultdict
from typing import TYPE_CHECKING, Any, ClassVar

from workbench.model.findings import Finding, Site
from workbench.model.history import Dependents
from workbench.model.order import Clock, DeviceOrder, Timeline

if TYPE_CHECKING:
    from workbench.model.memory import Buffer


class Resource:
    """Anything with a name and a lifetime. Plugins subclass it and call `ctx.register`."""

    kind: ClassVar[str] = "resource"
    leaks: bool = True  # whether `check.leaks` objects to it being alive
    states: ClassVar[tuple[str, ...]] = ()  # all that its `state` can be, if `check` is to know

    name: str = ""
    line: int = 0
    _id: int = 0
    _ended: Site | None = None

    @property
    def alive(self) -> bool:
        return self._ended is None

    def facts(self) -> dict[str, Any]:
        """What `check` can ask about, and what the UI shows: numbers, text and lists of them."""
        return {"state": "live" if self.alive else "released"}

    def close(self) -> None:
        """Called if the resource is still alive when its case ends."""

    def __repr__(self) -> str:
        return f"<{self.kind} {self.name}>"


def dead(resource: Resource, *, releasing: bool = False, through: str = "") -> Finding:
    """The finding for a resource that is used after its end."""
    assert resource._ended
    line, note = resource._ended
    related = [Site(resource.line, f"makes {resource.name}"), resource._ended]
    subject = f"{resource.kind} {resource.name}"
    if releasing:
        message = f"{subject} is released again, after line {line} {note}"
        hint = "release it only once"
    else:
        message = f"{subject} is used{through} after line {line} {note}"
        hint = f"move this step before line {line}, or make {resource.name} again"
    kind = "double-free" if releasing else "use-after-free"
    if isinstance(resource, Stream):
        kind = "dangling-stream"
    return Finding(kind, message, related=related, hint=hint)


class Stream(Resource):
    """A queue of work on one device. `handle` is the driver's raw stream."""

    kind = "stream"
    states = ("live", "destroyed")

    def __init__(self, device: int, timeline: Timeline, handle: int = 0) -> None:
        self.device = device
        self.handle = handle
        self._timeline = timeline
        self._buffers: dict[Buffer, None] = {}

    @property
    def is_default(self) -> bool:
        return self._timeline is self._timeline.device.default

    @property
    def buffers(self) -> "list[Buffer]":
        """The buffers that are associated with this stream."""
        return list(self._buffers)

    @property
    def title(self) -> str:
        return f"default of device {self.device}" if self.is_default and self.device else self.name

    def facts(self) -> dict[str, Any]:
        return {
            "state": "live" if self.alive else "destroyed",
            "device": self.device,
            "buffers": sorted(buffer.name for buffer in self._buffers),
            "nonblocking": not self._timeline.blocking,
        }


class Event(Resource):
    """A mark in a stream's work that others can wait for. `handle` is the driver's raw event."""

    kind = "event"
    states = ("live", "destroyed")

    def __init__(self, device: int, handle: int) -> None:
        self.device = device
        self.handle = handle
        self._clock: Clock | None = None  # of its latest record

    def facts(self) -> dict[str, Any]:
        return {
            "state": "live" if self.alive else "destroyed",
            "device": self.device,
            "recorded": self._clock is not None,
        }


class Device(Resource):
    """One device's state during a case."""

    kind = "device"
    leaks = False

    def __init__(self, index: int) -> None:
        self.index = index
        self.name = f"device{index}"
        self.used = 0
        self.peak = 0
        self.peers: set[int] = set()  # the devices whose plain memory this one may touch
        self.dependents: dict[int, Dependents] = defaultdict(Dependents)  # by peer
        self.order = DeviceOrder()
        self.default = Stream(index, self.order.default)
        self.default.name, self.default.leaks = "default", False
        self.current = self.default

    def charge(self, size: int) -> None:
        self.used += size
        self.peak = max(self.peak, self.used)

    def facts(self) -> dict[str, Any]:
        return {
            "used": self.used,
            "peak": self.peak,
            "current_stream": self.current.name,
            "peers": sorted(self.peers),
        }
