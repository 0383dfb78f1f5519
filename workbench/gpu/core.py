"""One case's state, and the path that all work takes."""

import itertools
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from typing import Any, TypeVar

from workbench.backends.protocol import Backend, Run
from workbench.gpu.journal import Journal
from workbench.gpu.meter import Meter
from workbench.model import order, work
from workbench.model.findings import Finding, Site
from workbench.model.memory import Buffer, Content, Region
from workbench.model.resources import Device, Resource, Stream, dead
from workbench.model.work import Work
from workbench.names import check_name
from workbench.text import did_you_mean, size_text

R = TypeVar("R", bound=Resource)


@dataclass(slots=True)
class StepNotes:
    """What a step has to report, other than a finding that stops it."""

    built_in: bool = False  # the operation is the workbench's, whose tests compile its kernels
    metrics: dict[str, Any] = field(default_factory=dict)
    unjudged: str | None = None
    unknown: Finding | None = None  # it was to verify bytes that the simulator does not know
    uncompiled: str | None = None  # a kernel that no compiler has seen
    # Kinds of finding that a GPU might have made here, and the simulator cannot.
    blind_to: tuple[str, ...] = ()
    let_through: Finding | None = None


class Core:
    def __init__(self, backend: Backend, memory_limit: int | None = None) -> None:
        self.backend = backend
        self.memory_limit = memory_limit
        self.guarded = not backend.simulated  # whether allocations get guard bytes
        self.unchecked = False
        self.line = 0
        self.step = 0
        self.notes = StepNotes()
        self.journal: Journal | None = None
        self.meters: list[Meter] = []
        self.recording: list[Run] | None = None  # the work of a stopwatch's part
        self.late_checks: list[Callable[[], None]] = []
        self.cleanups: list[Callable[[], object]] = []
        self.names: dict[str, Resource] = {}
        self.live: dict[Resource, None] = {}
        self.regions: dict[Region, None] = {}
        self.free_at_start: dict[int, int] = {}
        self._ids = itertools.count(1)
        self.devices = [Device(index) for index in range(len(backend.devices))]
        for device in self.devices:
            self.names[device.name] = self.enlist(device)
            self.enlist(device.default)
        # What the name `default` gives. Which device's it is gets settled by `where`.
        self.any_default = Stream(0, self.devices[0].order.default)
        self.any_default.name, self.any_default._id = "default", self.devices[0].default._id
        self.names["default"] = self.any_default

    # Names and lifetimes

    def next_id(self) -> int:
        return next(self._ids)

    def claim(self, name: str) -> None:
        """Refuse a name that cannot be given to a new resource."""
        if reason := check_name(name):
            raise Finding("invalid-argument", reason)
        if (holder := self.names.get(name)) and holder.alive:
            raise Finding(
                "invalid-argument",
                f"{name} is already the name of a live {holder.kind}",
                related=[(holder.line, f"makes {name}")],
                hint="release it first, or choose another name",
            )

    def enlist(self, resource: R) -> R:
        resource._id, resource.line = next(self._ids), self.line
        self.live[resource] = None
        self.changed(resource)
        return resource

    def register(self, name: str, resource: R) -> R:
        resource.name = name
        if self.journal and name in self.names:
            self.journal.forget(self.names[name])
        self.names[name] = resource
        return self.enlist(resource)

    def retire(self, resource: Resource, note: str) -> None:
        resource._ended = Site(self.line, note)
        self.live.pop(resource, None)
        self.changed(resource)

    def changed(self, thing: Resource | Region) -> None:
        if self.journal:
            self.journal.changed(thing)

    def lookup(self, name: str, kind: type[R]) -> R:
        resource = self.names.get(name)
        if resource is None:
            hint = did_you_mean(name, itertools.islice(self.names, 2000))
            raise Finding("invalid-argument", f"nothing is named {name}", hint=hint)
        if not isinstance(resource, kind):
            raise Finding(
                "invalid-argument",
                f"{name} is a {resource.kind}, not a {kind.kind}",
                related=[(resource.line, f"makes {name}")],
            )
        return resource

    def hazard(self, finding: Finding) -> None:
        """Refuse the step, unless it is the one that `--unchecked` lets through."""
        if not self.unchecked:
            raise finding
        self.notes.let_through = self.notes.let_through or finding

    # Devices and streams

    def device(self, index: int) -> Device:
        if not 0 <= index < len(self.devices):
            raise Finding(
                "invalid-argument",
                f"there is no device {index}: this machine has {len(self.devices)}",
                hint=f"add requires: {{devices: {index + 1}}} to skip here" if index > 0 else None,
            )
        if index not in self.free_at_start:
            self.free_at_start[index] = self.backend.free_memory(index)
        return self.devices[index]

    def bound(self, stream: Stream, device: int) -> Stream:
        return self.device(device).default if stream is self.any_default else stream

    def where(self, stream: Stream | None, device: int | None, *near: Buffer) -> Stream:
        if stream and stream is not self.any_default:
            if device is not None and device != stream.device:
                self.device(device)
                raise self.wrong_device(f"this step names device {device}", stream)
            return stream
        if device is None:
            device = next((buffer.device for buffer in near if buffer.device is not None), 0)
        holder = self.device(device)
        if stream:
            return holder.default
        if (current := holder.current)._ended:
            finding = dead(current, through=f", as the current stream of device {device},")
            finding.hint = "destroy it with reset: all, or make another current with stream.use"
            self.hazard(finding)
        return current

    def association(self, buffer: Buffer) -> Stream | None:
        if (stream := buffer.stream) and stream._ended:
            finding = dead(stream, through=f", through {buffer.name},")
            finding.related.append(Site(buffer._associated_at, f"associates {buffer.name} with it"))
            finding.hint = f"destroy it with reset: all, or give {buffer.name} another stream"
            self.hazard(finding)
        return stream

    def wrong_device(self, subject: str, stream: Stream, *related: tuple[int, str]) -> Finding:
        return Finding(
            "wrong-device",
            f"{subject}, but {stream.name} is a stream of device {stream.device}",
            related=[*related, (stream.line, f"makes {stream.name} on device {stream.device}")],
            hint="name one device for both",
        )

    def check_room(self, index: int, size: int, freed: int = 0) -> None:
        device, total = self.device(index), self.backend.devices[index].memory
        limit = min(total, self.memory_limit or total)
        if device.used - freed + size > limit:
            bound = "its memory" if limit == total else "the memory_limit"
            raise Finding(
                "out-of-memory",
                f"{size_text(size)} does not fit on device {index}: "
                f"{size_text(device.used - freed)} is in use, and {bound} is {size_text(limit)}",
            )

    def charge(self, index: int, size: int) -> None:
        self.devices[index].charge(size)
        self.changed(self.devices[index])

    # Work

    def judge(self, *items: Work) -> None:
        first = None
        for item in items:
            if (finding := work.judge(item)) and (not first or finding.rank < first.rank):
                first = finding
        if first:
            self.hazard(first)

    def perform(
        self,
        item: Work,
        run: Run,
        payload: int = 0,
        *,
        once: bool = False,
        content: Content | None = None,
    ) -> None:
        """Do work that has been judged. `once` work may not be repeated to time it."""
        if self.recording is not None and not once:
            self.recording.append(run)
        if self.meters:
            ends = [meter.begin(item, payload, None if once else run) for meter in self.meters]
            run()
            for end in ends:
                end()
        else:
            run()
        self.commit(item, content)

    def commit(self, item: Work, content: Content | None = None) -> None:
        work.commit(item, self.line, self.step, content)
        if self.journal:
            self.journal.work(item)

    def changes_state(self) -> None:
        """This step creates or destroys something, so it cannot be repeated to time it."""
        for meter in self.meters:
            meter.creates = True

    def sync_stream(self, stream: Stream) -> None:
        self.backend.sync_stream(stream)
        order.wait(stream._timeline.queued_past())
        if self.journal:
            self.journal.mark("sync", stream)

    def catch_up(self, stream: Stream) -> None:
        """An internal wait for all that the stream's next work would run after. It adds no order.

        Waiting for the stream would not do: an idle blocking one does not wait for the default one.
        """
        self.backend.sync_device(stream.device)

    def sync_devices(self, devices: Iterable[Device]) -> None:
        for device in devices:
            self.backend.sync_device(device.index)
            order.wait(device.order.past())
            if self.journal:
                self.journal.mark("device-sync", None, device=device.index)

    def drain(self) -> None:
        """An internal wait for all devices. It adds no order."""
        for index in self.free_at_start:
            self.backend.sync_device(index)

    def run_late_checks(self) -> None:
        checks, self.late_checks = self.late_checks, []
        found = []
        for check in checks:  # all of them, so that no later launch is blamed for this damage
            try:
                check()
            except Finding as finding:
                found.append(finding)
        if found:
            raise found[0]
