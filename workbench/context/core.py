"""One case's resources and devices, by name."""

import itertools
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import TYPE_CHECKING, NamedTuple, TypeVar

from workbench.backends.driver import Driver
from workbench.base.text import did_you_mean, size_text
from workbench.checker import calls
from workbench.checker.addresses import Location
from workbench.checker.calls import Work
from workbench.checker.clocks import StreamKind
from workbench.checker.sites import Line
from workbench.context.readings import CaseReadings
from workbench.context.submit import Submitter
from workbench.context.turns import at
from workbench.findings.finding import Finding, Related
from workbench.resources.base import AnyDefault, Device, Resource, Stream
from workbench.resources.memory import Buffer, Region
from workbench.resources.names import check_name

if TYPE_CHECKING:
    from workbench.context.kernels import Kernel
    from workbench.context.verify import Expected

R = TypeVar("R", bound=Resource)


class LateCheck(NamedTuple):
    """A check of a region's guard bytes, and the kernel at each line that could have hit them."""

    check: Callable[[dict[int, str]], None]
    launches: dict[int, str]


@dataclass
class Failure:
    """An allocation that is to be refused, once so many more have succeeded."""

    site: Line
    location: Location
    after: int


class Core(Submitter):
    def __init__(self, driver: Driver, memory_limit: int | None = None) -> None:
        super().__init__(driver)
        self.memory_limit = memory_limit
        self.guarded = driver.runs_kernels  # whether allocations get guard bytes
        self.late_checks: dict[tuple[Region, Stream], LateCheck] = {}
        self.declared: list[Work] = []  # of each open `ctx.array` and `ctx.native`
        self.cleanups: list[Callable[[], object]] = []
        self.names: dict[str, Resource] = {}
        self.live: dict[Resource, None] = {}
        self.regions: dict[Region, None] = {}
        self.adopted: dict[Buffer, None] = {}
        self.kernels: dict[Kernel, None] = {}
        self.free_at_start: dict[int, int] = {}
        self.readings = CaseReadings(driver)
        self.stopwatch_counts: tuple[int, int] | None = None  # for one inside another
        self.failures: list[Failure] = []
        self.expected: Expected | None = None  # by the last verify that failed, for the inspector
        self.ids = itertools.count(1)
        peers = self.checker.state.peers
        self.devices = [Device(index, peers[index]) for index in range(len(driver.devices))]
        for device in self.devices:
            self.names[device.name] = self.enlist(device)
            self.add_stream(self.enlist(device.default), "legacy")
        self.names["default"] = self.any_default = AnyDefault(self.devices[0].default)

    # Names and lifetimes

    def claim(self, name: str) -> None:
        """Refuse a name that cannot be given to a new resource."""
        if reason := check_name(name, self.names):
            raise Finding("invalid-argument", reason)
        if (holder := self.names.get(name)) and holder.alive:
            raise Finding(
                "invalid-argument",
                f"{name} is already the name of a live {holder.kind}",
                related=[(holder.line, f"makes {name}")],
                hint="release it first, or choose another name",
            )

    def enlist(self, resource: R) -> R:
        resource.workbench_id, resource.line = next(self.ids), self.site.line
        self.live[resource] = None
        self.commit(calls.Create(self.site, resource))
        self.changed(resource)
        return resource

    def register(self, name: str, resource: R) -> R:
        self.name(name, resource)
        return self.enlist(resource)

    def name(self, name: str, resource: Resource) -> None:
        resource.name = name
        if self.journal and name in self.names:
            self.journal.forget(self.names[name])
        self.names[name] = resource

    def retire(self, resource: Resource, note: str) -> None:
        resource.workbench_end = at(self.site, note)
        self.live.pop(resource, None)
        self.commit(calls.Release(self.site, resource))
        self.changed(resource)

    def changed(self, thing: Resource | Region) -> None:
        if self.journal:
            self.journal.changed(thing)

    def lookup(self, name: str, kind: type[R]) -> R:
        resource = self.names.get(name)
        if resource is None:
            hint = did_you_mean(name, itertools.islice(self.names, 2000))
            raise Finding("invalid-argument", f"no earlier step makes {name}", hint=hint)
        if not isinstance(resource, kind):
            raise Finding(
                "invalid-argument",
                f"{name} is a {resource.kind}, not a {kind.kind}",
                related=[(resource.line, f"makes {name}")],
            )
        return resource

    def judge_use(self, resource: Resource, *, releasing: bool = False) -> Finding | None:
        if isinstance(resource, Stream):
            call = calls.DestroyStream if releasing else Work
            return self.judge(call(self.site, resource), ("dangling-stream",))
        return self.judge((calls.Release if releasing else calls.Use)(self.site, resource))

    # Devices and streams

    def check_device(self, index: int) -> None:
        if not 0 <= index < len(self.devices):
            hint = f"add requires: {{devices: {index + 1}}} to skip here" if index > 0 else None
            message = f"there is no device {index}: this machine has {len(self.devices)}"
            raise Finding("invalid-argument", message, hint=hint)

    def device(self, index: int) -> Device:
        if index not in self.free_at_start:
            self.check_device(index)
            self.free_at_start[index] = self.driver.free_memory(index)
        return self.devices[index]

    def least_free(self) -> int:
        """At the case's start. A device that it has not used yet is still as it was then."""
        return min(self.free_at_start[self.device(d.index).index] for d in self.devices)

    def add_stream(self, stream: Stream, kind: StreamKind) -> None:
        self.submit(calls.CreateStream(self.site, stream, stream.device, kind))
        stream.queue = self.checker.state.streams[stream]
        stream.captures = self.captures

    def bound(self, stream: Stream, device: int) -> Stream:
        return self.device(device).default if stream is self.any_default else stream

    def where(self, stream: Stream | None, device: int | None, *near: Buffer) -> Stream:
        if stream and stream is not self.any_default:
            if device is not None and device != stream.device:
                work = Work(self.site, stream, device=self.device(device).index)
                if finding := self.judge(work, ("wrong-device",)):
                    raise finding
            return stream
        if device is None:
            device = next((buffer.device for buffer in near if buffer.device is not None), 0)
        holder = self.device(device)
        if stream:
            return holder.default
        if holder.current.workbench_end:
            hint = "destroy it with reset: all, or make another current with stream.use"
            self._check_implied(holder.current, f"as the current stream of device {device}", hint)
        return holder.current

    def association(self, buffer: Buffer) -> Stream | None:
        if (stream := buffer.stream) and stream.workbench_end:
            hint = f"destroy it with reset: all, or give {buffer.name} another stream"
            made = Related(buffer.associated_at, f"associates {buffer.name} with it")
            self._check_implied(stream, f"through {buffer.name}", hint, made)
        return stream

    def _check_implied(self, stream: Stream, how: str, hint: str, *related: Related) -> None:
        """The step does not name the stream, so its finding says how it came to use it."""
        if finding := self.judge_use(stream):
            message = finding.message.replace(" is used ", f" is used, {how}, ", 1)
            self.hazard(
                Finding(finding.kind, message, related=[*finding.related, *related], hint=hint)
            )

    def check_room(self, index: int, size: int, freed: int = 0) -> None:
        device, total = self.device(index), self.driver.devices[index].memory
        limit = min(total, self.memory_limit or total)
        if device.used - freed + size > limit:
            bound = "its memory" if limit == total else "the memory_limit"
            raise Finding(
                "out-of-memory",
                f"{size_text(size)} does not fit on device {index}: "
                f"{size_text(device.used - freed)} is in use, and {bound} is {size_text(limit)}",
            )

    def count_allocation(self, location: Location, size: int) -> None:
        """Just before the driver is asked for memory."""
        armed = [failure for failure in self.failures if failure.location == location]
        if due := next((failure for failure in armed if not failure.after), None):
            self.failures.remove(due)
            place = "the host" if location == "host" else f"device {location}"
            message = f"the driver refuses {size_text(size)} on {place}"
            raise Finding("out-of-memory", message, related=[at(due.site, "asks for that failure")])
        for failure in armed:
            failure.after -= 1

    def charge(self, index: int, size: int) -> None:
        device = self.devices[index]
        device.used += size
        device.peak = max(device.peak, device.used)
        self.changed(device)

    # Waits

    def sync_stream(self, stream: Stream) -> None:
        self.submit(calls.SyncStream(self.site, stream), self.driver.sync_stream, stream)

    def sync_devices(self, devices: Iterable[int]) -> None:
        for device in devices:
            self.submit(calls.SyncDevice(self.site, device), self.driver.sync_device, device)

    def drain(self, stream: Stream | None = None) -> None:
        """An internal wait, which adds no order: for all devices, or for that of a stream.

        Waiting for the stream would not do: an idle blocking one does not wait for the default one.
        """
        self.check_unsafe("this step", waits=True)
        for index in [stream.device] if stream else self.free_at_start:
            self.driver.sync_device(index)

    def run_late_checks(self) -> None:
        checks, self.late_checks = self.late_checks, {}
        found = []
        for check, launches in checks.values():  # all, so that no later launch gets the blame
            try:
                with self.driver.relaxed():
                    check(launches)
            except Finding as finding:
                found.append(finding)
        if found:
            raise found[0]
