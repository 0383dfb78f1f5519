"""Recorded streams, events and waits, as the checker's clocks."""

from collections import defaultdict
from typing import NamedTuple

from workbench.checker import calls
from workbench.checker.checker import Checker
from workbench.checker.clocks import HOST, Clock
from workbench.checker.footprint import Id
from workbench.record.sides import StreamNames, order_of
from workbench.trace import events
from workbench.trace.events import Damaged
from workbench.trace.graphs import NOWHERE

PROGRAMMATIC = "programmatic launch"


class Place(NamedTuple):
    """A stream of the checker's, and what the user would call it."""

    stream: Id
    name: str
    doubt: str = ""  # why its work may not run


class _Started(NamedTuple):
    """Work that others need not wait out."""

    after: list[Clock]  # what has ended once it has begun
    end: Clock


class Order:
    def __init__(self, checker: Checker) -> None:
        self._commit, self._state = checker.commit, checker.state
        self._places = {0: Place(None, "")}
        self._name = StreamNames()
        self._latest: dict[Id, _Started] = {}  # of each stream
        self._early: dict[Id, tuple[_Started, events.Port]] = {}  # events that a launch records
        # The kernels that a grid wait in each stream's next kernel would wait for.
        self._triggered: dict[Id, list[Clock]] = defaultdict(list)
        self._syncs: dict[int, list[Clock]] = {}  # what each that has begun waits for

    def place(self, stream: int) -> Place:
        if stream not in self._places:
            raise Damaged("it is damaged (it uses a stream that was never created)")
        return self._places[stream]

    def advance(self, stream: Id) -> Clock:
        queue = self._state.streams.get(stream)
        return self._state.clocks.advance(queue) if queue else HOST

    def start(self, stream: Id, work: events.Work) -> Clock:
        """The clock of its accesses."""
        clocks, queue = self._state.clocks, self._state.streams.get(stream)
        if not queue:
            return HOST
        is_kernel = work.kind == "kernel"
        awaited = self._triggered.pop(stream, []) if is_kernel else []
        waits = work.grid_wait if is_kernel else "never"
        for other in awaited if waits == "first" else ():
            clocks.advance(queue, other)
        before, latest = queue.last, self._latest.get(stream)
        if (
            work.early
            and waits != "first"
            and latest
            and latest.end is before
            and clocks.past(queue).root is before.root  # the default stream's rule adds nothing
        ):
            after, clock = latest.after, clocks.beside(queue, latest.after)
            awaited.append(before)
        else:
            clock = clocks.advance(queue)
            if before is HOST or clock.root is not before.root:
                before, clock = clock, clocks.advance(queue)
            after = [before]
        if waits == "maybe" and awaited:
            for other in awaited:
                self._state.flags.link(other, clock, PROGRAMMATIC)
            # A kernel that waits at all does so before it triggers, as a rule.
            after = [*_not_before(after, awaited), *awaited]
        self._latest[stream] = _Started(after, queue.last)
        return clock

    def record(self, event: Id, stream: Id, port: events.Port = "end") -> None:
        self._commit(calls.CreateEvent(NOWHERE, event))
        if port != "end" and (latest := self._latest.get(stream)):
            self._early[event] = latest, port
        else:
            self._early.pop(event, None)
            self._commit(calls.RecordEvent(NOWHERE, event, stream))

    def wait(self, stream: Id, event: Id) -> None:
        if not (early := self._early.get(event)):
            self._commit(calls.WaitEvent(NOWHERE, stream, event))
        elif queue := self._state.streams.get(stream):
            started, port = early
            for clock in started.after:
                self._state.clocks.advance(queue, clock)
            self._triggered[stream] += [started.end] * (port == "trigger")

    def destroy_event(self, event: Id) -> None:
        self._state.events.pop(event, None)
        self._early.pop(event, None)

    def destroy_stream(self, stream: Id) -> None:
        for table in (self._places, self._latest, self._triggered):
            table.pop(stream, None)
        self._state.clocks.destroy(stream)

    def play(self, event: events.OrderEvent, node: Place | None) -> None:
        """A node's events take the node's stream for their own."""
        match event:
            case events.RecordEvent(handle, stream, _, port):
                self.record(handle, node.stream if node else stream, port)
            case events.WaitEvent(stream, handle):
                self.wait(node.stream if node else stream, handle)
            case events.SyncStream(stream, _, 0):
                self._commit(calls.SyncStream(NOWHERE, stream))
            case events.SyncDevice(device, _, 0):
                self._commit(calls.SyncDevice(NOWHERE, device))
            case events.SyncEvent(_, _, 0):
                _wait_for(self._awaited(event))
            case events.SyncStream() | events.SyncDevice() | events.SyncEvent():
                self._syncs[event.begins] = self._awaited(event)
            case events.EndSync(number, _, succeeded):
                _wait_for(self._syncs.pop(number, []) * succeeded)
            case events.DestroyEvent(handle):
                self.destroy_event(handle)
            case events.CreateStream(stream, device):
                self._places[stream] = Place(stream, self._name(event))
                self._commit(calls.CreateStream(NOWHERE, stream, device, order_of(event)))
            case events.DestroyStream(stream) if stream:
                self.destroy_stream(stream)

    def _awaited(self, sync: events.Sync) -> list[Clock]:
        clocks = self._state.clocks
        if isinstance(sync, events.SyncDevice):
            return clocks.in_device(sync.device)
        if isinstance(sync, events.SyncStream):
            queue = self._state.streams.get(sync.stream)
            return clocks.in_stream(queue) if queue else []
        if early := self._early.get(sync.handle):
            return early[0].after
        event = self._state.events.get(sync.handle)
        return [event.clock] if event and event.clock else []


def _not_before(clocks: list[Clock], others: list[Clock]) -> list[Clock]:
    return [each for each in clocks if not any(o.follows(each.lane, each.tick) for o in others)]


def _wait_for(clocks: list[Clock]) -> None:
    for clock in clocks:
        clock.wait()
