"""A recording as a trace: a track for each stream and thread, with arrows for waits and races."""

from array import array
from collections import Counter, defaultdict
from collections.abc import Sequence
from itertools import pairwise
from typing import Any

from workbench.base.command_line import names
from workbench.base.files import Output, ReportError
from workbench.base.trace_file import Point, TraceFile
from workbench.checker import calls
from workbench.checker.footprint import Id
from workbench.findings import report, words
from workbench.findings.verdict import Verdict
from workbench.trace.calls import Call, short_name
from workbench.trace.process import DEFAULT_STREAM, IN_GRAPH, CudaStream

_AXIS = "the host's clock: work is drawn when it was queued, and not when it ran"
_ORDER = "the order of the calls: an earlier release made the recording, so it has no times"
_TICK = 1000  # the shortest slice
_ON_STREAMS = ("kernel", "copy", "fill", "cpu", "record", "wait", "graph", "allocate", "free")


class RecordingTrace:
    def __init__(self, output: Output) -> None:
        self._file = TraceFile(output)
        self._error: ReportError | None = None
        self._began: float | None = None
        self._processes: dict[int, int] = {}
        self._tracks: dict[tuple[int, str], int] = {}
        self._ends: dict[int, int] = {}  # of each track's last slice
        self._process_of: dict[int, int] = {}  # each track
        # Of each call's slice, by its index. A finding can name any of them.
        self._track_of, self._time_of = array("i", [0]), array("q", [0])
        self._records: dict[Id, Point] = {}  # the latest of each event
        self._queued: dict[CudaStream, Point] = {}  # the latest, unless the host has waited since
        self._syncs: dict[Id, list[Point | None]] = {}  # that have begun, with what each waits for
        self._ranges: dict[int, tuple[str, ...]] = {}  # that are open, by the track that has them
        self._in_use: Counter[tuple[int, str]] = Counter()
        self._sizes: dict[tuple[int, str], dict[int, int]] = defaultdict(dict)  # by address
        self._last = 0

    def follow(self, decoded: Sequence[calls.Call]) -> None:
        """An error waits for `finish`: the program is running, and can still be checked."""
        try:
            for call in () if self._error else decoded:
                if call.site.index >= len(self._time_of):
                    self._add(call.site)
                self._order(call)
        except ReportError as error:
            self._error = error

    def _track(self, site: Call, name: str) -> Point:
        if not (process := self._processes.get(site.process_index)):
            title = f"process {site.process or site.process_index + 1}"
            title = title if site.rank is None else f"rank {site.rank}, {title}"
            process = self._processes[site.process_index] = self._file.process(title)
        if not (track := self._tracks.get((process, name))):
            track = self._tracks[process, name] = self._file.track(process, name)
            self._process_of[track] = process
        if site.time is None:
            return Point(process, track, site.index * _TICK)
        self._began = self._began or site.time
        return Point(process, track, max(round((site.time - self._began) * 1e9), 0))

    def _add(self, site: Call) -> None:
        thread = f"thread {site.thread}" if site.thread else "host"
        on_stream = site.stream_name and site.kind in _ON_STREAMS
        start = self._track(site, _stream(site) if on_stream else thread)
        self._follow_ranges(site, thread)
        self._count(site, start)
        # Calls that were reported together share a time, so each gets room after the one before.
        start = start._replace(time=max(start.time, self._ends.get(start.track, 0)))
        length = max(round((site.seconds or 0) * 1e9) * (site.kind == "sync"), _TICK)
        self._ends[start.track] = start.time + length
        self._last = max(self._last, start.time + length)
        self._file.slice(_name(site), start, length, _facts(site))
        missing = site.index - len(self._time_of) + 1
        self._track_of.extend([start.track] * missing)
        self._time_of.extend([start.time + length // 2] * missing)

    def _point(self, site: Call) -> Point:
        track = self._track_of[site.index]
        return Point(self._process_of[track], track, self._time_of[site.index])

    def _order(self, call: calls.Call) -> None:
        site, awaited = call.site, list[Point | None]()
        match call:
            case calls.Work() | calls.RecordEvent() | calls.LaunchNodes() if site.index:
                if type(call.stream) is CudaStream:
                    self._queued[call.stream] = self._point(site)
                if site.kind == "record" and type(call) is calls.RecordEvent:
                    self._records[call.event] = self._point(site)
            case calls.WaitEvent(event=event) | calls.SyncEvent(event=event):
                awaited = [self._records.get(event)]
            case calls.SyncStream(_, stream):
                awaited = [self._queued.pop(stream, None)]
            case calls.SyncDevice(_, context):
                streams = [each for each in self._queued if each.context == context]
                awaited = [self._queued.pop(each) for each in streams]
            case calls.EndSync(_, sync, succeeded):
                awaited = self._syncs.pop(sync, []) * succeeded
            case calls.DestroyEvent(_, event):
                self._records.pop(event, None)
        if begins := getattr(call, "begins", None):
            self._syncs[begins] = awaited
        elif site.index and not getattr(call, "poller", ""):
            for source in filter(None, awaited):
                self._file.arrow(source, self._point(site))

    def _follow_ranges(self, site: Call, thread: str) -> None:
        """A range is known only from its first call up to the next call outside it."""
        key = self._processes[site.process_index], f"{thread}, ranges"
        if site.ranges is not None and site.ranges != self._ranges.get(
            self._tracks.get(key, 0), ()
        ):
            self._open(self._track(site, key[1]), site.ranges)

    def _open(self, at: Point, ranges: tuple[str, ...]) -> None:
        before = self._ranges.pop(at.track, ())
        at = at._replace(time=max(at.time, self._ends.get(at.track, 0)))
        shared = max(n for n in range(len(before) + 1) if before[:n] == ranges[:n])
        for name in before[shared:][::-1]:
            self._file.add("E", name, at)
        for name in ranges[shared:]:
            self._file.add("B", name, at)
        self._ends[at.track] = at.time + 1
        if ranges:
            self._ranges[at.track] = ranges

    def _count(self, site: Call, at: Point) -> None:
        """A free ends all that lies in its range, as when several mappings are unmapped."""
        if site.kind not in ("allocate", "free") or not site.memory or site.detail == "physical":
            return
        memory, is_block = site.memory, site.detail == "block"
        name = f"{memory.kind} memory" + f" in {site.name}'s blocks" * is_block
        sizes, start = self._sizes[at.process, name], memory.address
        inside = [start] if sizes.get(start) == memory.size or site.kind == "allocate" else sizes
        for address in [each for each in inside if start <= each < start + max(memory.size, 1)]:
            self._in_use[at.process, name] -= sizes.pop(address, 0)
        if site.kind == "allocate":
            sizes[start] = memory.size
            self._in_use[at.process, name] += memory.size
        self._file.count(name, at.process, at.time, self._in_use[at.process, name])

    def finish(self, verdict: Verdict) -> None:
        if self._error:
            raise self._error
        for track in list(self._ranges):
            self._open(Point(self._process_of[track], track, self._last), ())
        for number, finding in enumerate(verdict.findings, 1):
            name = f"finding {number}: {words.title(finding)}"
            facts = {"message": finding.message, "fix": finding.hint or "", "count": finding.count}
            points = [self._point(site.call) for site in finding.sites if site.call.index]
            for point in points:
                self._file.add("i", name, point, s="t", args=facts)
            for source, target in pairwise(points):
                self._file.arrow(source, target, f"finding {number}")
            if points:
                own = self._track(finding.sites[-1].call, "findings")
                self._file.add("i", name, own._replace(time=points[-1].time), s="t", args=facts)
        about = {"program": names(verdict.program), "summary": report.summary(verdict)}
        self._file.finish(about | {"axis": _AXIS if self._began else _ORDER})


def _stream(site: Call) -> str:
    made = site.stream_origin
    name = site.stream_name.removeprefix(IN_GRAPH)
    name += f", made at {made.place}" * bool(made.own and name != DEFAULT_STREAM)
    return name + f" on GPU {site.device}" * bool(site.device)


def _name(site: Call) -> str:
    if site.kernel:
        return short_name(site.kernel)
    return f"{site.kind} block" if site.detail == "block" else site.name or site.kind


def _facts(site: Call) -> dict[str, Any]:
    facts: dict[str, Any] = {"line": site.origin.place, "source": site.origin.text.strip()}
    for access in site.accesses:
        key = f"{access.mode} bytes"
        facts[key] = facts.get(key, 0) + access.size
    return facts | {"kernel": site.kernel} if site.kernel else facts
