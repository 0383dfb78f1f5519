"""The base of all resources, and those other than memory."""

from collections.abc import Collection, Mapping
from typing import TYPE_CHECKING, Any, ClassVar

from workbench.checker.capture import Capture
from workbench.checker.clocks import Queue, StreamKind
from workbench.findings.finding import Related

if TYPE_CHECKING:
    from workbench.resources.memory import Buffer


class Resource:
    """Anything with a name and a lifetime. Plugins subclass it and call `ctx.register`."""

    kind: ClassVar[str] = "resource"
    leaks: bool = True  # whether `check.leaks` objects to it being alive
    states: ClassVar[tuple[str, ...]] = ()  # all that its `state` can be, if `check` is to know

    name: str = ""
    line: int = 0
    # Prefixed, so that they cannot meet the attributes of a plugin's subclass.
    workbench_id: int = 0
    workbench_end: Related | None = None

    @property
    def alive(self) -> bool:
        return self.workbench_end is None

    def facts(self) -> dict[str, Any]:
        """What `check` can ask about, and what the UI shows: numbers, text and lists of them."""
        return {"state": "live" if self.alive else "released"}

    def close(self) -> None:
        """Called if the resource is still alive when its case ends."""

    def __repr__(self) -> str:
        return f"<{self.kind} {self.name}>"


class Stream(Resource):
    """A queue of work on one device. `handle` is the driver's raw stream."""

    kind = "stream"
    states = ("live", "destroyed")
    queue: Queue  # the checker's, to read
    captures: Mapping[Any, Capture] = {}  # likewise

    def __init__(self, device: int, order: StreamKind, handle: int = 0) -> None:
        self.device = device
        self.handle = handle
        self.is_default = order == "legacy"
        self.nonblocking = order == "nonblocking"
        self.associated: dict[Buffer, None] = {}

    @property
    def buffers(self) -> "list[Buffer]":
        """The buffers that are associated with this stream."""
        return list(self.associated)

    @property
    def capturing(self) -> bool:
        """Whether its work goes into a graph, and does not run."""
        return self in self.captures

    @property
    def title(self) -> str:
        return f"default of device {self.device}" if self.is_default and self.device else self.name

    def facts(self) -> dict[str, Any]:
        return {
            "state": "live" if self.alive else "destroyed",
            "device": self.device,
            "buffers": sorted(buffer.name for buffer in self.associated),
            "nonblocking": self.nonblocking,
            "capturing": self.capturing,
        }


class AnyDefault(Stream):
    """What the name `default` gives. Until a call settles its device, it is device 0's."""

    def __init__(self, first: Stream) -> None:
        vars(self).update(vars(first))
        self._first = first

    def __eq__(self, other: object) -> bool:
        return other is self or other is self._first

    def __hash__(self) -> int:
        return hash(self._first)


class Event(Resource):
    """A mark in a stream's work that others can wait for. `handle` is the driver's raw event."""

    kind = "event"
    states = ("live", "destroyed")
    recorded = False

    def __init__(self, device: int, handle: int) -> None:
        self.device = device
        self.handle = handle

    def facts(self) -> dict[str, Any]:
        state = "live" if self.alive else "destroyed"
        return {"state": state, "device": self.device, "recorded": self.recorded}


class Device(Resource):
    """One device's state during a case."""

    kind = "device"
    leaks = False

    def __init__(self, index: int, peers: Collection[int]) -> None:
        self.index = index
        self.name = f"device{index}"
        self.used = 0
        self.peak = 0
        self.peers = peers  # the checker's: the devices whose plain memory this one may touch
        self.default = Stream(index, "legacy")
        self.default.name, self.default.leaks = "default", False
        self.current = self.default

    def facts(self) -> dict[str, Any]:
        return {
            "used": self.used,
            "peak": self.peak,
            "current_stream": self.current.name,
            "peers": sorted(self.peers),
        }
