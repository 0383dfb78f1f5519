"""`ctx.streams`: streams, events and waits."""

from collections.abc import Callable

from workbench.checker import calls
from workbench.checker.calls import Work
from workbench.checker.clocks import StreamKind
from workbench.context.core import Core
from workbench.findings.finding import Finding
from workbench.resources.base import Event, Stream

_LONGEST_DELAY = 3600


class StreamCalls:
    def __init__(self, core: Core) -> None:
        self._core = core
        self._driver = core.driver

    def create(
        self,
        name: str,
        device: int = 0,
        *,
        nonblocking: bool = False,
        priority: int = 0,
        listed: bool = True,
    ) -> Stream:
        core = self._core
        if listed:
            core.claim(name)
        core.device(device)
        priority = max(-1000, min(priority, 1000))  # drivers clamp it to their own range
        handle = self._driver.create_stream(device, nonblocking=nonblocking, priority=priority)
        kind: StreamKind = "nonblocking" if nonblocking else "blocking"
        stream = Stream(device, kind, handle)
        stream.name, stream.leaks = name, listed
        core.add_stream(stream, kind)
        core.changes_state()
        return core.register(name, stream) if listed else core.enlist(stream)

    def destroy(self, stream: Stream) -> None:
        """Queued work still runs. Whatever refers to the stream is left to dangle."""
        core, call = self._core, calls.DestroyStream(self._core.site, stream)
        if stream.is_default and (finding := core.judge(call)):
            raise finding
        core.run_late_checks()
        core.submit(call, self._driver.destroy_stream, stream)
        core.retire(stream, f"destroys {stream.name}")
        core.changes_state()

    def default(self, device: int) -> Stream:
        return self._core.device(device).default

    def current(self, device: int) -> Stream:
        return self._core.device(device).current

    def use(self, stream: Stream) -> None:
        """Make it the current stream of its device."""
        device = self._core.device(stream.device)
        device.current = self._core.bound(stream, stream.device)
        self._core.changed(device)

    def sync(self, stream: Stream) -> None:
        self._core.sync_stream(stream)

    def query(self, stream: Stream, *, until_done: bool = False) -> None:
        """One query orders nothing. Polling until done is a wait by the host."""
        call = (calls.SyncStream if until_done else calls.QueryStream)(self._core.site, stream)
        self._core.submit(call, self._driver.query_stream, stream, until_done)

    def unfinished(self, stream: Stream) -> Callable[[], bool]:
        """A function that says whether the host has yet to wait for the stream's work so far."""
        last, capture = stream.queue.last, self._core.captures.get(stream)
        return lambda: last.tick > last.lane.waited or bool(capture and capture.open)

    def sync_device(self, device: int) -> None:
        self._core.sync_devices([self._core.device(device).index])

    def delay(self, stream: Stream, seconds: float) -> None:
        if not 0 <= seconds <= _LONGEST_DELAY:
            raise Finding("invalid-argument", f"a delay lasts from 0 to {_LONGEST_DELAY} s")
        core = self._core
        core.queue(Work(core.site, stream), None, core.compute.delay, seconds, stream)

    def create_event(self, name: str, device: int = 0) -> Event:
        core = self._core
        core.claim(name)
        core.device(device)
        core.changes_state()
        event = Event(device, self._driver.create_event(device))
        core.submit(calls.CreateEvent(core.site, event, device))
        return core.register(name, event)

    def destroy_event(self, event: Event) -> None:
        core = self._core
        core.submit(calls.DestroyEvent(core.site, event), self._driver.destroy_event, event.handle)
        core.retire(event, f"destroys {event.name}")
        core.changes_state()

    def record(self, event: Event, stream: Stream) -> None:
        core = self._core
        stream = core.bound(stream, event.device)
        call = calls.RecordEvent(core.site, event, stream)
        core.submit(call, self._driver.record, event.handle, stream)
        if not event.recorded:
            event.recorded = True
            core.changed(event)

    def wait(self, stream: Stream, event: Event, *, if_recorded: bool = False) -> None:
        call = calls.WaitEvent(self._core.site, stream, event, if_recorded)
        self._core.submit(call, self._driver.wait_event, stream, event.handle)

    def sync_event(self, event: Event) -> None:
        call = calls.SyncEvent(self._core.site, event)
        self._core.submit(call, self._driver.sync_event, event.handle)

    def query_event(self, event: Event, *, until_done: bool = False) -> None:
        call = (calls.SyncEvent if until_done else calls.QueryEvent)(self._core.site, event)
        self._core.submit(call, self._driver.query_event, event.handle, until_done)
