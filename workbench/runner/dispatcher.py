"""Sending a run's events to its listeners, and `run_finished` whatever ends the run."""

import signal
import threading
import time
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager

from workbench.runner.events import CaseResult, Event, Listener, RunFinished, summarize

INTERRUPTS = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)


class Dispatcher:
    """Use it around a run: `run_finished` is sent on leaving, so reports hold what did finish."""

    def __init__(self, listeners: Sequence[Listener]) -> None:
        self.results: list[CaseResult] = []
        self._listeners = listeners
        self._began = time.perf_counter()
        self._started = False

    def __call__(self, event: Event) -> None:
        self._started = True
        if event["type"] == "case_finished":
            self.results.append(event["result"])
        for listener in self._listeners:
            listener(event)

    def __enter__(self) -> "Dispatcher":
        return self

    def __exit__(self, kind: object, error: object, trace: object) -> None:
        if not self._started:
            return
        event: RunFinished = {
            "type": "run_finished",
            "summary": summarize(self.results),
            "seconds": time.perf_counter() - self._began,
            "interrupted": error is not None,
        }
        with _undisturbed(), ExitStack() as each:  # a report that fails must not stop the others
            for listener in reversed(self._listeners):
                each.callback(listener, event)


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
