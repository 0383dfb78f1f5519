"""The reports of `run`, `accept` and `compare`."""

import socket
from collections.abc import Mapping
from pathlib import Path
from pkgutil import resolve_name
from typing import Any

from workbench.base.files import Output
from workbench.base.formats import Format
from workbench.base.outputs import Outputs
from workbench.findings.finding import Finding
from workbench.node.dispatcher import Dispatcher
from workbench.runner.batch import Options
from workbench.runner.events import Listener
from workbench.runner.rows import error_events, own_heading, unknown_machine

# By option. Each is imported only if it is asked for.
WRITERS = {
    "json": (Format.RUN_REPORT, "json_report:JsonReport"),
    "junit": (Format.JUNIT, "junit:JunitReport"),
    "trace": (Format.TRACE, "trace:TraceReport"),
    "save": (Format.SAVED_RUN, "saved_run:SavedRun"),
    "html": (Format.HTML, "html.page:HtmlReport"),
    "prometheus": (Format.PROMETHEUS, "prometheus:PrometheusReport"),
}


class RunOutputs(Outputs):
    def __init__(self, given: Mapping[str, Any], *, accept: bool = False) -> None:
        paths: dict[str, Path] = {option: given[option] for option in WRITERS if given.get(option)}
        super().__init__({name: Output(path, WRITERS[name][0]) for name, path in paths.items()})
        self._backend, self._accept = given.get("backend") or "auto", accept

    def listeners(self) -> list[Listener]:
        """From a run's first event on, its reports say what became of it."""
        return [lambda event: self.settle(*WRITERS), *map(self._writer, self.by_option)]

    def _writer(self, option: str) -> Listener:
        writer = resolve_name(f"workbench.reports.{WRITERS[option][1]}")
        listener: Listener = writer(self.by_option[option])
        return listener

    def write_error(self, option: str, kind: str, message: str) -> None:
        machine, heading = unknown_machine(socket.gethostname(), self._backend), own_heading("runs")
        # A crash gives no verdict, or a node would look bad for as long as it is being tested.
        accept = self._accept and kind != "crash"
        with Dispatcher([self._writer(option)], Options(accept=accept)) as dispatch:
            dispatch({"type": "run_started", "machine": machine, "cases": [heading]})
            for event in error_events(heading, machine, Finding(kind, message), 0):
                dispatch(event)
