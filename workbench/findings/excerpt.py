"""What a recording holds about one finding, beyond its two accesses."""

from collections import deque
from collections.abc import Iterable
from dataclasses import dataclass, field
from itertools import chain
from typing import NamedTuple

from workbench.checker import calls
from workbench.checker.runs import Run
from workbench.findings.finding import Finding
from workbench.findings.sites import Site, block_of
from workbench.trace.addresses import AddressRange
from workbench.trace.calls import Call
from workbench.trace.process import CudaStream

_LOOK_AHEAD = 200  # calls, for a wait that comes too late
_MOST_KEPT = 100_000
_OfBlock = calls.AllocateBlock | calls.FreeBlock
Wait = calls.WaitEvent | calls.Sync


class Access(NamedTuple):
    site: Site
    stream: CudaStream | None  # or the host
    other_end: AddressRange | None  # of a copy, unless that is pageable

    @property
    def run(self) -> Run:
        """In its allocation."""
        return self.site.run

    @property
    def mode(self) -> str:
        return self.site.mode

    @property
    def at(self) -> int:
        return self.site.call.index

    @property
    def launch(self) -> Call | None:
        """If it is a node."""
        return self.site.call.launch


@dataclass
class Excerpt:
    finding: Finding
    memory: AddressRange
    accesses: list[Access] = field(default_factory=list)  # two for a race, or else one
    streams: list[CudaStream] = field(default_factory=list)
    order: deque[tuple[int, calls.RecordEvent | Wait]] = field(
        default_factory=lambda: deque(maxlen=_MOST_KEPT)
    )
    polls: deque[tuple[int, calls.SyncEvent]] = field(
        default_factory=lambda: deque(maxlen=_MOST_KEPT)
    )


def excerpt_of(finding: Finding, decoded: Iterable[list[calls.Call]]) -> Excerpt:
    memory = block_of(finding)
    assert memory
    sites = finding.sites if finding.kind == "stream-race" else finding.sites[-1:]
    excerpt, wanted = Excerpt(finding, memory), {site.call.index: site for site in sites}
    found, at, launched, last = {}, 0, None, max(wanted) + _LOOK_AHEAD
    for call in chain.from_iterable(decoded):
        if (at := max(at, call.site.index)) > last:
            break
        match call:
            case calls.Work():
                pass  # most are
            case calls.CreateStream(stream=CudaStream() as made):
                excerpt.streams.append(made)
            case calls.LaunchNodes():
                launched = call.stream
            case calls.SyncEvent() if call.poller:
                excerpt.polls.append((at, call))
            case _ if isinstance(call, calls.RecordEvent | Wait):
                if not call.site.launch and call.site.kind != "graph":
                    excerpt.order.append((at, call))
        if (site := wanted.get(call.site.index)) and not isinstance(call, _OfBlock):
            footprints = call.footprints if isinstance(call, calls.Work) else ()
            others = (each.allocation for each in footprints if each.label.detail != site.mode)
            stream = launched if call.site.launch else getattr(call, "stream", None)
            found[at] = Access(site, stream, next(others, None))
    excerpt.accesses = [found[at] for at in wanted]
    return excerpt


class NearMiss(NamedTuple):
    """A record on the first access's stream, and a wait, that do not order the two accesses."""

    record: tuple[int, calls.RecordEvent] | None
    wait: tuple[int, Wait] | None


def near_miss(excerpt: Excerpt) -> NearMiss | None:
    first, second = excerpt.accesses
    if not (source := first.stream):
        return None
    waiter = second.stream
    latest: dict[object, tuple[int, calls.RecordEvent]] = {}  # the record of each event
    ranked: dict[int, NearMiss] = {}  # the nearest has the lowest number
    for at, call in excerpt.order:
        match call:
            case calls.RecordEvent(port="start" | "trigger"):  # as good as before its kernel
                latest[call.event] = min(at, first.at - 1), call
            case calls.RecordEvent():
                latest[call.event] = at, call
                if call.stream is source and first.at < at < second.at:  # nothing waits for it
                    ranked.setdefault(2, NearMiss((at, call), None))
            case calls.WaitEvent() | calls.SyncEvent():
                record = latest.get(call.event)
                if not record or record[1].stream is not source:
                    continue
                miss, by = NearMiss(record, (at, call)), getattr(call, "stream", None)
                if first.at < record[0] < second.at and by is waiter:  # it waits too late
                    ranked.setdefault(0, miss)
                elif first.at < record[0] < at < second.at and by is not source:  # another waits
                    ranked.setdefault(1, miss)
                elif at < second.at and by is waiter:  # it was recorded too early
                    ranked[3] = miss
            case _ if not waiter and at > second.at and getattr(call, "stream", source) is source:
                ranked.setdefault(4, NearMiss(None, (at, call)))  # the host waits too late
    return ranked[min(ranked)] if ranked else None
