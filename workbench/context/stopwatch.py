"""`ctx.stopwatch`: timing parts that run at the same time. Like the meter, it adds no order."""

import statistics
import threading
import time
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from functools import partial
from typing import Literal, NamedTuple

from workbench.backends.driver import Driver, Run
from workbench.backends.transfers import in_turn
from workbench.context.core import Core
from workbench.context.sampling import batch_size, gate_time, spread
from workbench.resources.base import Stream

_RUNS = 10
_WARMUP = 3


class Timing(NamedTuple):
    seconds: float  # the median
    timer: Literal["event", "wall"]
    runs: int
    spread: float


class _Queued(NamedTuple):
    stream: Stream
    calls: Sequence[Run]


class _Threads(NamedTuple):
    jobs: Sequence[Run]


class Stopwatch:
    """Each part is done once as it is added, and `time` then repeats them all together.

    So a part must give the same bytes however often it runs, and touch nothing that another writes.
    """

    def __init__(self, core: Core, runs: int, warmup: int) -> None:
        self._core = core
        self._runs = runs
        self._warmup = warmup
        self._parts: list[_Queued | _Threads] = []

    @contextmanager
    def part(self, stream: Stream | None, *, blocking: bool = False) -> Iterator[None]:
        """The fills, copies and launches in the `with` are one part, all on this stream.

        Work with no stream, or that is `blocking` the host, gets a thread and the wall clock.
        """
        core = self._core
        calls: list[Run] = []
        core.timed_part = calls
        try:
            yield
        finally:
            core.timed_part = None
        if stream and not blocking:
            self._parts.append(_Queued(stream, calls))
        else:
            calls += [partial(core.driver.sync_stream, stream)] if stream else []
            self._parts.append(_Threads([in_turn(calls)]))

    def threads(self, jobs: Sequence[Run]) -> None:
        """A part that the CPU does, with a thread for each job."""
        for job in jobs:
            job()
        self._parts.append(_Threads(jobs))

    def time(self) -> tuple[Timing, list[Timing]] | None:
        """The time of all the parts together, and of each. None on the simulator."""
        core = self._core
        if not core.driver.has_clock or not self._parts:
            return None
        core.drain()
        with ExitStack() as stack:
            timer = _Timer(core.driver, self._parts, stack)
            batch = 1
            for _ in range(self._warmup):
                took = timer.run(1)[0]
                batch = 1 if timer.on_host else batch_size(took)
            samples = [timer.run(batch) for _ in range(self._runs)]
        by_events = [isinstance(part, _Queued) for part in self._parts]
        whole, *each = (
            Timing(
                statistics.median(times), "event" if evented else "wall", len(times), spread(times)
            )
            for evented, *times in zip([all(by_events), *by_events], *samples, strict=True)
        )
        return whole, each


class _Timer:
    """Starts all the parts together: when a kernel that holds back every stream ends."""

    def __init__(
        self, driver: Driver, parts: Sequence[_Queued | _Threads], stack: ExitStack
    ) -> None:
        def event(stream: Stream) -> int:
            made = driver.create_event(stream.device)
            stack.callback(driver.destroy_event, made)
            return made

        self._driver = driver
        self._count = len(parts)
        self._queued = {at: p for at, p in enumerate(parts) if isinstance(p, _Queued)}
        self._jobs = [
            (at, job) for at, p in enumerate(parts) if isinstance(p, _Threads) for job in p.jobs
        ]
        self._marks = {at: (event(p.stream), event(p.stream)) for at, p in self._queued.items()}
        self._lead = next((part.stream for part in self._queued.values()), None)
        self._gate = event(self._lead) if self._lead else 0
        self._pool = stack.enter_context(ThreadPoolExecutor(max(len(self._jobs), 1)))
        self.on_host = bool(self._jobs)

    def run(self, batch: int) -> list[float]:
        """Seconds for the whole, then for each part."""
        ready = threading.Barrier(len(self._jobs) + 1)
        try:
            running = [(at, self._pool.submit(_clocked, job, ready)) for at, job in self._jobs]
            self._queue(batch)
            ready.wait()
        except BaseException:
            ready.abort()
            raise
        # A part's stretches, by the clock that they were read from: a device's, or the host's.
        stretches: list[tuple[int, int | None, float, float]] = [
            (at, None, *future.result()) for at, future in running
        ]
        driver, origins = self._driver, dict[int, int]()
        for at, (start, end) in self._marks.items():
            driver.sync_event(end)
            device = self._queued[at].stream.device
            began = driver.elapsed(origins.setdefault(device, start), start)
            stretches.append((at, device, began, began + driver.elapsed(start, end)))
        clocks = {clock for _, clock, _, _ in stretches}
        whole = max(_span([s[2:] for s in stretches if s[1] == clock]) for clock in clocks)
        each = [_span([s[2:] for s in stretches if s[0] == at]) for at in range(self._count)]
        return [seconds / batch for seconds in (whole, *each)]

    def _queue(self, batch: int) -> None:
        driver, lead = self._driver, self._lead
        if lead is None:
            return
        calls = sum(batch * len(part.calls) + 1 for part in self._queued.values())
        driver.compute.delay(gate_time(calls), lead)()
        driver.record(self._gate, lead)
        for at, (stream, runs) in self._queued.items():
            start, end = self._marks[at]
            if stream is not lead:
                driver.wait_event(stream, self._gate)
            driver.record(start, stream)
            for run in [*runs] * batch:
                run()
            driver.record(end, stream)
        if self.on_host:
            driver.sync_event(self._gate)


def _clocked(job: Run, ready: threading.Barrier) -> tuple[float, float]:
    ready.wait()
    began = time.perf_counter()
    job()
    return began, time.perf_counter()


def _span(stretches: Sequence[tuple[float, float]]) -> float:
    """From the first start to the last end."""
    return max(max(end for _, end in stretches) - min(start for start, _ in stretches), 1e-9)


@contextmanager
def stopwatch(core: Core) -> Iterator[Stopwatch]:
    """The step times itself, so its own `measure` lends the counts and sees none of the work."""
    core.check_unsafe("timing", waits=True)
    meters, outer = core.meters, core.stopwatch_counts
    counts = outer or ((meters[-1].runs, meters[-1].warmup) if meters else (_RUNS, _WARMUP))
    core.meters, core.stopwatch_counts = [meter for meter in meters if meter.loop], counts
    try:
        yield Stopwatch(core, *counts)
    finally:
        core.meters, core.stopwatch_counts = meters, outer
