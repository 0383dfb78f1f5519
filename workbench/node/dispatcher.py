"""Sending a run's events to its listeners, and `run_finished` whatever ends the run."""

import signal
import threading
import time
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager

from workbench.node.rounds import Rounds
from workbench.node.verdicts import verdicts
from workbench.runner.batch import Monitors, Options, run_machine
from workbench.runner.events import (
    CaseResult,
    DeviceTelemetry,
    Event,
    GpuVerdict,
    Listener,
    RunFinished,
    RunStarted,
    summarize,
)
from workbench.runner.worker import Worker
from workbench.scenario.loader import Case

INTERRUPTS = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)


class Dispatcher:
    """Use it around a run: `run_finished` is sent on leaving, so reports hold what did finish.

    So are the rows of a burn-in, each with all its rounds in one.
    """

    def __init__(self, listeners: Sequence[Listener], options: Options) -> None:
        self.results: list[CaseResult] = []
        self.verdicts: list[GpuVerdict] = []
        self._listeners = listeners
        self._rounds = Rounds() if options.duration else None
        self._accept = options.accept
        self._telemetry: dict[tuple[str, int], DeviceTelemetry] = {}
        self._began = time.perf_counter()
        self._started: RunStarted | None = None

    def __call__(self, event: Event) -> None:
        if event["type"] == "run_started":
            self._started = event
            self._send(event)
        elif event["type"] == "telemetry":
            self._telemetry |= {(t.get("node", ""), t["device"]): t for t in event["devices"]}
        elif not self._rounds or event["type"] == "progress" or event["type"] == "run_finished":
            self._send(event)
        elif progress := self._rounds.add(event):
            self._send(progress)

    def _send(self, event: Event) -> None:
        if event["type"] == "case_finished":
            self.results.append(event["result"])
        for listener in self._listeners:
            listener(event)

    def __enter__(self) -> "Dispatcher":
        return self

    def __exit__(self, kind: object, error: object, trace: object) -> None:
        if not self._started:
            return
        with _undisturbed(), ExitStack() as each:  # a report that fails must not stop the others
            rows = list(self._rounds.events()) if self._rounds else []
            self.results += [e["result"] for e in rows if e["type"] == "case_finished"]
            last = [*rows, self._finished(self._started, interrupted=error is not None)]
            for listener in reversed(self._listeners):
                each.callback(_send_all, listener, last)

    def _finished(self, started: RunStarted, *, interrupted: bool) -> RunFinished:
        event: RunFinished = {
            "type": "run_finished",
            "summary": summarize(self.results),
            "seconds": time.perf_counter() - self._began,
            "interrupted": interrupted,
        }
        machines = started.get("machines", [started["machine"]])
        order = {machine.get("node"): at for at, machine in enumerate(machines)}
        if telemetry := sorted(self._telemetry.values(), key=lambda each: order[each.get("node")]):
            event["telemetry"] = telemetry
        if self._accept:
            self.verdicts = list(
                verdicts(started, self.results, telemetry, interrupted=interrupted)
            )
            event["verdicts"] = self.verdicts
        return event


def run_batch(
    worker: Worker,
    cases: Sequence[Case],
    options: Options,
    listeners: Sequence[Listener],
    monitors: Monitors,
) -> Dispatcher:
    """`run_finished` is sent whatever happens, so that reports hold what did finish."""
    worker.ready()  # its start is no part of the run's time
    with Dispatcher(listeners, options) as dispatch:
        run_machine(worker, cases, options, dispatch, monitors)
    return dispatch


def _send_all(listener: Listener, events: Sequence[Event]) -> None:
    for event in events:
        listener(event)


@contextmanager
def _undisturbed() -> Iterator[None]:
    """A second Ctrl-C must not cost the reports."""
    main = threading.current_thread() is threading.main_thread()
    with ExitStack() as restore:
        for number in INTERRUPTS if main else ():
            if signal.getsignal(number) is signal.default_int_handler:
                signal.signal(number, lambda *_: None)
                restore.callback(signal.signal, number, signal.default_int_handler)
        yield
