"""Timing a step. Everything here is an internal wait: it changes no byte and adds no order."""

import statistics
import time
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any, NamedTuple

from workbench.backends.driver import Driver, Run
from workbench.checker.addresses import overlap
from workbench.checker.calls import Work
from workbench.checker.footprint import ATOMIC, COPY, READ, WRITE, Footprint
from workbench.checker.ranges import RangeMap
from workbench.checker.runs import scattered
from workbench.context.sampling import batch_size, gate_time, spread
from workbench.resources.base import Stream

_FOREVER = 1 << 62


class _Stretch(NamedTuple):
    stream: Stream
    start: int
    end: int
    step: int


class Meter:
    """Sees all the work of a measured step or `repeat`."""

    def __init__(
        self, driver: Driver, step: Callable[[], int], runs: int, warmup: int, *, loop: bool
    ) -> None:
        self.runs = runs
        self.warmup = warmup
        self._driver = driver
        self._delay = driver.compute.delay
        self.loop = loop
        self.creates = False
        self.payload = 0
        self.note: str | None = None
        self._step = step
        self._once = loop
        self._on_host = False
        self._calls: list[tuple[Stream | None, Run]] = []
        self._footprints: list[Footprint] = []
        self._stretches: list[_Stretch] = []
        self._left_out: list[_Stretch] = []
        self._events: list[int] = []
        self._loads = driver.loads
        self._began = time.perf_counter()

    def begin(self, work: Work, payload: int, again: Run | None) -> Run:
        """Call just before work is queued, and call the result just after. `again` repeats it."""
        self.payload += payload
        self._once |= again is None
        stream = work.stream
        if not self._driver.has_clock:
            return tuple
        if not self.loop:
            self._footprints += work.footprints
            self._calls.append((stream, again or tuple))
        self._on_host |= not stream or any(f.allocation.kind == "pageable" for f in work.footprints)
        if not stream:
            return tuple
        if not (self.loop or self.creates or self._stretches):
            self._delay(gate_time(), stream)()
        self._stretches.append(stretch := self._start(stream))
        return partial(self._driver.record, stretch.end, stream)

    @contextmanager
    def leaving_out(self, stream: Stream | None) -> Iterator[None]:
        """Around work of the workbench's own, whose time is not the step's."""
        began, queued = time.perf_counter(), stream if self._driver.has_clock else None
        stretch = self._start(queued) if queued and self._stretches else None
        yield
        if stretch:
            self._driver.record(stretch.end, stretch.stream)
            self._left_out.append(stretch)
        elif queued:  # no timed work is in flight, so a wait changes nothing
            self._driver.sync_stream(queued)
        self._began += time.perf_counter() - began

    def _start(self, stream: Stream) -> _Stretch:
        start, end = (self._driver.create_event(stream.device) for _ in range(2))
        self._events += (start, end)
        self._driver.record(start, stream)
        return _Stretch(stream, start, end, self._step())

    def finish(self, drain: Callable[[], None]) -> dict[str, Any]:
        """The metrics, once the step's own work has been queued."""
        if not self._driver.has_clock:
            return {"bytes": self.payload}
        drain()
        wall = time.perf_counter() - self._began
        metrics: dict[str, Any] = {"bytes": self.payload}
        devices = {stretch.stream.device for stretch in self._stretches}
        by_events = len(devices) == 1 and (self.loop or not (self._on_host or self.creates))
        busy, left_out = self._occupancy() if self.loop or self._left_out else (0, 0)
        if self._repeatable():
            streams = {stream for stream, _ in self._calls}
            by_events = by_events and len(streams) == 1
            samples = self._by_events() if by_events else self._by_wall(drain)
        elif by_events:
            samples = [max(self._lay_out(metrics) - left_out, 1e-9)]
        else:
            samples = [max(wall - left_out, 1e-9)]
        if self.loop and self._stretches:
            metrics["overlap"] = busy / samples[0]
        seconds = statistics.median(samples)
        metrics |= {
            "seconds": seconds,
            "gb_per_s": self.payload / seconds / 1e9,
            "timer": "event" if by_events else "wall",
            "runs": len(samples),
            "spread": spread(samples),
        }
        if self.loop and self._driver.loads != self._loads:
            metrics["note"] = "a kernel was compiled inside the loop; run its steps once before it"
        return metrics | self._against_peak(seconds) | ({"note": self.note} if self.note else {})

    def close(self) -> None:
        while self._events:
            self._driver.destroy_event(self._events.pop())

    def _occupancy(self) -> tuple[float, float]:
        """The seconds of timed work, summed over the streams; and those of untimed work alone."""
        origins: dict[int, int] = {}  # an event of each device, since only those can be compared

        def nanoseconds(stretch: _Stretch) -> tuple[int, int]:
            origin = origins.setdefault(stretch.stream.device, stretch.start)
            start = round(1e9 * self._driver.elapsed(origin, stretch.start))
            return start, start + round(1e9 * self._driver.elapsed(stretch.start, stretch.end))

        lanes: dict[Stream, RangeMap[bool]] = defaultdict(RangeMap)
        for timed, stretches in ((True, self._stretches), (False, self._left_out)):
            for stretch in stretches:
                lanes[stretch.stream].assign(*nanoseconds(stretch), timed)
        busy, alone = 0, 0
        for device in origins:
            own = (lane for stream, lane in lanes.items() if stream.device == device)
            parts = [part for lane in own for part in lane.within(-_FOREVER, _FOREVER)]
            work = [(start, end) for start, end, timed in parts if timed]
            busy += _length(work)
            if work and len(origins) == 1:
                first, last = min(work)[0], max(end for _, end in work)
                either = scattered((max(start, first), min(end, last)) for start, end, _ in parts)
                alone = _length(either) - _length(scattered(work))
        return busy / 1e9, alone / 1e9

    def _repeatable(self) -> bool:
        reads, writes = (
            [p for each in self._footprints if each.mode in modes for p in each.label.parts()]
            for modes in ((READ, COPY, ATOMIC), (WRITE, ATOMIC))
        )
        feeds_itself = overlap(reads, writes)
        return bool(self._calls) and not (self._once or self.creates or feeds_itself)

    def _by_events(self) -> list[float]:
        stream, calls = self._stretches[0].stream, [run for _, run in self._calls]

        def sample(batch: int) -> float:
            self._delay(gate_time(batch * len(calls)), stream)()
            stretch = self._start(stream)
            for run in calls * batch:
                run()
            self._driver.record(stretch.end, stream)
            self._driver.sync_event(stretch.end)
            return self._driver.elapsed(stretch.start, stretch.end) / batch

        estimate = sum(self._driver.elapsed(s.start, s.end) for s in self._stretches)
        for _ in range(self.warmup):
            estimate = sample(1)
        batch = batch_size(estimate)
        return [max(sample(batch), 1e-9) for _ in range(self.runs)]

    def _by_wall(self, drain: Callable[[], None]) -> list[float]:
        samples = []
        for _ in range(self.warmup + self.runs):
            began = time.perf_counter()
            previous = None
            for stream, run in self._calls:
                if previous is not stream and previous:  # the waits between them are not repeated
                    self._driver.sync_stream(previous)
                run()
                previous = stream
            drain()
            samples.append(time.perf_counter() - began)
        return samples[self.warmup :]

    def _lay_out(self, metrics: dict[str, Any]) -> float:
        """The time from the first start to the last end. A loop also gets its timeline."""
        origin, elapsed = self._stretches[0].start, self._driver.elapsed
        times = [(elapsed(origin, s.start), elapsed(origin, s.end)) for s in self._stretches]
        first = min(start for start, _ in times)
        if self.loop:
            metrics["timeline"] = [
                {
                    "n": s.step,
                    "stream": s.stream.workbench_id,
                    "start": start - first,
                    "end": end - first,
                }
                for s, (start, end) in zip(self._stretches[:1000], times, strict=False)
            ]
        return max(max(end for _, end in times) - first, 1e-9)

    def _against_peak(self, seconds: float) -> dict[str, Any]:
        """For work within one device's memory: bytes read plus written, against its bandwidth."""
        spans = [each.label for each in self._footprints if each.mode.touches]
        places = {
            mapping.handle.location if mapping else span.buffer.device
            for span in spans
            for _, _, _, mapping in span.pieces()
        } | {stream.device for stream, _ in self._calls if stream}
        if len(places) != 1 or not isinstance(device := places.pop(), int):
            return {}
        info, moved = self._driver.devices[device], sum(span.total for span in spans)
        found: dict[str, Any] = {}
        if info.peak_bandwidth:
            found["share_of_peak"] = moved / seconds / info.peak_bandwidth
        if moved <= info.l2_size:
            found["note"] = "the data fits in the L2 cache, so this is not the memory's rate"
        return found


def _length(intervals: Iterable[tuple[int, int]]) -> int:
    return sum(end - start for start, end in intervals)
