"""Spreading rows over worker processes and a machine's GPUs."""

import os
from collections import defaultdict, deque
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from concurrent.futures import FIRST_COMPLETED, Future, ThreadPoolExecutor, wait
from typing import NamedTuple

from workbench.runner.events import CaseEvent, CaseListener, CaseResult
from workbench.runner.needs import needs_machine, needs_quiet
from workbench.runner.rows import Row
from workbench.runner.worker import Worker

RunRow = Callable[[Worker, Row, int, CaseListener], CaseResult]


def only_device(backend: str, device: int, environment: Mapping[str, str]) -> dict[str, str]:
    """What shows a process just one of the devices that this one sees."""
    # HIP reads CUDA's variable when its own is not set.
    names = ["HIP_VISIBLE_DEVICES"] * (backend == "hip") + ["CUDA_VISIBLE_DEVICES"]
    chosen = next((environment[name] for name in names if environment.get(name)), None)
    return {names[0]: chosen.split(",")[device].strip() if chosen else str(device)}


class InOrder:
    """Holds each row's events until the rows before it have been sent."""

    def __init__(self, listener: CaseListener) -> None:
        self._listener = listener
        self._next = 0
        self._held: dict[int, Sequence[CaseEvent]] = {}

    def add(self, index: int, events: Sequence[CaseEvent]) -> None:
        self._held[index] = events
        while self._next in self._held:
            self._next += 1
            self._send(self._next - 1)

    def flush(self) -> None:
        """Send what is held, though rows before it will never come."""
        for index in sorted(self._held):
            self._send(index)

    def _send(self, index: int) -> None:
        for event in self._held.pop(index):
            self._listener(event)


class _Job(NamedTuple):
    number: int  # the row's index in the run
    row: Row
    whole: bool  # it sees all the devices
    alone: bool  # nothing else runs on those it sees
    exclusive: bool  # nor on the others


class _Running(NamedTuple):
    job: _Job
    device: int | None  # None is all of them
    worker: Worker
    events: list[CaseEvent]


class Pool:
    """Starts rows in their order, each as soon as a process and its devices are free."""

    def __init__(self, first: Worker, size: int, run_row: RunRow, *, stop_early: bool) -> None:
        machine = first.ready()
        self._first, self._size, self._run_row, self._stop_early = first, size, run_row, stop_early
        self._backend = machine["backend"]
        self._real = 0 if machine["simulated"] else len(machine["devices"])
        self._workers = [first]
        self._idle: dict[int | None, list[Worker]] = defaultdict(list, {None: [first]})
        self._waiting: deque[_Job] = deque()
        self._coming: Iterator[_Job] = iter(())
        self._running: dict[Future[CaseResult], _Running] = {}
        self._end = float("inf")  # rows from here on are not wanted

    def run(self, rows: Iterable[Row], listener: CaseListener) -> None:
        """Each row's events are sent together, in the rows' order, from this thread."""
        self._coming = (self._job(index, row) for index, row in enumerate(rows))
        order = InOrder(lambda event: listener(event) if event["case"] < self._end else None)
        with ThreadPoolExecutor(self._size) as threads:
            try:
                while self._start(threads):
                    for future in wait(self._running, return_when=FIRST_COMPLETED).done:
                        self._finish(self._running.pop(future), future.result(), order)
            finally:
                self._shut_down()
                order.flush()

    def _job(self, index: int, row: Row) -> _Job:
        whole = self._real > 1 and needs_machine(row.case)
        exclusive = bool(self._real) and row.case.requires.exclusive
        alone = bool(self._real) and (whole or exclusive or needs_quiet(row.case))
        return _Job(index, row, whole, alone, exclusive)

    def _start(self, threads: ThreadPoolExecutor) -> bool:
        """Start what can start, and say whether anything that is wanted runs."""
        while len(self._running) < self._size and (job := self._next()):
            if job.number < self._end:
                if not (places := self._places(job)):
                    break
                device = min(places, key=lambda place: len(self._neighbours(place)))
                running = _Running(job, device, self._worker(device), [])
                arguments = (running.worker, job.row, job.number, running.events.append)
                self._running[threads.submit(self._run_row, *arguments)] = running
            self._waiting.popleft()
        return bool(self._running)

    def _next(self) -> _Job | None:
        if not self._waiting and (job := next(self._coming, None)) and job.number < self._end:
            self._waiting.append(job)
        return self._waiting[0] if self._waiting else None

    def _places(self, job: _Job) -> list[int | None]:
        if any(job.exclusive or other.exclusive for other in self._neighbours(None)):
            return []
        places: list[int | None] = [None]
        if self._real > 1 and not job.whole:
            places = list(range(self._real)) if job.row.device is None else [job.row.device]
        return [
            place
            for place in places
            if not any(job.alone or other.alone for other in self._neighbours(place))
        ]

    def _neighbours(self, device: int | None) -> list[_Job]:
        others = self._running.values()
        return [r.job for r in others if device is None or r.device in (None, device)]

    def _worker(self, device: int | None) -> Worker:
        if self._idle[device]:
            return self._idle[device].pop()
        first, environment = self._first, dict(self._first.environment)
        if device is not None:
            environment |= only_device(self._backend, device, os.environ | environment)
        # Not `auto` again: a GPU that has gone since must not become the simulator.
        backend = self._backend if self._real else first.backend
        self._workers.append(worker := Worker(backend, first.plugins, environment))
        return worker

    def _finish(self, running: _Running, result: CaseResult, order: InOrder) -> None:
        job = running.job
        self._idle[running.device].append(running.worker)
        if again := self._second_try(running, result):
            self._waiting.appendleft(again)
            return
        if running.device is not None:
            result["ran_on"] = running.device
            for finding in (result["finding"], *(step["finding"] for step in result["steps"])):
                if finding and finding.get("devices"):  # which the case knew as device 0
                    finding["devices"] = [running.device]
        if self._stop_early and result["status"] in ("failed", "error"):
            self._end = min(self._end, job.number + 1)
        order.add(job.number, running.events)

    def _second_try(self, running: _Running, result: CaseResult) -> _Job | None:
        """A verdict that may be due to sharing, or to hidden devices, is taken again without."""
        job, kind = running.job, result["finding"]["kind"] if result["finding"] else None
        if kind == "out-of-memory" and self._real and self._size > 1 and not job.alone:
            return job._replace(alone=True)
        narrowed = running.device is not None and job.row.device is None
        if kind in ("invalid-argument", "unsupported") and narrowed:
            return job._replace(whole=True, alone=True)
        return None

    def _shut_down(self) -> None:
        # Over and over, as a thread may start its worker anew just after it was killed.
        while True:
            for worker in self._workers:
                worker.kill()
            if not wait(self._running, timeout=0.05).not_done:
                break
        for worker in self._workers[1:]:
            worker.close()
