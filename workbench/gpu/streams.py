"""`ctx.streams`: streams, events and waits."""

from workbench.gpu.core import Core
from workbench.model import order
from workbench.model.findings import Finding
from workbench.model.resources import Event, Stream
from workbench.model.work import Work

_LONGEST_DELAY = 3600


class StreamCalls:
    def __init__(self, core: Core) -> None:
        self._core = core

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
        holder = core.device(device)
        priority = max(-1000, min(priority, 1000))  # drivers clamp it to their own range
        handle = core.backend.create_stream(device, nonblocking=nonblocking, priority=priority)
        stream = Stream(device, holder.order.create(blocking=not nonblocking), handle)
        stream.name, stream.leaks = name, listed
        core.changes_state()
        return core.register(name, stream) if listed else core.enlist(stream)

    def destroy(self, stream: Stream) -> None:
        """Queued work still runs. Whatever refers to the stream is left to dangle."""
        core = self._core
        if stream.is_default:
            raise Finding("invalid-argument", "the default stream cannot be destroyed")
        core.run_late_checks()
        core.backend.destroy_stream(stream)
        stream._timeline.device.destroy(stream._timeline)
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

    def sync_device(self, device: int) -> None:
        self._core.sync_devices([self._core.device(device)])

    def delay(self, stream: Stream, seconds: float) -> None:
        if not 0 <= seconds <= _LONGEST_DELAY:
            raise Finding("invalid-argument", f"a delay lasts from 0 to {_LONGEST_DELAY} s")
        self._core.perform(Work(stream), self._core.backend.delay(seconds, stream), once=True)

    def create_event(self, name: str, device: int = 0) -> Event:
        core = self._core
        core.claim(name)
        core.device(device)
        core.changes_state()
        return core.register(name, Event(device, core.backend.create_event(device)))

    def destroy_event(self, event: Event) -> None:
        self._core.backend.destroy_event(event.handle)
        self._core.retire(event, f"destroys {event.name}")
        self._core.changes_state()

    def record(self, event: Event, stream: Stream) -> None:
        core = self._core
        stream = core.bound(stream, event.device)
        if stream.device != event.device:
            made = (event.line, f"makes {event.name} on device {event.device}")
            subject = f"{event.name} is an event of device {event.device}"
            core.hazard(core.wrong_device(subject, stream, made))
        core.backend.record(event.handle, stream)
        stream._timeline.advance()
        first, event._clock = event._clock is None, stream._timeline.snapshot()
        if core.journal:
            core.journal.mark("record", stream, event=event._id)
            if first:
                core.changed(event)

    def wait(self, stream: Stream, event: Event) -> None:
        core = self._core
        self._check_recorded(event)
        core.backend.wait_event(stream, event.handle)
        stream._timeline.advance(event._clock)
        if core.journal:
            core.journal.mark("wait", stream, event=event._id)

    def sync_event(self, event: Event) -> None:
        core = self._core
        self._check_recorded(event)
        core.backend.sync_event(event.handle)
        order.wait([event._clock or {}])
        if core.journal:
            core.journal.mark("event-sync", None, event=event._id)

    def _check_recorded(self, event: Event) -> None:
        if event._clock is None:
            finding = Finding(
                "unrecorded-event",
                f"{event.name} was never recorded, so waiting for it orders nothing",
                related=[(event.line, f"makes {event.name}")],
                hint=f"record {event.name} before this step, after the work to wait for",
            )
            self._core.hazard(finding)
