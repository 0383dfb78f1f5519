"""What a recording holds about one finding, beyond its two accesses."""

from collections import deque
from collections.abc import Iterable
from dataclasses import dataclass, field
from itertools import chain
from typing import NamedTuple

from workbench.checker.ranges import RangeMap
from workbench.findings.verdict import Finding
from workbench.record.origins import Origin, Site, origin_of
from workbench.trace import events

_LOOK_AHEAD = 200  # events, for a wait that comes too late
_MOST_KEPT = 100_000
Wait = events.WaitEvent | events.SyncEvent | events.SyncStream | events.SyncDevice


class Access(NamedTuple):
    site: Site
    run: tuple[int, int]  # in its allocation
    event: events.Event
    stream: events.CreateStream | None  # or the host
    launch: events.LaunchGraph | None  # if it is a node
    other_end: events.Allocate | None  # of a copy, unless that is pageable

    @property
    def mode(self) -> str:
        return self.site.side.mode

    @property
    def at(self) -> int:
        return self.site.side.at


@dataclass
class Excerpt:
    finding: Finding
    accesses: list[Access] = field(default_factory=list)  # a free that came first is not one
    allocation: events.Allocate | None = None
    streams: dict[int, events.CreateStream] = field(default_factory=dict)
    order: deque[tuple[int, events.RecordEvent | Wait]] = field(
        default_factory=lambda: deque(maxlen=_MOST_KEPT)
    )

    def origin(self, stack: int) -> Origin:
        return origin_of(stack, self.finding.sources)


def excerpt_of(finding: Finding, records: Iterable[events.Record]) -> Excerpt:
    excerpt, process = Excerpt(finding), finding.sources.process
    sites = list(zip(finding.sites, finding.first.runs, strict=True))
    if finding.kind == "use-after-free":
        del sites[:-1]
    wanted = {site.side.at: (site, run) for site, run in sites}
    found, last, launch = {}, max(wanted), None
    allocations: RangeMap[events.Allocate] = RangeMap()
    own = (r.events for r in records if isinstance(r, events.Events) and r.process == process)
    for at, event in zip(range(last + _LOOK_AHEAD), chain.from_iterable(own), strict=False):
        match event:
            case events.Work():
                pass  # most are
            case events.CreateStream():
                excerpt.streams[event.stream] = event
            case events.Allocate() if at <= last:
                allocations.assign(event.address, event.address + event.size, event)
            case events.LaunchGraph():
                launch = event
            case events.EndGraph():
                launch = None
            case _ if isinstance(event, events.RecordEvent | Wait) and not launch:
                excerpt.order.append((at, event))
        if at in wanted:
            site, run = wanted[at]
            stream = excerpt.streams.get(launch.stream if launch else getattr(event, "stream", 0))
            other_end = _other_end(event, site.side.mode, allocations)
            found[at] = Access(site, run, event, stream, launch, other_end)
    excerpt.accesses = [found[at] for at in wanted]
    if (block := finding.first.block).kind != "other":
        excerpt.allocation = allocations.throughout(block.start, block.start + 1)
    return excerpt


def _other_end(
    event: events.Event, mode: str, allocations: RangeMap[events.Allocate]
) -> events.Allocate | None:
    for access in event.accesses if isinstance(event, events.Work) else ():
        if access.mode != mode and access.groups:
            start = access.groups[0][0]
            return allocations.throughout(start, start + 1) or events.Allocate(0, "device", 0, 0, 0)
    return None


class NearMiss(NamedTuple):
    """A record on the first access's stream, and a wait, that do not order the two accesses."""

    record: tuple[int, events.RecordEvent] | None
    wait: tuple[int, Wait] | None


def near_miss(excerpt: Excerpt) -> NearMiss | None:
    first, second = excerpt.accesses
    if not first.stream:
        return None
    source, waiter = first.stream.stream, second.stream.stream if second.stream else 0
    latest: dict[int, tuple[int, events.RecordEvent]] = {}  # the record of each event
    ranked: dict[int, NearMiss] = {}  # the nearest has the lowest number
    for at, event in excerpt.order:
        match event:
            case events.RecordEvent(port="start" | "trigger"):  # as good as before its kernel
                latest[event.handle] = min(at, first.at - 1), event
            case events.RecordEvent():
                latest[event.handle] = at, event
                if event.stream == source and first.at < at < second.at:  # nothing waits for it
                    ranked.setdefault(2, NearMiss((at, event), None))
            case events.WaitEvent() | events.SyncEvent():
                record = latest.get(event.handle)
                if not record or record[1].stream != source:
                    continue
                miss, by = NearMiss(record, (at, event)), getattr(event, "stream", 0)
                if first.at < record[0] < second.at and by == waiter:  # it waits too late
                    ranked.setdefault(0, miss)
                elif first.at < record[0] < at < second.at and by != source:  # another one waits
                    ranked.setdefault(1, miss)
                elif at < second.at and by == waiter:  # it was recorded too early
                    ranked[3] = miss
            case _ if not waiter and at > second.at and getattr(event, "stream", source) == source:
                ranked.setdefault(4, NearMiss(None, (at, event)))  # the host waits too late
    return ranked[min(ranked)] if ranked else None
