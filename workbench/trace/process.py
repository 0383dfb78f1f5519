"""What is known of a recorded process as its events are decoded: who is calling, and from where."""

from collections import Counter
from dataclasses import dataclass, field
from itertools import count
from typing import NamedTuple

from msgspec import Struct
from msgspec.structs import astuple

from workbench.checker import calls
from workbench.checker.clocks import StreamKind
from workbench.checker.footprint import Id
from workbench.trace import events
from workbench.trace.addresses import AddressRange
from workbench.trace.calls import UNKNOWN, Access, Call, CallKind, Frame, Memory, Origin, origin_of
from workbench.trace.events import Damaged

DEFAULT_STREAM = "the default stream"
IN_GRAPH = "a graph on "  # before the name of its stream
# These create streams beforehand, at whichever line happens to come first.
_POOLS = ("libc10_cuda", "xla_cuda_plugin")
_NOUNS = {"per-thread": "per-thread stream", "green": "the default stream of green context"}
# A green context's default stream is not ordered with any other stream.
_ORDERS: dict[str, StreamKind] = {"per-thread": "blocking", "green": "nonblocking"}


class CudaStream(Struct, eq=False):
    """The checker knows a recorded stream by this object."""

    number: int
    name: str
    kind: StreamKind
    context: int  # which is what the checker calls a device. No two processes have the same
    device: int | None
    origin: Origin
    made_at: Origin  # by the program, which may have taken it from a pool


class CudaEvent(Struct, eq=False):
    holders: int = 1  # processes
    exported: bytes = b""
    sharers: "tuple[Process, ...]" = ()  # all that have had it

    @property
    def is_known(self) -> bool:
        """Whether every call on it is recorded."""
        return len(self.sharers) > 1 and all(each.in_window for each in self.sharers)


class Place(NamedTuple):
    """Where work runs: a stream of the checker's, and what the user would call it."""

    queue: Id = None
    stream: CudaStream | None = None  # of a node, the one that its graph was launched on
    name: str = ""
    launch: Call | None = None
    doubt: str = ""  # why its work may not run
    binding: int = 0  # of a node
    node: int | None = None


ON_HOST = Place()


@dataclass
class ProcessGroup:
    """What all processes have in common."""

    decoded: list[calls.Call] = field(default_factory=list)  # and not yet taken
    indexes: "count[int]" = field(default_factory=lambda: count(1))
    contexts: "count[int]" = field(default_factory=count)
    processes: "count[int]" = field(default_factory=count)
    # By the machine's boot and the IPC handle: what has been exported, and where if never opened.
    memory: dict[tuple[str, bytes], AddressRange] = field(default_factory=dict)
    events: dict[tuple[str, bytes], CudaEvent] = field(default_factory=dict)
    unopened: dict[tuple[str, bytes], Call] = field(default_factory=dict)


class Process:
    def __init__(self, group: ProcessGroup, start: events.Start) -> None:
        self.group, self.index, self.boot = group, next(group.processes), start.boot or ""
        self.emit = group.decoded.append
        self.pid: int | None = None
        self.rank: int | None = None
        self.has_blocks = self.calls_only = False
        self.padding = self.unseen_count = 0
        self.in_window = not start.window
        self.kernels: dict[int, str] = {}
        self.origins: dict[int, Origin] = {}
        self.places = {0: ON_HOST}  # by stream
        self.contexts: dict[int, int] = {}
        self._epoch = start.epoch
        self._frames: dict[int, Frame] = {}
        self._created: Counter[str] = Counter()  # streams
        self._open: dict[int | None, tuple[str, ...]] = {}  # each thread's ranges
        self._thread: int | None = None
        self._time: float | None = None
        self._seconds: float | None = None
        self.device: int | None = None  # of the caller's context
        self._ranges: tuple[str, ...] | None = None
        self.nowhere = self.site("", 0)  # of what the checker must know, and nobody has called

    def define(self, event: events.Definition | events.StartProcess) -> None:
        match event:
            case events.Frame(number):
                self._frames[number] = Frame(*astuple(event)[1:])
            case events.Stack(number, call, frames, others):
                try:
                    lists = [self._frames[n] for n in frames], [self._frames[n] for n in others]
                except KeyError:
                    raise Damaged("it is damaged (a stack names no frame)") from None
                self.origins[number] = origin_of(number, call, *lists)
            case events.Kernel(number, name):
                self.kernels[number] = name
            case events.StartProcess():
                self.pid, self.rank, self.has_blocks = event.pid, event.rank, event.blocks
                self.calls_only, self.padding = event.calls_only, event.padding
                self.nowhere = self.site("", 0)

    def on_caller(self, caller: events.Caller, place: Place | None) -> None:
        self._thread, self.device = caller.thread or None, caller.device
        self._seconds = caller.took / 1e9
        self._time, self._ranges = (
            (self._epoch + caller.began) / 1e9,
            self._open.get(caller.thread, ()),
        )

    def on_ranges(self, ranges: events.Ranges, place: Place | None) -> None:
        self._open[self._thread] = self._ranges = ranges.names
        if not ranges.names:
            del self._open[self._thread]

    def site(
        self,
        kind: CallKind,
        stack: int,
        place: Place = ON_HOST,
        accesses: tuple[Access, ...] = (),
        detail: str = "",
        name: str = "",
        memory: Memory | None = None,
    ) -> Call:
        origin, stream = self.origins.get(stack, UNKNOWN), place.stream
        return Call(
            kind, name if kind == "kernel" else name or origin.call,
            next(self.group.indexes) if kind else 0, origin,
            stream.number if stream else None, place.name,
            self.device if not stream or stream.device is None else stream.device,
            self.pid, self.index, self.rank, self._thread, self._time, self._ranges,
            accesses, detail, place.launch, stream.made_at if stream else UNKNOWN, memory,
            self.unseen_count if self.in_window and not self.calls_only else None, self._seconds,
            place.node,
        )  # fmt: skip

    def place(self, stream: int) -> Place:
        if stream not in self.places:
            raise Damaged("it is damaged (it uses a stream that was never created)")
        return self.places[stream]

    def context(self, number: int) -> int:
        if number not in self.contexts:
            self.contexts[number] = next(self.group.contexts)
        return self.contexts[number]

    def new_stream(self, made: events.CreateStream) -> CudaStream:
        name = DEFAULT_STREAM
        if made.kind != "legacy":
            self._created[noun := _NOUNS.get(made.kind, "stream")] += 1
            name = f"{noun} {self._created[noun]}"
        kind: StreamKind = _ORDERS.get(made.kind, made.kind)  # type: ignore[arg-type]
        origin = self.origins.get(made.stack, UNKNOWN)
        pooled = any(pool in frame.file for frame in origin.frames for pool in _POOLS)
        stream = CudaStream(
            made.stream,
            name,
            kind,
            self.context(made.context),
            made.device,
            origin,
            UNKNOWN if pooled else origin,
        )
        self.places[made.stream] = Place(stream, stream, name)
        return stream

    def unseen(self, reason: str, stack: int, place: Place = ON_HOST) -> None:
        self.unseen_count += reason not in calls.TOUCHES_NOTHING
        self.emit(calls.Unseen(self.site("", stack, place), reason, place.queue))

    def withdraw(self, name: bytes) -> None:
        """An IPC handle can no longer be opened. If no recorded process did, another may have."""
        self.group.memory.pop(key := (self.boot, name), None)
        self.group.events.pop(key, None)
        if site := self.group.unopened.pop(key, None):
            self.emit(calls.Unseen(site, "other process"))
